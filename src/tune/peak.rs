//! Measures a unit's peak, and tests a driver's clock.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Effort, sample, time_burst};
use crate::error::{Error, Result};
use crate::ops::{Probe, Unit};
use crate::runtime::{Binding, Buffer, Call, Context, Executable, Program, Queue};
use crate::types::Layout;

/// A launch is made to last this long, unless its buffer is full first. Reads go on to the end of theirs for longer.
const LAUNCH_SECONDS: f64 = 0.01;
const READING_SECONDS: f64 = 0.1;

/// A clock that shows no time passing must not make launches grow for ever.
const MAX_GROUPS: usize = 1 << 20;

const EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.05, burst_time: 0.01, samples: 12, allowance: 0.4, ..Effort::LEAST };

/// The seconds that one launch took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clocks {
    /// From before it was enqueued until it had been awaited.
    pub host: f64,
    /// By its event.
    pub event: f64,
}

/// A unit's probe, and its program.
pub fn build(context: &Context, unit: Unit) -> Result<(Probe, Arc<Program>)> {
    let lacking = || Error::Environment(format!("it has no {unit} unit"));
    let probe = Probe::new(unit, context.description()).ok_or_else(lacking)?;
    let program = context.program(&probe.plan(1).source, |_| Ok(()))?;
    Ok((probe, program))
}

/// The most that a unit does in a second, in billions of operations or of bytes.
pub fn measure(context: &Context, unit: Unit) -> Result<f64> {
    let load = Load::grow(context, Queue::new(context)?, unit)?;
    let shortest = sample(&EFFORT, |calls| load.burst(calls))?.into_iter().min_by(f64::total_cmp);
    let seconds = shortest.ok_or_else(|| Error::Environment("the clock showed no time passing".to_owned()))?;
    Ok(load.work as f64 / seconds / 1e9)
}

/// Times a launch both ways. Of a few, it gives the one that the host saw end soonest.
pub fn compare_clocks(context: &Context) -> Result<Clocks> {
    let load = Load::grow(context, Queue::profiling(context)?, Unit::F32)?;
    let time = || -> Result<Clocks> {
        let began = std::time::Instant::now();
        let event = load.call(|call| load.executable.enqueue(context, &load.queue, call))?;
        event.wait()?;
        Ok(Clocks { host: began.elapsed().as_secs_f64(), event: event.seconds()? })
    };
    (0..4).try_fold(time()?, |best, _| Ok(std::cmp::min_by(best, time()?, |a, b| a.host.total_cmp(&b.host))))
}

/// A probe that is ready to run.
struct Load<'a> {
    context: &'a Context,
    queue: Queue,
    buffer: Buffer,
    executable: Executable,
    work: usize,
}

impl<'a> Load<'a> {
    /// It starts with a work-group for each compute unit, since a simulator is a million times slower than a GPU.
    fn grow(context: &'a Context, queue: Queue, unit: Unit) -> Result<Self> {
        let (probe, program) = build(context, unit)?;
        let (most, enough) =
            probe.span.map_or((MAX_GROUPS, LAUNCH_SECONDS), |span| ((span / probe.work).max(1), READING_SECONDS));
        let buffer = context.allocate(probe.span.map_or(size_of::<f64>(), |_| most * probe.work))?;
        let mut load = Self { context, queue, buffer, executable: Executable::new(&program, &probe.plan(1))?, work: 0 };
        let mut groups = most.min(context.description().compute_units as usize);
        loop {
            for plan in probe.setup(groups).into_iter().chain([probe.plan(groups)]) {
                load.executable = Executable::new(&program, &plan)?;
                // A first launch may include the end of the driver's compilation.
                load.burst(1)?;
            }
            if groups == most || load.burst(1)? >= enough {
                return Ok(Self { work: groups * probe.work, ..load });
            }
            groups = most.min(4 * groups);
        }
    }

    fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        run(Call {
            operands: &[Binding { buffer: &self.buffer, layout: Layout::dense(1, [1, 1], false) }],
            scalars: &[],
        })
    }

    fn burst(&self, calls: u32) -> Result<f64> {
        let Self { context, queue, executable, .. } = self;
        self.call(|call| time_burst(calls, || executable.submit(context, queue, call), || queue.finish()))
    }
}
