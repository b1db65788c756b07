"""Measures what NVIDIA's OpenCL withholds on Hopper: thread block clusters, and launches from a CUDA graph.

Usage: python benches/opencl_limits.py
"""

import ctypes
import statistics
import time

import cupy
import torch
from cublaslt import CublasLt, Pointer, Size, seconds_in_graph

GROUPS, GROUP_SIZE, LAUNCHES = 132, 128, 500
SHAPES = [(653, 2560, 2048), (733, 896, 4864), (2914, 1024, 1024), (78, 5632, 2048), (350, 3072, 3072), (4096,) * 3]

# It spins for longer than the host takes over a launch, and writes the size of its cluster.
BODY = """{
    unsigned start, now, size;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(start));
    do asm volatile("mov.u32 %0, %%clock;" : "=r"(now)); while (now - start < 30000);
    asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
    *cluster_size = size;
}"""
OPENCL = "__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void spin(__global int* cluster_size) " + BODY
CUDA = 'extern "C" __global__ void spin(int* cluster_size) ' + BODY

DEVICE_TYPE_GPU, MEM_READ_WRITE, PROGRAM_BINARIES = 4, 1, 0x1166


class OpenCl:
    """The first GPU, with the kernel built for clusters of two work-groups."""

    def __init__(self) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        platforms, count, device = (Pointer * 8)(), ctypes.c_uint(), Pointer()
        self.call("GetPlatformIDs", 8, platforms, ctypes.byref(count))
        devices = ctypes.byref(device)
        next(p for p in platforms if not self.cl.clGetDeviceIDs(Pointer(p), Size(DEVICE_TYPE_GPU), 1, devices, None))
        context = self.create("Context", None, 1, devices, None, None)
        self.queue = self.create("CommandQueue", context, device, Size(0))
        self.buffer = self.create("Buffer", context, Size(MEM_READ_WRITE), Size(4), None)

        program = self.create("ProgramWithSource", context, 1, ctypes.byref(ctypes.c_char_p(OPENCL.encode())), None)
        self.call("BuildProgram", program, 1, devices, b"", None, None)
        binary = ctypes.create_string_buffer(1 << 16)
        self.call("GetProgramInfo", program, PROGRAM_BINARIES, Size(8), (Pointer * 1)(ctypes.addressof(binary)), None)
        ptx = binary.value.replace(b".reqntid", b".explicitcluster\n.reqnctapercluster 2, 1, 1\n.reqntid") + b"\0"
        texts = (ctypes.byref(Size(len(ptx))), ctypes.byref(ctypes.c_char_p(ptx)))
        program = self.create("ProgramWithBinary", context, 1, devices, *texts, None)
        self.call("BuildProgram", program, 1, devices, b"", None, None)
        self.kernel = self.create("Kernel", program, b"spin")
        self.call("SetKernelArg", self.kernel, 0, Size(8), ctypes.byref(self.buffer))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.cl, f"cl{name}")(*arguments):
            raise RuntimeError(f"cl{name} failed with status {status}")

    def create(self, kind: str, *arguments: object) -> Pointer:
        function, status = getattr(self.cl, f"clCreate{kind}"), ctypes.c_int()
        function.restype = Pointer
        made = Pointer(function(*arguments, ctypes.byref(status)))
        if status:
            raise RuntimeError(f"clCreate{kind} failed with status {status.value}")
        return made

    def seconds_per_launch(self) -> float:
        sizes, began = [ctypes.byref(Size(size)) for size in (GROUPS * GROUP_SIZE, GROUP_SIZE)], time.perf_counter()
        for _ in range(LAUNCHES):
            self.call("EnqueueNDRangeKernel", self.queue, self.kernel, 1, None, *sizes, 0, None, None)
        self.call("Finish", self.queue)
        return (time.perf_counter() - began) / LAUNCHES

    def cluster_size(self) -> int:
        size = ctypes.c_int()
        self.call("EnqueueReadBuffer", self.queue, self.buffer, 1, Size(0), Size(4), ctypes.byref(size), 0, None, None)
        return size.value


def seconds_in_cuda_graph() -> float:
    kernel, result = cupy.RawKernel(CUDA, "spin"), torch.zeros(1, dtype=torch.int32, device="cuda")

    def launch(tensor: torch.Tensor) -> None:
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            kernel((GROUPS,), (GROUP_SIZE,), (tensor.data_ptr(),))

    launch(result)
    return seconds_in_graph(launch, [result], LAUNCHES)


def main() -> None:
    opencl, cublas = OpenCl(), CublasLt()
    seconds = statistics.median(opencl.seconds_per_launch() for _ in range(9))
    print(f"A kernel that requires clusters of 2 ran in clusters of {opencl.cluster_size()} under OpenCL.")
    print(f"A launch takes {1e6 * seconds:.2f} µs there, and {1e6 * seconds_in_cuda_graph():.2f} µs in a CUDA graph.")
    print("\n| `bf16`, `nt` | cuBLASLt, µs | With no clusters |\n|---|--:|--:|")
    for m, n, k in SHAPES:
        times = (cublas.seconds(m, n, k, torch.bfloat16, torch.bfloat16, False, clusters) for clusters in (True, False))
        print(f"| `{m}x{n}x{k}` |", " | ".join(f"{1e6 * time:.1f}" for time in times), "|")


if __name__ == "__main__":
    main()
