"""Fused functions against the same functions on NumPy's arrays."""

import math

import gemm_tune
import ml_dtypes
import numpy as np
import pytest
from arrays import same, whole
from gemm_tune import _elementwise, fuse


@pytest.fixture(scope="module")
def engine():
    return gemm_tune.Engine(0, note_wanted=False)


@fuse
def polynomial(x, y):
    return 3 - x * y + (-x) ** 2 / 4 - abs(+y) * -0.5


def choice(x, y):
    xp = x.__array_namespace__()
    return xp.where((x > y) & ~(y == 1) | (x <= -3) ^ (y != 0), xp.maximum(x, 2), xp.floor(xp.abs(y) / 2))


FUNCTIONS = [
    polynomial.__wrapped__,
    choice,
    lambda x, y: x >= y,
    lambda x, y: (x < 0) * y,
    lambda x, y: 2 * polynomial(y, x + 1),
    lambda x, y: y - 1,
    lambda x, y: x.__array_namespace__().where(x > 0, y, -math.inf),
    lambda x, y: x.__array_namespace__().where(x > 0, y, math.nan),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_fused_function_is_one_map_with_numpys_result(engine, function, monkeypatch):
    x, y, maps, parsed = whole((5, 7)), whole((7,)), [], _elementwise._parsed
    monkeypatch.setattr(_elementwise, "_parsed", lambda text: maps.append(text) or parsed(text))
    same(fuse(function)(engine.upload(x), engine.upload(y)), function(x, y))
    assert len(maps) == 1


@pytest.mark.parametrize("types", [("f2", "f2"), ("f8", "f4"), (ml_dtypes.bfloat16,) * 2, ("i4", "f4"), ("i4", "i4")])
def test_the_result_has_the_type_that_it_has_without_fusion(engine, types):
    x, y = (engine.upload(whole((4, 3), dtype)) for dtype in types)
    same(fuse(lambda x, y: x * y - x / 2)(x, y), x * y - x / 2)


def test_a_function_is_traced_once_and_numbers_stay_arguments(engine):
    calls, x = [], whole((6,))
    scaled = fuse(lambda x, gain: calls.append(type(x)) or x * gain + 1)
    for gain in [2, -0.5, 3]:
        same(scaled(engine.upload(x), gain), x * gain + 1)
    assert len(calls) == 1
    same(scaled(x, 2), x * 2 + 1)
    same(scaled(engine.upload(x), gain=4), x * 4 + 1)
    assert calls[1:] == [np.ndarray, gemm_tune.DeviceArray]


def test_what_cannot_be_fused_says_so(engine):
    x = engine.upload(whole((3, 3)))
    mistakes = {
        "use `where`": lambda y: y if y > 0 else -y,
        "have no `sum`": lambda y: y.sum(),
        "cannot write in place": lambda y: y.__iadd__(1),
        "not DeviceArray": lambda y: x + y,
        "not ndarray": lambda y: np.ones(3) * y,
        "must return one array": lambda y: (y, y),
        "on bool values": lambda y: (y > 0) + (y > 1),
        "on real values": lambda y: y & y,
        "cannot be fused": lambda y: gemm_tune.sum(y),
    }
    for message, function in mistakes.items():
        with pytest.raises(TypeError, match=message):
            fuse(function)(x)
