"""Quantized weights, judged by the package `gguf`, and 8-bit inputs."""

import gemm_tune
import gguf
import ml_dtypes
import numpy as np
import pytest
from arrays import random, same, whole

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]
E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16


@pytest.fixture
def engine():
    return gemm_tune.Engine(0)


def random_weights(name, shape, largest=1e6):
    """Blocks of random bytes, and what `gguf` makes of them. Blocks with a huge or a tiny weight are left out."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = np.prod(shape) // size
    blocks = random.integers(0, 256, (100 * count, block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        peaks = abs(gguf.dequantize(blocks, kind)).max(1)
    data = blocks[(peaks > 1e-6) & (peaks < largest)][:count].reshape(*shape[:-1], -1)
    return data, gguf.dequantize(data, kind)


@pytest.mark.parametrize("name", FORMATS)
def test_every_weight_is_decoded_as_gguf_decodes_it(engine, name):
    data, decoded = random_weights(name, (9, 512))
    weights = engine.upload_quantized(data.tobytes(), name, (9, 512))
    assert (weights.shape, weights.format) == ((9, 512), name) and weights.nbytes <= 1.1 * data.size
    same(engine.matmul(np.eye(512, dtype="f4"), weights.T), decoded.T)


def test_each_group_of_rows_meets_its_own_weights(engine):
    data, decoded = random_weights("q8_0", (3, 9, 32))
    weights, picks = engine.upload_quantized(data.tobytes(), "q8_0", (3, 9, 32)), [5, 0, 31, 7, 7]
    found = engine.matmul_grouped(np.eye(32, dtype="f4")[picks], weights.mT, engine.upload(np.int32([2, 0, 3])))
    same(found, decoded[[0, 0, 2, 2, 2], :, picks])


@pytest.mark.parametrize("dtype, roundoff", [("f4", 2**-24), ("f2", 2**-11), (BF16, 2**-8)])
def test_weights_follow_numpys_shapes(engine, dtype, roundoff):
    data, decoded = random_weights("q4_k", (2, 21, 256), largest=100)
    experts, one = (
        engine.upload_quantized(data, "Q4_K", (2, 21, 256)),
        engine.upload_quantized(data[1], "q4_k", (21, 256)),
    )
    x, bias = random.normal(size=(2, 3, 256)).astype(dtype), random.normal(size=21).astype(dtype)
    wide, w = x.astype("f8"), decoded.astype("f8")
    bound = (2 * roundoff + 256 * 2**-24) * (abs(wide) @ abs(w).mT) + abs(bias.astype("f8")) * roundoff
    for found, expected, allowed in [
        (x @ experts.mT, wide @ w.mT, bound),
        (one @ engine.upload(x[1, 0]), w[1] @ wide[1, 0], bound[1, 0]),
        (engine.matmul(x[1], one.T, bias=bias, expression="relu(x)"), (wide[1] @ w[1].T + bias).clip(0), bound[1]),
    ]:
        assert isinstance(found, gemm_tune.DeviceArray) and (found.shape, found.dtype) == (expected.shape, dtype)
        assert (abs(found.numpy().astype("f8") - expected) <= allowed).all()


def test_a_gguf_file_is_tuned_and_then_multiplied(engine, tmp_path):
    kind, dense = gguf.GGMLQuantizationType.Q8_0, whole((40, 64)) * np.float32(127 / 3)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("blk.0.attn_q.weight", gguf.quantize(dense, kind), raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    rows = engine.tune(workload=tmp_path / "model.gguf", dims={"tokens": "1..2"}, max_configs=2)
    assert {row["problem"] for row in rows} == {"gemm 1x40x64:nt b=q8_0", "gemm 2x40x64:nt b=q8_0"}

    (tensor,) = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    weights, x = engine.upload_quantized(tensor.data, tensor.tensor_type.name, tensor.shape[::-1]), whole((2, 64))
    assert engine.explain(x, weights.T).source == "tuned"
    same(gemm_tune.matmul(x, weights.T), x @ gguf.dequantize(tensor.data, kind).T)


def test_int8_is_exact_with_scales_and_zero_points(engine):
    a, b = random.integers(-128, 128, (2, 5, 300), np.int8), random.integers(-128, 128, (7, 300), np.int8).T
    wide_a, wide_b = a.astype("i4"), b.astype("i4")
    same(engine.matmul(a, b), wide_a @ wide_b)
    same(engine.upload(a[0]) @ b[:, 0], wide_a[0] @ wide_b[:, 0])
    assert engine.explain(a[0], b).problem == "gemm 5x7x300:nt dtype=i8"

    zero_a, zero_b = random.integers(-128, 128, (2, 5, 1)), random.integers(-128, 128, 7)
    shifted = ((wide_a - zero_a) @ (wide_b - zero_b)).astype("i4")
    same(engine.matmul_scaled(a, b, zero_point_a=zero_a, zero_point_b=zero_b), shifted)
    scales = 2.0 ** np.arange(-5, 0)
    found = engine.matmul_scaled(
        a, b, scale_a=scales, scale_b=0.5, zero_point_a=zero_a, zero_point_b=zero_b, dtype=BF16
    )
    same(found, (shifted * scales[:, None] / 2).astype("f4").astype(BF16))


def test_fp8_is_stored_and_multiplied_in_any_pairing(engine):
    a, b, bias = whole((6, 70)).astype(E4M3), whole((70, 9)).astype(E5M2), whole(9)
    exact = a.astype("f4") @ b.astype("f4")
    same(engine.upload(a).T.numpy(), a.T)
    same(engine.upload(a) @ engine.upload(b), exact)
    out = np.zeros((9, 6), "f2").T
    assert engine.matmul_scaled(a, b, out, scale_b=np.arange(9), bias=bias, expression="relu(x)") is out
    same(out, (exact * np.arange(9) + bias).clip(0).astype("f2"))


def test_bad_quantized_input_names_its_cause(engine):
    data, x, i8 = bytes(2 * 18), np.ones((3, 32), "f4"), np.ones((4, 4), np.int8)
    weights, deep = engine.upload_quantized(data, "q4_0", (2, 32)), np.ones(1 << 17, np.int8)
    for kind, cause, call in [
        (ValueError, "take 54 bytes, and 36 were given", lambda: engine.upload_quantized(data, "q4_0", (3, 32))),
        (
            ValueError,
            "k is 48, but q4_0 needs a multiple of 32",
            lambda: engine.upload_quantized(data, "q4_0", (1, 48)),
        ),
        (ValueError, "iq2_xs.*one of q4_0", lambda: engine.upload_quantized(data, "iq2_xs", (2, 32))),
        (ValueError, "need .n, k.", lambda: engine.upload_quantized(data, "q4_0", (64,))),
        (ValueError, "must be from 0", lambda: engine.upload_quantized(data, "q4_0", (-1, 32))),
        (TypeError, "not float32", lambda: engine.upload_quantized(x, "q4_0", (2, 32))),
        (TypeError, "float64 by quantized weights", lambda: x.astype("f8") @ weights.T),
        (TypeError, "only one of a and b", lambda: weights @ weights.T),
        (ValueError, "only along the rows", lambda: x[:, :2] @ weights),
        (ValueError, "another engine", lambda: gemm_tune.Engine(0).matmul(x, weights.T)),
        (TypeError, "only be an input of `matmul`", lambda: engine.map("w", w=weights)),
        (ValueError, "overflow", lambda: engine.matmul(deep, deep)),
        (TypeError, "int8 by float8_e4m3fn", lambda: engine.matmul(i8, i8.astype(E4M3))),
        (TypeError, "no alpha or beta", lambda: engine.matmul(i8, i8, alpha=2)),
        (TypeError, "cannot scale float32", lambda: engine.matmul_scaled(x, x.T)),
        (TypeError, "cannot give int8", lambda: engine.matmul(i8, i8, i8)),
        (ValueError, "scale_a needs a C of f32", lambda: engine.matmul_scaled(i8, i8, scale_a=2, dtype="i4")),
        (ValueError, r"scale_a has the shape \(1, 4\)", lambda: engine.matmul_scaled(i8, i8, scale_a=[[1, 2, 3, 4]])),
        (ValueError, "from -128 to 127", lambda: engine.matmul_scaled(i8, i8, zero_point_b=128)),
    ]:
        with pytest.raises(kind, match=cause):
            call()
