//! Test data for reductions. The input repeats along each axis, so a result is made of a few values, each some number
//! of times, and the host knows every result.

use ndarray::{ArrayD, Dimension};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::stage::MAX_CHAIN;
use super::{Reduce, Reduction};
use crate::ops::{Answer, Data, Example, Pattern, stream};
use crate::types::{Dtype, Plain};

/// The most roundings that an input goes through: less than a chain and a tree in each of four stages.
const MAX_ROUNDINGS: usize = 4 * MAX_CHAIN;

impl Reduce {
    /// The answer is exact, except for a mean, and for a sum that may need rounding. `T` and `U` are both its type.
    pub fn example<T: Plain, U: Plain>(&self, data: Data) -> Example<T, U> {
        let (periods, mut rng) = (stream::periods(&self.shape), SmallRng::seed_from_u64(data as u64));
        let distinct = self.filter_axes(&periods, true).iter().product();
        let tile =
            ArrayD::from_shape_simple_fn(&periods[..], || T::nearest(self.draw(data, distinct, &mut rng).into()));

        let mut inputs = ArrayD::from_elem(self.filter_axes(&periods, false), Vec::new());
        for (index, element) in tile.indexed_iter() {
            let repeats = |axis: usize| (self.shape[axis] - index[axis]).div_ceil(periods[axis]);
            let times: usize = (0..periods.len()).filter(|&axis| self.is_reduced(axis)).map(repeats).product();
            inputs[&self.filter_axes(index.slice(), false)[..]].push((element.to_exact().re, times as u32));
        }
        let kept = self.filter_axes(&self.shape, false);
        Example {
            inputs: vec![Pattern::tiled(&tile, &self.shape)],
            output: stream::unwritten(&kept),
            scalars: Vec::new(),
            answer: Pattern::tiled(&inputs.map(|inputs| self.answer::<U>(inputs)), &kept),
        }
    }

    /// Draws an element so that results differ from each other, when each result has this many `distinct` inputs.
    fn draw(&self, data: Data, distinct: usize, rng: &mut SmallRng) -> f64 {
        let sign = if rng.random() { 1.0 } else { -1.0 };
        let value = match self.reduction {
            Reduction::All | Reduction::Any => {
                f64::from(rng.random_bool(0.7 / distinct as f64) == (self.reduction == Reduction::Any))
            }
            // An odd number has an inverse, so no factor hides another.
            Reduction::Product if self.dtype.is_integer() => sign * f64::from(2 * rng.random_range(1..50) + 1),
            // With none below 1, it overflows in every order or in none.
            Reduction::Product => sign * if rng.random_bool((4.0 / self.inputs() as f64).min(0.5)) { 2.0 } else { 1.0 },
            _ if data == Data::Random && !self.dtype.is_integer() => rng.random_range(-1.0..1.0),
            Reduction::Sum | Reduction::Mean => sign * f64::from(rng.random_range(1..=3)),
            // With these, a kernel that wrongly starts from 0 gives a wrong answer.
            Reduction::Max if data == Data::Blended => f64::from(rng.random_range(-30_000..0)),
            Reduction::Min if data == Data::Blended => f64::from(rng.random_range(1..30_000)),
            Reduction::Max | Reduction::Min => f64::from(rng.random_range(-30_000..30_000)),
        };
        if self.dtype == Dtype::U32 { f64::from(value as i32 as u32) } else { value }
    }

    /// `inputs` are values, each with the number of times that it occurs.
    fn answer<U: Plain>(&self, inputs: &[(f64, u32)]) -> Answer {
        let (values, roundoff) = (inputs.iter().map(|&(value, _)| value), self.dtype.accumulator().unit_roundoff());
        let sum = |of: fn(f64) -> f64| inputs.iter().map(|&(value, times)| of(value) * f64::from(times)).sum::<f64>();
        let wrapped = |start: u32, step: fn(u32, u32, u32) -> u32| {
            let bits = inputs.iter().fold(start, |bits, &(value, times)| step(bits, value as i64 as u32, times));
            if self.dtype == Dtype::I32 { f64::from(bits as i32) } else { f64::from(bits) }
        };
        let (value, error) = match (self.reduction, self.dtype.is_integer()) {
            (Reduction::Max | Reduction::Any, _) => (values.fold(f64::NEG_INFINITY, f64::max), 0.0),
            (Reduction::Min | Reduction::All, _) => (values.fold(f64::INFINITY, f64::min), 0.0),
            (Reduction::Product, true) => (wrapped(1, |bits, x, times| bits.wrapping_mul(x.wrapping_pow(times))), 0.0),
            (Reduction::Product, false) => (inputs.iter().map(|&(x, times)| x.powi(times as i32)).product(), 0.0),
            (_, true) => (wrapped(0, |bits, x, times| bits.wrapping_add(x.wrapping_mul(times))), 0.0),
            (_, false) => {
                let (total, size, count) = (sum(|value| value), sum(f64::abs), self.inputs() as f64);
                let is_exact = values.clone().all(|value| value.fract() == 0.0) && size * roundoff <= 1.0;
                // The host's own sum is rounded too.
                let roundings = if is_exact { 0 } else { self.inputs().min(MAX_ROUNDINGS) + inputs.len() };
                let error = roundings as f64 * roundoff * size;
                match self.reduction {
                    Reduction::Mean => (total / count, (error + 8.0 * roundoff * total.abs()) / count),
                    _ => (total, error),
                }
            }
        };
        stream::rounded::<U>(value, error)
    }
}
