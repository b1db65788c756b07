//! What a Gaussian process expects of untried points.

use ndarray::{Array1, Array2, Axis, s};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::gaussian_process::{AlignmentClass, Covariance, NOISE};

/// A normal distribution for the score of each candidate. Far from all trials its mean is 0, as most configs are slow.
pub struct Forecast {
    covariance: Covariance,
    candidates: Array2<f64>,
    /// The covariance of each candidate, a row, with each whitened measurement.
    measured: Array2<f64>,
    /// Further such columns, for the measurements that are pending.
    pending: Vec<Array1<f64>>,
    means: Array1<f64>,
    /// In units of the square of `spread`.
    variances: Array1<f64>,
    spread: f64,
}

impl Forecast {
    /// Learns from the scores of `points`.
    pub fn new(points: &Array2<f64>, scores: &Array1<f64>, candidates: Array2<f64>) -> Self {
        let covariance = Covariance::learn(points, scores);
        let fit = AlignmentClass::new(&covariance.between(points.view(), points.view()), scores);
        let measured = covariance.between(candidates.view(), points.view()).dot(&fit.whitener.t());
        let means = measured.dot(&fit.residuals);
        let variances = measured.map_axis(Axis(1), |row| 1.0 - row.dot(&row));
        Self { covariance, candidates, measured, pending: Vec::new(), means, variances, spread: fit.spread }
    }

    /// By how much a candidate is expected to exceed `best`, if its standard deviation is multiplied by `boldness`.
    pub fn improvement(&self, candidate: usize, best: f64, boldness: f64) -> f64 {
        let deviation = boldness * self.spread * self.variances[candidate].max(f64::EPSILON).sqrt();
        let (lead, normal) = ((self.means[candidate] - best) / deviation, Normal::standard());
        deviation * (lead * normal.cdf(lead) + normal.pdf(lead))
    }

    /// Supposes that a candidate scores just as expected. No mean moves, but those like it have less left to teach.
    pub fn suppose(&mut self, candidate: usize) {
        let point = self.candidates.slice(s![candidate..=candidate, ..]);
        let prior = self.covariance.between(self.candidates.view(), point).remove_axis(Axis(1));
        let mut column = prior - self.measured.dot(&self.measured.row(candidate));
        for earlier in &self.pending {
            column.scaled_add(-earlier[candidate], earlier);
        }
        column /= (self.variances[candidate] + NOISE).sqrt();
        self.variances -= &column.pow2();
        self.pending.push(column);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn a_pending_trial_discourages_its_neighbours_alone() {
        let candidates = array![[50.0], [50.01], [-50.0]];
        let mut forecast = Forecast::new(&array![[0.0], [1.0], [2.0]], &array![0.2, 1.0, 0.5], candidates);
        let hopes = |forecast: &Forecast| [1, 2].map(|candidate| forecast.improvement(candidate, 1.0, 1.0));
        let before = hopes(&forecast);
        forecast.suppose(0);
        let after = hopes(&forecast);
        assert!(after[0] < 0.1 * before[0] && after[1] > 0.99 * before[1], "{before:?} {after:?}");
    }
}
