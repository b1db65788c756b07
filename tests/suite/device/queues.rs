//! An engine on a caller's queue, buffers and events.

use std::ptr::null_mut;

use gemm_tune::internals::device_id;
use gemm_tune::ndarray::{Array2, array, s};
use gemm_tune::opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use gemm_tune::opencl3::context::Context;
use gemm_tune::opencl3::device::Device;
use gemm_tune::opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use gemm_tune::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE};
use gemm_tune::opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use gemm_tune::{GemmOptions, f16};

use crate::support::*;

fn context() -> Context {
    Context::from_device(&Device::new(device_id(device()))).unwrap()
}

fn buffer(context: &Context, values: &Array2<f32>) -> Buffer<f32> {
    // SAFETY: the values are contiguous, and are copied at once.
    unsafe { Buffer::create(context, CL_MEM_COPY_HOST_PTR, values.len(), values.as_ptr().cast_mut().cast()) }.unwrap()
}

/// Reads on a queue of its own, so that only `event` orders it.
fn read(context: &Context, buffer: &Buffer<f32>, dim: (usize, usize), event: &Event) -> Array2<f32> {
    let (queue, mut values) = (CommandQueue::create_default(context, 0).unwrap(), Array2::zeros(dim));
    event.wait().unwrap();
    // SAFETY: the read blocks.
    unsafe { queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, values.as_slice_mut().unwrap(), &[]) }.unwrap();
    values
}

#[test]
fn a_fused_gemm_waits_for_its_list_and_signals_its_end() {
    for properties in [0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE] {
        let (context, [a, b, bias]) = (context(), [(33, 20), (20, 17), (1, 17)].map(|dim| integers(dim, 1)));
        let [queue, writer] = [properties, 0].map(|kind| CommandQueue::create_default(&context, kind).unwrap());
        let engine = untuned(device()).build_on(&queue).unwrap();
        let [mut on_a, on_b, on_bias, on_c] =
            [&(0.0 * &a), &b, &bias, &Array2::zeros((33, 17))].map(|it| buffer(&context, it));
        let [x, w, bias_tensor, mut y] = [(&on_a, a.dim()), (&on_b, b.dim()), (&on_bias, (1, 17)), (&on_c, (33, 17))]
            .map(|(buffer, dim)| engine.wrap(buffer, dim).unwrap());
        // The tensors keep the buffers alive.
        drop((on_b, on_bias));
        let layer = GemmOptions::new().bias(&bias_tensor).expression("relu(x)".parse().unwrap());
        engine.gemm_with(1.0, &x, &w, 0.0, &mut y, &layer).and_then(|()| engine.finish()).unwrap();

        let gate = Event::new(create_user_event(context.get()).unwrap());
        // SAFETY: `a` outlives the write.
        let written =
            unsafe { writer.enqueue_write_buffer(&mut on_a, CL_NON_BLOCKING, 0, a.as_slice().unwrap(), &[gate.get()]) };
        writer.flush().unwrap();
        let end = engine.enqueue(&[&written.unwrap()], || engine.gemm_with(1.0, &x, &w, 0.0, &mut y, &layer)).unwrap();
        assert!(end.command_execution_status().unwrap().0 > CL_COMPLETE);
        set_user_event_status(gate.get(), CL_COMPLETE).unwrap();
        assert_eq!(read(&context, &on_c, (33, 17), &end), (host_gemm(&a, &b) + &bias).mapv(|it| it.max(0.0)));
    }
}

#[test]
fn quantized_weights_multiply_a_callers_buffer() {
    let (context, x) = (context(), integers((3, 32), 2));
    let engine = untuned(device()).build_on(&CommandQueue::create_default(&context, 0).unwrap()).unwrap();
    let row = [&f16::from_f32(0.5).to_le_bytes()[..], &[4; 32]].concat();
    let weights = engine.upload_quantized(&row.repeat(2), "q8_0", (2, 32)).unwrap();
    let (on_x, on_y) = (buffer(&context, &x), buffer(&context, &Array2::zeros((3, 2))));
    let (input, mut output) = (engine.wrap(&on_x, (3, 32)).unwrap(), engine.wrap(&on_y, (3, 2)).unwrap());
    let end = engine.enqueue(&[], || engine.gemm_into(1.0, &input, &weights.t(), 0.0, &mut output)).unwrap();
    let expected = host_gemm(&x, &Array2::from_elem((32, 2), 2.0));
    assert!((read(&context, &on_y, (3, 2), &end) - expected).iter().all(|error| error.abs() < 0.5));
}

#[test]
fn two_tensors_in_one_buffer_are_seen_to_overlap_and_the_buffer_is_never_reused() {
    let (context, values) = (context(), integers((300, 64), 3));
    let engine = untuned(device()).build_on(&CommandQueue::create_default(&context, 0).unwrap()).unwrap();
    let shared = buffer(&context, &values);
    let [one, mut other] = [(); 2].map(|()| engine.wrap(&shared, values.dim()).unwrap());
    engine.copy_into(&one.slice(s![..;-1, ..]).unwrap(), &mut other).unwrap();
    drop((one, other));
    let end = engine.enqueue(&[], || engine.zeros::<f32, _>(values.dim()).map(drop)).unwrap();
    assert_eq!(read(&context, &shared, values.dim(), &end), values.slice(s![..;-1, ..]));
}

#[test]
fn a_short_or_foreign_buffer_is_refused() {
    let (context, other) = (context(), context());
    let engine = untuned(device()).build_on(&CommandQueue::create_default(&context, 0).unwrap()).unwrap();
    // SAFETY: it has no host memory.
    let foreign = unsafe { Buffer::<f32>::create(&other, CL_MEM_READ_WRITE, 4, null_mut()) }.unwrap();
    assert!(engine.wrap(&foreign, 4).unwrap_err().to_string().contains("another context"));
    let short = buffer(&context, &array![[1.0, 2.0]]);
    assert!(engine.wrap(&short, (2, 2)).unwrap_err().to_string().contains("holds 2 elements"));
}
