"""The shape of a device array, and the views that share its memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._batches import Shape
from ._resident import Resident
from ._types import type_name

if TYPE_CHECKING:
    from typing_extensions import Self

_ALL = slice(None)


class Views(Resident):
    """The views of `DeviceArray`. Each shares memory where NumPy's does."""

    __slots__ = ()

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """A view with each matrix transposed."""
        if self.ndim < 2:
            raise ValueError(f"an array of shape {self._shape} holds no matrix to transpose")
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: int | Iterable[int] | None) -> Self:
        """A view whose axis i is axis `axes[i]`. With no axes, they are reversed."""
        if not axes or axes[0] is None:
            return self._permuted(list(reversed(range(self.ndim))))
        return self._permuted([axis_index(axis, self.ndim) for axis in _flattened(axes)])

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """A view with two axes exchanged."""
        order, one, other = list(range(self.ndim)), axis_index(axis1, self.ndim), axis_index(axis2, self.ndim)
        order[one], order[other] = other, one
        return self._permuted(order)

    def reshape(self, *shape: int | Iterable[int], copy: bool | None = None) -> Self:
        """The same elements in another shape, in which one size may be -1. It is a view if the strides allow that."""
        sizes = _flattened(shape)
        if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
            sizes[sizes.index(-1)] = self.size // known
        if math.prod(sizes) != self.size or min(sizes, default=0) < 0:
            raise ValueError(f"cannot reshape an array of shape {self._shape} to {tuple(_flattened(shape))}")
        view = None if copy else self._tensor.reshaped(sizes)
        if view is not None:
            return self._with(view, tuple(sizes))
        if copy is False:
            raise ValueError(f"this array can have the shape {tuple(sizes)} only as a copy")
        return self.copy().reshape(sizes)

    def copy(self) -> Self:
        """A row-major copy on the device."""
        tensor = _native.copy(self._engine._native, type_name(self._dtype, "copy"), self._tensor, None)
        return type(self)(self._engine, tensor, self._dtype, self._shape)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no axes has no length")
        return self._shape[0]

    def __getitem__(self, key: Any) -> Self:
        """NumPy's basic indexing. As there, one element is a copy, though here it is an array with no axes."""
        view = self._indexed(key)
        is_element = not view._shape and not any(part is ... for part in (key if type(key) is tuple else (key,)))
        return view.copy() if is_element else view

    def _indexed(self, key: Any) -> Self:
        parts: list[Any] = []
        unnamed, gap = len(self._shape), None
        for part in key if type(key) is tuple else (key,):
            if part is ...:
                if gap is not None:
                    raise IndexError("an index can have only one ellipsis")
                gap = len(parts)
                continue
            if part is not None:
                unnamed -= 1
                if type(part) not in (int, slice) and not isinstance(part, np.integer):
                    advice = "Use `take` for a list of indices, and `where` for a mask"
                    raise TypeError(f"a device array cannot be indexed by {type(part).__name__}. {advice}")
            parts.append(part)
        if unnamed < 0:
            raise IndexError(f"there are too many indices for an array of shape {self._shape}")
        at = len(parts) if gap is None else gap
        parts[at:at] = [_ALL] * unnamed
        return self._with(*self._tensor.indexed(parts))

    def _broadcast(self, shape: Shape) -> Self:
        view = self._with(self._tensor.broadcast(shape), shape)
        view._is_read_only = True
        return view

    def _permuted(self, order: list[int]) -> Self:
        return self._with(self._tensor.permuted(order), tuple([self._shape[axis] for axis in order]))

    def _with(self, tensor: _native.Tensor, shape: Shape) -> Self:
        view = type(self)(self._engine, tensor, self._dtype, shape)
        view._is_read_only = self._is_read_only
        return view

    def _check_writable(self, name: str) -> None:
        if self._is_read_only:
            raise ValueError(f"{name} is read-only, since it is a view of a broadcast array")


def axis_index(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ValueError(f"an array with {rank} axes has no axis {axis}")
    return operator.index(axis) % rank


def _flattened(given: tuple[Any, ...]) -> list[int]:
    """Integers that were given one by one, or as one sequence."""
    return list(map(operator.index, given[0] if len(given) == 1 and hasattr(given[0], "__iter__") else given))
