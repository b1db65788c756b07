"""The reductions of a device array."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import DTypeLike

from . import _elementwise, _native
from ._options import Sizes, axes, integers
from ._types import type_name
from ._views import Views, axis_index

if TYPE_CHECKING:
    from ._array import DeviceArray
    from ._layers import Reduction


class Reductions(Views):
    """The reductions of `DeviceArray`, over some axes or by default all. Where NumPy gives int64, they give int32."""

    __slots__ = ()

    def sum(self, axis: Sizes | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._reduce("sum", axis, keepdims, self._as_numbers() if dtype is None else dtype)

    def prod(self, axis: Sizes | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._reduce("product", axis, keepdims, self._as_numbers() if dtype is None else dtype)

    def mean(self, axis: Sizes | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._reduce("mean", axis, keepdims, float if self._dtype.kind in "biu" else self._dtype)

    def max(self, axis: Sizes | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._extreme("max", axis, keepdims)

    def min(self, axis: Sizes | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._extreme("min", axis, keepdims)

    def all(self, axis: Sizes | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._reduce("all", axis, keepdims, bool)

    def any(self, axis: Sizes | None = None, *, keepdims: bool = False) -> DeviceArray:
        return self._reduce("any", axis, keepdims, bool)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> DeviceArray:
        """The index of the first largest element, or of the first NaN. With no axis, it counts through all."""
        return self._index_of("max", axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> DeviceArray:
        """The same for the smallest."""
        return self._index_of("min", axis, keepdims)

    def _as_numbers(self) -> DTypeLike:
        return _elementwise.INT32 if self._dtype.kind == "b" else self._dtype

    def _reduce(self, reduction: Reduction, axis: Sizes | None, keepdims: bool, dtype: DTypeLike) -> DeviceArray:
        array = cast("DeviceArray", self)
        array = array if dtype is array._dtype else array.astype(dtype, copy=False)
        engine, name = array._engine, type_name(array._dtype, "reduce")
        tensor = _native.reduce(engine._native, name, reduction, array._tensor, axes(axis, keepdims), None)
        return type(array)(engine, tensor, array._dtype, tensor.shape())

    def _extreme(self, reduction: Reduction, axis: Sizes | None, keepdims: bool) -> DeviceArray:
        if 0 in self._shape:
            reduced = range(self.ndim) if axis is None else integers("axis", axis, -self.ndim)
            if 0 in [self._shape[axis_index(each, self.ndim)] for each in reduced]:
                raise ValueError(f"an array of shape {self._shape} has no elements to take the {reduction} of")
        return self._reduce(reduction, axis, keepdims, self._dtype)

    def _index_of(self, reduction: Reduction, axis: int | None, keepdims: bool) -> DeviceArray:
        if axis is None:
            index = self.reshape(-1)._index_of(reduction, 0, False)
            return index.reshape((1,) * self.ndim) if keepdims else index
        axis = axis_index(axis, self.ndim)
        is_extreme = _elementwise.apply("a == b or a != a", "arithmetic", self, self._extreme(reduction, axis, True))
        length = self._shape[axis]
        indices = self._engine._indices(length).reshape(length, *[1] * (self.ndim - axis - 1))
        candidates = _elementwise.apply("a ? b : c", "arithmetic", is_extreme.astype(np.int32), indices, length)
        return candidates.min(axis, keepdims=keepdims)
