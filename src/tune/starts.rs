//! The configs that a search begins with.

use std::collections::HashSet;

use crate::config::Config;
use crate::db::Run;
use crate::device::Description;
use crate::error::Result;
use crate::ops::Op;
use crate::select::{self, Origin, Selector};

/// Winners of other problems, and of other devices, that a search starts from.
const HINTS: usize = 2;

/// Defaults that are tried before the presets, which are made for one card and may be far behind on this device.
const EARLY_DEFAULTS: usize = 3;

#[derive(Debug)]
pub struct Starts {
    /// The present winner.
    pub holder: Option<Config>,
    /// What a call would use with no database.
    pub default: Option<Config>,
    /// Those two and the rest, each once, in the order in which they are tried.
    pub all: Vec<Config>,
}

impl Starts {
    pub fn new(op: &Op, device: &Description, run: &Run) -> Result<Self> {
        let winners = |selector: Selector| -> Vec<(Origin, Config)> {
            let ranked = selector.rank(op, device).take_while(|choice| choice.origin != Origin::Default);
            ranked.map(|choice| (choice.origin, choice.config)).take(1 + HINTS).collect()
        };
        let here = winners(Selector::from_database(run.findings()?, run.path()));
        let elsewhere = winners(Selector::new(run.findings_elsewhere()?).0);
        let holder = here.first().filter(|(origin, _)| *origin != Origin::Nearest).map(|(_, config)| config.clone());

        let mut defaults: Vec<Config> = select::defaults(op, device).map(|choice| choice.config).collect();
        let default = defaults.first().cloned();
        // The family of the first is the one that suits the device.
        defaults.retain(|config| default.as_ref().is_some_and(|first| first.family().name == config.family().name));
        let late = defaults.split_off(EARLY_DEFAULTS.min(defaults.len()));

        let hints = here.into_iter().chain(elsewhere).map(|(_, config)| config);
        let presets = op.presets().map(|(_, config)| config);
        let in_order = holder.iter().chain(&default).cloned().chain(hints).chain(defaults).chain(presets).chain(late);
        let mut seen = HashSet::new();
        let all = in_order.filter(|config| seen.insert(config.clone())).collect();
        Ok(Self { holder, default, all })
    }

    pub fn is_holder_or_default(&self, config: &Config) -> bool {
        self.holder.iter().chain(&self.default).any(|named| named == config)
    }
}
