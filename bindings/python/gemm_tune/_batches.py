"""NumPy's rules for the shapes of a product, in terms of the engine's batches of matrices."""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def as_batch(shape: Shape) -> tuple[int, int, int]:
    """The items, rows and columns of an array. A vector is one row."""
    *items, rows, columns = (1, 1, *shape)
    return math.prod(items), rows, columns


class Product(NamedTuple):
    """The shapes of a product."""

    batch: Shape
    """The leading axes of the result."""
    a: Shape
    b: Shape
    """Those of the inputs, with a vector made a row for A and a column for B."""
    c: tuple[int, int, int]
    """The result's items, rows and columns."""
    result: Shape
    """The same as the caller gets it."""
    vectors: tuple[bool, bool]
    """Whether A and B are vectors, so that `result` lacks the rows or the columns."""

    def side(self, name: str, shape: Shape) -> Shape:
        """The shape of what is added to the result, with an axis for the rows and one for the columns."""
        full = [1] * (len(self.result) - len(shape)) + list(shape)
        if len(full) > len(self.result) or any(
            own not in (1, size) for own, size in zip(full, self.result, strict=True)
        ):
            raise ValueError(f"{name} has the shape {shape}, which cannot be broadcast to the product's {self.result}")
        if self.vectors[0]:
            full.insert(len(self.batch), 1)
        return (*full, 1) if self.vectors[1] else tuple(full)


@functools.lru_cache(maxsize=1024)
def product(a: Shape, b: Shape) -> Product:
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
    return Product(batch, left, right, (math.prod(batch), left[-2], right[-1]), result, (len(a) == 1, len(b) == 1))


def host_batch(array: NDArray[Any], dtype: np.dtype[Any], shape: Shape, batch: Shape) -> NDArray[Any]:
    """An array of `shape` as one matrix, or as one for each item of `batch`. It is copied only where it has to be."""
    array = array.astype(dtype, copy=False)
    flags = array.flags
    if not flags.aligned or not (flags.forc or all(stride % array.itemsize == 0 for stride in array.strides)):
        array = array.copy()
    if math.prod(shape[:-2]) not in (1, math.prod(batch)):
        array = np.broadcast_to(array, batch + shape[-2:])
        shape = array.shape
    return array.reshape(as_batch(shape))
