"""Arrays that stay on the device."""

from __future__ import annotations

import importlib
import operator as operators
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._batches import Shape, as_batch, is_partly_broadcast
from ._elementwise import apply, in_place, on_device, operator
from ._reductions import Reductions
from ._types import host_array, in_native_order, type_name
from ._views import axis_index

if TYPE_CHECKING:
    from ._engine import Engine
    from ._weights import KeptSplit, QuantizedArray

POWERS = {1: "a * 1", 2: "a * a", 3: "a * a * a", 0.5: "sqrt(a)", -1: "1 / a"}


class DeviceArray(Reductions):
    """An array in device memory, which behaves like NumPy's. Nothing that it does runs on the host.

    `Engine.upload`, `Engine.zeros` and calls on such arrays make them, and only that engine can use them.
    """

    __slots__ = ()

    # NumPy then leaves `array + device_array` to this class.
    __array_ufunc__ = None

    # Programs use arrays as dictionary keys, for example to store their gradients.
    __hash__ = object.__hash__

    def numpy(self) -> NDArray[Any]:
        """Waits for the calls that write it, and copies it to the host."""
        return self._tensor.to_array().view(self._dtype).reshape(self._shape)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> DeviceArray:
        """A copy in another type. Both must be real, int32, uint32 or bool."""
        target = np.dtype(dtype)
        if target == self._dtype:
            return self.copy() if copy else self
        names = type_name(self._dtype, "convert"), type_name(target, "convert")
        tensor = _native.convert(self._engine._native, names, self._tensor)
        return DeviceArray(self._engine, tensor, in_native_order(target), self._shape)

    def take(self, indices: ArrayLike, axis: int | None = None) -> DeviceArray:
        """The elements at some indices along an axis. An index on the device that is out of range gives NaN."""
        if axis is None:
            return self.reshape(-1).take(indices, 0)
        if self._dtype.kind in "biu":
            return self.astype(np.float32 if self._dtype.kind == "b" else float).take(indices, axis).astype(self._dtype)
        axis = axis_index(axis, self.ndim)
        length, others = self._shape[axis], [each for each in range(self.ndim) if each != axis]
        if isinstance(indices, DeviceArray):
            if indices.dtype != np.int32:
                raise TypeError(f"indices on the device must be of int32, not {indices.dtype}")
            indices = apply("a < 0 ? a + b : a", "arithmetic", indices, length)
        elif (indices := host_array("indices", indices)).dtype.kind == "i":
            indices = np.where((-length <= indices) & (indices < 0), indices.astype(np.int64) + length, indices)
        rows: DeviceArray = self._engine.gather_rows(self._permuted([axis, *others]), indices)
        new, old = range(indices.ndim), range(indices.ndim, rows.ndim)
        return rows._permuted([*old[:axis], *new, *old[axis:]]).copy() if axis else rows

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        self._check_writable("the array")
        target, source = self._indexed(key), on_device(self._engine, value, self._dtype)
        while source.ndim > target.ndim and source._shape[0] == 1:
            source = source._indexed(0)
        _native.copy(self._engine._native, type_name(self._dtype, "copy"), source._tensor, target._tensor)

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    __add__, __radd__ = operator("a + b"), operator("a + b", reflected=True)
    __sub__, __rsub__ = operator("a - b", "signed"), operator("a - b", "signed", reflected=True)
    __mul__, __rmul__ = operator("a * b"), operator("a * b", reflected=True)
    __truediv__, __rtruediv__ = operator("a / b", "quotient"), operator("a / b", "quotient", reflected=True)
    __rpow__ = operator("pow(a, b)", "power", reflected=True)
    __and__ = __rand__ = operator("a and b", "logic")
    __or__ = __ror__ = operator("a or b", "logic")
    __xor__ = __rxor__ = operator("a != b", "logic")
    __lt__, __le__ = operator("a < b", "comparison"), operator("a <= b", "comparison")
    __gt__, __ge__ = operator("a > b", "comparison"), operator("a >= b", "comparison")
    __eq__, __ne__ = operator("a == b", "comparison"), operator("a != b", "comparison")  # type: ignore[assignment]

    def __pow__(self, other: ArrayLike) -> DeviceArray:
        if type(other) in (int, float) and other in POWERS and self._dtype.kind not in "biu":
            return apply(POWERS[other], "power", self)  # type: ignore[index]
        return apply("pow(a, b)", "power", self, other)

    def __matmul__(self, other: ArrayLike | QuantizedArray | KeptSplit) -> DeviceArray:
        engine, dtype, shape = self._engine, self._dtype, self._shape
        # Most calls need no promotion and no broadcasting.
        if type(other) is DeviceArray and other._dtype is dtype and other._engine is engine and dtype.kind in "fc":
            rank = len(shape)
            if rank == len(other._shape) and rank in (2, 3) and other._shape[:-1] == shape[:-2] + shape[-1:]:
                tensor, shape = _native.product(engine._native, self._tensor, other._tensor)
                return DeviceArray(engine, tensor, dtype, shape)
        return engine.matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> DeviceArray:
        return self._engine.matmul(other, self)

    __iadd__, __isub__, __imul__, __itruediv__ = map(in_place, [__add__, __sub__, __mul__, __truediv__])
    __ipow__, __iand__, __ior__, __ixor__ = map(in_place, [__pow__, __and__, __or__, __xor__])

    __imatmul__ = in_place(__matmul__)

    def __neg__(self) -> DeviceArray:
        return apply("-a", "signed", self)

    def __pos__(self) -> DeviceArray:
        return self.copy()

    def __abs__(self) -> DeviceArray:
        if self._dtype.kind in "bu":
            return self.copy()
        return apply("max(a, -a)" if self._dtype.kind == "i" else "abs(a)", "arithmetic", self)

    def __invert__(self) -> DeviceArray:
        return apply("not a", "logic", self)

    def item(self) -> Any:
        """Its one element, on the host."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self._shape} is not one number: reduce it first, as `any()` does")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __index__(self) -> int:
        if self._shape or self._dtype.kind not in "iu":
            raise TypeError(f"an array of {self._dtype} with the shape {self._shape} is not an integer")
        return operators.index(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be used on the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        """The package, which has part of the array API standard."""
        return importlib.import_module(__package__)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """NumPy's functions run on the device, or not at all."""
        functions, name = importlib.import_module("._functions", __package__), function.__name__
        if function.__module__ != "numpy" or name not in functions.__all__:
            raise TypeError(f"{function.__module__}.{name} cannot run on the device: call `numpy()` on the array first")
        return getattr(functions, name)(*args, **kwargs)

    def _operand(self, name: str, engine: Engine, dtype: np.dtype[Any], shape: Shape, batch: Shape) -> _native.Tensor:
        """The array as a GEMM operand, under the rules of `host_batch`."""
        self._check(name, engine, dtype)
        if is_partly_broadcast(shape, batch):
            full = batch + shape[-2:]
            return self.reshape(shape)._broadcast(full).reshape(as_batch(full))._tensor
        return self._tensor.reshaped(as_batch(shape)) or self.reshape(as_batch(shape))._tensor

    def _write(self, engine: Engine, batch: Shape, run: Callable[[_native.Tensor], None]) -> None:
        """Has `run` write it as a batch of matrices, through a copy if its strides are not those of one."""
        self._check("out", engine, self._dtype)
        self._check_writable("out")
        if (view := self._tensor.reshaped(batch)) is not None:
            return run(view)
        copy = self.reshape(batch)
        run(copy._tensor)
        self[...] = copy.reshape(self._shape)


Out: TypeAlias = NDArray[Any] | DeviceArray | None


def write_on_host(
    out: NDArray[Any], shape: Shape, inputs: Iterable[object], run: Callable[[NDArray[Any]], None]
) -> None:
    """Has `run` write `out` in `shape`, through a copy if `out` has gaps or may share memory with an input."""
    is_aliased = any(isinstance(each, np.ndarray) and np.may_share_memory(each, out) for each in inputs)
    plain = np.asarray(out)
    target = plain if not is_aliased and out.flags.carray else plain.copy()
    run(target.reshape(shape))
    if target is not plain:
        plain[...] = target


def check_output(out: object, dtype: np.dtype[Any], shape: Shape) -> None:
    if not isinstance(out, np.ndarray | DeviceArray):
        raise TypeError(f"out must be a NumPy array or a device array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
    if out.dtype != dtype:
        raise TypeError(f"out has the type {out.dtype}, but the result has {dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    if isinstance(out, np.ndarray):
        host_array("out", out)


def shape_of(operand: ArrayLike) -> Shape:
    return operand.shape if isinstance(operand, DeviceArray) else np.shape(operand)
