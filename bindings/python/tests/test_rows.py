"""Softmax, normalizations, RoPE, gathers and scatters, against NumPy."""

import gemm_tune
import numpy as np
import pytest
from arrays import random, same, whole
from numpy.testing import assert_allclose


@pytest.fixture
def engine():
    return gemm_tune.Engine(0)


def test_softmax_takes_a_scale_and_a_causal_mask(engine):
    x, mask = random.normal(size=(3, 5, 5)) * 500, np.triu(np.full((5, 5), -np.inf), 1)
    powers = np.exp(x * 0.25 + mask - (x * 0.25 + mask).max(-1, keepdims=True))
    assert_allclose(engine.softmax(x, scale=0.25, mask=mask), powers / powers.sum(-1, keepdims=True), atol=1e-13)
    with pytest.raises(TypeError, match="cannot be of bool"):
        engine.softmax(x, mask=mask == 0)


def test_normalizations_keep_the_type_and_the_place_of_x(engine):
    x, weight, bias = (random.normal(3, 1, shape).astype("f2") for shape in [(4, 40), 40, 40])
    exact = x.astype("f8")
    found = engine.rms_norm(engine.upload(x), weight.astype("f8"), epsilon=0.5)
    assert isinstance(found, gemm_tune.DeviceArray) and found.dtype == np.float16
    assert_allclose(found.numpy(), exact / np.sqrt((exact**2).mean(-1, keepdims=True) + 0.5) * weight, rtol=1e-3)
    centred = (exact - exact.mean(-1, keepdims=True)) / np.sqrt(exact.var(-1, keepdims=True) + 1e-5)
    assert_allclose(engine.layer_norm(x, weight, bias), centred * weight + bias, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_is_a_complex_product(engine, interleaved):
    x, positions, frequencies = whole((3, 2, 12)), np.array([[0], [7], [300]]), 100.0 ** -np.linspace(0, 1, 4)
    real, imaginary = (slice(0, 8, 2), slice(1, 8, 2)) if interleaved else (slice(0, 4), slice(4, 8))
    turned, expected = (
        (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * positions[..., None] * frequencies),
        x.copy(),
    )
    expected[..., real], expected[..., imaginary] = turned.real, turned.imag
    assert_allclose(engine.rope(x, positions, frequencies, interleaved=interleaved), expected, atol=1e-4)


def test_rows_are_gathered_and_scattered_as_numpy_indexes(engine):
    table, rows = whole((6, 2, 4)), whole((3, 2, 4))
    same(engine.gather_rows(table, [[5, 0], [5, 2]]), table[[[5, 0], [5, 2]]])
    same(engine.gather_rows(table, []), table[[]])
    cache = engine.upload(table)
    engine.scatter_rows(rows, [4, 0, 1], cache)
    table[[4, 0, 1]] = rows
    same(cache.numpy(), table)


def test_bad_indices_are_named_and_change_nothing(engine):
    cache = engine.zeros((3, 4))
    for indices, error, cause in [
        ([0, 3], IndexError, "no row 3"),
        ([-1, 0], IndexError, "no row -1"),
        ([1, 1], ValueError, "repeated"),
        ([0.0, 1.0], TypeError, "must be integers"),
        ([0, 2**32], ValueError, "32 bits"),
        ([0, 1, 2], ValueError, "cannot be broadcast"),
    ]:
        with pytest.raises(error, match=cause):
            engine.scatter_rows(np.ones((2, 4)), indices, cache)
    assert not cache.numpy().any()
