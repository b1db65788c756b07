//! A prior is the trials of another search: of a similar problem, or on another device.

use super::Search;
use super::ranking::Ranking;
use crate::types::Config;

pub struct Prior<'a> {
    pub trials: Ranking<'a>,
    /// Its fastest config that fits here.
    pub winner: &'a Config,
    pub is_of_this_device: bool,
}

/// The priors that have a winner, unless the search's `own` trials rule it out. Such a prior is misleading.
pub fn credible<'a>(search: &Search<'a>, own: &Ranking) -> Vec<Prior<'a>> {
    let similar = search.similar_problems.iter().map(|trials| (trials, true));
    let all = similar.chain(search.other_devices.iter().map(|trials| (trials, false)));
    all.filter_map(|(trials, is_of_this_device)| {
        let trials = Ranking::new(trials, search.families);
        let winner = trials.passed().find(|config| (search.fits)(config))?;
        (!own.rules_out(winner)).then_some(Prior { trials, winner, is_of_this_device })
    })
    .collect()
}
