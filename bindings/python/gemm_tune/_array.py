"""Arrays that stay on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._batches import Shape, as_batch
from ._types import host_array, type_name

if TYPE_CHECKING:
    from ._engine import Engine
    from ._weights import QuantizedArray


class _Resident:
    """The base of the objects that hold device memory."""

    __slots__ = ("_dtype", "_engine", "_shape", "_tensor")

    def __init__(self, engine: Engine, tensor: _native.Tensor, dtype: np.dtype[Any], shape: Shape) -> None:
        self._engine = engine
        self._tensor = tensor
        self._dtype = dtype
        self._shape = shape

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self._shape}, dtype={self._dtype})"

    def _check(self, name: str, engine: Engine, dtype: np.dtype[Any]) -> None:
        if engine is not self._engine:
            raise ValueError(f"{name} belongs to another engine: copy it over with `upload`")
        if dtype != self._dtype:
            raise TypeError(f"{name} is a device array of {self._dtype}, but the call has the type {dtype}")


class KeptFilters(_Resident):
    """Filters for `Engine.conv2d` that will not change. `Engine.keep_filters` makes them."""

    __slots__ = ()
    __array_ufunc__ = None

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("kept filters have no values to test or to compare")

    __bool__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


class DeviceArray(_Resident):
    """An array in device memory, so that calls can follow each other with no copies.

    `Engine.upload`, `Engine.zeros` and calls on such arrays make them, and only that engine can use them.
    """

    __slots__ = ("_by_columns",)

    # NumPy then leaves `array @ device_array` to this class.
    __array_ufunc__ = None

    def __init__(
        self, engine: Engine, tensor: _native.Tensor, dtype: np.dtype[Any], shape: Shape, by_columns: bool = False
    ) -> None:
        super().__init__(engine, tensor, dtype, shape)
        self._by_columns = by_columns

    @property
    def mT(self) -> DeviceArray:
        """A view with each matrix transposed."""
        if self.ndim < 2:
            raise ValueError(f"an array of shape {self._shape} holds no matrix to transpose")
        *batch, rows, columns = self._shape
        return DeviceArray(self._engine, self._tensor, self._dtype, (*batch, columns, rows), not self._by_columns)

    @property
    def T(self) -> DeviceArray:
        """A transposed view. For a batch of matrices, use `mT`."""
        if self.ndim > 2:
            raise ValueError("the axes of a batch cannot be reversed on the device: `mT` transposes each matrix")
        return self.mT if self.ndim == 2 else self

    def reshape(self, *shape: int | Shape) -> DeviceArray:
        """A view with another shape, in which one size may be -1. A transposed array cannot be reshaped."""
        if self._by_columns:
            raise ValueError('a transposed device array cannot be reshaped: copy it first, with `map("x", x=array)`')
        like: NDArray[Any] = np.broadcast_to(np.False_, self._shape)
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return DeviceArray(self._engine, self._tensor, self._dtype, like.reshape(sizes).shape)

    def numpy(self) -> NDArray[Any]:
        """Waits for the calls that write it, and copies it to the host."""
        if self._by_columns:
            return self.mT.numpy().swapaxes(-1, -2)
        stored = self._view(as_batch(self._shape)).to_array(type_name(self._dtype, "store"))
        return stored.view(self._dtype).reshape(self._shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be used on the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        if math.prod(self._shape) != 1:
            raise ValueError(f'an array of shape {self._shape} has no truth value: reduce it with "any" or "all"')
        return bool(self.numpy())

    def __eq__(self, other: object) -> Any:
        """Compares each element, on the host."""
        return self.numpy() == (other.numpy() if isinstance(other, DeviceArray) else other)

    def __ne__(self, other: object) -> Any:
        return self.numpy() != (other.numpy() if isinstance(other, DeviceArray) else other)

    # Programs use arrays as dictionary keys, for example to store their gradients.
    __hash__ = object.__hash__

    def __matmul__(self, other: ArrayLike | QuantizedArray) -> DeviceArray:
        return self._engine.matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(other, self)

    def _view(self, shape: Shape | None = None) -> _native.Tensor:
        return self._tensor.view(type_name(self._dtype, "store"), shape or self._shape, self._by_columns)

    def _operand(self, name: str, engine: Engine, dtype: np.dtype[Any], shape: Shape, batch: Shape) -> _native.Tensor:
        """The array as a GEMM operand, under the rules of `host_batch`, except that it is never copied."""
        self._check(name, engine, dtype)
        check_batch(name, shape, batch)
        if self._by_columns and shape[-2:] != self._shape[-2:]:
            raise ValueError(f"{name} is a transposed device array, which cannot be used in a matmul with a vector")
        return self._view(as_batch(shape))


Out: TypeAlias = NDArray[Any] | DeviceArray | None


def check_batch(name: str, shape: Shape, batch: Shape) -> None:
    if math.prod(shape[:-2]) not in (1, math.prod(batch)):
        raise ValueError(f"{name} is a device array of shape {shape}, so it cannot be broadcast to batch {batch}")


def write_on_host(
    out: NDArray[Any], shape: Shape, inputs: Iterable[object], run: Callable[[NDArray[Any]], None]
) -> None:
    """Has `run` write `out` in `shape`, through a copy if `out` has gaps or may share memory with an input."""
    is_aliased = any(isinstance(each, np.ndarray) and np.may_share_memory(each, out) for each in inputs)
    plain = np.asarray(out)
    target = plain if not is_aliased and out.flags.carray else plain.copy()
    run(target.reshape(shape))
    if target is not plain:
        plain[...] = target


def check_output(out: object, dtype: np.dtype[Any], shape: Shape) -> None:
    if not isinstance(out, np.ndarray | DeviceArray):
        raise TypeError(f"out must be a NumPy array or a device array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
    if out.dtype != dtype:
        raise TypeError(f"out has the type {out.dtype}, but the result has {dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    if isinstance(out, np.ndarray):
        host_array("out", out)


def shape_of(operand: ArrayLike) -> Shape:
    return operand.shape if isinstance(operand, DeviceArray) else np.shape(operand)
