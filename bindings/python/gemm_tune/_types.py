"""The element types that each kind of call takes."""

import functools
from typing import Any, Literal

import numpy as np

# NumPy has bfloat16 once the package ml_dtypes is imported.
_REALS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_COMPLEX = {"complex64": "c32", "complex128": "c64"}
_WHOLE = {"int32": "i32", "uint32": "u32", "bool": "bool"}
_NAMES = {
    "store": _REALS | _COMPLEX | _WHOLE,
    "multiply": _REALS | _COMPLEX,
    "convolve": _REALS,
    "map": _REALS,
    "reduce": _REALS | _WHOLE,
    "differentiate": _REALS,
}

Verb = Literal["store", "multiply", "convolve", "map", "reduce", "differentiate"]


@functools.lru_cache(maxsize=64)
def type_name(dtype: np.dtype[Any], verb: Verb = "multiply") -> str:
    """The engine's name for a type, if it can do that with it."""
    names = _NAMES[verb]
    if dtype.name not in names:
        raise TypeError(f"cannot {verb} {dtype}: convert it with `astype` to one of {', '.join(names)}")
    return names[dtype.name]
