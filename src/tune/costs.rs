//! Measures the host's speed, and what it costs to move arrays to a device and back.

use ndarray::{Array3, ArrayView3};

use super::{Effort, peak, sample, time_burst};
use crate::error::{Error, Result};
use crate::ops::Unit;
use crate::runtime::{Binding, Call, Context, Executable, Queue, Staging, host};
use crate::store::costs::{Costs, Host};
use crate::types::stats::median;
use crate::types::{Element, Layout};

const EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.02, burst_time: 0.005, samples: 7, allowance: 0.1, ..Effort::LEAST };

/// The host's GEMM grows until a call takes this long, or has this side.
const HOST_SECONDS: f64 = 0.004;
const HOST_SIDES: [usize; 5] = [256, 512, 1024, 1536, 2048];

/// The side of the matrices that are moved. Host and device are closest near it, on a fast card.
const TRANSFER_SIDE: usize = 1024;

pub fn measure(context: &Context) -> Result<Costs> {
    let (launch, call) = (round_trip(context, 1)?, round_trip(context, TRANSFER_SIDE)?);
    let bytes = 3 * TRANSFER_SIDE * TRANSFER_SIDE * size_of::<f32>();
    // Noise could make the launch seem to be most of the call.
    let transfer = bytes as f64 / (call - launch).max(call / 2.0) / 1e9;
    Ok(Costs { host: Host::here(), host_f32: host_gflops::<f32>()?, host_f64: host_gflops::<f64>()?, transfer, launch })
}

/// The host's best speed. The estimate must not be too low, or calls would go to a device that is slower.
fn host_gflops<T: Element>() -> Result<f64> {
    let mut best = 0.0_f64;
    for side in HOST_SIDES {
        let (a, mut c) = (ones::<T>(side)?, ones::<T>(side)?);
        let factors = [T::ONE, T::ZERO].map(T::to_accumulator);
        let samples = time(|| host::multiply(factors, [a.view(); 2], [false; 2], c.view_mut()))?;
        let seconds = samples.into_iter().fold(f64::INFINITY, f64::min);
        best = best.max(2.0 * (side as f64).powi(3) / seconds / 1e9);
        if seconds >= HOST_SECONDS {
            break;
        }
    }
    Ok(best)
}

/// The seconds of a call on square matrices of `f32`, with a kernel that does nothing.
fn round_trip(context: &Context, side: usize) -> Result<f64> {
    let ((probe, program), queue, staging) =
        (peak::build(context, Unit::F32)?, Queue::new(context)?, Staging::default());
    let (kernel, input) = (Executable::new(&program, &probe.idle())?, ones::<f32>(side)?);
    let buffer = || context.allocate(side * side * size_of::<f64>());
    let (a, b, c) = (buffer()?, buffer()?, buffer()?);
    let send = |buffer, array: ArrayView3<'_, f32>| staging.write(context, &queue, buffer, array);
    let samples = time(|| {
        send(&a, input.view())?;
        send(&b, input.view())?;
        let operands = &[Binding { buffer: &c, layout: Layout::dense(1, [1, 1], false) }];
        kernel.submit(context, &queue, Call { operands, scalars: &[] })?;
        staging.read(context, &queue, &a, 0, host::zeros::<f32>([1, side, side])?.view_mut())
    })?;
    Ok(median(&samples))
}

/// Pages that were never written are all one page, and would be read too quickly.
fn ones<T: Element>(side: usize) -> Result<Array3<T>> {
    let mut array = host::zeros([1, side, side])?;
    array.fill(T::ONE);
    Ok(array)
}

fn time(mut call: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    let samples = sample(&EFFORT, |calls| time_burst(calls, &mut call, || Ok(())))?;
    Some(samples)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| Error::Environment("the clock showed no time passing".into()))
}
