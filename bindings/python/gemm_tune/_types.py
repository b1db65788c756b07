"""The host arrays and the element types that each kind of call takes."""

import functools
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._fork import no_fork
from ._resident import Resident

# NumPy has bfloat16 and the 8-bit floats once the package ml_dtypes is imported.
_REALS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_COMPLEX = {"complex64": "c32", "complex128": "c64"}
_INTEGERS = {"int32": "i32", "uint32": "u32", "bool": "bool"}
_BYTES = {"int8": "i8", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_NAMES = {
    "store": _REALS | _COMPLEX | _INTEGERS | dict.fromkeys(_BYTES, "i8"),
    "scale": _BYTES,
    "tune": _REALS | _COMPLEX | _BYTES,
    "multiply": _REALS | _COMPLEX,
    "convolve": _REALS,
    "map": _REALS,
    "compute with": _REALS | {"int32": "i32", "uint32": "u32"},
    "convert": _REALS | _INTEGERS,
    "copy": _REALS | _COMPLEX | _INTEGERS,
    "reduce": _REALS | _INTEGERS,
    "differentiate": _REALS,
}

Verb = Literal[
    "store",
    "scale",
    "tune",
    "multiply",
    "convolve",
    "map",
    "compute with",
    "convert",
    "copy",
    "reduce",
    "differentiate",
]


@functools.lru_cache(maxsize=256)
def type_name(dtype: np.dtype[Any], verb: Verb = "multiply") -> str:
    """The engine's name for a type, or a `TypeError` if it cannot `verb` that type."""
    names = _NAMES[verb]
    if dtype.name not in names:
        advice = "device arrays convert only between" if verb == "convert" else "convert it with `astype` to one of"
        raise TypeError(f"cannot {verb} {dtype}: {advice} {', '.join(names)}")
    if dtype.name == "bfloat16":
        with no_fork:
            _native.prepare(has_bfloat16=True)
    return names[dtype.name]


@functools.lru_cache(maxsize=64)
def is_8_bit(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _BYTES


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy has one object for each type in the host's byte order, so that types can be compared quickly with `is`."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_stored(array: NDArray[Any]) -> NDArray[Any]:
    """The compiled engine holds all 8-bit types as int8."""
    return array.view(np.int8) if is_8_bit(array.dtype) else array


def host_array(name: str, given: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`numpy.asarray`, except that it never drops a mask, nor downloads the device arrays in a list."""
    if isinstance(given, list | tuple) and _contains(given, lambda each: isinstance(each, Resident)):
        raise TypeError(f"{name} is a list with device arrays in it: join them with `gemm_tune.stack` first")
    # No masked array can exist before its module is loaded.
    if type(given) is not np.ndarray and "numpy.ma" in sys.modules and _contains(given, _has_masked_elements):
        raise TypeError(f"{name} has masked elements, which the engine cannot skip: use `filled` or `compressed` first")
    return np.asarray(given, dtype)


def _contains(given: object, is_sought: Callable[[object], bool]) -> bool:
    if not isinstance(given, list | tuple):
        return is_sought(given)
    is_plain = set(map(type, given)) <= {bool, int, float, complex}
    return not is_plain and any(_contains(each, is_sought) for each in given)


def _has_masked_elements(given: object) -> bool:
    return isinstance(given, np.ma.MaskedArray) and bool(np.any(given.mask))
