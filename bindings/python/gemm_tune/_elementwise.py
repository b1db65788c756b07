"""Operators and elementwise functions on device arrays, with NumPy's rules for types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import _array, _native
from ._types import host_array, in_native_order, type_name

if TYPE_CHECKING:
    from ._array import DeviceArray
    from ._engine import Engine

BOOL, INT32 = np.dtype(bool), np.dtype(np.int32)
_REALS = frozenset(map(np.dtype, [np.float16, np.float32, np.float64]))
PYTHON_NUMBERS = (bool, int, float)
_HOST_OPERANDS = (float, int, complex, np.ndarray, np.generic, list, tuple)
_MAX_CONSTANTS = 256

Kind: TypeAlias = Literal["arithmetic", "signed", "real", "quotient", "power", "comparison", "logic"]
"""Which types an operation takes, and which it gives."""

_parsed = functools.cache(_native.Operator)


def apply(expression: str, kind: Kind, *operands: Any) -> DeviceArray:
    """Evaluates an expression whose variables, in alphabetical order, are the operands. One must be on the device."""
    array = _array.DeviceArray
    for first in operands:
        if isinstance(first, array):
            break
    engine, dtype = first._engine, first._dtype
    computed, inputs = dtype, []
    # Most calls have arrays of one real type, and perhaps one of Python's numbers.
    for each in operands if dtype in _REALS and kind != "logic" else ():
        if type(each) is array and each._dtype is dtype and each._engine is engine:
            inputs.append(each._tensor)
        elif type(each) in PYTHON_NUMBERS:
            inputs.append(_constant(engine, each, dtype))
    if len(inputs) < len(operands):
        dtype = _result_type(expression, kind, operands)
        # There are no kernels for bool, so truths are computed as 0 and 1.
        computed = INT32 if dtype == BOOL else dtype
        type_name(computed, "compute with")  # Raises for a type that has no kernel.
        inputs = [on_device(engine, each, computed)._tensor for each in operands]
    tensor, shape = _parsed(expression).apply(engine._native, inputs)
    result = array(engine, tensor, computed, shape)
    return result.astype(BOOL) if kind == "comparison" or computed is not dtype else result


def _result_type(expression: str, kind: Kind, operands: Sequence[Any]) -> np.dtype[Any]:
    """For a comparison, it is the type in which the operands are compared."""
    dtype = promoted(operands)
    if kind == "comparison" and dtype.kind in "iu":
        dtype = _type_to_compare(operands)
    return _type_for_integers(expression, kind, dtype) if dtype.kind in "biu" or kind == "logic" else dtype


def operator(expression: str, kind: Kind = "arithmetic", *, reflected: bool = False) -> Callable[..., DeviceArray]:
    """The method for a binary operator."""

    def method(self: DeviceArray, other: Any) -> Any:
        if type(other) is not _array.DeviceArray and not isinstance(other, _HOST_OPERANDS):
            return NotImplemented
        return apply(expression, kind, other, self) if reflected else apply(expression, kind, self, other)

    return method


def in_place(method: Callable[..., DeviceArray]) -> Callable[..., DeviceArray]:
    """The method for an operator such as `+=`, whose result the array's views see."""

    def update(self: DeviceArray, other: Any) -> Any:
        result = method(self, other)
        if result is NotImplemented:
            return result
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"the result has the type {result.dtype}, which an array of {self.dtype} cannot hold")
        if result.shape != self.shape:
            raise ValueError(f"the result has the shape {result.shape}, but the array has {self.shape}")
        self[...] = result
        return self

    return update


def promoted(operands: Sequence[Any]) -> np.dtype[Any]:
    """As in NumPy 2, Python's numbers take the type of the arrays if they can. The default integer is int32."""
    types = {dtype_of(each) for each in operands if type(each) not in PYTHON_NUMBERS}
    dtype: np.dtype[Any] = types.pop() if len(types) == 1 else np.result_type(*types)
    if dtype.kind in "biu" and float in map(type, operands):
        return np.dtype(float)
    return INT32 if dtype.kind == "b" and int in map(type, operands) else dtype


def dtype_of(operand: Any) -> np.dtype[Any]:
    if isinstance(operand, _array.DeviceArray):
        return operand._dtype
    return in_native_order(host_array("an operand", operand).dtype)


def on_device(engine: Engine, given: Any, dtype: np.dtype[Any]) -> DeviceArray:
    """Any operand as a device array of this type."""
    if isinstance(given, _array.DeviceArray):
        given._check("an operand", engine, given._dtype)
        return given.astype(dtype, copy=False)
    if type(given) in PYTHON_NUMBERS:
        return _array.DeviceArray(engine, _constant(engine, given, dtype), dtype, ())
    return engine.upload(host_array("an operand", given, dtype))


def _constant(engine: Engine, number: float, dtype: np.dtype[Any]) -> _native.Tensor:
    """An upload waits for the device, so the same number is sent only once."""
    # Only its text tells 0.0 from -0.0.
    key, known = (dtype, number or repr(number)), engine._constants
    if (tensor := known.get(key)) is None:
        if len(known) >= _MAX_CONSTANTS:
            known.clear()
        tensor = known[key] = engine.upload(number, dtype)._tensor
    return tensor


def _type_to_compare(integers: Sequence[Any]) -> np.dtype[Any]:
    """The type of those on the device if it holds the others too, and otherwise float64, which orders them all."""
    dtype = np.result_type(*[each._dtype for each in integers if isinstance(each, _array.DeviceArray)])
    dtype = INT32 if dtype.kind == "b" else dtype
    others = [np.asarray(each) for each in integers if not isinstance(each, _array.DeviceArray)]
    limits = np.iinfo(dtype)
    fits = all(int(each.min(initial=0)) >= limits.min and int(each.max(initial=0)) <= limits.max for each in others)
    return dtype if fits and dtype.itemsize == 4 else np.dtype(float)


def _type_for_integers(expression: str, kind: Kind, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if kind == "power" or (kind == "logic" and dtype.kind != "b") or (kind == "signed" and dtype.kind == "b"):
        raise TypeError(f"cannot compute {expression} for device arrays of {dtype}: convert them with `astype`")
    if kind == "real":
        return np.result_type(dtype, np.float16)
    return np.dtype(float) if kind == "quotient" else dtype
