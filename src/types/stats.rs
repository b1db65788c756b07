//! Statistics of timings. They use ranks only, because timings have long tails.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::statistics::{Data, Median};

/// The chance that an interval misses the true median on one given side.
const TAIL: f64 = 0.025;

/// The fewest values that give a 95% interval. With fewer, even their full range has less confidence.
pub const MIN_SAMPLES: usize = 6;

/// The median, or NaN if there are no values.
pub fn median(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).median()
}

/// A 95% confidence interval for the median. With too few values for one, this is their range.
pub fn median_interval(values: &[f64]) -> [f64; 2] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    // The number of values below the true median is binomial, whatever their distribution.
    let trimmed = Binomial::new(0.5, sorted.len() as u64)
        .map_or(0, |below| (1..sorted.len() as u64).take_while(|&count| below.cdf(count) <= TAIL).count());
    [sorted.get(trimmed), sorted.iter().nth_back(trimmed)].map(|bound| bound.copied().unwrap_or(f64::NAN))
}

/// Speeds in GFLOPS.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    /// The speed at the median time.
    pub median: f64,
    /// The speed at the shortest time.
    pub peak: f64,
    /// The confidence interval of the median, if there are enough samples for one.
    pub interval: Option<[f64; 2]>,
}

impl Speed {
    /// Summarises the times of a problem with this many operations.
    pub fn of(flops: f64, seconds: &[f64]) -> Self {
        let gflops = |seconds: f64| flops / seconds / 1e9;
        let [short, long] = median_interval(seconds);
        let shortest = seconds.iter().copied().fold(f64::NAN, f64::min);
        let interval = (seconds.len() >= MIN_SAMPLES).then(|| [gflops(long), gflops(short)]);
        Self { median: gflops(median(seconds)), peak: gflops(shortest), interval }
    }

    /// A stored median, with the spread of its times if they are known.
    pub fn around(gflops: f64, seconds: &[f64]) -> Self {
        let are_sound = !seconds.is_empty() && seconds.iter().all(|seconds| (1e-12..1e12).contains(seconds));
        let seconds = if are_sound { seconds } else { &[1.0] };
        Self { median: gflops, ..Self::of(gflops * 1e9 * median(seconds), seconds) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(count: u32) -> Vec<f64> {
        (1..=count).rev().map(f64::from).collect()
    }

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        assert_eq!(median_interval(&ranks(1)), [1.0, 1.0]);
        assert_eq!(median_interval(&ranks(6)), [1.0, 6.0]);
        assert_eq!(median_interval(&ranks(10)), [2.0, 9.0]);
        assert_eq!(median_interval(&ranks(20)), [6.0, 15.0]);
        assert!(median_interval(&[])[0].is_nan());
    }

    #[test]
    fn speed_inverts_times() {
        assert_eq!(Speed::of(8e9, &[4.0, 1.0, 2.0]), Speed { median: 4.0, peak: 8.0, interval: None });
        assert_eq!(Speed::of(6e9, &ranks(6)).interval, Some([1.0, 6.0]));
    }
}
