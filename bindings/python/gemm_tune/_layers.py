"""An engine's convolutions, maps and reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from numpy.typing import ArrayLike

from . import _native
from ._array import Out
from ._call import Call
from ._options import ConvParams, ConvSettings, Sizes, axes, conv_params
from ._resident import KeptFilters
from ._types import Verb

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._engine import Engine

Reduction: TypeAlias = Literal["sum", "product", "max", "min", "mean", "all", "any"]
GivenEpilogue: TypeAlias = "tuple[ArrayLike | None, ArrayLike | None, str | None]"


class Layers:
    """The convolutions, maps and reductions of `Engine`.

    They always run on the device, and treat `out` and their result as `matmul` does.
    """

    _native: _native.Engine

    def conv2d(
        self,
        x: ArrayLike,
        w: ArrayLike | KeptFilters,
        out: Out = None,
        *,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
        **settings: Unpack[ConvSettings],
    ) -> Any:
        """Convolves images of shape (N, C, H, W) with filters of shape (K, C / groups, R, S), which are not flipped.

        Args:
            bias: One value for each filter. With `residual` and `expression`, it is the epilogue, as in `matmul`.
            stride: One integer, or one for the height and one for the width. So is `dilation`. Both default to 1.
            padding: One or two integers as for `stride`, or four: top, left, bottom and right. The default is 0.
            groups: Each group of filters sees only its own group of channels.
            channels_last: Whether the channels are the last axis of the images, the filters and the result (NHWC).
            transposed: Whether it is PyTorch's `conv_transpose2d`, whose filters have the shape (C, K / groups, R, S).
            output_padding: What lengthens each axis of a transposed convolution's result, by less than the stride.
            winograd: Whether Winograd's algorithm may be used for 3x3 and 5x5 filters. Its error bound is looser.
        """
        return self._convolve(x, w, out, conv_params(2, settings), (bias, residual, expression))

    def conv3d(
        self,
        x: ArrayLike,
        w: ArrayLike,
        out: Out = None,
        *,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
        **settings: Unpack[ConvSettings],
    ) -> Any:
        """Like `conv2d`, for images of shape (N, C, D, H, W) and filters of shape (K, C / groups, T, R, S)."""
        return self._convolve(x, w, out, conv_params(3, settings), (bias, residual, expression))

    def keep_filters(self, w: ArrayLike, *, groups: int = 1) -> KeptFilters:
        """Copies filters to the device, with the transform that `conv2d(..., winograd=True)` would make on each call.

        Only 3x3 and 5x5 filters of float32 and float64 have a transform. It takes 4 and 2.56 times their memory.
        """
        call = self._call("convolve", w)
        tensor = call.input("w", w)
        kept = _native.keep_filters(
            self._native, call.type_name, tensor, conv_params(2, {"groups": groups, "winograd": True})
        )
        return KeptFilters(cast("Engine", self), kept, call.dtype, tensor.shape())

    def map(self, expression: str, /, *, out: Out = None, **inputs: ArrayLike) -> Any:
        """Evaluates an elementwise expression of broadcast inputs in one kernel: `map("relu(x + b)", x=x, b=b)`."""
        call = self._call("map", *inputs.values())
        formula = call.formula(expression, inputs)
        return call.result(_native.map(self._native, call.type_name, formula, call.output(out)), out)

    def reduce(
        self, reduction: Reduction, x: ArrayLike, axis: Sizes | None = None, *, keepdims: bool = False, out: Out = None
    ) -> Any:
        """Reduces `x` over some axes, or by default over all of them. The result has the type of `x`."""
        call, over = self._call("reduce", x), axes(axis, keepdims)
        tensor = _native.reduce(self._native, call.type_name, reduction, call.input("x", x), over, call.output(out))
        return call.result(tensor, out)

    def _convolve(
        self, x: ArrayLike, w: ArrayLike | KeptFilters, out: Out, conv: ConvParams, given: GivenEpilogue
    ) -> Any:
        call = self._call("convolve", x, w)
        inputs, epilogue = (call.input("x", x), call.filters(w)), call.epilogue(*given)
        y = _native.convolve(self._native, call.type_name, inputs, conv, epilogue, call.output(out))
        return call.result(y, out)

    def _call(self, verb: Verb, *deciding: ArrayLike | KeptFilters) -> Call:
        return Call(cast("Engine", self), verb, *deciding)
