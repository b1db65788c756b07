"""Backward passes, against finite differences of NumPy's forward ones."""

import gemm_tune
import numpy as np
import pytest
from arrays import convolved, random
from numpy.testing import assert_allclose


@pytest.fixture
def engine():
    return gemm_tune.Engine(0)


def drawn(**shapes):
    return {name: np.array(random.uniform(-1, 1, shape)) for name, shape in shapes.items()}


def check(gradients, forward, operands, dy):
    """Along a random direction, each must give the change of the loss."""
    assert gradients.keys() == operands.keys()
    for name, operand in operands.items():
        step = 1e-6 * random.uniform(-1, 1, operand.shape)
        change = forward(**operands | {name: operand + step}) - forward(**operands | {name: operand - step})
        assert gradients[name].shape == operand.shape
        assert_allclose(2 * np.sum(np.asarray(gradients[name]) * step), np.sum(change * dy), rtol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("a", "b", "bias", "residual"),
    [((5, 4), (4, 3), (3,), (5, 3)), ((2, 1, 5, 4), (3, 4, 3), (3,), (3, 5, 3)), ((4,), (2, 4, 3), (3,), (2, 3))],
)
def test_a_fused_product_of_any_shapes(engine, a, b, bias, residual):
    def forward(a, b, bias, residual):
        return np.tanh(2 * a @ b + bias) * residual

    operands = drawn(a=a, b=b, bias=bias, residual=residual)
    dy = random.uniform(-1, 1, forward(**operands).shape)
    check(engine.matmul_gradients(dy=dy, alpha=2, expression="tanh(x) * residual", **operands), forward, operands, dy)


def test_only_what_is_named_is_given_and_it_stays_on_the_device(engine):
    a, b, dy = drawn(a=(5, 4), b=(3, 4), dy=(5, 3)).values()
    [(name, gradient)] = engine.matmul_gradients(a, engine.upload(b).T, dy, by="b").items()
    assert name == "b" and isinstance(gradient, gemm_tune.DeviceArray)
    assert_allclose(gradient.numpy(), a.T @ dy, atol=1e-14)


def test_a_convolution(engine):
    settings = {"stride": (2, 1), "padding": (1, 0, 2, 1), "groups": 2}

    def forward(x, w, bias, residual):
        return np.tanh(convolved(x, w, **settings) + bias[:, None, None] + residual)

    operands = drawn(x=(2, 4, 6, 5), w=(6, 2, 3, 2), bias=6, residual=(4, 5))
    dy = random.uniform(-1, 1, forward(**operands).shape)
    check(engine.conv2d_gradients(dy=dy, expression="tanh(x)", **operands, **settings), forward, operands, dy)


def test_a_map_that_broadcasts(engine):
    operands, dy = drawn(x=(4, 1), s=(3,)), random.uniform(-1, 1, (4, 3))
    gradients = {name: engine.map_gradient("sin(x * s)", name, dy, **operands) for name in operands}
    check(gradients, lambda x, s: np.sin(x * s), operands, dy)


@pytest.mark.parametrize(("reduction", "function"), [("mean", np.mean), ("max", np.max)])
def test_a_reduction(engine, reduction, function):
    operands, dy = drawn(x=(4, 3, 5)), random.uniform(-1, 1, 3)
    gradient = engine.reduce_gradient(reduction, operands["x"], dy, (0, -1))
    check({"x": gradient}, lambda x: function(x, (0, -1)), operands, dy)


def test_mistakes_are_ordinary_exceptions(engine):
    a, x = np.ones((4, 4)), np.ones((1, 1, 4, 4))
    for kind, cause, call in [
        (ValueError, "operands are a, b$", lambda: engine.matmul_gradients(a, a, a, by=["bias"])),
        (ValueError, r"dy has the shape \(4,\)", lambda: engine.matmul_gradients(a, a, a[0])),
        (TypeError, "cannot differentiate complex128", lambda: engine.matmul_gradients(1j * a, a, a)),
        (ValueError, "dy has shape", lambda: engine.conv2d_gradients(x, x, a)),
        (ValueError, "none of that name", lambda: engine.map_gradient("x", "y", a, x=a)),
        (TypeError, "cannot differentiate bool", lambda: engine.reduce_gradient("any", a > 0, 1)),
    ]:
        with pytest.raises(kind, match=cause):
            call()
