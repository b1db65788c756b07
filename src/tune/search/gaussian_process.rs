//! Gaussian process regression, and expected improvement. A point is a row of a matrix. K is the covariance matrix of
//! the measured points plus noise, L its Cholesky factor, and y their scores.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// The noise variance of a measurement, as a fraction of the signal variance.
const NOISE: f64 = 0.01;

/// The prior standard deviation of the logarithm of a weight. It keeps a few trials from ruling a knob out.
const LOG_WEIGHT_STD: f64 = 0.8;

/// The number of Rprop steps, and the size of the first. More steps would fit the trials better, but search no better.
const STEPS: usize = 5;
const FIRST_STEP: f64 = 0.4;

/// The Matérn 5/2 kernel with automatic relevance determination: each coordinate's weight is its inverse length scale.
struct Covariance {
    weights: Array1<f64>,
}

impl Covariance {
    /// Estimates the weights by gradient ascent on their log posterior. Only the gradient's signs are used (Rprop), so
    /// no learning rate has to suit the data.
    fn learn(points: &Array2<f64>, scores: &Array1<f64>) -> Self {
        let mut covariance = Self { weights: Array1::ones(points.ncols()) };
        let mut steps = vec![0.0; points.ncols()];
        for _ in 0..STEPS {
            let gradient = covariance.gradient(points, scores);
            for ((weight, step), slope) in covariance.weights.iter_mut().zip(&mut steps).zip(gradient) {
                *step = match *step {
                    0.0 => FIRST_STEP.copysign(slope),
                    step if step * slope < 0.0 => -step / 2.0,
                    step => step,
                };
                *weight *= step.exp();
            }
        }
        covariance
    }

    /// The covariance of each point of `rows` with each of `columns`.
    fn between(&self, rows: ArrayView2<f64>, columns: ArrayView2<f64>) -> Array2<f64> {
        self.distances(rows, columns).mapv_into(matern)
    }

    fn distances(&self, rows: ArrayView2<f64>, columns: ArrayView2<f64>) -> Array2<f64> {
        let (rows, columns) = (&rows * &self.weights, &columns * &self.weights);
        let norms = |points: &Array2<f64>| points.map_axis(Axis(1), |point| point.dot(&point));
        let squares = -2.0 * rows.dot(&columns.t()) + norms(&rows).insert_axis(Axis(1)) + norms(&columns);
        squares.mapv_into(|square| square.max(0.0).sqrt())
    }

    /// The gradient of the log posterior with respect to the log weights. With α = K⁻¹y, the marginal likelihood's part
    /// is ½ tr((ααᵀ − K⁻¹) ∂K).
    fn gradient(&self, points: &Array2<f64>, scores: &Array1<f64>) -> Array1<f64> {
        let distances = self.distances(points.view(), points.view());
        let Fit { inverse_cholesky, whitened, signal_std } = Fit::new(&distances.mapv(matern), scores);
        let alpha = (whitened.dot(&inverse_cholesky) / signal_std).insert_axis(Axis(1));
        let k_inverse = inverse_cholesky.t().dot(&inverse_cholesky);
        let pairs = (alpha.dot(&alpha.t()) - k_inverse) * distances.mapv_into(matern_decay);
        // This is −½ Σ pairs[i, j] (x[i] − x[j])² for each coordinate, with the square multiplied out.
        let sums = (points * &pairs.dot(points)).sum_axis(Axis(0)) - pairs.sum_axis(Axis(0)).dot(&points.pow2());
        sums * self.weights.pow2() - self.weights.ln() / LOG_WEIGHT_STD.powi(2)
    }
}

fn matern(distance: f64) -> f64 {
    (1.0 + distance + distance * distance / 3.0) * (-distance).exp()
}

/// −matern′(distance) / distance.
fn matern_decay(distance: f64) -> f64 {
    (1.0 + distance) / 3.0 * (-distance).exp()
}

struct Fit {
    /// L⁻¹, the inverse Cholesky factor.
    inverse_cholesky: Array2<f64>,
    /// L⁻¹y.
    whitened: Array1<f64>,
    /// The maximum-likelihood standard deviation of a score.
    signal_std: f64,
}

impl Fit {
    /// Computes L⁻¹ by Gram-Schmidt. The noise keeps every pivot well above zero, so this cannot fail.
    fn new(covariances: &Array2<f64>, scores: &Array1<f64>) -> Self {
        let mut inverse_cholesky: Array2<f64> = Array2::eye(covariances.nrows());
        for (index, covariance) in covariances.outer_iter().enumerate() {
            let (earlier, mut row) = inverse_cholesky.multi_slice_mut((s![..index, ..], s![index, ..]));
            let mut variance = 1.0 + NOISE;
            for earlier in earlier.outer_iter() {
                let shared: f64 = earlier.dot(&covariance);
                row.scaled_add(-shared, &earlier);
                variance -= shared * shared;
            }
            row /= variance.sqrt();
        }
        let whitened: Array1<f64> = inverse_cholesky.dot(scores);
        let signal_std = (whitened.dot(&whitened) / whitened.len() as f64).sqrt();
        Self { inverse_cholesky, whitened, signal_std }
    }
}

/// The posterior normal distribution of each candidate's score. The prior mean is 0, as most configs are slow.
pub struct Posterior {
    covariance: Covariance,
    candidates: Array2<f64>,
    /// (L⁻¹k)ᵀ in a row for each candidate, where k is its covariance with the measured points.
    measured: Array2<f64>,
    /// Further such columns, one for each pending trial.
    pending: Vec<Array1<f64>>,
    means: Array1<f64>,
    /// In units of the square of `signal_std`.
    variances: Array1<f64>,
    signal_std: f64,
}

impl Posterior {
    /// Fits a Gaussian process to the `scores` of `points`, and evaluates it at `candidates`.
    pub fn new(points: &Array2<f64>, scores: &Array1<f64>, candidates: Array2<f64>) -> Self {
        let covariance = Covariance::learn(points, scores);
        let fit = Fit::new(&covariance.between(points.view(), points.view()), scores);
        let measured = covariance.between(candidates.view(), points.view()).dot(&fit.inverse_cholesky.t());
        let means = measured.dot(&fit.whitened);
        let variances = measured.map_axis(Axis(1), |row| 1.0 - row.dot(&row));
        Self { covariance, candidates, measured, pending: Vec::new(), means, variances, signal_std: fit.signal_std }
    }

    /// A candidate's expected improvement over `best`, with its standard deviation multiplied by `exploration`.
    pub fn expected_improvement(&self, candidate: usize, best: f64, exploration: f64) -> f64 {
        let deviation = exploration * self.signal_std * self.variances[candidate].max(f64::EPSILON).sqrt();
        let (z, normal) = ((self.means[candidate] - best) / deviation, Normal::standard());
        deviation * (z * normal.cdf(z) + normal.pdf(z))
    }

    /// Kriging believer: conditions on a candidate's posterior mean as if it were measured. Only nearby variances fall.
    pub fn add_pending(&mut self, candidate: usize) {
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
    fn a_coordinate_that_matters_outweighs_one_that_does_not() {
        let points = Array2::from_shape_fn((25, 2), |(row, column)| [row / 5, row % 5][column] as f64);
        let weights = Covariance::learn(&points, &points.column(0).mapv(|x| (2.0 * x).sin())).weights;
        assert!(weights[0] > 4.0 * weights[1], "{weights}");
    }

    #[test]
    fn a_pending_trial_discourages_its_neighbours_alone() {
        let candidates = array![[50.0], [50.01], [-50.0]];
        let mut posterior = Posterior::new(&array![[0.0], [1.0], [2.0]], &array![0.2, 1.0, 0.5], candidates);
        let improvements = |posterior: &Posterior| [1, 2].map(|index| posterior.expected_improvement(index, 1.0, 1.0));
        let before = improvements(&posterior);
        posterior.add_pending(0);
        let after = improvements(&posterior);
        assert!(after[0] < 0.1 * before[0] && after[1] > 0.99 * before[1], "{before:?} {after:?}");
    }
}
