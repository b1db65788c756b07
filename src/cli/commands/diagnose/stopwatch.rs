//! Makes a call as a new program would, and times each step.

use std::time::Instant;

use ndarray::{Array3, Ix3};
use serde::Serialize;

use crate::cli::bench::{gemm_options, uniform, view};
use crate::engine::{Choice, EngineBuilder, OptimizedKernelEngine, OutputType};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::gemm::Math;
use crate::runtime::host;
use crate::tune::{Effort, sample, time_burst};
use crate::types::Element;
use crate::types::element::for_dtypes;
use crate::types::stats::{Speed, median};

const EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.1, burst_time: 0.01, samples: 15, allowance: 3.0, ..Effort::LEAST };

/// Steps that are repeated are timed so often, unless that takes longer than these seconds.
const REPEATS: usize = 15;
const REPEAT_TIME: f64 = 0.5;

/// The seconds of each step, in the order in which a program meets them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Steps {
    /// Making the engine: its context and queue, and the reading of the database.
    pub context_seconds: f64,
    /// Choosing the kernel, and building or loading it.
    pub compile_seconds: f64,
    /// The first call on device tensors, and a wait.
    pub cold_seconds: f64,
    /// A later one, and a wait.
    pub warm_seconds: f64,
    /// The part of that before the call returns.
    pub dispatch_seconds: f64,
    /// One of many calls, back to back.
    pub kernel_seconds: f64,
    /// Copying A and B to the device, and C back.
    pub upload_seconds: f64,
    pub download_seconds: f64,
}

pub struct Lap {
    pub choice: Choice,
    pub steps: Steps,
    pub speed: Speed,
    /// The engine's counts while it still held the operands.
    pub statistics: crate::Statistics,
}

/// The arithmetic of a problem that can be timed.
pub fn math(op: &Op) -> Result<Math> {
    op.as_plain_gemm().map(|gemm| gemm.math()).ok_or_else(|| Error::Environment(format!("{op} is not a plain GEMM")))
}

pub fn run(builder: EngineBuilder, op: &Op) -> Result<Lap> {
    let (engine, context_seconds) = timed(|| builder.build())?;
    let (choice, compile_seconds) = timed(|| engine.explain_op(op))?;
    let (steps, samples, statistics) = for_dtypes!(op.dtypes(), calls(&engine, op))?;
    let steps = Steps { context_seconds, compile_seconds, ..steps };
    Ok(Lap { choice, steps, speed: Speed::of(op.flops(), &samples), statistics })
}

pub fn timed<T>(step: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let began = Instant::now();
    Ok((step()?, began.elapsed().as_secs_f64()))
}

/// The median of what `step` says that it took.
fn repeated(mut step: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (began, mut times) = (Instant::now(), vec![step()?]);
    while times.len() < REPEATS && began.elapsed().as_secs_f64() < REPEAT_TIME {
        times.push(step()?);
    }
    Ok(median(&times))
}

fn calls<T: Element, U: Element + OutputType<T, Element = U>>(
    engine: &OptimizedKernelEngine,
    op: &Op,
) -> Result<(Steps, Vec<f64>, crate::Statistics)> {
    let (operands, options) = (op.operands(), gemm_options(math(op)?).output::<U>());
    let [a, b, c] = [0, 1, 2].map(|index| &operands[index]);
    let (a_data, b_data) = (random::<T>(a.end())?, random::<T>(b.end())?);
    let upload = || Ok([engine.upload(&a_data)?, engine.upload(&b_data)?]);
    let upload_seconds = repeated(|| Ok(timed(upload)?.1))?;
    let ([whole_a, whole_b], whole_c) = (upload()?, engine.zeros::<U, Ix3>((1, 1, c.end()))?);
    let (a, b, mut c) = (view(a, 0, &whole_a), view(b, 0, &whole_b), view(c, 0, &whole_c));

    let mut call = || engine.gemm_with(U::ONE, &a, &b, U::ZERO, &mut c, &options);
    let cold_seconds = time_burst(1, &mut call, || engine.finish())?;
    let samples = sample(&EFFORT, |calls| time_burst(calls, &mut call, || engine.finish()))?;
    let warm_seconds = repeated(|| time_burst(1, &mut call, || engine.finish()))?;
    let dispatch_seconds = repeated(|| timed(&mut call).and_then(|((), seconds)| engine.finish().map(|()| seconds)))?;
    let download_seconds = repeated(|| Ok(timed(|| whole_c.to_array())?.1))?;
    let kernel_seconds = median(&samples);
    let steps = Steps {
        cold_seconds,
        warm_seconds,
        dispatch_seconds,
        kernel_seconds,
        upload_seconds,
        download_seconds,
        ..Steps::default()
    };
    Ok((steps, samples, engine.statistics()))
}

/// A buffer's worth of values in [−1, 1).
fn random<T: Element>(len: usize) -> Result<Array3<T>> {
    let mut array = host::zeros([1, 1, len])?;
    array.iter_mut().zip(uniform()).for_each(|(element, value)| *element = value);
    Ok(array)
}
