"""pyopencl's arrays as the operands of `matmul`."""

import gemm_tune
import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

A, B = np.arange(60, dtype="f4").reshape(6, 10) % 7, np.arange(40, dtype="f4").reshape(10, 4) % 5 - 2


@pytest.fixture(scope="module")
def context():
    return cl.Context(next(it for it in cl.get_platforms() if "Portable" in it.name).get_devices()[:1])


def test_views_are_multiplied_where_they_lie(context):
    queue, engine = cl.CommandQueue(context), gemm_tune.Engine()
    a, b, c = (cl.array.to_device(queue, each) for each in (A, B, np.ones((6, 8), "f4")))
    product = gemm_tune.matmul(a[1:, ::2], b[::-2])
    assert isinstance(product, cl.array.Array) and product.queue == queue and product.events
    assert np.array_equal(product.get(), A[1:, ::2] @ B[::-2])
    out = c[:, 4:]
    assert engine.matmul(a, B, out, beta=2, bias=b[0], expression="relu(x)") is out
    assert np.array_equal(c.get(), np.hstack([np.ones((6, 4)), np.maximum(A @ B + 2 + B[0], 0)]))
    assert np.array_equal(gemm_tune.matmul(cl.array.empty(queue, (6, 0), "f4"), B[:0]).get(), np.zeros((6, 4)))


def test_bytes_give_the_type_that_numpys_arrays_do(context):
    engine, a = gemm_tune.Engine(0), cl.array.to_device(cl.CommandQueue(context), np.full((4, 4), 3, "i1"))
    for options, dtype in [({}, np.int32), ({"expression": "relu(x)"}, np.float32)]:
        product = engine.matmul(a, a, **options).get()
        assert product.dtype == dtype and (product == 36).all()


@pytest.mark.parametrize("properties", [0, cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE])
def test_the_call_waits_for_its_operands_events(context, properties):
    queue, writer, gate = (
        cl.CommandQueue(context, properties=properties),
        cl.CommandQueue(context),
        cl.UserEvent(context),
    )
    a, b, later = (cl.array.to_device(queue, each) for each in (0 * A, B, A))
    assert not gemm_tune.matmul(a, b).get().any()
    a.add_event(cl.enqueue_copy(writer, a.data, later.data, wait_for=[gate]))
    writer.flush()
    product = gemm_tune.matmul(a, b)
    was_pending = product.events[-1].command_execution_status > cl.command_execution_status.COMPLETE
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(product.get(writer), A @ B) and was_pending


def test_mistakes_are_named(context):
    a = cl.array.to_device(cl.CommandQueue(context), A)
    foreign = cl.array.to_device(cl.CommandQueue(cl.Context(context.devices)), B)
    mistakes = [
        (ValueError, "another context", lambda: gemm_tune.matmul(a, foreign)),
        (ValueError, "has a queue", lambda: gemm_tune.matmul(a.with_queue(None), B)),
        (TypeError, "out must be an array of pyopencl's", lambda: gemm_tune.matmul(a, B, np.ones((6, 4), "f4"))),
        (TypeError, "different contexts", lambda: gemm_tune.matmul(a, gemm_tune.Engine(0).upload(B))),
        (ValueError, "A has 10 columns", lambda: gemm_tune.matmul(a, a)),
    ]
    for kind, cause, call in mistakes:
        with pytest.raises(kind, match=cause):
            call()
