//! Accumulates the trials of one entry, oldest first.

use std::collections::BTreeMap;

use super::effects::Sums;
use super::{DeviceResults, Entry};
use crate::ops::Op;
use crate::store::db::{Fault, TrialRow};
use crate::types::Config;
use crate::types::stats::Speed;

#[derive(Default)]
pub struct TrialStats {
    trials: usize,
    failures: BTreeMap<Fault, usize>,
    /// By driver, since a sweep starts anew under each.
    searches: Vec<(String, Search)>,
}

#[derive(Default)]
struct Search {
    default: Option<Speed>,
    presets: BTreeMap<&'static str, Speed>,
    improvements: Vec<(usize, f64)>,
    trials: usize,
    /// By family.
    families: BTreeMap<&'static str, (Sums, Presets)>,
}

/// A family's presets are parsed once, since parsing them for every trial would take longer than all the rest.
type Presets = Vec<(&'static str, Config)>;

impl TrialStats {
    pub fn add(&mut self, op: &Op, attempt: TrialRow<'_>) {
        self.trials += 1;
        if let Err(fault) = attempt.outcome {
            *self.failures.entry(fault).or_default() += 1;
        }
        let place = self.searches.iter().position(|(driver, _)| driver == attempt.driver).unwrap_or_else(|| {
            self.searches.push((attempt.driver.to_owned(), Search::default()));
            self.searches.len() - 1
        });
        self.searches[place].1.add(op, attempt);
    }

    /// Completes the entry, and adds it to its device's results.
    pub fn close(self, mut entry: Entry, results: &mut DeviceResults) {
        results.trials += self.trials;
        self.failures.into_iter().for_each(|(fault, count)| *results.failures.entry(fault).or_default() += count);
        let is_current = |(driver, _): &(String, Search)| entry.winner().is_some_and(|won| won.driver == *driver);
        if let Some((_, search)) = self.searches.into_iter().find(is_current) {
            for (family, (sums, _)) in &search.families {
                results.effects.entry(family).or_default().add(sums);
            }
            (entry.default, entry.presets) = (search.default, search.presets);
            (entry.improvements, entry.searched) = (search.improvements, search.trials);
        }
        if !entry.wins.is_empty() || !entry.benchmarks.is_empty() {
            results.entries.push(entry);
        }
    }
}

impl Search {
    fn add(&mut self, op: &Op, attempt: TrialRow<'_>) {
        self.trials += usize::from(attempt.is_search);
        let (Ok(gflops), Ok(config)) = (attempt.outcome, op.parse_config(attempt.config)) else { return };
        let family = config.family();
        let (sums, presets) =
            self.families.entry(family.name).or_insert_with(|| (Sums::new(family), family.preset_configs().collect()));
        if let Some((name, _)) = presets.iter().find(|(_, preset)| *preset == config) {
            self.presets.extend(attempt.speed().map(|speed| (*name, speed)));
        }
        if attempt.is_default {
            self.default = attempt.speed();
        }
        if attempt.is_search {
            sums.add(&config, gflops);
            if self.improvements.last().is_none_or(|(_, best)| gflops > *best) {
                self.improvements.push((self.trials, gflops));
            }
        }
    }
}
