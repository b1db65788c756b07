"""The host's time for operations on small device arrays, beside that of launching a kernel by hand.

usage: device_arrays.py [PLATFORM], a part of the name of the platform that has gemm-tune's first device.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import gemm_tune
import numpy as np

CALLS, ROUNDS = 100, 101
SOURCE = b"__kernel void add(__global float* a, __global float* b, __global float* c) { *c = *a + *b; }"
PLATFORM_NAME, ALL_DEVICES, READ_WRITE = 0x0902, 0xFFFFFFFF, 1

Pointer = ctypes.c_void_p
Size = ctypes.c_size_t
Call = Callable[[], object]


def launch_by_hand(platform_name: str) -> tuple[Call, Call, Call]:
    """A launch whose arguments are already set, the same call of ctypes that launches nothing, and a wait."""
    cl = ctypes.CDLL("libOpenCL.so.1")

    def create(name: str, *arguments: object) -> Pointer:
        function = getattr(cl, f"clCreate{name}")
        function.restype = Pointer
        return Pointer(function(*arguments, None))

    platforms, device, name = (Pointer * 16)(), Pointer(), ctypes.create_string_buffer(256)
    cl.clGetPlatformIDs(len(platforms), platforms, None)
    for platform in map(Pointer, filter(None, platforms)):
        cl.clGetPlatformInfo(platform, PLATFORM_NAME, Size(len(name)), name, None)
        if platform_name in name.value.decode():
            cl.clGetDeviceIDs(platform, Size(ALL_DEVICES), 1, ctypes.byref(device), None)
    context = create("Context", None, 1, ctypes.byref(device), None, None)
    queue = create("CommandQueue", context, device, Size(0))
    program = create("ProgramWithSource", context, 1, ctypes.byref(ctypes.c_char_p(SOURCE)), None)
    cl.clBuildProgram(program, 0, None, None, None, None)
    kernel, one = create("Kernel", program, b"add"), ctypes.pointer(Size(1))
    for index in range(3):
        buffer = create("Buffer", context, Size(READ_WRITE), Size(4), None)
        cl.clSetKernelArg(kernel, index, Size(ctypes.sizeof(buffer)), ctypes.byref(buffer))
    rest = (kernel, 1, None, one, one, 0, None, None)
    launch, refused = (partial(cl.clEnqueueNDRangeKernel, on, *rest) for on in (queue, Pointer()))
    if launch() != 0:
        sys.exit(f"cannot launch a kernel on a platform named {platform_name}")
    return launch, refused, partial(cl.clFinish, queue)


def microseconds(call: Call, wait: Call) -> float:
    """Until the call returns."""
    began = time.perf_counter()
    for _ in range(CALLS):
        call()
    spent = time.perf_counter() - began
    wait()
    return spent / CALLS * 1e6


def main() -> None:
    engine = gemm_tune.Engine()
    launch, refused, wait = launch_by_hand(sys.argv[1] if sys.argv[1:] else "")
    a, b = (engine.upload(array) for array in np.random.default_rng(0).random((2, 16, 16), np.float32))
    operations: dict[str, Call] = {
        "a + b": lambda: a + b,
        "a * 2.0": lambda: a * 2.0,
        "tanh(a)": lambda: gemm_tune.tanh(a),
        "a.sum(-1)": lambda: a.sum(-1),
        "a @ b": lambda: a @ b,
        "a[...] = b": lambda: a.__setitem__(..., b),
        "a[1:]": lambda: a[1:],
    }
    print("| Operation | µs | A launch by hand, µs |\n|---|--:|--:|")
    for operation, call in operations.items():
        sides = [(call, engine.finish), (launch, wait), (refused, wait)]
        rounds = [[microseconds(*side) for side in sides] for _ in range(ROUNDS)]
        ours, by_hand, of_ctypes = map(statistics.median, zip(*rounds, strict=True))
        print(f"| `{operation}` | {ours:.1f} | {by_hand - of_ctypes:.1f} |")


if __name__ == "__main__":
    main()
