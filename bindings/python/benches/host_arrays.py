"""Times GEMMs of host arrays, transfers included, against NumPy's own."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import gemm_tune
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

SIZES = [16, 64, 128, 256, 512, 768, 1024, 2048, 4096]
ROUNDS = 5
# The warm-up lets the threads of the previous library stop spinning.
WARM_UP, BURST = 0.3, 0.1


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < duration:
        call()
        calls += 1
    return elapsed / calls


def main() -> None:
    libraries: dict[str, Callable[[Matrix, Matrix], Matrix]] = {"numpy": np.matmul, "gemm_tune": gemm_tune.matmul}
    print("size", *(f"{name:>14}" for name in libraries), " (µs)")
    for n in SIZES:
        a, b = np.random.default_rng(n).uniform(-1, 1, (2, n, n)).astype(np.float32)
        exact, bound = a.astype(float) @ b.astype(float), 16 * 2**-24 * (abs(a) @ abs(b))
        if not all((abs(multiply(a, b) - exact) <= bound).all() for multiply in libraries.values()):
            sys.exit(f"the GEMM of size {n} is wrong")
        times: dict[str, list[float]] = {name: [] for name in libraries}
        for _ in range(ROUNDS):
            for name, multiply in libraries.items():
                seconds_per_call(partial(multiply, a, b), WARM_UP)
                times[name].append(seconds_per_call(partial(multiply, a, b), BURST))
        print(f"{n:4}", *(f"{statistics.median(each) * 1e6:14.1f}" for each in times.values()))


if __name__ == "__main__":
    main()
