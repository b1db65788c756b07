//! Encodes configs as the points of the Gaussian process.

use std::iter;

use ndarray::Array2;

use crate::types::config::Knob;
use crate::types::{Config, Family};

/// Distances before the weights are learnt: across a knob's whole range, and from one of its values to the next.
const RANGE_DISTANCE: f64 = 1.0;
const STEP_DISTANCE: f64 = 0.3;

/// The distance between families, which is so large that one says little about another.
const FAMILY_DISTANCE: f64 = 4.0;

/// The distance between a config in this search and the same config in a prior. Its weight is learnt like a knob's, so
/// a prior counts for less, the more the search's own trials contradict it.
const PRIOR_DISTANCE: f64 = 1.0;

/// Each prior has a column, which is 0 for the trials of other searches. Each family then has columns of its own, which
/// are 0 for the configs of others.
pub struct Encoding<'a> {
    pub priors: usize,
    pub families: &'a [&'static Family],
}

impl Encoding<'_> {
    /// A row for each config, which is given with the index of its prior, or with `None` if it is of this search.
    pub fn points<'a>(&self, configs: impl Iterator<Item = (&'a Config, Option<usize>)>) -> Array2<f64> {
        let configs: Vec<_> = configs.collect();
        let width = |family: &&Family| 1 + family.knobs.iter().map(|knob| knob.values.len()).sum::<usize>();
        let mut points = Array2::zeros((configs.len(), self.priors + self.families.iter().map(width).sum::<usize>()));
        for (mut row, (config, prior)) in points.outer_iter_mut().zip(configs) {
            if let Some(prior) = prior {
                row[prior] = PRIOR_DISTANCE;
            }
            let earlier = self.families.iter().take_while(|family| family.name != config.family().name);
            let start = self.priors + earlier.map(width).sum::<usize>();
            let knobs = iter::zip(config.family().knobs, config.values());
            let own = iter::once(FAMILY_DISTANCE).chain(knobs.flat_map(|(knob, &value)| coordinates(knob, value)));
            row.into_iter().skip(start).zip(own).for_each(|(cell, coordinate)| *cell = coordinate);
        }
        points
    }
}

/// Encodes a knob in as many coordinates as it has values. The first is linear in the value's logarithm, and models
/// trends. The others are a thermometer code of the value, and model cliffs.
fn coordinates(knob: &Knob, value: u32) -> impl Iterator<Item = f64> {
    // A value of 0 lies one doubling below 1.
    let log = |value: u32| f64::from(value).max(0.5).log2();
    let [low, high] = [knob.values.first(), knob.values.last()].map(|end| log(*end.unwrap_or(&value)));
    let thermometer = knob.values.iter().skip(1).map(move |&mark| if value >= mark { STEP_DISTANCE } else { 0.0 });
    iter::once(RANGE_DISTANCE * (log(value) - low) / (high - low).max(1.0)).chain(thermometer)
}
