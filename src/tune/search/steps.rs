//! Local search. A step changes one knob to its next value, up or down. Two trials that differ by a step, and in
//! nothing else, show whether it pays.

use std::collections::HashMap;
use std::iter;

use super::prior::Prior;
use super::ranking::Ranking;
use crate::types::Config;

/// A step pays if it makes a config this many times as fast. Less is within the noise of a trial.
const MIN_SPEEDUP: f64 = 1.01;

/// The steps that trials suggest, and those that they have refuted.
pub struct Steps<'a> {
    own: &'a Ranking<'a>,
    /// The seconds of each config, in each search on this device. Other devices refute nothing, since the way from
    /// their optimum to this one's is made of steps that lose there.
    searches: Vec<HashMap<&'a Config, f64>>,
}

impl<'a> Steps<'a> {
    pub fn new(own: &'a Ranking<'a>, priors: &'a [Prior<'a>]) -> Self {
        let similar = priors.iter().filter(|prior| prior.is_of_this_device).map(|prior| &prior.trials);
        Self { own, searches: iter::once(own).chain(similar).map(|search| search.trials().collect()).collect() }
    }

    /// The neighbours of `centre`, except for those whose step is refuted.
    pub fn unrefuted(&self, centre: &Config) -> Vec<Config> {
        centre.neighbours().filter(|neighbour| !self.is_refuted(Step::between(centre, neighbour))).collect()
    }

    /// The same, by novelty. First come those that change a knob on which the fastest third of the trials agree, to a
    /// value that few of them have, since nothing shows yet whether that agreement is right.
    pub fn by_novelty(&self, centre: &Config) -> Vec<Config> {
        let fastest = || self.own.configs().take(self.own.len().div_ceil(3));
        let mut neighbours = self.unrefuted(centre);
        neighbours.sort_by_cached_key(|neighbour| {
            let Step { knob, from, to, .. } = Step::between(centre, neighbour);
            let values = || fastest().filter_map(|config| config.values().get(knob));
            values().filter(|value| **value != from).count() + values().filter(|value| **value == to).count()
        });
        neighbours
    }

    /// The configs that take two steps from `centre`, each of which paid alone.
    pub fn combined(&self, centre: &Config) -> Vec<Config> {
        let neighbours: Vec<Config> = centre.neighbours().collect();
        let limit = self.own.seconds(centre).map_or(0.0, |seconds| seconds / MIN_SPEEDUP);
        let faster = self.own.trials().take_while(|(_, seconds)| *seconds <= limit).map(|(config, _)| config);
        let gains: Vec<&Config> = faster.filter(|config| neighbours.contains(config)).collect();
        let pairs =
            gains.iter().enumerate().flat_map(|(rank, one)| gains[..rank].iter().map(move |other| (one, other)));
        pairs.filter_map(|(one, other)| Step::between(centre, one).take(other)).collect()
    }

    /// Whether the step has been taken, from any config, and has never paid.
    fn is_refuted(&self, step: Step) -> bool {
        let speedups = self.searches.iter().flat_map(|seconds| {
            let passed = seconds.iter().filter(|(_, before)| before.is_finite());
            passed.filter_map(|(config, before)| Some(before / seconds.get(&step.take(config)?)?))
        });
        speedups.reduce(f64::max).is_some_and(|speedup| speedup < MIN_SPEEDUP)
    }
}

#[derive(Clone, Copy)]
struct Step {
    family: &'static str,
    knob: usize,
    from: u32,
    to: u32,
}

impl Step {
    /// The step from a config to one of its [neighbours](Config::neighbours).
    fn between(config: &Config, neighbour: &Config) -> Self {
        let knob = iter::zip(config.values(), neighbour.values()).take_while(|(from, to)| from == to).count();
        Self { family: config.family().name, knob, from: config.values()[knob], to: neighbour.values()[knob] }
    }

    /// Where it leads from `config`, if that has the value that it starts from.
    fn take(self, config: &Config) -> Option<Config> {
        let applies = config.family().name == self.family && config.values()[self.knob] == self.from;
        applies.then(|| config.with(self.knob, self.to))
    }
}
