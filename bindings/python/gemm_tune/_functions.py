"""Functions on device arrays, by their names in the array API standard and in NumPy. Each needs a device array."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._array import DeviceArray
from ._elementwise import BOOL, Kind, apply, on_device, promoted
from ._fusion import Traced, fuse, record
from ._options import Sizes, integers
from ._types import type_name
from ._views import axis_index

__all__ = ["astype", "broadcast_to", "concat", "concatenate", "copy", "expand_dims", "matrix_transpose", "ndim"]
__all__ += ["fuse", "permute_dims", "reshape", "shape", "stack", "swapaxes", "take", "transpose", "where"]
__all__ += ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]
__all__ += ["abs", "ceil", "cos", "exp", "expm1", "floor", "log", "log1p", "maximum", "minimum", "sin", "sqrt", "tanh"]


def concat(arrays: Iterable[ArrayLike], axis: int | None = 0) -> DeviceArray:
    """Joins arrays along an axis. With `None`, they are flattened first."""
    given = list(arrays)
    engine, dtype = _first_on_device(given)._engine, promoted(given)
    parts = [on_device(engine, each, dtype) for each in given]
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    axis, first = axis_index(axis, parts[0].ndim), parts[0].shape
    for part in parts:
        if part.ndim != len(first) or part.shape[:axis] + part.shape[axis + 1 :] != first[:axis] + first[axis + 1 :]:
            raise ValueError(f"cannot join the shapes {first} and {part.shape} along axis {axis}")
    whole = (*first[:axis], builtins.sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    result, start = DeviceArray(engine, engine._native.empty(type_name(dtype, "copy"), whole), dtype, whole), 0
    for part in parts:
        result[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return result


def stack(arrays: Iterable[ArrayLike], axis: int = 0) -> DeviceArray:
    """Joins arrays of one shape along a new axis."""
    return concat([np.expand_dims(each, axis) for each in arrays], axis)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike) -> DeviceArray:
    """`x1` where the condition holds, and `x2` elsewhere."""
    if _are_traced([condition, x1, x2]):
        return _evaluate("a ? b : c", "arithmetic", condition, x1, x2)
    engine = _first_on_device([condition, x1, x2])._engine
    truths = on_device(engine, condition, BOOL)
    # Every type outranks bool, so the condition does not change the result's type.
    return apply("a ? b : c", "arithmetic", truths, x1, x2)


def expand_dims(x: DeviceArray, axis: int = 0) -> DeviceArray:
    """A view with a new axis of length 1."""
    return _checked(x)._indexed((*[slice(None)] * axis_index(axis, x.ndim + 1), None))


def broadcast_to(x: DeviceArray, shape: Sizes) -> DeviceArray:
    """A view that repeats `x`. It cannot be written to."""
    return _checked(x)._broadcast(tuple(integers("shape", shape, 0)))


def permute_dims(x: DeviceArray, axes: Sequence[int] | None = None) -> DeviceArray:
    return _checked(x).transpose(axes)


def matrix_transpose(x: DeviceArray) -> DeviceArray:
    return _checked(x).mT


def reshape(x: DeviceArray, shape: Sizes, *, copy: bool | None = None) -> DeviceArray:
    return _checked(x).reshape(shape, copy=copy)


def astype(x: DeviceArray, dtype: DTypeLike, *, copy: bool = True) -> DeviceArray:
    return _checked(x).astype(dtype, copy=copy)


def shape(x: DeviceArray) -> tuple[int, ...]:
    return _checked(x).shape


def ndim(x: DeviceArray) -> int:
    return _checked(x).ndim


def _method(name: str) -> Callable[..., DeviceArray]:
    method: Callable[..., DeviceArray] = getattr(DeviceArray, name)
    return lambda x, *arguments, **options: method(_checked(x), *arguments, **options)


def _elementwise(expression: str, kind: Kind, arity: int = 1) -> Callable[..., DeviceArray]:
    def function(*operands: ArrayLike) -> DeviceArray:
        if len(operands) != arity:
            raise TypeError(f"{expression} takes {arity} operands, not {len(operands)}")
        return _evaluate(expression, kind, *operands)

    return function


def _evaluate(expression: str, kind: Kind, *operands: ArrayLike) -> DeviceArray:
    if _are_traced(operands):
        return cast(DeviceArray, record(expression, kind, *operands))
    _first_on_device(operands)
    return apply(expression, kind, *operands)


def _are_traced(operands: Iterable[object]) -> bool:
    return Traced in map(type, operands)


def _rounding(name: str) -> Callable[[DeviceArray], DeviceArray]:
    def function(x: DeviceArray) -> DeviceArray:
        is_integer = isinstance(x, DeviceArray) and x.dtype.kind in "biu"
        return x.copy() if is_integer else _evaluate(f"{name}(a)", "real", x)

    return function


def abs(x: DeviceArray) -> DeviceArray:
    return builtins.abs(x if _are_traced([x]) else _checked(x))


def _checked(x: object) -> DeviceArray:
    return _first_on_device([x])


def _first_on_device(operands: Iterable[Any]) -> DeviceArray:
    for each in operands:
        if isinstance(each, DeviceArray):
            return each
        if isinstance(each, Traced):
            raise TypeError("the function is not elementwise, so it cannot be fused")
    raise TypeError("the function needs a device array: `upload` an operand first, or call NumPy's")


concatenate, transpose = concat, permute_dims
copy, swapaxes, take = map(_method, ["copy", "swapaxes", "take"])
all, any, argmax, argmin = map(_method, ["all", "any", "argmax", "argmin"])
max, mean, min, prod, sum = map(_method, ["max", "mean", "min", "prod", "sum"])
ceil, floor = map(_rounding, ["ceil", "floor"])
sqrt, tanh = (_elementwise(f"{name}(a)", "real") for name in ["sqrt", "tanh"])
cos, sin, exp, expm1 = (_elementwise(f"{name}(a)", "real") for name in ["cos", "sin", "exp", "expm1"])
log, log1p = (_elementwise(f"{name}(a)", "real") for name in ["log", "log1p"])
maximum, minimum = (_elementwise(f"{name}(a, b)", "arithmetic", 2) for name in ["max", "min"])
