//! Whether two speeds, measured at different times, differ by more than noise.

use serde::Serialize;

use crate::types::stats::Speed;

/// A speed with too few samples for a confidence interval is taken to be uncertain by this factor, either way.
const UNCERTAINTY: f64 = 1.1;

/// A sweep times short bursts of the bare kernel, which may be this much faster than a hot GPU can sustain.
pub const BURST_SHARE: f64 = 0.15;

/// How a speed compares with an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Slower,
    Same,
    Faster,
}

/// How much a call's time varies from one run to the next. The samples within a run do not show this.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// A fraction of the time, for clocks, heat and other programs.
    share: f64,
    /// Seconds, for the cost of a launch.
    launch: f64,
}

impl Noise {
    /// A CPU is noisier than other devices, because all other programs share it.
    pub fn of(is_cpu: bool) -> Self {
        if is_cpu { Self { share: 0.15, launch: 15e-6 } } else { Self { share: 0.05, launch: 3e-6 } }
    }

    /// Widens the noise for a comparison with a time that a sweep measured.
    #[must_use]
    pub fn against_sweep(self) -> Self {
        Self { share: self.share + BURST_SHARE, ..self }
    }

    /// Two speeds of a problem with this many operations differ if the gap between their intervals exceeds the noise.
    pub fn compare(self, flops: f64, before: &Speed, after: &Speed) -> Change {
        let seconds = |speed: &Speed| {
            speed
                .interval
                .unwrap_or([speed.median / UNCERTAINTY, speed.median * UNCERTAINTY])
                .map(|gflops| flops / gflops / 1e9)
        };
        let is_slower =
            |one: &Speed, other: &Speed| seconds(one)[1] > seconds(other)[0] * (1.0 + self.share) + self.launch;
        match (is_slower(after, before), is_slower(before, after)) {
            (true, _) => Change::Slower,
            (_, true) => Change::Faster,
            _ => Change::Same,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of `before` and `after` are milliseconds, unless `scale` makes them shorter.
    fn compare(scale: f64, before: &[f64], after: &[f64]) -> Change {
        let speed = |times: &[f64]| Speed::of(1e9, &times.iter().map(|time| time * scale / 1e3).collect::<Vec<_>>());
        Noise::of(false).compare(1e9, &speed(before), &speed(after))
    }

    #[test]
    fn only_a_gap_between_the_intervals_that_exceeds_the_noise_counts() {
        assert_eq!(compare(1.0, &[1.0; 9], &[1.04; 9]), Change::Same);
        assert_eq!(compare(1.0, &[1.0; 9], &[1.07; 9]), Change::Slower);
        assert_eq!(compare(1.0, &[1.07; 9], &[1.0; 9]), Change::Faster);
        assert_eq!(compare(1.0, &[1.0; 9], &[1.0, 1.0, 1.0, 1.5, 1.5, 1.5, 1.5, 1.6, 1.7]), Change::Same);
    }

    #[test]
    fn few_samples_and_short_calls_need_a_wider_gap() {
        assert_eq!([1.2, 1.3].map(|time| compare(1.0, &[1.0], &[time])), [Change::Same, Change::Slower]);
        assert_eq!([1.5, 1.8].map(|time| compare(0.005, &[1.0; 9], &[time; 9])), [Change::Same, Change::Slower]);
    }
}
