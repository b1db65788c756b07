//! Test data for maps. All inputs repeat along each axis together, so the host knows every result.

use ndarray::{ArrayD, Dimension};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{INPUTS, LayoutClass, Map};
use crate::ops::{Answer, Data, Example, Pattern, stream};
use crate::types::Plain;

impl Map {
    /// The answer is as exact as OpenCL promises for each step. `T` and `U` are its types.
    pub fn example<T: Plain, U: Plain>(&self, data: Data) -> Example<T, U> {
        let (periods, mut rng) = (stream::periods(&self.shape), SmallRng::seed_from_u64(data as u64));
        let mut part = || match data {
            _ if T::DTYPE.is_integer() => f64::from(rng.random_range(0..64)),
            Data::Random => rng.random_range(-1.0..1.0),
            // Positive values, so that logarithms and roots are not NaN.
            Data::Blended => rng.random_range(0.125..4.0),
            Data::Integers | Data::Extreme | Data::Subnormal => f64::from(rng.random_range(-8..=8)),
        };
        let mut tile = |layout: &LayoutClass| {
            ArrayD::from_shape_simple_fn(layout.arrange(&periods), || T::nearest(Complex64::new(part(), part())))
        };
        let tiles: Vec<ArrayD<T>> = self.inputs().iter().map(&mut tile).collect();
        let answer = ArrayD::from_shape_fn(&periods[..], |index| {
            let input = |number: usize| tiles[number][&self.layouts[number].arrange(index.slice())[..]].to_exact();
            if self.output != self.dtype {
                // The host's rounding to 16 bits overlooks the last bits of an `f32` that is next to a tie.
                return stream::rounded::<U>(input(0).re, input(0).re.abs() * 2e-6);
            }
            if self.is_copy() {
                return Answer { value: input(0), tolerance: 0.0 };
            }
            let variable = |name: &str| (input(INPUTS.iter().take_while(|&&input| input != name).count()).re, 0.0);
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
}
