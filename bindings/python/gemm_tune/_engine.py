"""The engine, and the one that the package keeps for `matmul`."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _host, _native, _pyopencl
from ._array import DeviceArray, Out, check_output, shape_of, write_on_host
from ._batches import MatmulShapes, Shape, as_batch, host_batch, matmul_shapes
from ._call import Call
from ._fork import no_fork
from ._grouped import GroupedMatmul
from ._options import Epilogue, integers
from ._settings import Settings, absolute, duration
from ._types import as_stored, host_array, in_native_order, is_8_bit, type_name
from ._weights import KeptSplit, QuantizedArray

Operand: TypeAlias = ArrayLike | QuantizedArray | KeptSplit
_Input: TypeAlias = NDArray[Any] | DeviceArray | QuantizedArray | KeptSplit

_ON_DEVICE = (DeviceArray, QuantizedArray, KeptSplit)
_MAX_REMEMBERED = 4096
_MAX_QUEUES = 8


@dataclass(frozen=True)
class Device:
    """An OpenCL device. Its `index` selects it."""

    index: int
    name: str
    kind: str


@dataclass(frozen=True)
class Choice:
    """The kernel that a call runs, and why. The fields are those of `gemm-tune select --json`."""

    problem: str
    backend: str
    config: str
    source: str
    reason: str

    def __str__(self) -> str:
        return f"{self.problem}: {self.config} ({self.source}: {self.reason})"


def devices() -> list[Device]:
    """The OpenCL devices, best first. If there is none, a `RuntimeError` says what to install."""
    return [Device(*fields) for fields in _native.devices()]


class Engine(GroupedMatmul):
    """Runs the fastest known kernels for one device. A `matmul` of host arrays runs on the host if that is faster.

    Threads may share it, and its calls release the GIL. Each setting overrides its `GEMM_TUNE_*` variable.

    Args:
        device: The index in `devices()` of the device that runs every call.
        database: The tuning database.
        cache: The folder of compiled kernels.
        precision: The arithmetic that calls may use: "ieee", "split" (on faster units, and as accurate) or "tf32".
        pin: One preset or config for every call, or "host".
        tune_on_first_use: The seconds that the first call of an untuned problem may spend on timing known kernels.
        note_wanted: Whether untuned problems are recorded, for `tune()` and `gemm-tune sweep --wanted`.
    """

    _is_lazy = False

    def __init__(
        self,
        device: int | None = None,
        *,
        database: str | os.PathLike[str] | None = None,
        cache: str | os.PathLike[str] | None = None,
        precision: Literal["ieee", "split", "tf32"] | None = None,
        pin: str | None = None,
        tune_on_first_use: float | None = None,
        note_wanted: bool = True,
    ) -> None:
        if device is not None and not 0 <= operator.index(device) < 1 << 32:
            raise ValueError(f"there is no device {device}. `gemm_tune.devices()` lists them")
        budget = None if tune_on_first_use is None else duration("tune_on_first_use", tune_on_first_use)
        self._settings = Settings(device, absolute(database), absolute(cache), precision, pin, budget, note_wanted)
        with no_fork:
            _native.prepare(has_bfloat16=False)
        self._start(_native.Engine(self._settings, self._is_lazy))

    def _start(self, native: _native.Engine) -> None:
        self._native = native
        # The layouts of the plain calls that were left to NumPy. A repeated call goes there at once.
        self._for_numpy: set[tuple[object, ...]] = set()
        # Numbers that operators have uploaded, and the longest run of indices.
        self._constants: dict[tuple[np.dtype[Any], float | str], _native.Tensor] = {}
        self._range: tuple[int, _native.Tensor] | None = None
        # Engines with the same settings on pyopencl's queues, the most recently used last.
        self._on_queues: dict[int, Engine] = {}

    @property
    def device(self) -> Device | None:
        """The device, if it has one."""
        fields = self._native.device()
        return None if fields is None else Device(*fields)

    @overload
    def matmul(
        self,
        a: Operand,
        b: Operand,
        out: DeviceArray,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> DeviceArray: ...
    @overload
    def matmul(
        self,
        a: DeviceArray | QuantizedArray | KeptSplit,
        b: Operand,
        out: None = None,
        *,
        alpha: complex = 1,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> DeviceArray: ...
    @overload
    def matmul(
        self,
        a: Operand,
        b: DeviceArray | QuantizedArray | KeptSplit,
        out: None = None,
        *,
        alpha: complex = 1,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> DeviceArray: ...
    @overload
    def matmul(
        self,
        a: Operand,
        b: Operand,
        out: Out = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> Any: ...

    def matmul(
        self,
        a: Operand,
        b: Operand,
        out: Out = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        expression: str | None = None,
    ) -> Any:
        """Returns `alpha * (a @ b) + beta * out`, with NumPy's rules for shapes and types.

        The result goes into `out`, which must have its shape and type, and may share memory with an input. With no
        `out` it is a new array, on the device if an input is. A call that leaves its result there does not wait for it.

        `bias`, `residual` and `expression` are the epilogue, which is fused into the kernel. The first two are
        broadcast to the result and added to it. `expression` is an activation of that sum, `x`, such as "relu(x)". An
        input that it names is left out of `x`: "relu(x) + residual" adds the residual after the ReLU. A call with an
        epilogue always runs on the device, and its type must be real.

        One input may be quantized weights. The other then gives the result its type. Two 8-bit inputs give int32 or
        float32, as in `matmul_scaled`.

        With any array of pyopencl's, the call runs on that array's queue, after the events of all, and returns one.
        """
        is_fused = bias is not None or residual is not None or expression is not None
        layouts: tuple[object, ...] | None = None
        if type(a) is type(b) is np.ndarray and alpha == 1 and beta == 0 and not is_fused:
            if out is None:
                layouts = (a.shape, a.strides, a.dtype, b.shape, b.strides, b.dtype)
            elif type(out) is np.ndarray:
                layouts = (a.shape, a.strides, a.dtype, b.shape, b.strides, b.dtype, out.shape, out.strides, out.dtype)
            if layouts in self._for_numpy:
                return np.matmul(a, b, out)  # type: ignore[arg-type]  # Only NumPy's own arrays have layouts.
        if _pyopencl.has_array(a, b, out, bias, residual):
            operands = {"a": a, "b": b, "out": out, "bias": bias, "residual": residual}
            return _pyopencl.matmul(self, operands, {"alpha": alpha, "beta": beta, "expression": expression})
        a, b = _operand("a", a), _operand("b", b)
        if _are_8_bit(a, b):
            if alpha != 1 or beta != 0:
                raise TypeError("8-bit inputs take no alpha or beta: `matmul_scaled` takes scales and a residual")
            return self.matmul_scaled(a, b, out, bias=bias, residual=residual, expression=expression)
        dtype, shapes, left, right = self._inputs(a, b)
        name, scalars = type_name(dtype), (alpha, beta)
        if dtype.kind != "c" and (complex(alpha).imag or complex(beta).imag):
            raise TypeError(f"alpha is {alpha} and beta is {beta}, but the result has the real type {dtype}")
        if out is not None:
            check_output(out, dtype, shapes.result)
        elif beta != 0:
            raise ValueError("beta is the factor of `out`, but none was given")
        epilogue = None
        if is_fused:
            call = self._call("multiply", np.zeros((), dtype))
            bias_input = self._epilogue_input(call, "bias", bias, shapes)
            epilogue = Epilogue(bias_input, self._epilogue_input(call, "residual", residual, shapes), expression)
        elif (
            name in _host.TYPES
            and isinstance(a, np.ndarray)
            and isinstance(b, np.ndarray)
            and not isinstance(out, DeviceArray)
            and self._native.leaves_to_numpy(name, scalars, left, right)
        ):
            if layouts is not None and all(each is None or _host.suits_blas(each) for each in (a, b, out)):
                self._remember(layouts)
            result = _host.gemm(a, b, None if out is None else np.asarray(out), scalars, shapes.c[1:])
            return result if out is None else out
        if out is None:
            if not any(isinstance(given, _ON_DEVICE) for given in (a, b, bias, residual)):
                result = np.empty(shapes.result, dtype)
                self._native.gemm(name, scalars, left, right, result.reshape(shapes.c), epilogue)
                return result if result.ndim else result[()]
            out = DeviceArray(self, self._native.empty(name, shapes.result), dtype, shapes.result)
        if isinstance(out, DeviceArray):
            out._write(self, shapes.c, lambda c: self._native.gemm(name, scalars, left, right, c, epilogue))
            return out
        write_on_host(
            out, shapes.c, (left, right), lambda c: self._native.gemm(name, scalars, left, right, c, epilogue)
        )
        return out

    def explain(self, a: Operand, b: Operand) -> Choice:
        """Says where `matmul` runs these inputs, with which kernel, and why. A device's kernel is built if need be."""
        a, b = _operand("a", a), _operand("b", b)
        if _are_8_bit(a, b):
            types, _, inputs = self._8_bit_inputs(a, b)
            return Choice(*_native.explain_scaled(self._native, types, inputs))
        dtype, _, left, right = self._inputs(a, b)
        return Choice(*self._native.explain(type_name(dtype), left, right))

    def tune(
        self,
        a: Operand | None = None,
        b: Operand | None = None,
        *,
        shapes: str | Iterable[str] | None = None,
        workload: str | os.PathLike[str] | None = None,
        dims: Mapping[str, int | str] | None = None,
        dtype: DTypeLike | None = None,
        winograd: bool = False,
        budget: float = 60,
        max_configs: int | None = None,
    ) -> list[dict[str, Any]]:
        """Searches for faster kernels for about `budget` seconds, stores the winners, and uses them from then on.

        Name the problems in one of three ways, or in none to tune the untuned problems that calls have run so far.

        Args:
            a: With `b`, the inputs of the `matmul` to tune.
            shapes: Problems such as "512x11008x4096:nt".
            workload: A file of problems, such as an ONNX or GGUF model.
            dims: The values of a workload's symbolic dimensions, such as `{"batch": 8}` or `{"tokens": "1..512"}`.
            dtype: The element type for `shapes` or `workload`.
            winograd: Whether the convolutions of `shapes` or `workload` may use Winograd's algorithm.
            max_configs: Ends a problem's search early, once it has tried this many configs.

        Returns:
            The rows of `gemm-tune sweep --json`.
        """
        limits = [f"--budget={duration('budget', budget).total_seconds()}"]
        limits += [] if max_configs is None else [f"--max-configs={max_configs}"]
        device = self.device
        if device is None:
            devices()
            raise RuntimeError("the engine has no device to tune")
        if (workload is None and dims) or (workload is not None and not (a is b is shapes is None)):
            raise TypeError("tune takes `dims` only with a `workload`, and that only with no other problems")
        settings = [] if dtype is None else [f"--dtype={type_name(np.dtype(dtype), 'tune')}"]
        settings += ["--winograd"] if winograd else []
        if workload is not None:
            sizes = [f"--dim={name}={size}" for name, size in (dims or {}).items()]
            flags = [*settings, *sizes, f"--workload={absolute(workload)}"]
        elif a is not None and b is not None and shapes is None:
            flags = [f"--shapes={self.explain(a, b).problem}"]
        elif a is not None or b is not None:
            raise TypeError('tune takes both `a` and `b`, or else shapes by name, as in `shapes="1024"`')
        elif shapes is not None:
            named = [shapes] if isinstance(shapes, str) else [str(shape) for shape in shapes]
            if not named:
                return []
            flags = [*settings, f"--shapes={','.join(named)}"]
        else:
            _native.flush_wanted()
            flags = ["--wanted"]
        try:
            return self._settings.sweep(device.index, [*limits, *flags])
        finally:
            self._start(self._native.reloaded())

    def upload(self, array: ArrayLike, dtype: DTypeLike | None = None) -> DeviceArray:
        """Copies an array to the device."""
        array = host_array("the array", array, dtype)
        if array.dtype == bool:
            # A view of other bytes may hold any number.
            array = np.asarray(array.view(np.uint8) != 0)
        native = in_native_order(array.dtype)
        batch = as_stored(host_batch(array, native, array.shape, array.shape[:-2]))
        tensor = self._native.upload(type_name(native, "store"), batch)
        return DeviceArray(self, tensor, native, batch.shape).reshape(array.shape)

    def upload_quantized(
        self, data: bytes | bytearray | memoryview | NDArray[Any], format: str, shape: Iterable[int]
    ) -> QuantizedArray:
        """Copies quantized weights to the device, where they stay quantized. Multiply by them with `x @ w.T`.

        Args:
            data: A GGUF tensor's data, as bytes or as an array of them.
            format: GGUF's name for its type, such as "q4_k".
            shape: (n, k) for n rows of k weights. Any axes before those are a batch, such as a layer's experts.
        """
        sizes = tuple(integers("shape", shape, 0))
        if len(sizes) < 2:
            raise ValueError(f"shape is {sizes}, but quantized weights need (n, k)")
        if isinstance(data, np.ndarray) and data.itemsize != 1:
            raise TypeError(f"data must be the bytes of quantized blocks, not {data.dtype}")
        flat = np.frombuffer(np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data, np.uint8)
        tensor, name, device_bytes = _native.upload_quantized(self._native, flat, format, as_batch(sizes))
        return QuantizedArray(sizes, name, device_bytes, self, tensor)

    def keep_split(self, b: ArrayLike) -> KeptSplit:
        """Copies a float32 matrix to the device, to be the `b` of many calls of `matmul`.

        Under the precision "split", a device that multiplies float16 parts then need not split it in every call.
        """
        matrix = host_array("b", b.numpy() if isinstance(b, DeviceArray) else b, None)
        if matrix.ndim != 2:
            raise ValueError(f"b has the shape {matrix.shape}, but only a matrix can be kept split")
        if (dtype := in_native_order(matrix.dtype)) != np.float32:
            raise TypeError(f"b has the type {dtype}, but only float32 can be kept split")
        tensor = self._native.keep_split(as_stored(host_batch(matrix, dtype, matrix.shape, ())))
        return KeptSplit(self, tensor, dtype, matrix.shape)

    def zeros(self, shape: int | Iterable[int], dtype: DTypeLike = np.float32) -> DeviceArray:
        """An array of zeros on the device."""
        like = np.broadcast_to(np.zeros((), in_native_order(np.dtype(dtype))), shape)
        return DeviceArray(self, self._native.zeros(type_name(like.dtype, "store"), like.shape), like.dtype, like.shape)

    def finish(self) -> None:
        """Waits until every call so far has ended."""
        self._native.finish()

    def _indices(self, length: int) -> DeviceArray:
        """The integers from 0 up to `length`."""
        known = self._range
        if known is None or known[0] < length:
            known = self._range = length, self.upload(np.arange(length, dtype=np.int32))._tensor
        return DeviceArray(self, known[1], np.dtype(np.int32), (known[0],))[:length]

    def _on_queue(self, queue: int) -> Engine:
        """The engine holds its queue, so the address cannot come to mean another."""
        if (engine := self._on_queues.pop(queue, None)) is None:
            engine = copy.copy(self)
            engine._start(self._native.on_queue(queue))
        self._on_queues = dict([*list(self._on_queues.items())[1 - _MAX_QUEUES :], (queue, engine)])
        return engine

    def _remember(self, layouts: tuple[object, ...]) -> None:
        if len(self._for_numpy) >= _MAX_REMEMBERED:
            self._for_numpy.clear()
        self._for_numpy.add(layouts)

    def _inputs(
        self, a: _Input, b: _Input
    ) -> tuple[np.dtype[Any], MatmulShapes, NDArray[Any] | _native.Tensor, NDArray[Any] | _native.Tensor]:
        """The matmul's type and shapes, and its inputs as the compiled engine takes them."""
        types = [each.dtype for each in (a, b) if not isinstance(each, QuantizedArray)]
        if not types:
            raise TypeError("only one of a and b can be quantized")
        dtype, shapes = np.promote_types(types[0], types[-1]), matmul_shapes(a.shape, b.shape)
        type_name(dtype)
        first = self._input("a", a, dtype, shapes.a, shapes.batch)
        return dtype, shapes, first, self._input("b", b, dtype, shapes.b, shapes.batch)

    def _input(
        self, name: str, given: _Input, dtype: np.dtype[Any], shape: Shape, batch: Shape
    ) -> NDArray[Any] | _native.Tensor:
        if isinstance(given, np.ndarray):
            return host_batch(given, dtype, shape, batch)
        if isinstance(given, DeviceArray) and given._dtype != dtype:
            given = given.astype(dtype)
        return given._operand(name, self, dtype, shape, batch)

    def _epilogue_input(
        self, call: Call, name: str, given: ArrayLike | None, shapes: MatmulShapes
    ) -> _native.Tensor | None:
        """A bias or a residual, as a batch on the device."""
        if given is None:
            return None
        return call.wide_scalar(name, given) or call.batch(
            name, given, shapes.epilogue_input(name, shape_of(given)), shapes.batch
        )


def _operand(name: str, given: Operand) -> _Input:
    return given if isinstance(given, _ON_DEVICE) else host_array(name, given)


def _are_8_bit(*inputs: _Input) -> bool:
    return all(not isinstance(each, QuantizedArray) and is_8_bit(each.dtype) for each in inputs)


class _DefaultEngine(Engine):
    """The engine of `gemm_tune.matmul`. It starts OpenCL only for a call that could gain from a device."""

    _is_lazy = True


_default: Engine | None = None


def matmul(a: Operand, b: Operand, out: Out = None) -> Any:
    """`numpy.matmul`, on the best device or on the host, whichever is faster. `Engine.matmul` has the details."""
    global _default
    for operand in (a, b, out):
        if isinstance(operand, _ON_DEVICE):
            return operand._engine.matmul(a, b, out)
    if _default is None:
        with no_fork:
            _default = _default or _DefaultEngine()
    return _default.matmul(a, b, out)
