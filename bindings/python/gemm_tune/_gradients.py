"""An engine's backward passes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._array import shape_of
from ._batches import Shape, as_batch, matmul_shapes
from ._call import Call
from ._layers import GivenEpilogue, Layers, Reduction
from ._options import ConvParams, ConvSettings, Epilogue, Sizes, axes, conv_params
from ._resident import KeptFilters

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Gradients(Layers):
    """The backward passes of `Engine`.

    Each takes a forward call's arguments, and `dy`, the gradient of the loss with respect to that call's result.
    A gradient has the shape of its operand, and is on the device if any argument is.
    """

    def matmul_gradients(
        self,
        a: ArrayLike,
        b: ArrayLike,
        dy: ArrayLike,
        *,
        by: str | Iterable[str] | None = None,
        alpha: float = 1,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> dict[str, Any]:
        """The gradients of `matmul` with respect to "a", "b", "bias" and "residual", or only to those in `by`."""
        call, operands = self._call("differentiate", a, b), {"a": a, "b": b, "bias": bias, "residual": residual}
        wanted, shapes = _positions(by, operands), matmul_shapes(shape_of(a), shape_of(b))
        if shape_of(dy) != shapes.result:
            raise ValueError(f"dy has the shape {shape_of(dy)}, but the result has {shapes.result}")
        given = {name: operand for name, operand in (operands | {"dy": dy}).items() if operand is not None}
        padded = {"a": shapes.a, "b": shapes.b, "dy": shapes.c}
        padded |= {name: shapes.epilogue_input(name, shape_of(it)) for name, it in given.items() if name not in padded}
        wide = {name: call.wide_scalar(name, it) for name, it in given.items() if name in ("bias", "residual")}
        batches = {
            name: wide.get(name) or call.batch(name, it, padded[name], shapes.batch) for name, it in given.items()
        }
        inputs = batches["a"], batches["b"], batches["dy"]
        epilogue = Epilogue(batches.get("bias"), batches.get("residual"), expression)
        tensors = _native.gemm_gradients(self._native, call.type_name, inputs, alpha, epilogue, list(wanted.values()))
        gradients = {}
        for name, tensor in zip(wanted, tensors, strict=True):
            summed = self._summed(call, tensor, padded[name], shapes.batch)
            gradients[name] = call.result(call.reshaped(summed, shape_of(given[name])))
        return gradients

    def conv2d_gradients(
        self,
        x: ArrayLike,
        w: ArrayLike | KeptFilters,
        dy: ArrayLike,
        *,
        by: str | Iterable[str] | None = None,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
        **settings: Unpack[ConvSettings],
    ) -> dict[str, Any]:
        """The gradients of `conv2d` with respect to "x", "w", "bias" and "residual", or only to those in `by`."""
        return self._convolution_gradients((x, w, dy), by, conv_params(2, settings), (bias, residual, expression))

    def conv3d_gradients(
        self,
        x: ArrayLike,
        w: ArrayLike,
        dy: ArrayLike,
        *,
        by: str | Iterable[str] | None = None,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
        **settings: Unpack[ConvSettings],
    ) -> dict[str, Any]:
        """Like `conv2d_gradients`, for `conv3d`."""
        return self._convolution_gradients((x, w, dy), by, conv_params(3, settings), (bias, residual, expression))

    def map_gradient(self, expression: str, by: str, dy: ArrayLike, /, **inputs: ArrayLike) -> Any:
        """The gradient of `map` with respect to the input that `by` names."""
        call = self._call("differentiate", *inputs.values())
        formula, upstream = call.formula(expression, inputs), self._upstream(call, dy)
        return call.result(_native.map_gradient(self._native, call.type_name, formula, by, upstream))

    def reduce_gradient(
        self, reduction: Reduction, x: ArrayLike, dy: ArrayLike, axis: Sizes | None = None, *, keepdims: bool = False
    ) -> Any:
        """The gradient of `reduce` with respect to `x`. Elements that tie for a maximum or minimum share it equally."""
        call, over = self._call("differentiate", x), axes(axis, keepdims)
        source, upstream = call.input("x", x), self._upstream(call, dy)
        return call.result(_native.reduce_gradient(self._native, call.type_name, reduction, source, over, upstream))

    def _convolution_gradients(
        self,
        operands: tuple[ArrayLike, ArrayLike | KeptFilters, ArrayLike],
        by: str | Iterable[str] | None,
        conv: ConvParams,
        given: GivenEpilogue,
    ) -> dict[str, Any]:
        (x, w, dy), (bias, residual, _) = operands, given
        call = self._call("differentiate", x, w)
        wanted = _positions(by, {"x": x, "w": w, "bias": bias, "residual": residual})
        inputs, epilogue = (call.input("x", x), call.filters(w), call.input("dy", dy)), call.epilogue(*given)
        positions = list(wanted.values())
        tensors = _native.convolution_gradients(self._native, call.type_name, inputs, conv, epilogue, positions)
        return {name: call.result(tensor) for name, tensor in zip(wanted, tensors, strict=True)}

    def _upstream(self, call: Call, dy: ArrayLike) -> _native.Tensor:
        """Uploads `dy`. A Python scalar, such as a loss scale of 65536, is not rounded to a 16-bit type."""
        is_kept = call.dtype.itemsize == 2 and isinstance(dy, int | float)
        return (self._call("differentiate", np.float32(0)) if is_kept else call).input("dy", dy)

    def _summed(self, call: Call, gradient: _native.Tensor, shape: Shape, batch: Shape) -> _native.Tensor:
        """An operand of `shape` that was copied to fill a batch gets the sum of its copies' gradients."""
        if math.prod(gradient.shape()) == math.prod(shape):
            return gradient
        full = (1,) * (len(batch) + 2 - len(shape)) + shape
        copied = [axis for axis, size in enumerate(batch) if full[axis] != size]
        entries = call.reshaped(gradient, batch + as_batch(shape)[1:])
        return _native.reduce(self._native, call.type_name, "sum", entries, (copied, False), None)


def _positions(by: str | Iterable[str] | None, operands: Mapping[str, object]) -> dict[str, int]:
    """The position among `operands` of each one whose gradient is wanted."""
    given = {name: position for position, (name, operand) in enumerate(operands.items()) if operand is not None}
    names = list(given if by is None else [by] if isinstance(by, str) else by)
    if strays := [name for name in names if name not in given]:
        raise ValueError(f"by names {strays[0]!r}, but the call's operands are {', '.join(given)}")
    return {name: given[name] for name in names}
