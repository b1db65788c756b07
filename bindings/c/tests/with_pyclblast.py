"""A program that knows nothing of gemm-tune."""

import numpy as np
import pyclblast
import pyopencl
from pyopencl.array import to_device

platform = next(platform for platform in pyopencl.get_platforms() if "Portable" in platform.name)
queue = pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()[:1]))
random = np.random.default_rng(1)


def whole(shape, dtype):
    numbers = random.integers(-3, 4, shape) + 1j * random.integers(-3, 4, shape)
    return (numbers if np.dtype(dtype).kind == "c" else numbers.real).astype(dtype)


for dtype in [np.float32, np.float64, np.complex64, np.complex128]:
    a, b, c = whole((37, 21), dtype), whole((50, 21), dtype), whole((37, 50), dtype)
    on_a, on_b, on_c = (to_device(queue, array) for array in (a, b, c))
    pyclblast.gemm(queue, 37, 50, 21, on_a, on_b, on_c, 21, 21, 50, alpha=2, beta=-1, b_transp=True).wait()
    assert (on_c.get() == 2 * a @ b.T - c).all()

a, b = whole((9, 8, 12), np.float32), whole((9, 12, 16), np.float32)
on_a, on_b, on_c = (to_device(queue, array.reshape(9, -1)) for array in (a, b, np.zeros((9, 8, 16), np.float32)))
pyclblast.gemmStridedBatched(queue, 8, 16, 12, 9, on_a, on_b, on_c, 12, 16, 16, 96, 192, 128).wait()
assert (on_c.get().reshape(9, 8, 16) == a @ b).all()

order, alphas = random.permutation(9), np.arange(1.0, 10.0)
offsets = [(96 * order).tolist(), list(range(0, 9 * 192, 192)), list(range(0, 9 * 128, 128))]
pyclblast.gemmBatched(queue, 8, 16, 12, on_a, on_b, on_c, alphas.tolist(), [0] * 9, 12, 16, 16, *offsets).wait()
assert (on_c.get().reshape(9, 8, 16) == alphas[:, None, None] * (a[order] @ b)).all()

# This routine is still CLBlast's.
x = whole(100, np.float32)
on_x = to_device(queue, x)
pyclblast.scal(queue, 100, on_x, alpha=3).wait()
assert (on_x.get() == 3 * x).all()
