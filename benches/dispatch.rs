//! What the engine adds to a call on device tensors, over enqueuing the same kernel by hand.
//!
//! The hand-written side does the least that OpenCL allows: its arguments are set once, and it asks for no event.
//! Run it with `cargo bench --bench dispatch`. `GEMM_TUNE_DEVICE` and `GEMM_TUNE_DB` apply.

use std::error::Error;
use std::ptr;

use gemm_tune::internals::{Arg, Op, Plan, describe, device_id, median, median_interval, time_burst};
use gemm_tune::ndarray::Array2;
use gemm_tune::{Device, OptimizedKernelEngine};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use rand::RngExt;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIDE: usize = 256;
const CALLS: u32 = 200;
const ROUNDS: usize = 301;

fn main() -> Result<()> {
    let engine = OptimizedKernelEngine::new()?;
    let host = Array2::from_shape_simple_fn((SIDE, SIDE), || rand::rng().random_range(-1.0..1.0_f32));
    let (a, b, mut c) = (engine.upload(&host)?, engine.upload(&host)?, engine.zeros((SIDE, SIDE))?);
    let choice = engine.explain(&a, &b)?;
    let device = engine.device().ok_or("there is no device")?;
    let op: Op = choice.problem().parse()?;
    let plan = op.plan(&op.parse_config(&choice.config())?, describe(device))?;
    let by_hand = ByHand::new(device, &plan, &host)?;

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(time(|| Ok(engine.gemm_into(1.0, &a, &b, 0.0, &mut c)?), || Ok(engine.finish()?))?);
        theirs.push(time(|| by_hand.enqueue(), || Ok(by_hand.queue.finish()?))?);
    }
    if c.to_array()? != by_hand.output()? {
        return Err("the two sides computed different results".into());
    }
    let excess: Vec<f64> = ours.iter().zip(&theirs).map(|(ours, theirs)| (ours / theirs - 1.0) * 100.0).collect();
    let [low, high] = median_interval(&excess);
    println!("{}\n{choice}", device.name());
    println!("engine {:.2} µs, by hand {:.2} µs", median(&ours) * 1e6, median(&theirs) * 1e6);
    println!("overhead {:+.2}% (95% interval {low:+.2}% to {high:+.2}%)", median(&excess));
    Ok(())
}

/// Seconds per call in a burst. A first burst is left out, since the sides' contexts take turns on the device.
fn time(mut call: impl FnMut() -> Result<()>, wait: impl Fn() -> Result<()>) -> Result<f64> {
    time_burst(CALLS / 10, &mut call, &wait)?;
    Ok(time_burst(CALLS, call, wait)? / f64::from(CALLS))
}

struct ByHand {
    queue: CommandQueue,
    kernel: Kernel,
    /// A, B, C, scratch and counters.
    buffers: Vec<Buffer<f32>>,
    global: usize,
    local: usize,
}

impl ByHand {
    fn new(device: &Device, plan: &Plan, input: &Array2<f32>) -> Result<Self> {
        let [launch] = &plan.launches[..] else { return Err("this device's plan has several launches".into()) };
        let context = Context::from_device(&opencl3::device::Device::new(device_id(device)))?;
        let queue = CommandQueue::create_default(&context, 0)?;
        let program = Program::create_and_build_from_source(&context, &plan.source.render(), plan.source.options)?;
        let kernel = Kernel::create(&program, launch.kernel)?;
        let mut buffers = Vec::new();
        for len in [input.len(), input.len(), input.len(), plan.scratch_bytes / size_of::<f32>() + 1, plan.counters + 1]
        {
            // SAFETY: no host memory is lent.
            buffers.push(unsafe { Buffer::create(&context, CL_MEM_READ_WRITE, len, ptr::null_mut()) }?);
        }
        let (elements, zeros) = (Vec::from_iter(input.iter().copied()), vec![0.0; plan.counters + 1]);
        for (index, contents) in [(0, &elements), (1, &elements), (4, &zeros)] {
            // SAFETY: the write blocks, and the buffer has the slice's length.
            unsafe { queue.enqueue_write_buffer(&mut buffers[index], CL_BLOCKING, 0, contents, &[]) }?;
        }
        for (index, arg) in (0..).zip(&launch.args) {
            // SAFETY: each value has the type that the plan gives its argument.
            unsafe {
                match *arg {
                    Arg::Int(value) => kernel.set_arg(index, &value),
                    Arg::Long(value) => kernel.set_arg(index, &value),
                    Arg::Scalar(which) => kernel.set_arg(index, &[1.0_f32, 0.0][which]),
                    Arg::Buffer(operand) => kernel.set_arg(index, &buffers[operand].get()),
                    Arg::Offset(_) | Arg::ItemStride(_) => kernel.set_arg(index, &0_i64),
                    Arg::Stride(_, axis) => kernel.set_arg(index, &[SIDE as i64, 1][axis]),
                    Arg::Scratch => kernel.set_arg(index, &buffers[3].get()),
                    Arg::Counters => kernel.set_arg(index, &buffers[4].get()),
                }
            }?;
        }
        Ok(Self { queue, kernel, buffers, global: launch.groups * launch.group_size, local: launch.group_size })
    }

    fn enqueue(&self) -> Result<()> {
        let loader = cl3::load_library().as_ref().map_err(|cause| cause.to_string())?;
        let (queue, kernel, global, local) = (self.queue.get(), self.kernel.get(), &self.global, &self.local);
        match loader.clEnqueueNDRangeKernel(
            queue,
            kernel,
            1,
            ptr::null(),
            global,
            local,
            0,
            ptr::null(),
            ptr::null_mut(),
        ) {
            Some(0) => Ok(()),
            status => Err(format!("clEnqueueNDRangeKernel returned {status:?}").into()),
        }
    }

    fn output(&self) -> Result<Array2<f32>> {
        let mut elements = vec![0.0; SIDE * SIDE];
        // SAFETY: the read blocks, and the buffer has the slice's length.
        unsafe { self.queue.enqueue_read_buffer(&self.buffers[2], CL_BLOCKING, 0, &mut elements, &[]) }?;
        Ok(Array2::from_shape_vec((SIDE, SIDE), elements)?)
    }
}
