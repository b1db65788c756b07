"""Weights on the device that only a `matmul` takes: quantized, or kept split."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._array import DeviceArray
from ._batches import Shape, is_partly_broadcast
from ._resident import Resident

if TYPE_CHECKING:
    from ._engine import Engine

_ACTIVATIONS = ("float32", "float16", "bfloat16")


@dataclass(frozen=True, eq=False)
class QuantizedArray:
    """Weights in one of GGUF's block formats, in device memory. `Engine.upload_quantized` makes them.

    A `matmul` must sum along their rows, as `x @ w.T` and `w @ x` do.
    """

    shape: Shape
    format: str
    nbytes: int
    """The bytes that they take on the device."""
    _engine: Engine = field(repr=False)
    _tensor: _native.Tensor = field(repr=False)

    # NumPy then leaves `array @ weights` to this class.
    __array_ufunc__ = None

    @property
    def mT(self) -> QuantizedArray:
        """A view with each matrix transposed."""
        *batch, rows, columns = self.shape
        return replace(self, shape=(*batch, columns, rows), _tensor=self._tensor.transposed_weights())

    @property
    def T(self) -> QuantizedArray:
        """A transposed view. For a batch of matrices, use `mT`."""
        if len(self.shape) > 2:
            raise ValueError("the axes of a batch cannot be reversed on the device: `mT` transposes each matrix")
        return self.mT

    def __matmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(other, self)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("quantized weights can only be an input of `matmul`")

    def _operand(self, name: str, engine: Engine, dtype: np.dtype[Any], shape: Shape, batch: Shape) -> _native.Tensor:
        """The weights as an operand of a GEMM whose other input has `dtype`."""
        if engine is not self._engine:
            raise ValueError(f"{name} belongs to another engine: upload it to this one with `upload_quantized`")
        if dtype.name not in _ACTIVATIONS:
            advice = f"convert it with `astype` to one of {', '.join(_ACTIVATIONS)}"
            raise TypeError(f"cannot multiply {dtype} by quantized weights: {advice}")
        if is_partly_broadcast(shape, batch):
            raise ValueError(f"{name} has quantized weights of shape {shape}, which cannot be broadcast to {batch}")
        return self._tensor


class KeptSplit(Resident):
    """A float32 matrix that will not change, as the `b` of `matmul`. `Engine.keep_split` makes it."""

    __slots__ = ()
    __array_ufunc__ = None

    def __matmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(other, self)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("weights that are kept split can only be an input of `matmul`")

    def _operand(self, name: str, engine: Engine, dtype: np.dtype[Any], shape: Shape, batch: Shape) -> _native.Tensor:
        if engine is not self._engine:
            raise ValueError(f"{name} belongs to another engine: give its matrix to this one's `keep_split`")
        self._check(name, engine, dtype)
        return self._tensor
