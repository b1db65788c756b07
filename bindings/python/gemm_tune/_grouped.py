"""An engine's grouped GEMM."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._array import DeviceArray, Out, shape_of
from ._rows import Rows, integer_array
from ._weights import QuantizedArray


class GroupedMatmul(Rows):
    """The grouped GEMM of `Engine`. It always runs on the device, and treats `out` and its result as `matmul` does."""

    def matmul_grouped(
        self,
        a: ArrayLike,
        b: ArrayLike | QuantizedArray,
        sizes: ArrayLike,
        out: Out = None,
        *,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> Any:
        """Multiplies the first `sizes[0]` rows of `a` by `b[0]`, the next `sizes[1]` by `b[1]`, and so on.

        Args:
            a: The rows of all groups, in the shape (m, k).
            b: A matrix for each group, in the shape (groups, k, n). Quantized weights are given as `w.mT`.
            sizes: Integers that add up to m. On the device they are of int32, and the call does not wait to check
                them: each is clamped to the rows that are left, and the last group takes the rest.
            bias: Broadcast to (groups, m, n), so the shape (groups, 1, n) has a row for each group. With `residual`
                and `expression`, it is the epilogue, as in `matmul`.
        """
        a_shape, b_shape = shape_of(a), b.shape if isinstance(b, QuantizedArray) else shape_of(b)
        sizes = integer_array("sizes", sizes)
        for name, shape, rank in ("a", a_shape, 2), ("b", b_shape, 3), ("sizes", sizes.shape, 1):
            if len(shape) != rank:
                raise ValueError(f"{name} has the shape {shape}, but must have {rank} {'axes' if rank > 1 else 'axis'}")
        if isinstance(b, QuantizedArray):
            call = self._call("multiply", a)
            weights = call.weights(b)
        else:
            call = self._call("multiply", a, b)
            weights = call.input("b", b)
        int32 = np.dtype(np.int32)
        counts = call.input("sizes", sizes, int32) if isinstance(sizes, DeviceArray) else sizes.astype(int32)
        inputs, epilogue = (call.input("a", a), weights, counts), call.epilogue(bias, residual, expression)
        c = call.output(out) or self._native.empty(call.type_name, (a_shape[0], b_shape[2]))
        _native.gemm_grouped(self._native, call.type_name, inputs, epilogue, c)
        return call.result(c, out)
