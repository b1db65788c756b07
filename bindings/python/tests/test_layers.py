"""Fused products, convolutions, maps and reductions, against NumPy."""

import gemm_tune
import numpy as np
import pytest
from arrays import convolved, same, whole

REDUCTIONS = {"sum": np.sum, "product": np.prod, "max": np.max, "min": np.min}


@pytest.fixture
def engine():
    return gemm_tune.Engine(0)


@pytest.mark.parametrize(
    ("left", "right", "side"),
    [
        ((5, 7), (7, 3), (3,)),
        ((5, 7), (7, 3), ()),
        ((2, 4, 5, 7), (7, 3), (4, 5, 1)),
        ((4, 5, 7), (7,), (5,)),
        ((7,), (4, 7, 3), (4, 1)),
    ],
)
def test_a_bias_is_broadcast_as_in_numpy(left, right, side):
    a, b, bias = whole(left), whole(right), whole(side)
    found = gemm_tune.Engine().matmul(a, b, bias=bias.tolist(), expression="relu(x)")
    assert isinstance(found, np.ndarray)
    same(found, np.maximum(a @ b + bias, 0))


def test_a_fused_product_stays_on_the_device_with_its_sides(engine):
    a, b, bias, residual = whole((5, 7)), whole((7, 3)), whole(3), whole((3, 5))
    sides = {"bias": engine.upload(bias), "residual": engine.upload(residual).T}
    found = engine.matmul(a, b, alpha=2, expression="relu(x) - residual", **sides)
    assert isinstance(found, gemm_tune.DeviceArray)
    same(found, np.maximum(2 * a @ b + bias, 0) - residual.T)


def test_a_grouped_product_takes_counts_and_a_bias_for_each_group(engine):
    a, b, bias, experts = whole((5, 7)), whole((4, 7, 3)), whole((4, 1, 3)), [0, 0, 2, 3, 3]
    expected, out = np.maximum(a[:, None] @ b[experts] + bias[experts], 0)[:, 0], np.empty((5, 3), "f4")
    assert engine.matmul_grouped(a, b, np.bincount(experts), out, bias=bias, expression="relu(x)") is out
    same(out, expected)
    for error, cause, operands in [
        (ValueError, "the groups have 4 rows in all, but A has 5", (a, b, [1, 1, 1, 1])),
        (ValueError, "must have 3 axes", (a, b[0], [5])),
        (TypeError, "sizes must be integers", (a, b, [2.5, 2.5, 0, 0])),
    ]:
        with pytest.raises(error, match=cause):
            engine.matmul_grouped(*operands)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_convolution_takes_every_setting(engine, dtype):
    x, w, bias = whole((2, 4, 9, 8), dtype), whole((6, 2, 3, 2), dtype), whole(6, dtype)
    settings = {"stride": (2, 1), "padding": (1, 0, 2, 1), "dilation": (1, 2), "groups": 2}
    same(engine.conv2d(x, w, bias=bias, **settings), convolved(x, w, **settings) + bias[:, None, None])


def test_a_volume_in_nhwc_is_a_sum_of_planes(engine):
    x, w = whole((2, 5, 4, 6, 5)), whole((6, 5, 2, 3, 3))
    layers = [sum(convolved(x[:, :, 2 * at + tap], w[:, :, tap]) for tap in range(2)) for at in range(2)]
    found = engine.conv3d(np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1), stride=(2, 1, 1), channels_last=True)
    same(found, np.moveaxis(np.stack(layers, 2), 1, -1))


def test_a_transposed_convolution_is_the_gradient_by_the_images(engine):
    x, w, settings = whole((1, 5, 2, 3, 3)), whole((5, 6, 1, 3, 2)), {"stride": (1, 2, 1), "padding": (0, 1, 0)}
    y = engine.conv3d(x, w, transposed=True, output_padding=(0, 1, 0), **settings)
    assert y.shape == (1, 6, 2, 6, 4)
    same(y, engine.conv3d_gradients(y, w, x, by="x", **settings)["x"])


def test_convolutions_chain_and_fill_any_out(engine):
    x, w = whole((1, 3, 6, 6)), whole((3, 3, 3, 3))
    y = engine.conv2d(engine.upload(x), w, padding=1, residual=x, expression="relu(x)")
    expected = np.maximum(convolved(x, w, padding=(1, 1, 1, 1)) + x, 0)
    assert isinstance(y, gemm_tune.DeviceArray)
    same(y, expected)
    assert engine.conv2d(y.mT, w, y, padding=(1, 1)) is y
    expected, out = convolved(expected.swapaxes(2, 3), w, padding=(1, 1, 1, 1)), np.empty((4, 4, 3, 1), "f4").T
    assert engine.conv2d(y, w, out) is out
    same(out, convolved(expected, w))


def test_winograd_is_used_only_where_it_is_permitted():
    x, w, engine = whole((2, 8, 9, 9)), whole((8, 4, 3, 3)), gemm_tune.Engine(0, pin="winograd-packed")
    kept, expected = engine.keep_filters(w, groups=2), convolved(x, w, groups=2)
    assert repr(kept) == "KeptFilters(shape=(8, 4, 3, 3), dtype=float32)"
    for filters in [w, kept]:
        found = np.asarray(engine.conv2d(x, filters, groups=2, winograd=True))
        # Its transforms divide by 3, so it alone rounds these sums.
        assert 0 < abs(found - expected).max() < 1e-2
    same(engine.conv2d(x, kept, groups=2), expected)


def test_a_map_broadcasts_and_promotes_as_numpy_does(engine):
    x, b = whole((2, 1, 4, 5)), whole((3, 1, 5), np.float16)
    same(engine.map("t = x + b; t > 0 ? t : t * slope", x=x, b=b, slope=0.5), np.maximum(x + b, (x + b) / 2))
    assert engine.map("x * y", x=3.0, y=[2]).tolist() == [6.0]
    on_x = engine.upload(x)
    assert engine.map("x - 1", x=on_x, out=on_x) is on_x
    same(engine.map("x", x=on_x.mT).reshape(-1, 4), (x - 1).swapaxes(2, 3).reshape(-1, 4))


@pytest.mark.parametrize(
    ("reduction", "dtype", "axis"),
    [("sum", "f4", (0, -1)), ("product", "i4", 1), ("max", "f2", None), ("min", "u4", -1), ("sum", "f8", ())],
)
def test_reductions_are_numpys_in_the_same_type(engine, reduction, dtype, axis):
    x = abs(whole((4, 3, 5))).astype(dtype)
    same(engine.reduce(reduction, x, axis), REDUCTIONS[reduction](x, axis).astype(dtype))
    kept = REDUCTIONS[reduction](x, axis, keepdims=True).astype(dtype)
    same(engine.reduce(reduction, engine.upload(x), axis, keepdims=True, out=engine.zeros(kept.shape, dtype)), kept)


def test_truths_means_and_empty_axes(engine):
    x = whole((8, 4))
    same(engine.reduce("all", x != 0, 1), (x != 0).all(1))
    same(engine.reduce("any", engine.upload(x > 2).T, 1), (x > 2).any(0))
    same(engine.reduce("mean", x, 0), x.mean(0))
    same(engine.reduce("max", x[:0], 0), np.full(4, -np.inf, "f4"))


def test_tuning_takes_a_workload_and_its_sizes(engine, tmp_path):
    (tmp_path / "net.csv").write_text("n,c,h,w,k,filter\n1,4,8,8,4,3\n")
    [row] = engine.tune(workload=tmp_path / "net.csv", dims={"batch": 2}, winograd=True, budget=600, max_configs=1)
    assert row["problem"] == "conv2d 2x4x8x8:4x3x3 winograd"


def test_mistakes_are_ordinary_exceptions(engine):
    a, x, w = np.ones((4, 4), "f4"), np.ones((1, 2, 4, 4), "f4"), np.ones((2, 2, 3, 3), "f4")
    for kind, cause, call in [
        (ValueError, r"bias has the shape \(3,\)", lambda: engine.matmul(a, a, bias=[1, 2, 3])),
        (TypeError, "bias has the type complex128", lambda: engine.matmul(a, a, bias=1j)),
        (ValueError, "column", lambda: engine.matmul(a, a, expression="relu(x")),
        (ValueError, "bias", lambda: engine.matmul(a, a, expression="x * bias")),
        (ValueError, "must have 4 axes", lambda: engine.conv2d(a, w)),
        (ValueError, "a filter has 2 channels", lambda: engine.conv2d(x, w, groups=2)),
        (ValueError, "stride must be at least 1", lambda: engine.conv2d(x, w, stride=0)),
        (ValueError, "padding is -1", lambda: engine.conv2d(x, w, padding=-1)),
        (ValueError, "must have 1 or 2 or 4", lambda: engine.conv2d(x, w, padding=(1, 2, 3))),
        (ValueError, "must have 1 or 3 or 6", lambda: engine.conv3d(x, w, padding=(1, 2))),
        (ValueError, "only for a convolution with transposed", lambda: engine.conv2d(x, w, output_padding=1)),
        (TypeError, "unexpected keyword argument 'strides'", lambda: engine.conv2d(x, w, strides=2)),
        (TypeError, "padding is 'same'", lambda: engine.conv2d(x, w, padding="same")),
        (TypeError, "cannot convolve complex64", lambda: engine.conv2d(x, 1j * w)),
        (ValueError, "out has the shape", lambda: engine.conv2d(x, w, a)),
        (ValueError, "w belongs to another engine", lambda: engine.conv2d(x, gemm_tune.Engine(0).keep_filters(w))),
        (ValueError, "y is given no value", lambda: engine.map("x + y", x=a)),
        (ValueError, "y has shape", lambda: engine.map("x + y", x=a, y=w)),
        (TypeError, "cannot map int64", lambda: engine.map("x", x=[1])),
        (TypeError, "x is a device array of float32", lambda: engine.map("x + y", x=engine.upload(a), y=[1.0])),
        (ValueError, "it must be sum, product", lambda: engine.reduce("median", a)),
        (ValueError, "has no axis 2", lambda: engine.reduce("sum", a, 2)),
        (ValueError, "all takes bool", lambda: engine.reduce("all", a)),
        (ValueError, "cannot reshape", lambda: engine.upload(a).reshape(3, -1)),
        (TypeError, "only with a `workload`", lambda: engine.tune(dims={"batch": 1})),
    ]:
        with pytest.raises(kind, match=cause):
            call()
