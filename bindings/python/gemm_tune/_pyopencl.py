"""A matmul of pyopencl's arrays, where they lie and on their own queue."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._array import DeviceArray, shape_of
from ._batches import matmul_shapes
from ._elementwise import dtype_of
from ._resident import Resident
from ._types import is_8_bit, type_name
from ._weights import QuantizedArray

if TYPE_CHECKING:
    from ._engine import Engine


def has_array(*operands: object) -> bool:
    # No such array can exist before its module is loaded.
    module = sys.modules.get("pyopencl.array")
    return module is not None and any(isinstance(each, getattr(module, "Array", ())) for each in operands)


def matmul(engine: Engine, operands: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """`operands` are a, b, out, bias and residual. The result's events include the end of the call."""
    cl, arrays = sys.modules["pyopencl"], {name: each for name, each in operands.items() if has_array(each)}
    first = next((each for each in arrays.values() if each.queue is not None), None)
    if first is None:
        raise ValueError("none of the arrays has a queue: give one a queue with `with_queue`")
    if operands["out"] is not None and "out" not in arrays:
        raise TypeError(f"out must be an array of pyopencl's, as an operand is, not {type(operands['out']).__name__}")
    if any(isinstance(each, Resident | QuantizedArray) for each in operands.values()):
        raise TypeError("pyopencl's arrays and an engine's are in different contexts, so one call cannot have both")
    engine = engine._on_queue(first.queue.int_ptr)
    given: dict[str, Any] = dict(operands) | {name: _wrapped(engine, name, each) for name, each in arrays.items()}
    if "out" not in arrays:
        if options["beta"] != 0:
            raise ValueError("beta is the factor of `out`, but none was given")
        shape = matmul_shapes(shape_of(given["a"]), shape_of(given["b"])).result
        has_epilogue = any(each is not None for each in (given["bias"], given["residual"], options["expression"]))
        dtype = _result_type(given["a"], given["b"], has_epilogue)
        arrays["out"] = cl.array.empty(first.queue, shape, dtype, allocator=first.allocator)
        given["out"] = _wrapped(engine, "out", arrays["out"])
    events = [event for each in arrays.values() for event in each.events]
    engine._native.wait_for([event.int_ptr for event in events])
    engine.matmul(**given, **options)
    arrays["out"].add_event(cl.Event.from_int_ptr(engine._native.event(), retain=False))
    return arrays["out"]


def _result_type(a: Any, b: Any, has_epilogue: bool) -> np.dtype[Any]:
    types = dtype_of(a), dtype_of(b)
    if all(map(is_8_bit, types)):
        return np.dtype(np.int32 if types[0] == np.int8 and not has_epilogue else np.float32)
    return np.promote_types(*types)


def _wrapped(engine: Engine, name: str, array: Any) -> DeviceArray:
    dtype, size = array.dtype, array.dtype.itemsize
    if array.size == 0:
        return engine.zeros(array.shape, dtype)
    if not isinstance(array.base_data, sys.modules["pyopencl"].MemoryObjectHolder):
        raise TypeError(f"{name} is in shared virtual memory, but must be in a buffer")
    if not dtype.isnative or any(count % size for count in (array.offset, *array.strides)):
        raise TypeError(f"{name} must have the machine's byte order, and an offset and strides of whole elements")
    view = array.offset // size, array.shape, [stride // size for stride in array.strides]
    tensor = engine._native.wrap(type_name(dtype, "store"), array.base_data.int_ptr, view)
    return DeviceArray(engine, tensor, dtype, array.shape)
