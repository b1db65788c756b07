//! Warms a kernel up and times it.
//!
//! A sample is a burst of back-to-back calls and one wait, on the host's clock. That is what a caller feels, and it
//! does not depend on event times, which several drivers get wrong.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::types::DeviceKind;

/// The most calls in one burst, whatever the clock says.
const MAX_BURST: u32 = 1 << 14;

/// How a kernel is warmed up and sampled. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    /// Whether the kernel's whole output is checked first.
    pub check: bool,
    /// The minimum number of calls before the first sample.
    pub warmup_calls: u32,
    /// The minimum time before the first sample, in which clocks rise and threads spread over the cores.
    pub warmup_time: f64,
    /// The length of a burst. A longer call is a burst of its own.
    pub burst_time: f64,
    /// The number of samples.
    pub samples: u32,
    /// Sampling stops early if no call has been faster than this.
    pub cutoff: Option<f64>,
    /// Sampling stops once it has taken this long.
    pub allowance: f64,
}

impl Effort {
    /// One timed call, with no check, no warm-up and no limit. It is the base of struct updates.
    pub const LEAST: Self = Self {
        check: false,
        warmup_calls: 0,
        warmup_time: 0.0,
        burst_time: 0.0,
        samples: 1,
        cutoff: None,
        allowance: f64::MAX,
    };

    /// A warm-up and one sample, for one of several implementations that are timed interleaved.
    pub fn interleaved(kind: DeviceKind) -> Self {
        // On a CPU the last library's threads must stop spinning (OpenBLAS takes over 0.1 s), and the next's spread.
        let (warmup_time, burst_time) = if kind == DeviceKind::Cpu { (0.3, 0.1) } else { (0.03, 0.02) };
        Self { warmup_calls: 1, warmup_time, burst_time, allowance: 4.0, ..Self::LEAST }
    }
}

/// The seconds that `calls` back-to-back calls and one wait take.
pub fn time_burst<E>(
    calls: u32,
    mut call: impl FnMut() -> Result<(), E>,
    wait: impl FnOnce() -> Result<(), E>,
) -> Result<f64, E> {
    let began = Instant::now();
    (0..calls).try_for_each(|_| call())?;
    wait()?;
    Ok(began.elapsed().as_secs_f64())
}

/// Returns the seconds per call of each sample. `burst(n)` makes n calls, and returns their total seconds.
///
/// A burst that took no time is a fault of the clock, and is left out. So the result can be empty.
pub fn sample(effort: &Effort, mut burst: impl FnMut(u32) -> Result<f64>) -> Result<Vec<f64>> {
    let (mut samples, mut size, mut calls, mut spent, mut discarded) = (Vec::new(), 1, 0_u32, 0.0, 0);
    while samples.len() < effort.samples as usize && discarded < effort.samples + 16 {
        let seconds = burst(size)?;
        let per_call = seconds / f64::from(size);
        // A call that takes far longer than the warm-up time needs no separate warm-up.
        let warm = calls >= effort.warmup_calls && (spent >= effort.warmup_time || per_call > 4.0 * effort.warmup_time);
        if seconds <= 0.0 || seconds.is_nan() {
            discarded += 1;
        } else {
            if warm || spent >= effort.allowance / 2.0 {
                samples.push(per_call);
            }
            spent += seconds;
        }
        if !samples.is_empty() && (spent >= effort.allowance || exceeds_cutoff(effort, &samples)) {
            break;
        }
        calls = calls.saturating_add(size);
        size = ((effort.burst_time / per_call).ceil() as u32).clamp(1, MAX_BURST.min(size * 8));
    }
    Ok(samples)
}

/// Like [`sample`], but no samples are an error.
pub fn sample_or_fail(effort: &Effort, burst: impl FnMut(u32) -> Result<f64>) -> Result<Vec<f64>> {
    let samples = sample(effort, burst)?;
    if samples.is_empty() { Err(Error::Environment("the clock showed no time passing".into())) } else { Ok(samples) }
}

/// Seconds per call of `count` implementations in each round. They are interleaved, so that heat and other programs
/// affect all alike. `burst(index, n)` makes n calls of one implementation, and returns their total seconds.
pub fn time_interleaved(
    kind: DeviceKind,
    count: usize,
    rounds: usize,
    mut burst: impl FnMut(usize, u32) -> Result<f64>,
) -> Result<Vec<Vec<f64>>> {
    let (effort, mut samples) = (Effort::interleaved(kind), vec![Vec::new(); count]);
    for _ in 0..rounds {
        for (index, samples) in samples.iter_mut().enumerate() {
            samples.extend(sample(&effort, |calls| burst(index, calls))?);
        }
    }
    Ok(samples)
}

/// Whether all samples exceed the cutoff. A single one may be bad luck, so it must exceed three times the cutoff.
fn exceeds_cutoff(effort: &Effort, samples: &[f64]) -> bool {
    let margin = if samples.len() == 1 { 3.0 } else { 1.0 };
    effort.cutoff.is_some_and(|limit| samples.iter().all(|&sample| sample > limit * margin))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EFFORT: Effort =
        Effort { warmup_time: 0.05, burst_time: 0.004, samples: 5, allowance: 10.0, ..Effort::LEAST };

    /// Samples a kernel whose calls take `per_call(seconds so far)`. Returns the samples and the number of calls.
    fn run(effort: Effort, per_call: impl Fn(f64) -> f64) -> (Vec<f64>, u32) {
        let (mut now, mut calls) = (0.0, 0);
        let samples = sample(&effort, |size| {
            let seconds = per_call(now) * f64::from(size);
            (now, calls) = (now + seconds, calls + size);
            Ok(seconds)
        });
        (samples.unwrap(), calls)
    }

    #[test]
    fn a_clock_that_is_slow_at_first_is_waited_out() {
        let fast = 1.0 / 1024.0;
        assert_eq!(run(EFFORT, |now| if now < 0.04 { 8.0 * fast } else { fast }).0, [fast; 5]);
    }

    #[test]
    fn a_time_of_zero_is_never_a_sample() {
        assert!(run(EFFORT, |_| 0.0).0.is_empty());
        assert!(run(EFFORT, |_| f64::NAN).0.is_empty());
    }

    #[test]
    fn warm_up_calls_are_made_and_not_counted() {
        assert_eq!(run(Effort { warmup_calls: 3, ..EFFORT }, |_| 0.5), (vec![0.5; 5], 8));
    }

    #[test]
    fn a_kernel_far_behind_or_out_of_time_stops_early() {
        assert_eq!(run(Effort { cutoff: Some(0.4), ..EFFORT }, |_| 0.5).1, 2);
        assert_eq!(run(Effort { cutoff: Some(0.1), ..EFFORT }, |_| 0.5).1, 1);
        assert_eq!(run(Effort { warmup_calls: 999, allowance: 2.0, ..EFFORT }, |_| 0.5), (vec![0.5; 2], 4));
    }
}
