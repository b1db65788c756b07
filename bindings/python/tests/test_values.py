"""Truth values, masks, scalars and gradients at the edges of their types."""

import gemm_tune
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def engine():
    return gemm_tune.Engine(0)


def test_a_device_array_answers_bool_and_comparisons_as_numpy_does(engine):
    assert [bool(engine.reduce("any", engine.upload(np.array([False, last])))) for last in (False, True)] == [0, 1]
    a = np.array([1, 2, np.nan], np.float32)
    on_a = engine.upload(a)
    with pytest.raises(ValueError, match="is not one number"):
        bool(on_a)
    for other, on_other in [(a, on_a), (a[::-1], a[::-1]), (2, 2)]:
        assert_array_equal(np.asarray(on_a == on_other), a == other)
        assert_array_equal(np.asarray(on_other != on_a), other != a)


def test_a_mask_is_never_dropped(engine):
    masked, plain = np.ma.masked_equal([2.0, 4, 6, -999], -999), np.ones(4)
    for call in [
        lambda: engine.reduce("mean", masked),
        lambda: engine.upload(masked),
        lambda: engine.map("x + y", x=plain, y=masked),
        lambda: gemm_tune.matmul(masked, plain),
        lambda: engine.matmul(np.eye(4), np.eye(4), bias=masked),
        lambda: engine.map_gradient("x", "x", masked, x=plain),
        lambda: engine.conv2d(masked.reshape(1, 1, 2, 2), np.ones((1, 1, 1, 1))),
    ]:
        with pytest.raises(TypeError, match="mask"):
            call()
    assert engine.reduce("mean", np.ma.array([2.0, 4, 6])) == 4


def test_any_byte_but_zero_is_true(engine):
    for values, expected in [([1, 2], (True, True)), ([128, 0], (False, True))]:
        flags = np.array(values, np.uint8).view(bool)
        for given in [flags, engine.upload(flags)]:
            assert (bool(engine.reduce("all", given)), bool(engine.reduce("any", given))) == expected


def test_a_scalar_that_float16_cannot_hold_keeps_its_precision(engine):
    a = np.array([[1000]], np.float16)
    assert_allclose(engine.matmul(a, a, alpha=1e-8), 0.01, rtol=1e-3)
    for gradient in engine.matmul_gradients(a, a, a, alpha=1e-8).values():
        assert_allclose(gradient, 0.01, rtol=1e-3)
    assert_allclose(engine.map("x * s", x=a, s=1e-7), 1e-4, rtol=1e-3)
    assert_allclose(engine.map("x / s", x=a, s=1e6), 1e-3, rtol=1e-3)
    assert_allclose(engine.map_gradient("x * s", "x", a, x=a, s=1e-7), 1e-4, rtol=1e-3)
    assert_allclose(engine.reduce_gradient("mean", np.ones(1000, np.float16), 1e6), 1000, rtol=1e-3)


def test_a_scalar_bias_or_residual_keeps_its_precision(engine):
    a = np.array([[32]], np.float16)
    assert engine.matmul(a, a, bias=-1023.875) == 0.125
    assert_allclose(engine.matmul(a, a, residual=1e-9, expression="x * residual * 1e6"), 1.024, rtol=1e-3)
    assert engine.conv2d(a[None, None], a[None, None], bias=-1023.875) == 0.125
    gradients = engine.matmul_gradients(a, a, a, bias=-1023.875, expression="x * x")
    assert (gradients["a"], gradients["bias"]) == (256, 8)


@pytest.mark.parametrize(
    ("operand", "dy", "expression", "expected"),
    [(2**-10, 1024, "1000 * x", 1000), (1024, 2**-10, "x * 1e-5", 1e-5), (1024, 1, "sqrt(x)", 0.5)],
)
def test_a_fused_gradient_is_right_where_its_steps_leave_the_range_of_float16(
    engine, operand, dy, expression, expected
):
    a, dy = np.array([[operand]], np.float16), np.array([[dy]], np.float16)
    found = engine.matmul_gradients(a, a, dy, expression=expression)
    found |= engine.conv2d_gradients(a[None, None], a[None, None], dy[None, None], expression=expression)
    for gradient in found.values():
        assert_allclose(gradient, np.float16(expected), rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "x", "expected"),
    [
        (np.float16, [300, 300], [300, 300]),
        (np.float16, [300, 0, 200], [0, 60000, 0]),
        (np.float32, [1e30, -1e30], [-1e30, 1e30]),
        (np.float32, [1e-30, 1e-30], [1e-30, 1e-30]),
        (np.float64, [0, 1e300, 0], [0, 0, 0]),
    ],
)
def test_a_products_gradient_is_right_where_the_product_is_out_of_range(engine, dtype, x, expected):
    assert_allclose(engine.reduce_gradient("product", np.array(x, dtype), 1), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("expression", "left", "right"),
    [
        ("mish(x)", 0, 1),
        ("silu(x)", 0, 1),
        ("gelu(x)", 0, 1),
        ("tanh(x) + sigmoid(x)", 0, 0),
        ("softplus(x)", 0, 1),
        ("log1p(exp(x))", 0, 1),
        ("log(1 + exp(x))", 0, 1),
        ("log(exp(x) + exp(-x))", -1, 1),
    ],
)
def test_a_slope_is_right_where_its_function_levels_off(engine, expression, left, right):
    x = np.array([1e3, 1e5, 1e7, 1e20, 3e38], np.float32)
    found = engine.map_gradient(expression, "x", np.ones(10, np.float32), x=np.concatenate([-x, x]))
    assert_allclose(found, [left] * 5 + [right] * 5, atol=1e-6)


@pytest.mark.parametrize("expression", ["sqrt(relu(x))", "sqrt(max(x, 0))", "x > 0 ? sqrt(x) : 0"])
def test_a_branch_that_is_not_taken_adds_nothing(engine, expression):
    x = np.array([-4, 4], np.float32)
    assert_allclose(engine.map_gradient(expression, "x", np.ones_like(x), x=x), [0, 0.25], rtol=1e-6)
