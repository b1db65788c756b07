//! Test data for attention. All operands repeat along every axis but the last, so the host knows every result.

use ndarray::{Array1, Array5, ArrayView1, ArrayView2, s};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Attention;
use crate::ops::example::rounded;
use crate::ops::{Answer, Data, Example, Pattern, stream};
use crate::types::Dtype;

/// The periods of the batch entries, of the heads of K and V, of the heads that share one, and of the queries.
const PERIODS: [usize; 4] = [2, 3, 5, 7];
const KEY_PERIOD: usize = 1021;

/// A long row of the mask starts with this many masked keys, so that a kernel meets whole blocks of them first.
const MASKED: usize = 64;

/// The roundings of `f32` that a score or a sum may lose.
const ROUNDINGS: f64 = 64.0;

impl Attention {
    /// The scores have a deviation of about 2, so that few keys weigh much in each row, and a lost one shows.
    pub fn example(&self, data: Data) -> Example<f64, f64> {
        let (mut number, mut rng) = (data.numbers(), SmallRng::seed_from_u64(data as u64));
        let mut tile = |&(name, dtype, shape): &(&str, Dtype, [usize; 5])| {
            let [batch, heads, group, queries] = [0, 1, 2, 3].map(|axis| shape[axis].min(PERIODS[axis]));
            let periods = match name {
                "q" => [batch, heads, group, queries, self.depth],
                "mask" => [batch, 1, 1, queries, self.keys.min(KEY_PERIOD)],
                _ => [batch, heads, 1, self.keys.min(KEY_PERIOD), self.depth],
            };
            Array5::from_shape_fn(periods, |(.., at)| match name {
                "mask" if (at < MASKED && self.keys > 4 * MASKED) || rng.random_ratio(1, 4) => f64::NEG_INFINITY,
                _ => rounded::<f64>(dtype, number().into()),
            })
        };
        let shapes = self.shapes();
        let tiles: Vec<Array5<f64>> = shapes[..shapes.len() - 1].iter().map(&mut tile).collect();
        let variance = if data == Data::Random { 1.0 / 3.0 } else { 14.0 / 3.0 };
        let scale = f64::from((2.0 / variance / (self.depth as f64).sqrt()) as f32);

        let mut answer = tiles[0].mapv(|_| Answer { value: 0.0.into(), tolerance: 0.0 });
        let (batch, heads, group, queries, _) = tiles[0].dim();
        for (entry, head, member, query) in ndarray::indices((batch, heads, group, queries)) {
            let [k, v] = [1, 2].map(|operand| tiles[operand].slice(s![entry, head, 0, .., ..]));
            let mask = tiles.get(3).map(|mask| mask.slice(s![entry, 0, 0, query, ..]));
            let row = s![entry, head, member, query, ..];
            answer.slice_mut(row).assign(&self.reference(tiles[0].slice(row), [k, v], mask, scale, data));
        }
        let pattern = |(tile, (.., shape)): (Array5<f64>, &(_, _, [usize; 5]))| Pattern::tiled(&tile.into_dyn(), shape);
        Example {
            inputs: tiles.into_iter().zip(&shapes).map(pattern).collect(),
            output: stream::unwritten(&shapes[0].2),
            scalars: vec![scale],
            answer: Pattern::tiled(&answer.into_dyn(), &shapes[0].2),
        }
    }

    /// One row of y, from one period of the keys. A kernel may round q and the probabilities to the type of K and V.
    fn reference(
        &self,
        q: ArrayView1<'_, f64>,
        [k, v]: [ArrayView2<'_, f64>; 2],
        mask: Option<ArrayView1<'_, f64>>,
        scale: f64,
        data: Data,
    ) -> Array1<Answer> {
        let (narrow, wide) = (self.dtype.unit_roundoff(), ROUNDINGS * Dtype::F32.unit_roundoff());
        let scores = mask.into_iter().fold(k.dot(&q) * scale, |scores, mask| scores + mask);
        let repeats = Array1::from_shape_fn(k.nrows(), |key| (self.keys - key).div_ceil(k.nrows()) as f64);
        let weights = scores.exp() * repeats;
        let probabilities = &weights / weights.sum().max(f64::MIN_POSITIVE);
        // An error in a score is a relative error in its probability. Small integers are not rounded.
        let errors = k.abs().dot(&q.abs()) * scale * (wide / 8.0 + if data == Data::Random { narrow } else { 0.0 });
        let errors = &probabilities
            * (&errors + errors.dot(&probabilities) + narrow + wide * (1.0 + (self.keys as f64).sqrt() / 8.0));
        let (values, tolerances) = (probabilities.dot(&v), errors.dot(&v.abs()));
        let answer =
            |(&value, &tolerance): (&f64, &f64)| Answer { value: value.into(), tolerance }.stored_as(self.output);
        values.iter().zip(&tolerances).map(answer).collect()
    }
}
