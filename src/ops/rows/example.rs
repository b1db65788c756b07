//! Test data for row operations. The rows repeat, so the host knows every result.

use half::f16;
use ndarray::{Array1, Array2, ArrayView1};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Indexing, Normalization, Role, Rows, SCALE_PADDING};
use crate::ops::example::rounded;
use crate::ops::problem::Problem;
use crate::ops::{Answer, Data, Example, Pattern, stream};
use crate::types::Dtype;

/// A prime that divides no work-group's number of rows.
const PERIOD: usize = 13;

/// The normalization's parameter and RoPE's magnitude. Both are large enough to show if they are left out.
const PARAMETER: f64 = 0.75;
const MAGNITUDE: f64 = 1.25;

/// The roundings that an element may lose in one step. OpenCL's `exp`, `sin` and `rsqrt` have up to 8 each.
const ROUNDINGS: f64 = 32.0;

/// A row's elements, each with a bound on its error.
struct Bounded {
    values: Array1<f64>,
    errors: Array1<f64>,
}

impl Rows {
    /// The indices reverse the order of the rows.
    pub fn example(&self, data: Data) -> Example<f64, f64> {
        let is_plain = self.steps.normalization.is_none() && self.dtypes()[0] != Dtype::F16;
        let is_large = self.steps.is_scaled && is_plain && data == Data::Blended;
        let mut rng = SmallRng::seed_from_u64(data as u64);
        let mut draw = |role: Role, row: usize, column: usize| match role {
            Role::Indices => (self.count - 1 - row) as f64,
            Role::Positions => f64::from(rng.random_range(0..100)),
            Role::Frequencies => rng.random_range(0.0..1.0),
            Role::Factors => rng.random_range(1.0..4.0),
            Role::Mask if column > 0 && rng.random_ratio(1, 4) => f64::NEG_INFINITY,
            // Too large for `f16`, in some rows.
            Role::X if is_large => rng.random_range(-8e3..8e3) * (row + 1) as f64,
            _ if data == Data::Integers => f64::from(rng.random_range(-8..=8)),
            _ => rng.random_range(-1.0..3.0),
        };
        let mut tile = |&(role, dtype): &(Role, Dtype)| {
            let [rows, columns] = self.shape_of(role);
            let rows = if role == Role::Indices { rows } else { rows.min(PERIOD) };
            let value = |(row, column)| rounded::<f64>(dtype, draw(role, row, column).into());
            (role, Array2::from_shape_fn((rows, columns), value))
        };
        let tiles: Vec<(Role, Array2<f64>)> = self.operands[..self.operands.len() - 1].iter().map(&mut tile).collect();

        let answer_row = |row: usize| {
            let reversed = self.count - 1 - row;
            let own = |role: Role| match (self.steps.indexing, role) {
                (Some(Indexing::Scatter), _) | (Some(Indexing::Gather), Role::X) => reversed,
                _ => row,
            };
            let row_of = |role: Role| {
                tiles.iter().find(|(own, _)| *own == role).map(|(_, tile)| tile.row(own(role) % tile.nrows()))
            };
            self.stored(self.reference(row_of))
        };
        let (shape, period) = (self.shape_of(Role::Y), self.count.min(PERIOD));
        let answers: Vec<Vec<Answer>> = (0..period).map(answer_row).collect();
        let answer = Array2::from_shape_fn((period, shape[1]), |(row, column)| answers[row][column]);
        let pattern = |(role, tile): (Role, Array2<f64>)| Pattern::tiled(&tile.into_dyn(), &self.shape_of(role));
        Example {
            output: stream::unwritten(&shape),
            scalars: vec![PARAMETER, MAGNITUDE],
            answer: Pattern::tiled(&answer.into_dyn(), &shape),
            inputs: tiles.into_iter().map(pattern).collect(),
        }
    }

    /// One row in `f64`, from its row of each operand.
    fn reference<'a>(&self, row_of: impl Fn(Role) -> Option<ArrayView1<'a, f64>>) -> Bounded {
        let step = ROUNDINGS * self.dtypes()[0].accumulator().unit_roundoff();
        // A sum of many terms loses more.
        let sum = step * (1.0 + (self.length as f64).sqrt() / 8.0);
        let x = row_of(Role::X).map(|row| row.to_owned()).unwrap_or_default();
        let Bounded { mut values, mut errors } = match self.steps.normalization {
            None => Bounded { errors: Array1::zeros(x.len()), values: x },
            Some(Normalization::Softmax) => {
                let x = row_of(Role::Mask).into_iter().fold(x * PARAMETER, |x, mask| x + mask);
                let largest = x.fold(f64::MIN, |largest, &x| largest.max(x));
                let powers = (x - largest).exp();
                let values = &powers / powers.sum();
                Bounded { errors: &values * (sum + step * largest.abs()) + f64::from(f32::MIN_POSITIVE), values }
            }
            Some(normalization) => {
                let mean = |x: &Array1<f64>| x.sum() / x.len() as f64;
                let centred = &x - if normalization == Normalization::Layer { mean(&x) } else { 0.0 };
                let factor = (mean(&centred.pow2()) + PARAMETER).sqrt().recip();
                Bounded { errors: (centred.abs() + mean(&x.abs())) * factor * sum, values: centred * factor }
            }
        };
        if let Some(weight) = row_of(Role::Weight) {
            values *= &weight;
            errors = errors * weight.abs() + values.abs() * step;
        }
        if let Some(bias) = row_of(Role::Bias) {
            values += &bias;
            errors = errors + (values.abs() + bias.abs()) * step;
        }
        if let (Some(rope), Some(position), Some(frequencies)) =
            (self.steps.rope, row_of(Role::Positions), row_of(Role::Frequencies))
        {
            for (pair, frequency) in frequencies.iter().enumerate() {
                let angle = position[0] * frequency / row_of(Role::Factors).map_or(1.0, |factors| factors[pair]);
                let [one, other] =
                    if rope.is_interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pair + rope.rotated / 2] };
                let value = Complex64::new(values[one], values[other]);
                let turned = value * Complex64::from_polar(MAGNITUDE, angle);
                let error = MAGNITUDE * (errors[one] + errors[other]) + turned.norm() * step * (1.0 + angle / 4.0);
                (values[one], values[other], errors[one], errors[other]) = (turned.re, turned.im, error, error);
            }
        }
        Bounded { values, errors }
    }

    /// What a row of y must hold.
    fn stored(&self, Bounded { values, errors }: Bounded) -> Vec<Answer> {
        let largest = values.fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let exponent = if largest > 0.0 { (libm::frexp(largest).1 - 15).max(-126) } else { -126 };
        let scale = if self.steps.is_scaled { libm::ldexp(1.0, exponent) } else { 1.0 };
        let answer = |(value, error): (&f64, &f64)| {
            Answer { value: (value / scale).into(), tolerance: error / scale }.stored_as(self.dtypes()[1])
        };
        let mut answers: Vec<Answer> = values.iter().zip(&errors).map(answer).collect();
        if self.steps.is_scaled {
            let halves: [f16; 2] = bytemuck::cast(scale as f32);
            answers.extend(halves.map(|half| Answer { value: half.to_f64().into(), tolerance: 0.0 }));
            answers.resize(self.length + SCALE_PADDING, Answer { value: f64::NAN.into(), tolerance: 0.0 });
        }
        answers
    }
}
