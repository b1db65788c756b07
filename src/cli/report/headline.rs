//! The answers that a report starts with, for one kind of problem on one device.

use std::collections::BTreeMap;

use statrs::statistics::Statistics;

use super::results::Entry;

pub struct Headline<'a> {
    /// The problem with the most GFLOPS.
    pub fastest: (&'a Entry, f64),
    /// The winners over the defaults, and over the best presets.
    pub gain: Option<Ratios>,
    pub gain_on_presets: Option<Ratios>,
    /// The problems whose gain rests on too few samples for an interval.
    pub rough: usize,
    /// gemm-tune over each other library, from the strongest.
    pub rivals: Vec<(&'a str, Ratios)>,
    /// The problems that are missing from those because their races are outdated.
    pub outdated: usize,
}

/// A ratio of speeds over several problems.
#[derive(Clone, Copy)]
pub struct Ratios {
    pub count: usize,
    /// The geometric one.
    pub mean: f64,
    pub least: f64,
    pub most: f64,
}

impl Ratios {
    fn of(ratios: impl IntoIterator<Item = f64>) -> Option<Self> {
        let all: Vec<f64> = ratios.into_iter().collect();
        let (least, most) = (all.iter().copied().reduce(f64::min)?, all.iter().copied().reduce(f64::max)?);
        Some(Self { count: all.len(), mean: all.geometric_mean(), least, most })
    }
}

impl<'a> Headline<'a> {
    pub fn of(entries: &[&'a Entry]) -> Option<Self> {
        let speeds = entries.iter().filter_map(|entry| Some((*entry, entry.speed()?)));
        let mut ratios: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (library, rival) in entries.iter().flat_map(|entry| entry.rivals()) {
            ratios.entry(library).or_default().extend(rival.ratio);
        }
        let mut rivals: Vec<_> =
            ratios.into_iter().filter_map(|(library, all)| Some((library, Ratios::of(all)?))).collect();
        rivals.sort_by(|one, other| one.1.mean.total_cmp(&other.1.mean));
        Some(Self {
            fastest: speeds.max_by(|one, other| one.1.total_cmp(&other.1))?,
            gain: Ratios::of(entries.iter().filter_map(|entry| entry.gain())),
            gain_on_presets: Ratios::of(entries.iter().filter_map(|entry| entry.gain_on_presets())),
            rough: entries.iter().filter(|entry| entry.has_a_rough_gain()).count(),
            rivals,
            outdated: entries.iter().filter(|entry| entry.rivals().values().any(|rival| rival.ratio.is_none())).count(),
        })
    }
}
