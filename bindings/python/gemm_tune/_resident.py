"""What the objects in device memory have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _native
from ._batches import Shape

if TYPE_CHECKING:
    from ._engine import Engine


class Resident:
    """The base of the objects that hold device memory. The tensor has the shape of the object."""

    __slots__ = ("_dtype", "_engine", "_is_read_only", "_shape", "_tensor")

    def __init__(self, engine: Engine, tensor: _native.Tensor, dtype: np.dtype[Any], shape: Shape) -> None:
        self._engine = engine
        self._tensor = tensor
        self._dtype = dtype
        self._shape = shape
        self._is_read_only = False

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


class KeptFilters(Resident):
    """Filters for `Engine.conv2d` that will not change. `Engine.keep_filters` makes them."""

    __slots__ = ()
    __array_ufunc__ = None

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("kept filters have no values to test or to compare")

    __bool__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__
