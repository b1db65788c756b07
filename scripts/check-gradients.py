#!/usr/bin/env python3
"""Compares our results and gradients, in f32, with those of PyTorch in f64.

Usage: cargo run --example gradients | scripts/check-gradients.py
"""

import ast
import json
import operator
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Of the largest element of a tensor.
TOLERANCE = 1e-5

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def evaluate(node: ast.expr, values: dict[str, Tensor]) -> Any:
    """One of our expressions that is also Python, with PyTorch's functions of the same names."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return values[name]
        case ast.BinOp(left, sign, right):
            return OPERATORS[type(sign)](evaluate(left, values), evaluate(right, values))
        case ast.Call(ast.Name(name), arguments):
            function = getattr(torch, name, None) or getattr(functional, name)
            return function(*(evaluate(argument, values) for argument in arguments))
    raise ValueError(f"cannot evaluate {ast.unparse(node)}")


def reduce(name: str, x: Tensor, axes: list[int]) -> Any:
    if name == "product":
        return x.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1).prod(0)
    return getattr(x, {"max": "amax", "min": "amin"}.get(name, name))(axes)


def convolve(settings: dict[str, Any], x: Tensor, w: Tensor) -> Any:
    """PyTorch pads both ends of an axis alike, so the padding is a step of its own. A transposed one crops."""
    if settings["channels_last"]:
        return convolve(settings | {"channels_last": False}, x.movedim(-1, 1), w.movedim(-1, 1)).movedim(1, -1)
    axes, steps = x.ndim - 2, {name: settings[name] for name in ("stride", "dilation", "groups")}
    ends = [settings["padding"][end * axes + axis] for axis in reversed(range(axes)) for end in (0, 1)]
    if settings["output_padding"] is None:
        return getattr(functional, f"conv{axes}d")(functional.pad(x, ends), w, **steps)
    y = getattr(functional, f"conv_transpose{axes}d")(x, w, output_padding=settings["output_padding"], **steps)
    return functional.pad(y, [-zeros for zeros in ends])


def forward(settings: dict[str, Any], operands: dict[str, Tensor]) -> Any:
    match settings["call"]:
        case "map":
            values = operands
        case "gemm":
            values = {**operands, "x": settings["alpha"] * operands["a"] @ operands["b"]}
        case "convolution":
            y, bias = convolve(settings, operands["x"], operands["w"]), operands["bias"]
            values = {"x": y, "bias": bias if settings["channels_last"] else bias.reshape(-1, *[1] * (y.ndim - 2))}
        case reduction:
            return reduce(reduction, operands["x"], settings["axes"])
    return evaluate(ast.parse(settings["expression"], mode="eval").body, values)


def read(tensor: dict[str, Any]) -> Tensor:
    elements: Tensor = torch.tensor(tensor["elements"], dtype=torch.float64).reshape(tensor["shape"])
    return elements


def distance(ours: Tensor, theirs: Tensor) -> float:
    return float((ours - theirs).abs().max() / theirs.abs().max()) if ours.shape == theirs.shape else float("inf")


def check(case: dict[str, Any]) -> bool:
    operands = {name: read(tensor).requires_grad_() for name, tensor in case["operands"].items()}
    y = forward(case["settings"], operands)
    gradients = torch.autograd.grad(y, list(operands.values()), read(case["dy"]))
    errors = {"y": distance(read(case["y"]), y.detach())}
    for name, gradient in zip(operands, gradients, strict=True):
        errors[f"d{name}"] = distance(read(case["gradients"][name]), gradient)
    passed = all(error <= TOLERANCE for error in errors.values())
    figures = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    print("ok   " if passed else "WRONG", json.dumps(case["settings"]), figures)
    return passed


def main() -> int:
    results = [check(json.loads(line)) for line in sys.stdin]
    print(f"{sum(results)} of {len(results)} calls agree with PyTorch {torch.__version__}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
