"""An engine's calls on the rows of an array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._array import DeviceArray, shape_of
from ._scaled import ScaledMatmul
from ._types import host_array


class Rows(ScaledMatmul):
    """The softmax, normalizations, RoPE, gathers and scatters of `Engine`.

    They always run on the device. The result has the type of the first input, and stays there if any input is there.
    """

    def softmax(self, x: ArrayLike, *, scale: float = 1.0, mask: ArrayLike | None = None) -> Any:
        """The softmax of `scale * x + mask` along the last axis. The mask holds numbers, such as 0 and -inf."""
        if mask is not None and not isinstance(mask, DeviceArray) and host_array("mask", mask).dtype == bool:
            raise TypeError("the mask is added to the scores, so it cannot be of bool: use where(mask, 0, -inf)")
        return self._normalize("softmax", x, {"mask": mask}, scale)

    def rms_norm(self, x: ArrayLike, weight: ArrayLike | None = None, *, epsilon: float = 1e-5) -> Any:
        """`x / sqrt(mean(x**2) + epsilon) * weight`, with the mean along the last axis."""
        return self._normalize("rms_norm", x, {"weight": weight}, epsilon)

    def layer_norm(
        self, x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, epsilon: float = 1e-5
    ) -> Any:
        """The `rms_norm` of `x - mean(x)`, plus the bias."""
        return self._normalize("layer_norm", x, {"weight": weight, "bias": bias}, epsilon)

    def rope(self, x: ArrayLike, positions: ArrayLike, frequencies: ArrayLike, *, interleaved: bool = False) -> Any:
        """Rotates pair i of each row by the angle `position * frequencies[i]`. Elements beyond the pairs are copied.

        Args:
            positions: Integers that broadcast to all axes of `x` but the last.
            frequencies: A vector of d numbers. On the device it is of float32, or of float64 if `x` is.
            interleaved: Whether pair i is elements 2i and 2i + 1. By default it is elements i and i + d.
        """
        call = self._call("map", x)
        wide = np.dtype(np.float64 if call.dtype == np.float64 else np.float32)
        inputs = [
            call.input("x", x),
            call.input("positions", integer_array("positions", positions), np.dtype(np.int32)),
            call.input("frequencies", frequencies, wide),
        ]
        return call.result(_native.rope(self._native, call.type_name, inputs, interleaved))

    def gather_rows(self, table: ArrayLike, indices: ArrayLike) -> Any:
        """`table[indices]`. An index outside the table is an `IndexError`, or on the device gives a row of NaN."""
        call = self._call("map", table)
        chosen = call.input("indices", _indices(indices, table), np.dtype(np.int32))
        return call.result(_native.gather_rows(self._native, call.type_name, call.input("table", table), chosen))

    def scatter_rows(self, rows: ArrayLike, indices: ArrayLike, table: DeviceArray) -> None:
        """`table[indices] = rows`, for distinct indices. On the device, an index outside the table writes nothing."""
        if not isinstance(table, DeviceArray):
            raise TypeError("the table must be a device array: `upload` it first")
        table._check_writable("the table")
        call, checked = self._call("map", table), _indices(indices, table)
        if not isinstance(checked, DeviceArray) and np.unique(checked).size < checked.size:
            raise ValueError("an index is repeated, so its row would be written twice")
        given, chosen = call.input("rows", rows), call.input("indices", checked, np.dtype(np.int32))
        _native.scatter_rows(self._native, call.type_name, given, chosen, call.input("table", table))

    def _normalize(self, kind: str, x: ArrayLike, others: dict[str, ArrayLike | None], parameter: float) -> Any:
        call = self._call("map", x)
        tensors = [None if other is None else call.input(name, other) for name, other in others.items()]
        return call.result(
            _native.normalize(self._native, call.type_name, kind, call.input("x", x), tensors, parameter)
        )


def integer_array(name: str, given: ArrayLike) -> DeviceArray | NDArray[Any]:
    if isinstance(given, DeviceArray):
        return given
    array = host_array(name, given)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    if (array != array.astype(np.int32)).any():
        raise ValueError(f"{name} must fit in 32 bits")
    return array


def _indices(given: ArrayLike, table: ArrayLike) -> DeviceArray | NDArray[Any]:
    indices, shape = integer_array("indices", given), shape_of(table)
    if not isinstance(indices, DeviceArray) and shape:
        for outside in indices[(indices < 0) | (indices >= shape[0])][:1]:
            raise IndexError(f"there is no row {outside}: the table has {shape[0]}, numbered from 0")
    return indices
