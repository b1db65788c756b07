//! How alike the speeds of two points are expected to be, and how that is learnt. A point is a row of a matrix.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

/// The variance of a measurement, as a share of the variance between points.
pub const NOISE: f64 = 0.01;

/// The prior standard deviation of the logarithm of a weight. It keeps a few trials from ruling a knob out.
const WEIGHT_DOUBT: f64 = 0.8;

/// The steps that learning takes, and the length of the first. More would fit the trials better, but search no better.
const STEPS: usize = 5;
const FIRST_STEP: f64 = 0.4;

/// The Matérn 5/2 covariance, with a weight for each coordinate that says how much it matters.
pub struct Covariance {
    weights: Array1<f64>,
}

impl Covariance {
    /// Climbs towards the weights that best explain the scores. Only the gradient's signs are used (Rprop), so no rate
    /// has to suit the data.
    pub fn learn(points: &Array2<f64>, scores: &Array1<f64>) -> Self {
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
    pub fn between(&self, rows: ArrayView2<f64>, columns: ArrayView2<f64>) -> Array2<f64> {
        self.distances(rows, columns).mapv_into(matern)
    }

    fn distances(&self, rows: ArrayView2<f64>, columns: ArrayView2<f64>) -> Array2<f64> {
        let (rows, columns) = (&rows * &self.weights, &columns * &self.weights);
        let norms = |points: &Array2<f64>| points.map_axis(Axis(1), |point| point.dot(&point));
        let squares = -2.0 * rows.dot(&columns.t()) + norms(&rows).insert_axis(Axis(1)) + norms(&columns);
        squares.mapv_into(|square| square.max(0.0).sqrt())
    }

    /// The gradient of the log posterior by the logarithms of the weights. With α = K⁻¹y, the likelihood's part is
    /// ½ tr((ααᵀ − K⁻¹) ∂K).
    fn gradient(&self, points: &Array2<f64>, scores: &Array1<f64>) -> Array1<f64> {
        let distances = self.distances(points.view(), points.view());
        let AlignmentClass { whitener, residuals, spread } = AlignmentClass::new(&distances.mapv(matern), scores);
        let alpha = (residuals.dot(&whitener) / spread).insert_axis(Axis(1));
        let pull = (alpha.dot(&alpha.t()) - whitener.t().dot(&whitener)) * distances.mapv_into(matern_decay);
        // This is −½ Σ pull[i, j] (x[i] − x[j])² for each coordinate, with the square multiplied out.
        let sums = (points * &pull.dot(points)).sum_axis(Axis(0)) - pull.sum_axis(Axis(0)).dot(&points.pow2());
        sums * self.weights.pow2() - self.weights.ln() / WEIGHT_DOUBT.powi(2)
    }
}

fn matern(distance: f64) -> f64 {
    (1.0 + distance + distance * distance / 3.0) * (-distance).exp()
}

/// How fast `matern` falls, divided by the distance.
fn matern_decay(distance: f64) -> f64 {
    (1.0 + distance) / 3.0 * (-distance).exp()
}

/// Scores explained as deviations from 0 with a given covariance.
pub struct AlignmentClass {
    /// The matrix that makes the scores independent: the inverse of the covariance's Cholesky factor.
    pub whitener: Array2<f64>,
    /// The scores, made independent.
    pub residuals: Array1<f64>,
    /// The likeliest standard deviation of a score.
    pub spread: f64,
}

impl AlignmentClass {
    pub fn new(covariances: &Array2<f64>, scores: &Array1<f64>) -> Self {
        let whitener = whitener(covariances);
        let residuals = whitener.dot(scores);
        let spread = (residuals.dot(&residuals) / residuals.len() as f64).sqrt();
        Self { whitener, residuals, spread }
    }
}

/// Gram-Schmidt: each row is one measurement, less what the earlier ones foretell of it. The noise keeps every variance
/// well above zero, so this cannot fail.
fn whitener(covariances: &Array2<f64>) -> Array2<f64> {
    let mut whitener = Array2::eye(covariances.nrows());
    for (index, covariance) in covariances.outer_iter().enumerate() {
        let (earlier, mut row) = whitener.multi_slice_mut((s![..index, ..], s![index, ..]));
        let mut variance = 1.0 + NOISE;
        for earlier in earlier.outer_iter() {
            let shared: f64 = earlier.dot(&covariance);
            row.scaled_add(-shared, &earlier);
            variance -= shared * shared;
        }
        row /= variance.sqrt();
    }
    whitener
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coordinate_that_matters_outweighs_one_that_does_not() {
        let points = Array2::from_shape_fn((25, 2), |(row, column)| [row / 5, row % 5][column] as f64);
        let weights = Covariance::learn(&points, &points.column(0).mapv(|x| (2.0 * x).sin())).weights;
        assert!(weights[0] > 4.0 * weights[1], "{weights}");
    }
}
