"""Device arrays against NumPy's. A seeded chain of random operations runs on both, and every array must stay equal.

All numbers are small integers, so the results are exact. Since chains also write to their arrays, a view that should be
a copy shows, and so does the reverse.
"""

import copy
import itertools
import operator
import random
import runpy
from pathlib import Path

import gemm_tune
import ml_dtypes
import numpy as np
import pytest
from gemm_tune import DeviceArray

TYPES = ["f4", "f4", "f4", "i4", "f8", "f2", "?"]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.lt, operator.ge, operator.eq, operator.ne]


@pytest.fixture(scope="module")
def engine():
    return gemm_tune.Engine(0, note_wanted=False)


class Chain:
    """Each step picks arrays, and returns them with a function that either library can run."""

    def __init__(self, engine, seed, dtypes):
        self.engine, self.random, self.dtypes, self.pairs = engine, random.Random(seed), dtypes, []
        self.numbers = np.random.default_rng(seed)
        self.new([self.random.choice([1, 2, 3, 4, 6]) for _ in range(self.random.randint(1, 4))])

    def new(self, shape, dtype=None):
        host = np.asarray(self.numbers.integers(-3, 4, shape)).astype(dtype or self.random.choice(self.dtypes))
        self.pairs.append((host, self.engine.upload(host)))
        return self.pairs[-1]

    def broadcastable(self, shape):
        return self.new([self.random.choice([size, size, 1]) for size in shape[self.random.randint(0, len(shape)) :]])

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def key(self, shape):
        def part(size):
            ends = [self.random.choice([None, None, self.random.randint(-size - 1, size + 1)]) for _ in range(2)]
            if size and self.random.random() < 0.25:
                return self.random.randrange(-size, size)
            return slice(*ends, self.random.choice([None, None, 2, -1, -2, 9]))

        cut = self.random.randint(0, len(shape))
        parts = [part(size) for size in shape]
        parts = self.random.choice([parts, parts[:cut], [..., *parts[cut:]]])
        parts.insert(self.random.randint(0, len(parts)), None) if self.random.random() < 0.2 else None
        return tuple(parts)

    def index(self, x):
        key = self.key(x[0].shape)
        return [x], lambda x: x[key]

    def assign(self, x):
        key = self.key(x[0].shape)
        value = self.broadcastable(np.shape(x[0][key]))
        return [x, value], lambda x, value: operator.setitem(x, key, value)

    def assign_reversed(self, x):
        return [x], lambda x: operator.setitem(x, ..., x[::-1])

    def add_in_place(self, x):
        return [x], lambda x: operator.setitem(x, ..., operator.iadd(x[...], True))

    def transpose(self, x):
        order = self.random.sample(range(x[0].ndim), x[0].ndim)
        return [x], lambda x: x.transpose(order)

    def swapaxes(self, x):
        axes = self.axis(x[0].shape), self.axis(x[0].shape)
        return [x], lambda x: x.swapaxes(*axes)

    def reshape(self, x):
        cut, shape = self.random.randint(0, x[0].ndim), x[0].shape
        sizes = (*shape[:cut], *self.random.choice([[], [1], [2] * int(np.prod(shape[cut:]) % 2 == 0)]), -1)
        return [x], lambda x: x.reshape(sizes if x.size else shape[::-1])

    def astype(self, x):
        dtype = self.random.choice(self.dtypes)
        return [x], lambda x: fresh(x.astype(dtype))

    def concatenate(self, x):
        axis, shape = self.axis(x[0].shape), list(x[0].shape)
        shape[axis] = self.random.randint(0, 3)
        return [x, self.new(shape)], lambda x, y: fresh(np.concatenate([x, y, x], axis))

    def take(self, x):
        axis = self.axis(x[0].shape)
        size = x[0].shape[axis]
        indices = self.numbers.integers(-size, size, self.random.choice([(), (3,), (2, 2)]), "i4") if size else []
        given = (indices, self.engine.upload(indices, "i4") if self.random.random() < 0.5 else indices)
        return [x, given], lambda x, indices: fresh(x.take(indices, axis))

    def binary(self, x):
        function = self.random.choice([each for each in OPERATORS if each is not operator.sub or x[0].dtype != bool])
        other = self.random.choice([self.broadcastable(x[0].shape), (2, 2), (x[0].copy(),) * 2])
        return self.random.sample([x, other], 2), lambda x, y: fresh(function(x, y))

    def reduce(self, x):
        names = ["sum", "any", "all"] + ["max", "min", "argmax", "argmin"] * (x[0].size > 0)
        name, axis = self.random.choice(names), self.random.choice([None, self.axis(x[0].shape)])
        keepdims = self.random.random() < 0.5
        return [x], lambda x: fresh(getattr(x, name)(axis, keepdims=keepdims))

    def matmul(self, x):
        batch = [self.random.choice([size, 1]) if size != 1 else 2 for size in x[0].shape[:-2]]
        other = self.new([*batch[self.random.randint(0, len(batch)) :], x[0].shape[-1], 2], "f4")
        return [x, other], lambda x, y: fresh(x @ y)

    def run(self, steps, count):
        for _ in range(count):
            step = self.random.choice(steps)
            x = self.random.choice([pair for pair in self.pairs if pair[0].ndim and pair[0].size < 999])
            if np.abs(x[0].astype(float)).sum() > 1000 or np.abs(x[0].astype(float)).max(initial=0) > 30:
                continue
            operands, function = getattr(self, step)(x)
            expected, found = (function(*[pair[side] for pair in operands]) for side in range(2))
            if expected is not None:
                assert isinstance(found, DeviceArray)
                self.pairs.append((np.asarray(expected), found))
            for host, device in self.pairs:
                assert (device.shape, device.dtype) == (host.shape, host.dtype), step
                assert np.array_equal(device.numpy(), host), step


def fresh(result):
    """New arrays on the device are row-major, and have int32 for NumPy's int64."""
    if isinstance(result, DeviceArray):
        return result
    return np.array(result, "i4" if result.dtype == np.int64 else result.dtype, order="C")


VIEWS = ["index", "index", "transpose", "swapaxes", "reshape"]
WRITES = ["assign", "assign_reversed", "add_in_place"]
OTHERS = ["astype", "concatenate", "take", "binary", "binary", "reduce", "reduce", "matmul"]


def test_chains_of_views_and_writes(engine):
    for seed in range(6):
        Chain(engine, seed, ["f4"]).run(VIEWS + WRITES, 12)


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_every_operation(engine, seed):
    Chain(engine, seed, TYPES).run(VIEWS + WRITES + OTHERS, 15)


def test_functions_and_the_other_operators(engine):
    a, b = np.array([[0.5, 2.0, 9.0], [1.5, 4.0, 0.25]], "f4"), np.array([3, -2, 1], "i4")
    calls = [
        lambda xp, a, b: xp.tanh(xp.log(a) * 0.5) - xp.exp(-a) / xp.sqrt(a),
        lambda xp, a, b: a**2 + 2**a + a**0.5 + a**1.5,
        lambda xp, a, b: abs(b) / 2 + xp.maximum(a, b).mean(0),
        lambda xp, a, b: xp.where(~(a > 1) | (b < 0) & (a < 3) ^ True, a, -np.inf),
        lambda xp, a, b: xp.stack([a, xp.broadcast_to(a[0], (2, 3))], 1).mT @ xp.permute_dims(a[:, :2], (1, 0)),
    ]
    for call in calls:
        on_a = engine.upload(a)
        expected, found = call(np, a, b), call(on_a.__array_namespace__(), on_a, engine.upload(b))
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.numpy(), expected, rtol=1e-5)


def test_argmax_finds_the_first_maximum_or_nan(engine):
    a = np.zeros((3, 70000), ml_dtypes.bfloat16)
    a[0, [69998, 69999]], a[1, [5, 300, 400]], a[2] = 1, [np.inf, np.nan, np.nan], -np.inf
    assert engine.upload(a).argmax(-1).numpy().tolist() == [69998, 300, 0]


def test_the_output_of_a_matmul_may_have_any_strides(engine):
    a, host = np.arange(48, dtype="f4").reshape(2, 3, 2, 4), np.ones((3, 2, 2, 5), "f4")
    out = engine.upload(host)
    engine.matmul(a, a.swapaxes(2, 3), out.swapaxes(0, 1)[..., 1::2], beta=2)
    host.swapaxes(0, 1)[..., 1::2] = a @ a.swapaxes(2, 3) + 2
    assert np.array_equal(out.numpy(), host)


def test_copies_are_their_own_and_matmul_in_place_is_seen_by_views(engine):
    a = np.arange(9, dtype="f4").reshape(3, 3)
    x = engine.upload(a)
    view, copies = x[1:], [copy.copy(x), copy.deepcopy(x)]
    x @= x
    assert np.array_equal(view.numpy(), (a @ a)[1:]) and all(np.array_equal(each.numpy(), a) for each in copies)
    assert 8 in copies[0] and 9 not in copies[0] and f"{copies[0].sum():.1f}" == "36.0"


def test_integers_compare_with_those_of_any_type(engine):
    signed, unsigned = np.array([-1, 0, 2**31 - 1], "i4"), np.array([2**32 - 1, 0, 2**31], "u4")
    for a, b in itertools.product([signed, unsigned], [[-1, 0, 5], np.int64(2**31), -1, 2**40, unsigned]):
        assert np.array_equal((engine.upload(a) >= b).numpy(), a >= b)
    assert (engine.upload(signed) < engine.upload(unsigned)).numpy().tolist() == [True, False, True]


def test_a_number_that_was_assigned_is_not_shared(engine):
    x = engine.zeros(())
    x[...] = 5
    joined = gemm_tune.concat([x, 5], axis=None)
    x += 5
    joined += 1
    assert (float(x * 5), joined.numpy().tolist()) == (50, [6, 6])


def test_the_gpt2_example_gives_numpys_tokens_and_downloads_nothing_else(engine, monkeypatch):
    model = runpy.run_path(Path(__file__).parents[1] / "examples/gpt2.py")["Gpt2"]
    shapes = {"wte.weight": (90, 24), "wpe.weight": (16, 24), "ln_f.weight": (24,), "ln_f.bias": (24,)}
    layers = {"attn.c_attn": (24, 72), "attn.c_proj": (24, 24), "mlp.c_fc": (24, 96), "mlp.c_proj": (96, 24)}
    for layer, (name, shape) in itertools.product(range(2), (layers | {"ln_1": (24,), "ln_2": (24,)}).items()):
        shapes |= {f"h.{layer}.{name}.weight": shape, f"h.{layer}.{name}.bias": shape[-1:]}
    numbers = np.random.default_rng(3)
    weights = {name: numbers.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    config, downloads, download = {"n_head": 3, "n_layer": 2, "layer_norm_epsilon": 1e-5}, [], DeviceArray.numpy
    monkeypatch.setattr(DeviceArray, "numpy", lambda array: downloads.append(array.size) or download(array))
    expected, found = (list(model(weights, config, it).generate([5, 80, 17], 8)) for it in (np.asarray, engine.upload))
    assert found == expected and len(set(found)) > 2 and downloads == [1] * 8


def test_what_is_not_supported_says_so(engine):
    x, z = engine.upload(np.ones((2, 3), "f4")), engine.upload(np.ones(3, "c8"))
    whole = x.astype("i4")
    mistakes = [
        (TypeError, "Use `take`", lambda: x[[0, 1]]),
        (TypeError, "`where` for a mask", lambda: x[x > 0]),
        (TypeError, "indexed by bool", lambda: x[True]),
        (TypeError, "unsupported operand", lambda: x % 2),
        (TypeError, "numpy.sort cannot run on the device", lambda: np.sort(x)),
        (TypeError, "does not support ufuncs", lambda: np.exp(x)),
        (TypeError, "needs a device array", lambda: gemm_tune.exp(np.ones(2))),
        (TypeError, "complex64", lambda: z + z),
        (TypeError, "int64", lambda: whole + np.arange(3)),
        (TypeError, "int64", lambda: x.astype(int)),
        (TypeError, "arrays of int32", lambda: whole**2),
        (TypeError, "arrays of float32", lambda: x & x),
        (TypeError, "int32 cannot hold", lambda: operator.iadd(whole, 0.5)),
        (IndexError, "no index 2", lambda: x[2]),
        (IndexError, "too many", lambda: x[0, 0, 0]),
        (IndexError, "no row -3", lambda: x.take([-3], 0)),
        (ValueError, "cannot reshape", lambda: x.reshape(4, -1)),
        (ValueError, "only as a copy", lambda: x.T.reshape(6, copy=False)),
        (ValueError, "no axis 2", lambda: x.argmax(2)),
        (ValueError, "no elements", lambda: x[:0].max()),
        (ValueError, "cannot join", lambda: gemm_tune.concat([x, x.T])),
        (ValueError, "broadcast", lambda: operator.setitem(x, 0, np.ones(2))),
        (ValueError, "read-only", lambda: operator.setitem(gemm_tune.broadcast_to(x, (2, 2, 3))[0], 0, 0)),
        (ValueError, "read-only", lambda: engine.map("2 * x", x=x, out=gemm_tune.broadcast_to(x, (2, 3)))),
        (TypeError, "list with device arrays", lambda: x * [x[0], x[1]]),
        (TypeError, "list with device arrays", lambda: x.take([x.argmin()])),
        (TypeError, "list with device arrays", lambda: gemm_tune.matmul([x[0]], np.ones(3))),
        (ValueError, "another engine", lambda: x + gemm_tune.Engine(0).zeros(3)),
    ]
    for kind, cause, call in mistakes:
        with pytest.raises(kind, match=cause):
            call()
    assert (x.numpy() == 1).all()
