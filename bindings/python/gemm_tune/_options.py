"""The options of a call, as the compiled engine takes them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypedDict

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


class ConvSettings(TypedDict, total=False):
    """The keyword arguments that describe a convolution. `Engine.conv2d` documents them."""

    stride: Sizes
    padding: Sizes
    dilation: Sizes
    groups: int
    channels_last: bool
    transposed: bool
    output_padding: Sizes
    winograd: bool


class ConvParams(NamedTuple):
    """Those settings, with a number for each axis. Only a transposed convolution has an output padding."""

    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int
    channels_last: bool
    output_padding: list[int] | None
    winograd: bool


def conv_params(rank: int, settings: ConvSettings) -> ConvParams:
    if unknown := [name for name in settings if name not in ConvSettings.__annotations__]:
        raise TypeError(f"a convolution got an unexpected keyword argument {unknown[0]!r}")
    output_padding = _sizes("output_padding", settings.get("output_padding", 0), rank)
    if any(output_padding) and not settings.get("transposed"):
        raise ValueError("output_padding is only for a convolution with transposed=True")
    return ConvParams(
        _sizes("stride", settings.get("stride", 1), rank),
        _sizes("padding", settings.get("padding", 0), rank, 2 * rank),
        _sizes("dilation", settings.get("dilation", 1), rank),
        _sizes("groups", settings.get("groups", 1))[0],
        bool(settings.get("channels_last")),
        output_padding if settings.get("transposed") else None,
        bool(settings.get("winograd")),
    )


def axes(axis: Sizes | None, keepdims: bool) -> tuple[list[int] | None, bool]:
    return None if axis is None else integers("axis", axis, -_MAX_SIZE), bool(keepdims)


def _sizes(name: str, given: Sizes, *counts: int) -> list[int]:
    """A short list is repeated to the last count: one number serves all axes, and an axis's padding both its ends."""
    sizes, lengths = integers(name, given, 0), (1, *counts)
    if len(sizes) not in lengths:
        raise ValueError(f"{name} has {len(sizes)} numbers, but must have {' or '.join(map(str, lengths))}")
    return sizes * (lengths[-1] // len(sizes))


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
