//! Test data for maps. All inputs repeat along each axis together, so the host knows every result.

use ndarray::{ArrayD, Dimension};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{INPUTS, LayoutClass, Map};
use crate::ops::{Answer, Data, Example, Pattern, stream};
use crate::types::value::for_plain;
use crate::types::{Dtype, Plain};

impl Map {
    /// The answer is as exact as OpenCL promises for each step. `T` and `U` are its types, which are the same.
    pub fn example<T: Plain, U: Plain>(&self, data: Data) -> Example<T, U> {
        let (periods, mut rng) = (stream::periods(&self.shape), SmallRng::seed_from_u64(data as u64));
        let mut part = || match data {
            _ if T::DTYPE.is_integer() => f64::from(rng.random_range(0..64)),
            Data::Random => rng.random_range(-1.0..1.0),
            // Positive values, so that logarithms and roots are not NaN.
            Data::Blended => rng.random_range(0.125..4.0),
            Data::Integers | Data::Extreme | Data::Wide | Data::Subnormal => f64::from(rng.random_range(-8..=8)),
        };
        let mut tile = |layout: &LayoutClass| {
            ArrayD::from_shape_simple_fn(layout.arrange(&periods), || T::nearest(Complex64::new(part(), part())))
        };
        let tiles: Vec<ArrayD<T>> = self.inputs().iter().map(&mut tile).collect();
        let answer = ArrayD::from_shape_fn(&periods[..], |index| {
            let input = |number: usize| tiles[number][&self.layouts[number].arrange(index.slice())[..]].to_exact();
            if self.is_copy() {
                return Answer { value: input(0), tolerance: 0.0 };
            }
            let variable = |name: &str| (input(INPUTS.iter().take_while(|&&input| input != name).count()).re, 0.0);
            if self.dtype.is_integer() {
                let value = self.expression.evaluate_integer(|name| variable(name).0, self.dtype == Dtype::I32);
                return Answer { value: value.into(), tolerance: 0.0 };
            }
            let (value, error) = self.expression.evaluate_within(variable, self.dtype.accumulator().unit_roundoff());
            stream::rounded::<U>(value, error)
        });
        let pattern = |(tile, layout): (&ArrayD<T>, &LayoutClass)| Pattern::tiled(tile, &layout.arrange(&self.shape));
        Example {
            inputs: tiles.iter().zip(&self.layouts).map(pattern).collect(),
            output: stream::unwritten(&self.shape),
            scalars: Vec::new(),
            answer: Pattern::tiled(&answer, &self.shape),
        }
    }

    /// The example of a conversion. Its values are exact in the input's type, and within the range of the output's.
    pub fn conversion_example(&self, data: Data) -> Option<Example<f64, f64>> {
        fn nearest<T: Plain>(value: f64) -> f64 {
            T::nearest(value.into()).to_exact().re
        }
        let (dtype, output, mut rng) = (self.dtype, self.output, SmallRng::seed_from_u64(data as u64));
        let least = if [dtype, output].contains(&Dtype::U32) { 0.0 } else { -64.0 };
        let mut number = || match (dtype, rng.random_range(least..64.0_f64)) {
            (Dtype::Bool, value) => f64::from(value as i32 % 2 == 0),
            (_, value) if dtype.is_integer() || data == Data::Integers => value.trunc() + 0.0,
            (_, value) => for_plain!(dtype, nearest(value)),
        };
        let answer = |value: f64| {
            let value = match output {
                Dtype::Bool => f64::from(value != 0.0),
                _ if output.is_integer() => value.trunc(),
                _ => for_plain!(output, nearest(value)),
            };
            Answer { value: value.into(), tolerance: 0.0 }
        };
        (dtype != output).then(|| {
            let input = ArrayD::from_shape_simple_fn(stream::periods(&self.shape), &mut number);
            Example {
                inputs: vec![Pattern::tiled(&input, &self.shape)],
                output: stream::unwritten(&self.shape),
                scalars: Vec::new(),
                answer: Pattern::tiled(&input.mapv(answer), &self.shape),
            }
        })
    }
}
