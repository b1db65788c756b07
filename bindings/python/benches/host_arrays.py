"""Times products of host arrays, transfers included, against NumPy's own.

Usage: host_arrays.py [LIBGEMMTUNE_BLAS]
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import gemm_tune
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

SIDES = [16, 128, 512, 1024, 2048, 4096]
ROUNDS = 5
# The threads of the side before must stop spinning.
WARM_UP, BURST = 0.3, 0.1


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < duration:
        call()
        calls += 1
    return elapsed / calls


def through_cblas(library: ctypes.CDLL) -> Callable[[Matrix, Matrix], Matrix]:
    row_major, plain = 101, 111

    def multiply(a: Matrix, b: Matrix) -> Matrix:
        c, n, one, zero = np.empty_like(a), len(a), ctypes.c_float(1), ctypes.c_float(0)
        library.cblas_sgemm(row_major, plain, plain, n, n, n, one, a.ctypes, n, b.ctypes, n, zero, c.ctypes, n)
        return c

    return multiply


def main() -> None:
    sides: dict[str, Callable[[Matrix, Matrix], Matrix]] = {"numpy": np.matmul, "gemm_tune": gemm_tune.matmul}
    if len(sys.argv) > 1:
        sides["cblas_sgemm"] = through_cblas(ctypes.CDLL(sys.argv[1]))
    print("side", *(f"{name:>14}" for name in sides), " (µs)")
    for n in SIDES:
        a, b = np.random.default_rng(n).uniform(-1, 1, (2, n, n)).astype(np.float32)
        exact, bound = a.astype(float) @ b.astype(float), 16 * 2**-24 * (abs(a) @ abs(b))
        if not all((abs(multiply(a, b) - exact) <= bound).all() for multiply in sides.values()):
            sys.exit(f"a product of side {n} is wrong")
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(ROUNDS):
            for name, multiply in sides.items():
                seconds_per_call(partial(multiply, a, b), WARM_UP)
                times[name].append(seconds_per_call(partial(multiply, a, b), BURST))
        print(f"{n:4}", *(f"{statistics.median(each) * 1e6:14.1f}" for each in times.values()))


if __name__ == "__main__":
    main()
