//! Microbenchmarks: the peak rate of a device's unit (such as its memory or its f32 ALUs), the accuracy of the driver's
//! event clock, and the [`Costs`] of the host and of transfers.

use ndarray::{Array3, ArrayView3};
use serde::{Deserialize, Serialize};

use super::sampling::sample_or_fail;
use super::{Effort, time_burst};
use crate::error::{Error, Result};
use crate::ops::{Probe, Unit};
use crate::runtime::{Binding, Buffer, Call, Context, Executable, Program, Queue, Staging, host};
use crate::store::costs::{Costs, Host};
use crate::types::stats::median;
use crate::types::{Element, Layout};

/// A probe's launch grows until it takes this long, or until a memory probe reads its whole buffer.
const LAUNCH_SECONDS: f64 = 0.01;
const MEMORY_LAUNCH_SECONDS: f64 = 0.1;

/// A clock that shows no time passing must not make launches grow for ever.
const MAX_GROUPS: usize = 1 << 20;

const PEAK_EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.05, burst_time: 0.01, samples: 12, allowance: 0.4, ..Effort::LEAST };

const COSTS_EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.02, burst_time: 0.005, samples: 7, allowance: 0.1, ..Effort::LEAST };

/// The host's GEMM grows through `HOST_SIZES` until a call takes this long.
const HOST_SECONDS: f64 = 0.004;
const HOST_SIZES: [usize; 5] = [256, 512, 1024, 1536, 2048];

/// The size of the square matrices that are transferred. On a fast GPU, host and device break even near it.
const TRANSFER_SIZE: usize = 1024;

/// The seconds that one launch took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clocks {
    /// By the host's clock, from before the enqueue until after the wait.
    pub host: f64,
    /// By the driver's event profiling.
    pub event: f64,
}

pub fn build_probe(context: &Context, unit: Unit) -> Result<(Probe, Program)> {
    let lacking = || Error::Environment(format!("it has no {unit} unit"));
    let probe = Probe::new(unit, context.description()).ok_or_else(lacking)?;
    let program = context.program(&probe.plan(1).source, |_| Ok(()))?;
    Ok((probe, program))
}

/// A unit's peak rate, in GFLOPS or GB/s.
pub fn measure_peak(context: &Context, unit: Unit) -> Result<f64> {
    let sized = SizedProbe::grow(context, Queue::new(context)?, unit)?;
    let seconds = sample_or_fail(&PEAK_EFFORT, |calls| sized.burst(calls))?.into_iter().fold(f64::INFINITY, f64::min);
    Ok(sized.work as f64 / seconds / 1e9)
}

/// Times a launch by both clocks. Of five launches, it returns the one with the shortest host time.
pub fn compare_clocks(context: &Context) -> Result<Clocks> {
    let sized = SizedProbe::grow(context, Queue::profiling(context)?, Unit::F32)?;
    let time = || -> Result<Clocks> {
        let began = std::time::Instant::now();
        let event = sized.call(|call| sized.executable.enqueue(context, &sized.queue, call))?;
        event.wait()?;
        Ok(Clocks { host: began.elapsed().as_secs_f64(), event: event.seconds()? })
    };
    (0..4).try_fold(time()?, |best, _| Ok(std::cmp::min_by(best, time()?, |a, b| a.host.total_cmp(&b.host))))
}

/// A probe with its buffer and launch size.
struct SizedProbe<'a> {
    context: &'a Context,
    queue: Queue,
    buffer: Buffer,
    executable: Executable,
    work: usize,
}

impl<'a> SizedProbe<'a> {
    /// Starts with one work-group for each compute unit, since a simulator is a million times slower than a GPU.
    fn grow(context: &'a Context, queue: Queue, unit: Unit) -> Result<Self> {
        let (probe, program) = build_probe(context, unit)?;
        let (max_groups, enough) =
            probe.span.map_or((MAX_GROUPS, LAUNCH_SECONDS), |span| ((span / probe.work).max(1), MEMORY_LAUNCH_SECONDS));
        let buffer = context.allocate(probe.span.map_or(size_of::<f64>(), |_| max_groups * probe.work))?;
        let executable = Executable::new(&program, &probe.plan(1))?;
        let mut sized = Self { context, queue, buffer, executable, work: 0 };
        let mut groups = max_groups.min(context.description().compute_units() as usize);
        loop {
            for plan in probe.setup(groups).into_iter().chain([probe.plan(groups)]) {
                sized.executable = Executable::new(&program, &plan)?;
                // A first launch may include the end of the driver's compilation.
                sized.burst(1)?;
            }
            if groups == max_groups || sized.burst(1)? >= enough {
                return Ok(Self { work: groups * probe.work, ..sized });
            }
            groups = max_groups.min(4 * groups);
        }
    }

    fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        let layout = Layout::dense(1, [1, 1], false);
        run(Call { operands: &[Binding { buffer: &self.buffer, layout }], scalars: &[] })
    }

    fn burst(&self, calls: u32) -> Result<f64> {
        let Self { context, queue, executable, .. } = self;
        self.call(|call| time_burst(calls, || executable.submit(context, queue, call), || queue.finish()))
    }
}

pub fn measure_costs(context: &Context) -> Result<Costs> {
    let (launch, call) = (round_trip(context, 1)?, round_trip(context, TRANSFER_SIZE)?);
    let bytes = 3 * TRANSFER_SIZE * TRANSFER_SIZE * size_of::<f32>();
    // With noise, the launch could seem to take most of the call, and the bandwidth would be overestimated.
    let transfer = bytes as f64 / (call - launch).max(call / 2.0) / 1e9;
    Ok(Costs { host: Host::here(), host_f32: host_gflops::<f32>()?, host_f64: host_gflops::<f64>()?, transfer, launch })
}

/// The host's best speed. The estimate must not be too low, or calls would go to a device that is slower.
fn host_gflops<T: Element>() -> Result<f64> {
    let mut best = 0.0_f64;
    for size in HOST_SIZES {
        let (a, mut c) = (ones::<T>(size)?, ones::<T>(size)?);
        let factors = [T::ONE, T::ZERO].map(T::to_accumulator);
        let samples = time_calls(|| host::multiply(factors, [a.view(); 2], [false; 2], c.view_mut()))?;
        let seconds = samples.into_iter().fold(f64::INFINITY, f64::min);
        best = best.max(2.0 * (size as f64).powi(3) / seconds / 1e9);
        if seconds >= HOST_SECONDS {
            break;
        }
    }
    Ok(best)
}

/// The seconds to upload two square `f32` matrices, launch an empty kernel and download one matrix.
fn round_trip(context: &Context, size: usize) -> Result<f64> {
    let (probe, program) = build_probe(context, Unit::F32)?;
    let (queue, staging) = (Queue::new(context)?, Staging::default());
    let (kernel, input) = (Executable::new(&program, &probe.idle())?, ones::<f32>(size)?);
    let buffer = || context.allocate(size * size * size_of::<f64>());
    let (a, b, c) = (buffer()?, buffer()?, buffer()?);
    let send = |buffer, array: ArrayView3<'_, f32>| staging.write(context, &queue, buffer, array);
    let samples = time_calls(|| {
        send(&a, input.view())?;
        send(&b, input.view())?;
        let operands = &[Binding { buffer: &c, layout: Layout::dense(1, [1, 1], false) }];
        kernel.submit(context, &queue, Call { operands, scalars: &[] })?;
        staging.read(context, &queue, &a, 0, host::zeros::<f32>([1, size, size])?.view_mut())
    })?;
    Ok(median(&samples))
}

/// An array whose pages have all been written. Unwritten pages map to one zero page, which would be read too quickly.
fn ones<T: Element>(size: usize) -> Result<Array3<T>> {
    let mut array = host::zeros([1, size, size])?;
    array.fill(T::ONE);
    Ok(array)
}

fn time_calls(mut call: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    sample_or_fail(&COSTS_EFFORT, |calls| time_burst(calls, &mut call, || Ok(())))
}
