"""Moves a call's operands to the device, and its results back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._array import DeviceArray, Out, check_output
from ._batches import Shape, host_batch
from ._options import Epilogue, Formula
from ._resident import KeptFilters
from ._scalars import in_parts
from ._types import Verb, host_array, in_native_order, type_name

if TYPE_CHECKING:
    from ._engine import Engine
    from ._weights import QuantizedArray


class Call:
    """One call on the device. Its type is that to which NumPy would promote the `deciding` inputs."""

    def __init__(self, engine: Engine, verb: Verb, *deciding: ArrayLike | KeptFilters) -> None:
        self.dtype = _promoted(deciding)
        self.type_name = type_name(self.dtype, verb)
        self._engine = engine
        self._stays_on_device = False

    def input(self, name: str, given: ArrayLike, dtype: np.dtype[Any] | None = None) -> _native.Tensor:
        """An operand in the call's type, unless it has a `dtype` of its own."""
        dtype = self.dtype if dtype is None else dtype
        if not isinstance(given, DeviceArray):
            return self._engine.upload(_converted(name, given, dtype))._tensor
        self._stays_on_device = True
        given._check(name, self._engine, dtype)
        return given._tensor

    def batch(self, name: str, given: ArrayLike, shape: Shape, batch: Shape) -> _native.Tensor:
        """A GEMM operand, seen with `shape`, as one matrix or as one for each entry of `batch`."""
        if not isinstance(given, DeviceArray):
            array = _converted(name, given, self.dtype).reshape(shape)
            return self._engine._native.upload(self.type_name, host_batch(array, self.dtype, shape, batch))
        self._stays_on_device = True
        return given._operand(name, self._engine, self.dtype, shape, batch)

    def formula(self, expression: str, inputs: Mapping[str, ArrayLike]) -> Formula:
        """A map of named inputs. Python scalars keep the precision in which the map is computed."""
        given, definitions = in_parts(inputs, self.dtype)
        return Formula(expression, [(name, self.input(name, each)) for name, each in given.items()], definitions)

    def filters(self, given: ArrayLike | KeptFilters) -> _native.Tensor:
        if not isinstance(given, KeptFilters):
            return self.input("w", given)
        self._stays_on_device = True
        given._check("w", self._engine, self.dtype)
        return given._tensor

    def weights(self, given: QuantizedArray) -> _native.Tensor:
        self._stays_on_device = True
        return given._operand("b", self._engine, self.dtype, given.shape, given.shape[:-2])

    def epilogue(self, bias: ArrayLike | None, residual: ArrayLike | None, expression: str | None) -> Epilogue:
        return Epilogue(self._epilogue_input("bias", bias), self._epilogue_input("residual", residual), expression)

    def wide_scalar(self, name: str, given: ArrayLike) -> _native.Tensor | None:
        """A scalar input of a 16-bit call's epilogue, in the float32 that the epilogue computes in."""
        if self.dtype.itemsize != 2 or isinstance(given, DeviceArray) or np.ndim(given):
            return None
        return self._engine.upload(_converted(name, given, np.dtype(np.float32)))._tensor

    def _epilogue_input(self, name: str, given: ArrayLike | None) -> _native.Tensor | None:
        return None if given is None else self.wide_scalar(name, given) or self.input(name, given)

    def reshaped(self, tensor: _native.Tensor, shape: Shape) -> _native.Tensor:
        return DeviceArray(self._engine, tensor, self.dtype, tensor.shape()).reshape(shape)._tensor

    def output(self, out: Out) -> _native.Tensor | None:
        """`out`, if a kernel can write it."""
        if not isinstance(out, DeviceArray):
            return None
        out._check_writable("out")
        return self.input("out", out)

    def result(self, tensor: _native.Tensor, out: Out = None) -> Any:
        """The result: `out` if given, or else a device array if any input was one, or else a NumPy array."""
        if isinstance(out, DeviceArray):
            return out
        array = DeviceArray(self._engine, tensor, self.dtype, tensor.shape())
        if out is None:
            return array if self._stays_on_device else array.numpy()[()]
        check_output(out, array.dtype, array.shape)
        out[...] = array.numpy()
        return out


def _promoted(inputs: Sequence[ArrayLike | KeptFilters]) -> np.dtype[Any]:
    """As in NumPy 2, Python scalars take the type of the arrays, except that a float with integers gives float64."""
    arrays = [each for each in inputs if type(each) not in (bool, int, float)] or inputs or [0.0]
    types = [(each if isinstance(each, DeviceArray | KeptFilters) else np.asarray(each)).dtype for each in arrays]
    dtype = in_native_order(np.result_type(*types))
    return np.dtype(float) if dtype.kind in "biu" and float in map(type, inputs) else dtype


def _converted(name: str, given: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A host operand in a call's type, which may round it but drops no imaginary part."""
    array = host_array(name, given)
    if array.dtype != dtype and not np.can_cast(array.dtype, np.complex128 if dtype.kind == "c" else np.float64):
        raise TypeError(f"{name} has the type {array.dtype}, which cannot be converted to {dtype}")
    return array.astype(dtype, copy=False)
