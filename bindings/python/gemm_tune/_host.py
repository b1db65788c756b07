"""GEMMs that stay on the host, in the types for which NumPy has a BLAS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES = frozenset(("f32", "f64", "c32", "c64"))

# With fewer rows or columns, a copy of an input can take longer than NumPy's own loops.
_LEAST_TO_COPY = 16


def gemm(
    a: NDArray[Any], b: NDArray[Any], out: NDArray[Any] | None, scalars: tuple[complex, complex], sizes: tuple[int, int]
) -> Any:
    """`alpha * (a @ b) + beta * out`, where `sizes` are m and n. A factor of 1 costs no multiplication."""
    if min(sizes) >= _LEAST_TO_COPY:
        a, b = (each if suits_blas(each) else each.copy() for each in (a, b))
    if scalars == (1, 0) and (out is None or suits_blas(out)):
        return np.matmul(a, b, out)
    result = np.asarray(np.matmul(a, b))
    alpha, beta = (result.dtype.type(factor if np.iscomplexobj(result) else factor.real) for factor in scalars)
    if alpha != 1:
        result *= alpha
    if out is None:
        return result[()]
    if beta != 0:
        result += out if beta == 1 else beta * out
    out[...] = result
    return out


def suits_blas(array: NDArray[Any]) -> bool:
    """Whether its matrices have contiguous rows or columns. Before 2.3, NumPy multiplies others without BLAS."""
    step, *others = sorted(array.strides[-2:]) or [array.itemsize]
    return array.flags.forc or (step == array.itemsize and all(other > step for other in others))
