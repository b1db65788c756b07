//! The configs that a search begins with.

use std::collections::HashSet;

use super::Options;
use crate::error::Result;
use crate::ops::{Op, user};
use crate::store::db::Run;
use crate::store::select::{self, Candidate, Origin, Selector};
use crate::store::shipped;
use crate::types::{Config, Description, DeviceKind};

/// How many distinct winners a search starts from: this device's own, those shipped for it, and other devices'.
const OWN_WINNERS: usize = 8;
const SHIPPED_WINNERS: usize = 6;
const OTHER_DEVICES_WINNERS: usize = 3;

/// How many defaults it starts from. The rest are estimated to be far slower.
const DEFAULTS: usize = 10;
const UNPROVEN_DEFAULTS: usize = 6;

/// How many configs of each user's kernel it starts from.
const USERS_CONFIGS: usize = 4;

/// The winners that do not change during a sweep: the shipped ones, and those of other devices.
#[derive(Debug)]
pub struct FixedWinners {
    shipped: Selector,
    elsewhere: Selector,
}

impl FixedWinners {
    pub fn new(device: &Description, run: &Run) -> Result<Self> {
        Ok(Self {
            shipped: Selector::default().with_shipped(shipped::winners_for(device)),
            elsewhere: Selector::new(run.winners_elsewhere()?).0.with_shipped(shipped::winners_elsewhere(device)),
        })
    }
}

#[derive(Debug)]
pub struct Starts {
    /// The problem's stored winner.
    pub winner: Option<Config>,
    /// What a call would use with no database.
    pub default: Option<Config>,
    /// Those two and the rest, each once, in the order in which they are tried.
    pub all: Vec<Config>,
}

impl Starts {
    pub fn new(op: &Op, device: &Description, run: &Run, fixed: &FixedWinners, options: &Options) -> Result<Self> {
        let stored = Selector::from_database(run.stored_results()?, run.path());
        let mut own = stored.rank(op, device).peekable();
        let winner = own.peek().filter(|choice| matches!(choice.origin, Origin::Tuned | Origin::Stale));
        let winner = winner.map(|choice| choice.config.clone());
        let shipped = winners(fixed.shipped.rank(op, device), SHIPPED_WINNERS);

        let defaults = best_defaults(op, device);
        let default = shipped.first().or(defaults.first()).cloned();

        // The sources are interleaved, so that a short budget reaches the best of each.
        let mut elsewhere = winners(fixed.elsewhere.rank(op, device), OTHER_DEVICES_WINNERS);
        elsewhere.retain(|winner| user::of(winner).is_none());
        let mut unproven: Vec<Config> = op.unproven(device).into_iter().take(UNPROVEN_DEFAULTS).collect();
        if !options.unproven {
            elsewhere.retain(|winner| unproven.iter().all(|config| config.family().name != winner.family().name));
            unproven.clear();
        }
        // Nothing estimates a user's kernel, so its first config goes before all but the incumbent.
        let users = if options.unproven { user::starts(op, device, USERS_CONFIGS) } else { Vec::new() };
        let sources = [users, vec![winners(own, OWN_WINNERS), shipped, unproven, defaults, elsewhere]].concat();
        let ranks = 0..sources.iter().map(Vec::len).max().unwrap_or(0);
        let interleaved = ranks.flat_map(|rank| sources.iter().filter_map(move |source| source.get(rank)));
        let presets = op.presets().filter(|_| options.presets).map(|(_, config)| config);
        let all = distinct(winner.iter().chain(&default).chain(interleaved).cloned().chain(presets)).collect();
        Ok(Self { winner, default, all })
    }

    /// The config to beat: the stored winner, or else the default.
    pub fn incumbent(&self) -> Option<&Config> {
        self.winner.as_ref().or(self.default.as_ref())
    }

    pub fn is_winner_or_default(&self, config: &Config) -> bool {
        self.winner.iter().chain(&self.default).any(|named| named == config)
    }
}

/// The best defaults. Cost estimates are least reliable between families, so on a GPU each family's best goes first. On
/// a CPU only the first family, which is made for CPUs, can win.
fn best_defaults(op: &Op, device: &Description) -> Vec<Config> {
    let all: Vec<Config> = select::defaults(op, device).map(|choice| choice.config).collect();
    let mut families = HashSet::new();
    let mut heads: Vec<&Config> = all.iter().filter(|config| families.insert(config.family().name)).collect();
    if device.kind == DeviceKind::Cpu {
        heads.truncate(1);
    }
    let rest = all.iter().filter(|config| heads.iter().any(|head| head.family().name == config.family().name));
    distinct(heads.iter().copied().chain(rest).cloned()).take(DEFAULTS).collect()
}

/// The first `count` distinct configs of a ranking, without its defaults.
fn winners(ranked: impl Iterator<Item = Candidate>, count: usize) -> Vec<Config> {
    let measured = ranked.take_while(|choice| choice.origin != Origin::Default);
    distinct(measured.map(|choice| choice.config)).take(count).collect()
}

/// Each config once, where it first appears.
pub fn distinct(configs: impl Iterator<Item = Config>) -> impl Iterator<Item = Config> {
    let mut seen = HashSet::new();
    configs.filter(move |config| seen.insert(config.clone()))
}
