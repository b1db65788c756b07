"""Data whose results are exact, a reference convolution, and comparison."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

random = np.random.default_rng(1)


def whole(shape, dtype=np.float32):
    numbers = random.integers(-3, 4, shape) + 1j * random.integers(-3, 4, shape)
    return (numbers if np.dtype(dtype).kind == "c" else numbers.real).astype(dtype)


def same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(np.asarray(found).astype(complex), np.asarray(expected).astype(complex))


def convolved(x, w, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    padded = np.pad(x.astype("f8"), [(0, 0), (0, 0), padding[::2], padding[1::2]])
    reach = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilation, strict=True)]
    windows = sliding_window_view(padded, reach, (2, 3))[
        :, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]
    ]
    pairs = zip(np.split(windows, groups, 1), np.split(w.astype("f8"), groups), strict=True)
    return np.concatenate([np.einsum("nchwrs,kcrs->nkhw", *pair) for pair in pairs], 1).astype(x.dtype)
