"""Products, against NumPy's."""

import gemm_tune
import ml_dtypes
import numpy as np
import pytest
from arrays import random, same, whole
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64, np.complex128]
SHAPES = [
    ((5, 7), (7, 3)),
    ((7,), (7,)),
    ((7,), (7, 3)),
    ((5, 7), (7,)),
    ((4, 5, 7), (7,)),
    ((7,), (2, 4, 7, 3)),
    ((4, 5, 7), (4, 7, 3)),
    ((4, 5, 7), (7, 3)),
    ((1, 5, 7), (2, 4, 7, 3)),
    ((2, 1, 5, 7), (4, 7, 3)),
    ((0, 7), (7, 3)),
    ((5, 0), (0, 3)),
    ((0, 5, 7), (7, 3)),
    ((2, 1, 5, 7), (0, 7, 3)),
]
VIEWS = {
    "transposed": lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "stepped": lambda x: x.repeat(2, axis=1).repeat(3, axis=2)[:, ::2, ::3],
    "broadcast rows": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "broadcast items": lambda x: np.broadcast_to(x[:1], x.shape),
    "sliding": lambda x: as_strided(x, x.shape, (x.itemsize,) * 3),
    "unaligned": lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "field": lambda x: np.rec.fromarrays([x, x.real.astype("f4")])["f0"],
}


@pytest.fixture(params=["device", "host"])
def engine(request):
    return gemm_tune.Engine(0) if request.param == "device" else gemm_tune.Engine(pin="host")


@pytest.fixture
def device():
    return gemm_tune.Engine(0)


@pytest.mark.parametrize("dtype", TYPES)
def test_types_with_alpha_and_beta(engine, dtype):
    a, b, c = whole((33, 6), dtype), whole((6, 20), dtype), whole((33, 20), dtype)
    alpha = 2 - 1j if np.dtype(dtype).kind == "c" else 2
    expected = alpha * a.astype(complex) @ b.astype(complex) - c.astype(complex)
    assert engine.matmul(a, b, c, alpha=alpha, beta=-1) is c
    assert_array_equal(c.astype(complex), expected)


@pytest.mark.parametrize(("dtype", "roundoff"), [(np.float32, 2**-24), (np.float64, 2**-53)])
def test_random_numbers_keep_the_promised_bound(engine, dtype, roundoff):
    a, b = random.uniform(-1, 1, (70, 300)).astype(dtype), random.uniform(-1, 1, (300, 90)).astype(dtype)
    error = engine.matmul(a, b) - a.astype(np.longdouble) @ b.astype(np.longdouble)
    assert (abs(error) <= 302 * roundoff * (abs(a) @ abs(b))).all()


def test_weights_that_are_kept_split_serve_as_b():
    engine, w = gemm_tune.Engine(0, precision="split"), whole((7, 12), np.float32)
    kept = engine.keep_split(w.T)
    assert repr(kept) == "KeptSplit(shape=(12, 7), dtype=float32)"
    for x in [whole(shape, np.float32) for shape in [(12,), (5, 12), (2, 3, 5, 12)]]:
        assert_array_equal((x @ kept).numpy(), x @ w.T)
        assert_array_equal((engine.upload(x) @ engine.keep_split(engine.upload(w).T)).numpy(), x @ w.T)
    assert_array_equal((kept @ w).numpy(), w.T @ w)
    with pytest.raises(ValueError, match="keep_split"):
        gemm_tune.Engine(0).matmul(w, kept)
    with pytest.raises(TypeError, match="float64"):
        engine.matmul(np.ones((5, 12)), kept)
    with pytest.raises(TypeError, match="float64"):
        engine.keep_split(np.ones((12, 7)))
    with pytest.raises(ValueError, match="only a matrix"):
        engine.keep_split(w[0])


def test_alpha_is_not_rounded_to_16_bits(engine):
    a = np.full((4, 4), 256, np.float16)
    same(engine.matmul(a, a, alpha=2**-26), np.full((4, 4), 2**-8, np.float16))


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_shapes(engine, left, right):
    a, b = whole(left), whole(right)
    same(engine.matmul(a, b), a @ b)
    assert type(engine.matmul(a, b)) is type(a @ b)
    same(engine.matmul(a, b, np.full(np.shape(a @ b), np.nan, np.float32)), a @ b)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strides(engine, view, dtype):
    a, b = view(whole((3, 9, 7), dtype)), view(whole((3, 7, 11), dtype))
    same(engine.matmul(a, b), a @ b)
    same(engine.matmul(a[1], b[2]), a[1] @ b[2])
    same(engine.matmul(a[:, :0], b), a[:, :0] @ b)


def test_mixed_types_and_lists_are_promoted():
    for a, b in [(whole((3, 2)), whole((2, 4), complex)), (whole((3, 2)), np.arange(2)), ([[1.0, 2.0]], [[3], [4]])]:
        same(gemm_tune.matmul(a, b), np.matmul(a, b))


def test_out_may_be_a_view_or_an_input(engine):
    a, b, frame = whole((8, 8)), whole((8, 8)), whole((20, 20))
    expected = frame.copy()
    expected[17:1:-2, 3:11] += a @ b
    engine.matmul(a, b, frame[17:1:-2, 3:11], beta=1)
    same(frame, expected)
    expected = a.T @ b
    same(engine.matmul(a.T, b, a), expected)


def test_what_has_a_factor_of_zero_is_not_read(engine):
    ones, nans = np.ones((4, 4)), np.full((4, 4), np.nan)
    same(engine.matmul(nans, ones, ones.copy(), alpha=0, beta=2), 2 * ones)
    same(engine.matmul(ones, ones, nans), 4 * ones)


@pytest.mark.parametrize(("left", "right"), [pair for pair in SHAPES if pair[0][:2] != (2, 1)])
def test_device_arrays_of_any_shape(device, left, right):
    a, b = whole(left), whole(right)
    for found in [device.upload(a) @ device.upload(b), a @ device.upload(b), gemm_tune.matmul(device.upload(a), b)]:
        assert isinstance(found, gemm_tune.DeviceArray)
        same(found, a @ b)
    same(device.matmul(a, b, device.zeros(np.shape(a @ b))), a @ b)


@pytest.mark.parametrize("dtype", TYPES)
def test_device_arrays_chain(device, dtype):
    a, b = whole((2, 4, 3), dtype), np.sign(whole((2, 4, 5))).astype(dtype)
    on_a, on_b, wide = device.upload(a), device.upload(b), (a.astype(complex), b.astype(complex))
    expected = wide[0] @ (wide[0].swapaxes(1, 2) @ wide[1])
    found = on_a @ (on_a.mT @ on_b)
    assert found.dtype == dtype and repr(found).startswith("DeviceArray(shape=(2, 4, 5)")
    assert_array_equal(found.mT.numpy().astype(complex), expected.swapaxes(1, 2))


def test_a_device_array_may_be_its_own_transposed_output(device):
    a = whole((6, 6))
    on_a = device.upload(a)
    device.matmul(on_a, on_a, on_a.T, beta=1)
    same(on_a, (a @ a).T + a)
    same(device.matmul(on_a, np.eye(6, dtype="f4"), np.empty((6, 6), "f4")), (a @ a).T + a)


def test_mistakes_are_ordinary_exceptions(device):
    a, c, other = np.ones((4, 4), "f4"), np.zeros((4, 4), "f4"), gemm_tune.Engine(0)
    huge = np.broadcast_to(np.float32(1), (1 << 20, 1 << 20))
    for kind, cause, call in [
        (ValueError, "A has 4 columns, B has 3 rows", lambda: device.matmul(a, a[:3], c)),
        (ValueError, "at least one dimension", lambda: device.matmul(a, 2.0)),
        (ValueError, "do not broadcast", lambda: device.matmul(np.ones((2, 4, 4)), np.ones((3, 4, 4)))),
        (TypeError, "cannot multiply int64", lambda: device.matmul([[1]], [[2]])),
        (TypeError, "cannot multiply object", lambda: device.matmul([None] * 4, a)),
        (TypeError, "cannot multiply bool", lambda: device.upload([True]) @ [True]),
        (TypeError, "cannot store int64", lambda: device.upload([1])),
        (TypeError, "real type", lambda: device.matmul(a, a, c, alpha=1j)),
        (ValueError, "none was given", lambda: device.matmul(a, a, beta=1)),
        (ValueError, r"out has the shape \(2, 4\)", lambda: device.matmul(a, a, c[:2])),
        (TypeError, "out has the type float32", lambda: device.matmul(a, a.astype("f8"), c)),
        (TypeError, "not list", lambda: device.matmul(a, a, c.tolist())),
        (ValueError, "read-only", lambda: device.matmul(a, a, np.broadcast_to(c, c.shape))),
        (ValueError, "b belongs to another engine", lambda: device.matmul(a, other.upload(a))),
        (TypeError, "cannot convert complex64", lambda: device.upload(a) @ a.astype("c8")),
        (ValueError, "negative", lambda: device.zeros((-1, 4))),
        (MemoryError, "largest buffer", lambda: device.upload(huge)),
        (MemoryError, "largest buffer", lambda: device.matmul(huge, huge[0])),
    ]:
        with pytest.raises(kind, match=cause):
            call()
    assert not c.any()
