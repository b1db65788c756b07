"""An unchanged program of doubles gets the Ozaki scheme from either C library, if `GEMM_TUNE_PRECISION` permits."""

import pytest

# Each pair of products is 2^-60, which plain arithmetic loses.
INPUTS = """
import numpy as np
a = np.tile([1 + 2.0**-30, -1], (64, 32))
b = np.tile([[1 + 2.0**-30], [1 + 2.0**-29]], (32, 64))
"""

BLAS = "c = a @ b"

CLBLAST = """
import pyclblast, pyopencl
from pyopencl.array import to_device
platform = next(platform for platform in pyopencl.get_platforms() if "Portable" in platform.name)
queue = pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()[:1]))
on_a, on_b, on_c = (to_device(queue, array) for array in (a, b, np.zeros((64, 64))))
pyclblast.gemm(queue, 64, 64, 64, on_a, on_b, on_c, 64, 64, 64).wait()
c = on_c.get()
"""


@pytest.mark.parametrize(("library", "call"), [("libgemmtune_blas.so", BLAS), ("libgemmtune.so", CLBLAST)], ids="bc")
def test_dgemm_is_emulated_only_with_permission(sandbox, library, call):
    sandbox.store_winner("gemm 64 dtype=f64 precision=split", "ozaki-packed")
    program = f"{INPUTS}\n{call}\nprint((c == 32 * 2.0**-60).all())"
    settings = {"LD_PRELOAD": sandbox.built / library, "GEMM_TUNE_DEVICE": 0}
    for precision, is_exact in [("split", True), ("ieee", False)]:
        printed = sandbox.run(sandbox.debian_python, "-c", program, GEMM_TUNE_PRECISION=precision, **settings)
        assert printed == f"{is_exact}\n"
