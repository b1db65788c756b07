"""Times cuBLAS on the problems of bindings/c/benches/routines.c, called from the host and in a CUDA graph.

usage: cublas_routines.py < WORKLOAD, whose lines are such as `trsm 1024`. It needs an NVIDIA GPU and PyTorch.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable

import torch
from cublaslt import Pointer, seconds_in_graph

# cuBLAS is column-major, so a lower triangle on the left is an upper one on the right.
PLAIN, TRANSPOSED, UPPER, RIGHT, NOT_UNIT = 0, 1, 1, 1, 0
ONE, ZERO = (ctypes.pointer(ctypes.c_float(value)) for value in (1, 0))
CALLS = 20

library = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}")


def cublas(name: str, *arguments: object) -> None:
    if status := getattr(library, f"cublas{name}_v2")(*arguments):
        raise RuntimeError(f"cublas{name} failed with status {status}")


def seconds_called(call: Callable[[], None]) -> float:
    times = []
    for _ in range(9):
        began = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / CALLS)
    return statistics.median(times[2:])


def measure(routine: str, n: int, workspace: torch.Tensor) -> list[float]:
    a, b = 2 * torch.rand(2, n, n, device="cuda") - 1
    if routine in ("trmm", "trsm"):
        a.mul_(2**-16).fill_diagonal_(1)
    c, handle = b.clone(), Pointer()
    at_a, at_b, at_c = (Pointer(matrix.data_ptr()) for matrix in (a, b, c))
    triangular = (RIGHT, UPPER, PLAIN, NOT_UNIT, n, n, ONE, at_a, n, at_c, n)
    arguments, expected = {
        "gemm": ((PLAIN, PLAIN, n, n, n, ONE, at_b, n, at_a, n, ZERO, at_c, n), a @ b),
        "gemv": ((TRANSPOSED, n, n, ONE, at_a, n, at_b, 1, ZERO, at_c, 1), torch.vstack([a @ b[0], b[1:]])),
        "syrk": ((UPPER, TRANSPOSED, n, n, ONE, at_a, n, ZERO, at_c, n), (a @ a.T).tril() + b.triu(1)),
        "trmm": ((*triangular, at_c, n), a.tril() @ b),
        "trsm": (triangular, torch.linalg.solve_triangular(a, b, upper=False)),
    }[routine]

    def call() -> None:
        cublas(f"S{routine}", handle, *arguments)

    # A graph is captured on a stream of its own, and cannot allocate cuBLAS's workspace.
    def call_on_current_stream(_: torch.Tensor) -> None:
        cublas("SetStream", handle, Pointer(torch.cuda.current_stream().cuda_stream))
        cublas("SetWorkspace", handle, Pointer(workspace.data_ptr()), ctypes.c_size_t(workspace.nbytes))
        call()

    cublas("Create", ctypes.byref(handle))
    call_on_current_stream(c)
    if not (c - expected).norm() < 1e-5 * expected.norm():
        raise RuntimeError(f"cuBLAS is wrong on {routine} {n}")
    return [seconds_called(call), seconds_in_graph(call_on_current_stream, [c], CALLS)]


def main() -> None:
    workspace = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    print("| Routine | Called, µs | In a graph, µs |\n|---|--:|--:|")
    for routine, size in map(str.split, sys.stdin):
        called, replayed = measure(routine, int(size), workspace)
        print(f"| `{routine}` {size} | {called * 1e6:.1f} | {replayed * 1e6:.1f} |")


if __name__ == "__main__":
    main()
