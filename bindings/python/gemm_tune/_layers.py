"""An engine's convolutions, maps and reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from numpy.typing import ArrayLike

from . import _native
from ._array import Out
from ._call import Call
from ._options import Sizes, axes, conv_params
from ._resident import KeptFilters
from ._types import Verb

if TYPE_CHECKING:
    from ._engine import Engine

Reduction: TypeAlias = Literal["sum", "product", "max", "min", "mean", "all", "any"]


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
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        winograd: bool = False,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> Any:
        """Convolves images of shape (N, C, H, W) with filters of shape (K, C / groups, R, S), which are not flipped.

        Args:
            stride: One integer, or one for the height and one for the width. So is `dilation`.
            padding: One or two integers as for `stride`, or four: top, left, bottom and right.
            groups: Each group of filters sees only its own group of channels.
            winograd: Whether Winograd's algorithm may be used for 3x3 filters. Its error bound is looser.
            bias: One value for each filter. With `residual` and `expression`, it is the epilogue, as in `matmul`.
        """
        call, conv = self._call("convolve", x, w), conv_params(stride, padding, dilation, groups, winograd)
        inputs, epilogue = (call.input("x", x), call.filters(w)), call.epilogue(bias, residual, expression)
        return call.result(_native.conv2d(self._native, call.type_name, inputs, conv, epilogue, call.output(out)), out)

    def keep_filters(self, w: ArrayLike, *, groups: int = 1) -> KeptFilters:
        """Copies filters to the device, with the transform that `conv2d(..., winograd=True)` would make on each call.

        Only 3x3 filters of float32 and float64 have a transform. It takes four times the memory of the filters.
        """
        call = self._call("convolve", w)
        tensor = call.input("w", w)
        kept = _native.keep_filters(self._native, call.type_name, tensor, conv_params(1, 0, 1, groups, winograd=True))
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

    def _call(self, verb: Verb, *deciding: ArrayLike | KeptFilters) -> Call:
        return Call(cast("Engine", self), verb, *deciding)
