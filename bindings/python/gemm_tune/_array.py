"""Arrays that stay on the device."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._batches import Shape, as_batch, type_name

if TYPE_CHECKING:
    from ._engine import Engine


class DeviceArray:
    """An array in device memory, so that calls can follow each other with no copies.

    `Engine.upload`, `Engine.zeros` and `Engine.matmul` make them, and only that engine can use them.
    """

    __slots__ = ("_by_columns", "_dtype", "_engine", "_shape", "_tensor")

    # NumPy then leaves `array @ device_array` to this class.
    __array_ufunc__ = None

    def __init__(
        self, engine: Engine, tensor: _native.Tensor, dtype: np.dtype[Any], shape: Shape, by_columns: bool = False
    ) -> None:
        self._engine = engine
        self._tensor = tensor
        self._dtype = dtype
        self._shape = shape
        self._by_columns = by_columns

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def mT(self) -> DeviceArray:
        """The transpose of each matrix, in the same memory."""
        if self.ndim < 2:
            raise ValueError(f"an array of shape {self._shape} holds no matrix to transpose")
        *items, rows, columns = self._shape
        return DeviceArray(self._engine, self._tensor, self._dtype, (*items, columns, rows), not self._by_columns)

    @property
    def T(self) -> DeviceArray:
        """The transpose, in the same memory. A batch has only `mT`."""
        if self.ndim > 2:
            raise ValueError("the axes of a batch cannot be reversed on the device: `mT` transposes each matrix")
        return self.mT if self.ndim == 2 else self

    def numpy(self) -> NDArray[Any]:
        """Waits for the calls that write it, and copies it to the host."""
        if self._by_columns:
            return self.mT.numpy().swapaxes(-1, -2)
        return self._view(as_batch(self._shape)).to_array(type_name(self._dtype)).reshape(self._shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be used on the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __matmul__(self, other: ArrayLike | DeviceArray) -> DeviceArray:
        return self._engine.matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(other, self)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype})"

    def _view(self, shape: tuple[int, int, int]) -> _native.Tensor:
        return self._tensor.view(type_name(self._dtype), shape, self._by_columns)

    def _operand(self, name: str, engine: Engine, dtype: np.dtype[Any], shape: Shape, batch: Shape) -> _native.Tensor:
        """As `host_batch` has it, but nothing is ever copied here."""
        if engine is not self._engine:
            raise ValueError(f"{name} belongs to another engine: copy it over with `upload`")
        if dtype != self._dtype:
            raise TypeError(f"{name} is a device array of {self._dtype}, but the product has the type {dtype}")
        if math.prod(shape[:-2]) not in (1, math.prod(batch)):
            raise ValueError(f"{name} is a device array of shape {shape}, so it cannot be broadcast to {batch} items")
        if self._by_columns and shape[-2:] != self._shape[-2:]:
            raise ValueError(f"{name} is a transposed device array, which cannot take a product with a vector")
        return self._view(as_batch(shape))
