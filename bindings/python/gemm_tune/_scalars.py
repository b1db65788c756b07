"""Python scalars in a map of 16-bit arrays.

The map computes in float32, but all its inputs have one type. As a float16, 1e-8 would be 0. Written into the kernel,
each new value would need a build. So a number is passed as a sum of inputs, each times a power of two.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_MAX_INPUTS = 10

# Scales are this many binary places apart. That keeps a part within the normal range of float16, with few kernels.
_SCALE_STEP = 24


def in_parts(
    inputs: Mapping[str, ArrayLike], dtype: np.dtype[Any]
) -> tuple[dict[str, ArrayLike], list[tuple[str, str]]]:
    """The inputs with all such parts, and for each number that has several, their sum as an expression.

    The first part keeps the number's name and has no scale, so its gradient is the gradient of the number.
    """
    parts = dict(inputs)
    definitions: list[tuple[str, str]] = []
    for name, number in inputs.items():
        if dtype.itemsize != 2 or not isinstance(number, int | float) or not 0 < abs(number) < 3e38:
            continue
        first = _rounded(number, dtype) if 2**-14 <= abs(number) < 2**15 else 0.0
        parts[name], rest, terms = first, number - first, [name]
        while rest and len(terms) < (2 if first else 3):
            if len(parts) >= _MAX_INPUTS or abs(rest) < 2**-100:
                terms.append(repr(rest))
                break
            scale = 2.0 ** (round(math.log2(abs(rest)) / _SCALE_STEP) * _SCALE_STEP)
            part, label = _rounded(rest / scale, dtype), f"{name}__part{len(terms)}"
            parts[label], rest = part, rest - part * scale
            terms.append(f"{label} * {scale!r}")
        if len(terms) > 1:
            definitions.append((name, " + ".join(terms)))
    return parts, definitions


def _rounded(number: float, dtype: np.dtype[Any]) -> float:
    return float(np.asarray(float(number)).astype(dtype))
