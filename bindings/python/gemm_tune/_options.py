"""The options of a call, as the compiled engine takes them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from . import _native

Sizes: TypeAlias = int | Sequence[int]

_MAX_SIZE = 1 << 30


class Epilogue(NamedTuple):
    """The epilogue's inputs and its activation."""

    bias: _native.Tensor | None
    residual: _native.Tensor | None
    expression: str | None


class Scaling(NamedTuple):
    """The scales and zero points of a GEMM of 8-bit inputs."""

    scale_a: _native.Tensor | None
    scale_b: _native.Tensor | None
    zero_point_a: _native.Tensor | None
    zero_point_b: _native.Tensor | None


class Formula(NamedTuple):
    """What a map computes."""

    expression: str
    inputs: list[tuple[str, _native.Tensor]]
    definitions: list[tuple[str, str]]
    """Variables, each with the expression that takes its place."""


class ConvParams(NamedTuple):
    """A convolution's geometry, and whether it may use Winograd's algorithm."""

    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int
    winograd: bool


def conv_params(stride: Sizes, padding: Sizes, dilation: Sizes, groups: int, winograd: bool) -> ConvParams:
    return ConvParams(
        _sizes("stride", stride, 2),
        _sizes("padding", padding, 4),
        _sizes("dilation", dilation, 2),
        _sizes("groups", groups, 1)[0],
        bool(winograd),
    )


def axes(axis: Sizes | None, keepdims: bool) -> tuple[list[int] | None, bool]:
    return None if axis is None else integers("axis", axis, -_MAX_SIZE), bool(keepdims)


def _sizes(name: str, given: Sizes, count: int) -> list[int]:
    """A short list is repeated: one number serves both axes, and two paddings serve both ends."""
    sizes = integers(name, given, 0)
    if not sizes or count % len(sizes):
        lengths = " or ".join(str(length) for length in (1, 2, 4) if length <= count)
        raise ValueError(f"{name} has {len(sizes)} numbers, but must have {lengths}")
    return sizes * (count // len(sizes))


def integers(name: str, given: Any, least: int) -> list[int]:
    if type(given) is int and least <= given <= _MAX_SIZE:
        return [given]
    try:
        numbers = [operator.index(number) for number in (given if isinstance(given, Iterable) else [given])]
    except TypeError:
        raise TypeError(f"{name} is {given!r}, but must be integers") from None
    if not all(least <= number <= _MAX_SIZE for number in numbers):
        raise ValueError(f"{name} is {given}, but must be from {least} to {_MAX_SIZE}")
    return numbers
