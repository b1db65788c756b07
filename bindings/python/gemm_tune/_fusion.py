"""Traces an elementwise Python function into one expression, which runs as one kernel."""

from __future__ import annotations

import functools
import importlib
import math
import numbers
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn, TypeVar, cast

from . import _native
from ._array import POWERS, DeviceArray
from ._elementwise import PYTHON_NUMBERS, Kind, apply

Function = TypeVar("Function", bound=Callable[..., Any])


def fuse(function: Function) -> Function:
    """A decorator that runs an elementwise function as one kernel.

    The function is traced once, so it must depend only on its arguments. Unless those are device arrays of real types
    and Python's numbers, it runs as it is written.
    """
    traced = functools.cache(functools.partial(_trace, function))

    @functools.wraps(function)
    def fused(*arguments: Any, **keywords: Any) -> Any:
        if not keywords and DeviceArray in map(type, arguments) and all(map(_is_real, arguments)):
            expression, kind, used = traced(len(arguments))
            operands = [arguments[index] for index in used]
            if DeviceArray in map(type, operands):
                return apply(expression, kind, *operands)
        return function(*arguments, **keywords)

    return cast(Function, fused)


def _is_real(argument: Any) -> bool:
    return argument._dtype.kind not in "biuc" if type(argument) is DeviceArray else type(argument) in PYTHON_NUMBERS


def _trace(function: Callable[..., Any], count: int) -> tuple[str, Kind, list[int]]:
    """The function's expression, its kind, and the arguments that it reads, in the order that `apply` wants."""
    steps: list[str] = []
    result = function(*(Traced(steps, f"x{index}", is_bool=False) for index in range(count)))
    if not isinstance(result, Traced):
        raise TypeError(f"a fused function must return one array, not {type(result).__name__}")
    expression = "; ".join([*steps, _text(result, steps)])
    used = [int(name[1:]) for name in _native.Operator(expression).variables()]
    return expression, "comparison" if result.is_bool else "arithmetic", used


def record(expression: str, kind: Kind, *operands: Any) -> Traced:
    """Like `apply`, but it only adds a step to the trace."""
    steps = next(each.steps for each in operands if isinstance(each, Traced))
    texts = dict(zip("abc", [_text(each, steps) for each in operands], strict=False))
    are_bools = all(each.is_bool if isinstance(each, Traced) else isinstance(each, bool) for each in operands)
    if kind != "comparison" and are_bools != (kind == "logic"):
        raise TypeError(f"a fused function cannot compute {expression} on {'bool' if are_bools else 'real'} values")
    name = f"t{len(steps)}"
    steps.append(f"{name} = " + re.sub(r"\b[abc]\b", lambda variable: texts[variable[0]], expression))
    return Traced(steps, name, is_bool=kind in ("comparison", "logic"))


def _text(operand: Any, steps: list[str]) -> str:
    if isinstance(operand, Traced) and operand.steps is steps:
        return operand.name
    if not isinstance(operand, numbers.Real):
        raise TypeError(f"a fused function can use only its arguments and real numbers, not {type(operand).__name__}")
    return "(0 / 0)" if math.isnan(operand) else f"({float(operand)!r})"


def _operator(expression: str, kind: Kind = "arithmetic") -> Callable[..., Traced]:
    return lambda *operands: record(expression, kind, *operands)


class Traced:
    """Stands for an argument of a fused function, or for a value that the function has computed."""

    __array_ufunc__ = None

    def __init__(self, steps: list[str], name: str, *, is_bool: bool) -> None:
        self.steps, self.name, self.is_bool = steps, name, is_bool

    __add__, __sub__, __mul__, __truediv__ = (_operator(f"a {sign} b") for sign in "+-*/")
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(f"b {sign} a") for sign in "+-*/")
    __neg__, __pos__, __abs__, __rpow__ = map(_operator, ["-a", "a", "abs(a)", "pow(b, a)"])
    __lt__, __le__, __gt__, __ge__ = (_operator(f"a {sign} b", "comparison") for sign in ["<", "<=", ">", ">="])
    __eq__, __ne__ = _operator("a == b", "comparison"), _operator("a != b", "comparison")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("a and b", "logic")
    __or__ = __ror__ = _operator("a or b", "logic")
    __xor__ = __rxor__ = _operator("a != b", "logic")
    __invert__ = _operator("not a", "logic")

    def __pow__(self, other: Any) -> Traced:
        if type(other) in (int, float) and other in POWERS:
            return record(POWERS[other], "power", self)
        return record("pow(a, b)", "power", self, other)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return importlib.import_module(__package__)

    def _refuse_value(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a fused function is traced before its arguments have values: use `where`, and not `if`")

    def _refuse_write(self, *_: object) -> NoReturn:
        raise TypeError("a fused function cannot write in place: use `x = x + y`, and not `x += y`")

    __bool__ = __float__ = __array__ = _refuse_value
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __iand__ = __ior__ = __ixor__ = _refuse_write

    def __getattr__(self, name: str) -> NoReturn:
        error = AttributeError if name.startswith("_") else TypeError
        raise error(f"a fused function must be elementwise, so its arrays have no `{name}`")
