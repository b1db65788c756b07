//! Times configs in turns, on the same numbers.

use serde::Serialize;

use crate::cli::commands::output::note;
use crate::error::Result;
use crate::ops::{Data, Op};
use crate::runtime::verify::{Fixture, load};
use crate::runtime::{Context, Device, Executable, Queue};
use crate::store::select::Candidate;
use crate::tune::{DeviceLock, take_turns, time_burst};
use crate::types::stats::{median, median_interval};

const ROUNDS: usize = 9;

#[derive(Serialize)]
pub struct Time {
    /// The median of a call.
    pub seconds: f64,
    /// Its 95% confidence interval.
    pub seconds_interval: [f64; 2],
    pub gflops: f64,
}

/// Each config's result is checked first.
pub fn interleaved(device: &'static Device, op: &Op, choices: &[Candidate]) -> Result<Vec<Time>> {
    let (context, lock) = (Context::new(device, None)?, DeviceLock::new(device));
    let load = |choice: &Candidate| load(&context, op, &choice.config, &choice.plan);
    let (queue, executables) = (Queue::new(&context)?, choices.iter().map(load).collect::<Result<Vec<Executable>>>()?);
    let _turn = lock.turn(DeviceLock::PATIENCE, || note("waiting for another process on this device"))?;
    let fixture = Fixture::new(&context, &queue, op, Data::Random)?;
    for executable in &executables {
        fixture.check(&queue, |call| executable.enqueue(&context, &queue, call)?.wait())?;
    }
    let samples = take_turns(device.kind(), choices.len(), ROUNDS, |side, calls| {
        fixture.call(|call| time_burst(calls, || executables[side].submit(&context, &queue, call), || queue.finish()))
    })?;
    let time = |samples: &Vec<f64>| {
        let seconds = median(samples);
        Time { seconds, seconds_interval: median_interval(samples), gflops: op.flops() / seconds / 1e9 }
    };
    Ok(samples.iter().map(time).collect())
}
