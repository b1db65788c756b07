"""Times whole processes that call LAPACK through NumPy, with and without the BLAS library preloaded.

Run it with a Python whose NumPy uses the system's BLAS, such as Debian's. Every process starts with an empty database
and empty caches. With --second, it starts with those that earlier processes of the same call and size have left.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS = {
    "svd": "np.linalg.svd(a)",
    "eigh": "np.linalg.eigh(a + a.T)",
    "lstsq": "np.linalg.lstsq(a, a[0], rcond=None)",
    "qr": "np.linalg.qr(a)",
    "matmul": "for _ in range(40): a @ a",
}
START = "import numpy as np; a = np.random.default_rng(1).uniform(-1, 1, ({side}, {side}))\n"


def process_seconds(program: str, library: str, folder: str) -> float:
    caches = dict.fromkeys(["GEMM_TUNE_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"], folder)
    environment = os.environ | caches | {"GEMM_TUNE_DB": f"{folder}/tuning.db", "LD_PRELOAD": library}
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    return time.perf_counter() - began


def compare(program: str, library: str, rounds: int, is_second: bool) -> tuple[float, float]:
    """The median seconds without the library and with it. Each goes first in every other round."""
    times: dict[str, list[float]] = {"": [], library: []}
    with tempfile.TemporaryDirectory() as kept:
        if is_second:
            process_seconds(program, library, kept)
        for turn in range(rounds):
            for preload in sorted(times, reverse=turn % 2 == 1):
                with tempfile.TemporaryDirectory() as empty:
                    times[preload].append(process_seconds(program, preload, kept if is_second else empty))
    return statistics.median(times[""]), statistics.median(times[library])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libgemmtune_blas.so")
    parser.add_argument("sides", type=int, nargs="+")
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--second", action="store_true")
    given = parser.parse_args()
    print("call    side  without, s  preloaded, s  ratio")
    for side in given.sides:
        for name in given.calls:
            program = START.format(side=side) + CALLS[name]
            without, preloaded = compare(program, str(given.library.resolve()), given.rounds, given.second)
            print(f"{name:6} {side:5} {without:11.3f} {preloaded:13.3f} {preloaded / without:6.2f}", flush=True)


if __name__ == "__main__":
    main()
