"""An engine's GEMM of 8-bit inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._array import DeviceArray, Out, check_output, shape_of, write_on_host
from ._batches import MatmulShapes, Shape, host_batch, matmul_shapes
from ._gradients import Gradients
from ._options import Epilogue, Scaling
from ._types import as_stored, host_array, in_native_order, type_name

if TYPE_CHECKING:
    from ._engine import Engine

_RESULTS = ("int32", "float32", "float16", "bfloat16")


class ScaledMatmul(Gradients):
    """The 8-bit GEMM of `Engine`."""

    def matmul_scaled(
        self,
        a: ArrayLike,
        b: ArrayLike,
        out: Out = None,
        *,
        scale_a: ArrayLike | None = None,
        scale_b: ArrayLike | None = None,
        zero_point_a: ArrayLike | None = None,
        zero_point_b: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> Any:
        """Returns `(scale_a * (a - zero_point_a)) @ (scale_b * (b - zero_point_b))`, with `matmul`'s epilogue.

        The inputs are both int8, or each one of the float8_e4m3fn and float8_e5m2 of `ml_dtypes`. It always runs on
        the device, and treats `out` and its result as `matmul` does.

        Args:
            scale_a: One number, or a vector with one for each row of `a`. A batch may give the shape (..., m, 1).
            scale_b: One number, or a vector with one for each column of `b`. A batch may give the shape (..., 1, n).
            zero_point_a: For int8, integers from -128 to 127, in a shape that `scale_a` could have.
            zero_point_b: Likewise for `b`.
            dtype: The result's type: float32, float16, bfloat16, or for int8 with only zero points, int32. The default
                is that of `out`, or else int32 where it can be, or else float32.
        """
        types, shapes, inputs = self._8_bit_inputs(a, b)
        if dtype is None:
            is_exact = types[0] == "i8" and all(each is None for each in (scale_a, scale_b, bias, residual, expression))
            dtype = getattr(out, "dtype", np.int32 if is_exact else np.float32)
        result_type = in_native_order(np.dtype(dtype))
        if result_type.name not in _RESULTS:
            raise TypeError(f"8-bit inputs cannot give {result_type}, only one of {', '.join(_RESULTS)}")
        if out is not None:
            check_output(out, result_type, shapes.result)
        factors = {"scale_a": scale_a, "scale_b": scale_b, "zero_point_a": zero_point_a, "zero_point_b": zero_point_b}
        scaling = Scaling(*(self._factor(name, given, shapes) for name, given in factors.items()))
        terms = [self._term(name, it, result_type, shapes) for name, it in (("bias", bias), ("residual", residual))]
        epilogue, name = Epilogue(terms[0], terms[1], expression), type_name(result_type, "store")

        def run(c: NDArray[Any] | _native.Tensor) -> None:
            _native.gemm_scaled(self._native, [*types, name], [*inputs, c], scaling, epilogue)

        engine = cast("Engine", self)
        if out is None and any(isinstance(each, DeviceArray) for each in (a, b, bias, residual, *factors.values())):
            out = DeviceArray(engine, self._native.empty(name, shapes.result), result_type, shapes.result)
        if isinstance(out, DeviceArray):
            out._write(engine, shapes.c, run)
            return out
        result = np.empty(shapes.result, result_type) if out is None else out
        write_on_host(result, shapes.c, inputs, run)
        return result[()] if out is None else out

    def _8_bit_inputs(
        self, a: ArrayLike, b: ArrayLike
    ) -> tuple[list[str], MatmulShapes, list[NDArray[Any] | _native.Tensor]]:
        """The inputs' types, the matmul's shapes, and the inputs as the compiled engine takes them."""
        left, right = (it if isinstance(it, DeviceArray) else host_array(name, it) for name, it in (("a", a), ("b", b)))
        types, shapes = [type_name(it.dtype, "scale") for it in (left, right)], matmul_shapes(left.shape, right.shape)
        if types.count("i8") == 1:
            raise TypeError(f"cannot multiply {left.dtype} by {right.dtype}: both must be integers, or both floats")
        inputs = [self._batch("a", left, shapes.a, shapes.batch), self._batch("b", right, shapes.b, shapes.batch)]
        return types, shapes, inputs

    def _batch(
        self, name: str, given: NDArray[Any] | DeviceArray, shape: Shape, batch: Shape
    ) -> NDArray[Any] | _native.Tensor:
        if isinstance(given, DeviceArray):
            return given._operand(name, cast("Engine", self), given.dtype, shape, batch)
        return host_batch(as_stored(given), np.dtype(np.int8), shape, batch)

    def _term(
        self, name: str, given: ArrayLike | None, result_type: np.dtype[Any], shapes: MatmulShapes
    ) -> _native.Tensor | None:
        """A bias or a residual. It is float32, unless it is on the device in the result's 16-bit type."""
        if given is None:
            return None
        is_narrow = isinstance(given, DeviceArray) and given.dtype == result_type and result_type.itemsize == 2
        call = self._call("multiply", given if is_narrow else np.float32(0))
        return call.batch(name, given, shapes.epilogue_input(name, shape_of(given)), shapes.batch)

    def _factor(self, name: str, given: ArrayLike | None, shapes: MatmulShapes) -> _native.Tensor | None:
        """A scale or a zero point, as a batch on the device."""
        if given is None:
            return None
        shape, (_, m, n) = shape_of(given), shapes.c
        along = (m, 1) if name.endswith("a") else (1, n)
        if len(shape) < 2:
            shape = (*(shape or (1,)), 1) if name.endswith("a") else (1, *(shape or (1,)))
        full = (*shapes.batch, *along)
        if len(shape) > len(full) or any(
            own not in (1, size) for own, size in zip(shape[::-1], full[::-1], strict=False)
        ):
            raise ValueError(f"{name} has the shape {shape_of(given)}, which cannot be broadcast to {full}")
        if name.startswith("scale"):
            return self._call("multiply", np.float32(0)).batch(name, given, shape, shapes.batch)
        if not isinstance(given, DeviceArray):
            given = host_array(name, given)
            if given.dtype.kind not in "iu" or (given != given.astype(np.int8)).any():
                raise ValueError(f"{name} must be integers from -128 to 127")
        return self._call("store", np.int8(0)).batch(name, given, shape, shapes.batch)
