//! Times configs in turns, on the same numbers, so that heat and other programs fall on each alike.

use serde::Serialize;

use crate::backend::{Context, Device, Executable, Queue};
use crate::cli::output::note;
use crate::error::Result;
use crate::ops::{Data, Op};
use crate::select::Candidate;
use crate::stats::{median, median_interval};
use crate::tune::{DeviceLock, Effort, sample, time_burst};
use crate::verify::{Fixture, load};

const ROUNDS: usize = 9;

#[derive(Serialize)]
pub struct Time {
    /// The median of a call.
    pub seconds: f64,
    /// Its 95% confidence interval.
    pub interval: [f64; 2],
    pub gflops: f64,
}

/// Each config's result is checked first.
pub fn interleaved(device: &'static Device, op: &Op, choices: &[Candidate]) -> Result<Vec<Time>> {
    let (context, lock) = (Context::new(device, None)?, DeviceLock::new(device));
    let load = |choice: &Candidate| load(&context, op, &choice.config, &choice.plan);
    let (queue, executables) = (Queue::new(&context)?, choices.iter().map(load).collect::<Result<Vec<Executable>>>()?);
    let _turn = lock.turn(DeviceLock::PATIENCE, || note("waiting for another process on this device"))?;
    let (fixture, turn) = (Fixture::new(&context, &queue, op, Data::Random)?, Effort::turn(device.kind()));
    for executable in &executables {
        fixture.check(&queue, |call| executable.enqueue(&context, &queue, call)?.wait())?;
    }
    let mut samples = vec![Vec::new(); choices.len()];
    for _ in 0..ROUNDS {
        for (executable, samples) in executables.iter().zip(&mut samples) {
            let burst = |calls: u32| {
                fixture.call(|call| time_burst(calls, || executable.submit(&context, &queue, call), || queue.finish()))
            };
            samples.extend(sample(&turn, burst)?);
        }
    }
    let time = |samples: &Vec<f64>| {
        let seconds = median(samples);
        Time { seconds, interval: median_interval(samples), gflops: op.flops() / seconds / 1e9 }
    };
    Ok(samples.iter().map(time).collect())
}
