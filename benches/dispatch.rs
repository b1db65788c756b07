//! What the engine adds to a call on device tensors, and the C library to a CLBlast call, over enqueuing the same
//! kernel by hand.
//!
//! The hand-written version does the least that OpenCL allows: its arguments are set once, and it asks for no event.
//! Run it with `cargo bench --bench dispatch -- [LIBGEMMTUNE]`. `GEMM_TUNE_DEVICE` and `GEMM_TUNE_DB` apply.

use std::error::Error;
use std::ffi::c_void;
use std::ptr;
use std::time::Instant;

use gemm_tune::internals::{Arg, Op, Plan, describe, device_id, median, median_interval};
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

type Object = *mut c_void;
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    i32, i32, i32, usize, usize, usize, f32, Object, usize, usize, Object, usize, usize, f32, Object, usize, usize,
    *const Object, *mut Object,
) -> i32;

const SIZE: usize = 256;
const CALLS: u32 = 200;
const ROUNDS: usize = 301;

fn main() -> Result<()> {
    let engine = OptimizedKernelEngine::new()?;
    let host = Array2::from_shape_simple_fn((SIZE, SIZE), || rand::rng().random_range(-1.0..1.0_f32));
    let (a, b, mut c) = (engine.upload(&host)?, engine.upload(&host)?, engine.zeros((SIZE, SIZE))?);
    let choice = engine.explain(&a, &b)?;
    let device = engine.device().ok_or("there is no device")?;
    let op: Op = choice.problem().parse()?;
    let plan = op.plan(&op.parse_config(&choice.config())?, describe(device))?;
    let by_hand = ByHand::new(device, &plan, &host)?;

    let sgemm = std::env::args().skip(1).find(|argument| !argument.starts_with("--")).map(load).transpose()?;

    let (mut ours, mut theirs, mut in_c) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(time(|| Ok(engine.gemm_into(1.0, &a, &b, 0.0, &mut c)?), || Ok(engine.finish()?))?);
        theirs.push(time(|| by_hand.enqueue(), || Ok(by_hand.queue.finish()?))?);
        if let Some(sgemm) = sgemm {
            in_c.push(time(|| by_hand.call(sgemm), || Ok(by_hand.queue.finish()?))?);
        }
    }
    if c.to_array()? != by_hand.output(C)? || (sgemm.is_some() && c.to_array()? != by_hand.output(C_OF_LIBRARY)?) {
        return Err("the versions computed different results".into());
    }
    println!("{}\n{choice}", device.name());
    for (moment, name) in ["until it returns", "until it has run"].into_iter().enumerate() {
        let micros = |times: &[[f64; 2]]| times.iter().map(|time| time[moment] * 1e6).collect::<Vec<f64>>();
        println!("A call {name} takes {:.2} µs by hand", median(&micros(&theirs)));
        for (caller, times) in [("engine", &ours), ("C library", &in_c)].into_iter().filter(|it| !it.1.is_empty()) {
            let excess: Vec<f64> = micros(times).iter().zip(micros(&theirs)).map(|(own, least)| own - least).collect();
            let [low, high] = median_interval(&excess);
            println!("  the {caller} adds {:+.2} µs (95% interval {low:+.2} to {high:+.2})", median(&excess));
        }
    }
    Ok(())
}

fn load(path: String) -> Result<Sgemm> {
    // SAFETY: the user has named our own library, which stays loaded, and the type is that of its header.
    unsafe { Ok(*Box::leak(Box::new(libloading::Library::new(&*path)?)).get("CLBlastSgemm")?) }
}

/// Seconds per call in a burst: until the last call returns, and until it has run. A first burst is left out, since the
/// device switches between the versions' contexts.
fn time(mut call: impl FnMut() -> Result<()>, wait: impl Fn() -> Result<()>) -> Result<[f64; 2]> {
    (0..CALLS / 10).try_for_each(|_| call()).and_then(|()| wait())?;
    let began = Instant::now();
    (0..CALLS).try_for_each(|_| call())?;
    let returned = began.elapsed();
    wait()?;
    Ok([returned, began.elapsed()].map(|time| time.as_secs_f64() / f64::from(CALLS)))
}

/// Positions in `ByHand::buffers`.
const C: usize = 2;
const C_OF_LIBRARY: usize = 5;

struct ByHand {
    queue: CommandQueue,
    kernel: Kernel,
    /// A, B, C, scratch, counters, and another C.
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
        let (len, scratch) = (input.len(), plan.scratch_bytes / size_of::<f32>() + 1);
        for len in [len, len, len, scratch, plan.counters + 1, len] {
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
                    Arg::Offset(_) | Arg::BatchStride(_) => kernel.set_arg(index, &0_i64),
                    Arg::Stride(_, axis) => kernel.set_arg(index, &[SIZE as i64, 1][axis]),
                    Arg::Scratch => kernel.set_arg(index, &buffers[3].get()),
                    Arg::Counters => kernel.set_arg(index, &buffers[4].get()),
                    Arg::Cache | Arg::CacheOffset | Arg::CacheVersion => return Err("this plan has a cache".into()),
                }
            }?;
        }
        Ok(Self { queue, kernel, buffers, global: launch.groups * launch.group_size, local: launch.group_size })
    }

    fn enqueue(&self) -> Result<()> {
        let loader = cl3::load_library().as_ref().map_err(|cause| cause.to_string())?;
        let (queue, kernel, global, local) = (self.queue.get(), self.kernel.get(), &self.global, &self.local);
        let (offset, wait_list, event) = (ptr::null(), ptr::null(), ptr::null_mut());
        match loader.clEnqueueNDRangeKernel(queue, kernel, 1, offset, global, local, 0, wait_list, event) {
            Some(0) => Ok(()),
            status => Err(format!("clEnqueueNDRangeKernel returned {status:?}").into()),
        }
    }

    fn call(&self, sgemm: Sgemm) -> Result<()> {
        const ROW_MAJOR: i32 = 101;
        const NO_TRANSPOSE: i32 = 111;
        let ([a, b, c], queue) = ([0, 1, C_OF_LIBRARY].map(|index| self.buffers[index].get()), self.queue.get());
        #[rustfmt::skip]
        // SAFETY: the queue and the buffers are alive, and of one context.
        let status = unsafe {
            sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, SIZE, SIZE, SIZE, 1.0, a, 0, SIZE, b, 0, SIZE, 0.0, c, 0, SIZE,
                  &queue, ptr::null_mut())
        };
        if status == 0 { Ok(()) } else { Err(format!("CLBlastSgemm returned {status}").into()) }
    }

    fn output(&self, index: usize) -> Result<Array2<f32>> {
        let mut elements = vec![0.0; SIZE * SIZE];
        // SAFETY: the read blocks, and the buffer has the slice's length.
        unsafe { self.queue.enqueue_read_buffer(&self.buffers[index], CL_BLOCKING, 0, &mut elements, &[]) }?;
        Ok(Array2::from_shape_vec((SIZE, SIZE), elements)?)
    }
}
