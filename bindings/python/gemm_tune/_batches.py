"""NumPy's rules for the shapes of a matmul, in terms of the engine's batches of matrices."""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def as_batch(shape: Shape) -> tuple[int, int, int]:
    """The batch entries, rows and columns of an array. A vector is one row."""
    *batch, rows, columns = (1, 1, *shape)
    return math.prod(batch), rows, columns


class MatmulShapes(NamedTuple):
    """The shapes of one matmul."""

    batch: Shape
    """The leading axes of the result."""
    a: Shape
    b: Shape
    """The shapes of the inputs, with a vector made a row for A and a column for B."""
    c: tuple[int, int, int]
    """The result's batch entries, rows and columns."""
    result: Shape
    """The shape that the caller gets."""
    vectors: tuple[bool, bool]
    """Whether A and B are vectors, so that `result` lacks the rows or the columns."""

    def epilogue_input(self, name: str, shape: Shape) -> Shape:
        """The shape of a bias or a residual, with an axis for the rows and one for the columns."""
        full = [1] * (len(self.result) - len(shape)) + list(shape)
        if len(full) > len(self.result) or any(
            own not in (1, size) for own, size in zip(full, self.result, strict=True)
        ):
            raise ValueError(f"{name} has the shape {shape}, which cannot be broadcast to the result's {self.result}")
        if self.vectors[0]:
            full.insert(len(self.batch), 1)
        return (*full, 1) if self.vectors[1] else tuple(full)


@functools.lru_cache(maxsize=1024)
def matmul_shapes(a: Shape, b: Shape) -> MatmulShapes:
    if not a or not b:
        raise ValueError(f"cannot multiply shapes {a} and {b}: an operand needs at least one dimension")
    left, right = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    if left[-1] != right[-2]:
        raise ValueError(f"cannot multiply shapes {a} and {b}: A has {left[-1]} columns, B has {right[-2]} rows")
    try:
        batch = np.broadcast_shapes(left[:-2], right[:-2])
    except ValueError:
        raise ValueError(f"cannot multiply shapes {a} and {b}: their batches do not broadcast") from None
    result = batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    c = (math.prod(batch), left[-2], right[-1])
    return MatmulShapes(batch, left, right, c, result, (len(a) == 1, len(b) == 1))


def is_partly_broadcast(shape: Shape, batch: Shape) -> bool:
    """Whether an operand has more than one matrix, but not one for each entry of `batch`. No stride expresses that."""
    return math.prod(shape[:-2]) not in (1, math.prod(batch))


def host_batch(array: NDArray[Any], dtype: np.dtype[Any], shape: Shape, batch: Shape) -> NDArray[Any]:
    """An array of `shape` as one matrix, or as one for each entry of `batch`. It is copied only if it has to be."""
    array = array.astype(dtype, copy=False)
    flags = array.flags
    if not flags.aligned or not (flags.forc or all(stride % array.itemsize == 0 for stride in array.strides)):
        array = array.copy()
    if is_partly_broadcast(shape, batch):
        array = np.broadcast_to(array, batch + shape[-2:])
        shape = array.shape
    return array.reshape(as_batch(shape))
