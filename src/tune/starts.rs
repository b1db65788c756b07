//! The configs that a search begins with.

use std::collections::HashSet;

use crate::error::Result;
use crate::ops::Op;
use crate::store::db::Run;
use crate::store::select::{self, Candidate, Origin, Selector};
use crate::store::shipped;
use crate::types::{Config, Description, DeviceKind};

/// The different winners that a search starts from: of this device, shipped for it, and of other devices.
const HINTS_HERE: usize = 8;
const HINTS_SHIPPED: usize = 6;
const HINTS_ELSEWHERE: usize = 3;

/// The defaults that it starts from. The rest are estimated to be far behind.
const DEFAULTS: usize = 10;

/// What is known before a sweep, and does not change during it.
#[derive(Debug)]
pub struct Priors {
    shipped: Selector,
    elsewhere: Selector,
}

impl Priors {
    pub fn new(device: &Description, run: &Run) -> Result<Self> {
        Ok(Self {
            shipped: Selector::default().with_shipped(shipped::winners_for(device)),
            elsewhere: Selector::new(run.findings_elsewhere()?).0.with_shipped(shipped::winners_elsewhere(device)),
        })
    }
}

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
    pub fn new(op: &Op, device: &Description, run: &Run, priors: &Priors, with_presets: bool) -> Result<Self> {
        let stored = Selector::from_database(run.findings()?, run.path());
        let mut here = stored.rank(op, device).peekable();
        let holder = here.peek().filter(|choice| matches!(choice.origin, Origin::Tuned | Origin::Stale));
        let holder = holder.map(|choice| choice.config.clone());
        let shipped = winners(priors.shipped.rank(op, device), HINTS_SHIPPED);

        let defaults = leading_defaults(op, device);
        let default = shipped.first().or(defaults.first()).cloned();

        // The sources take turns, so that a short budget reaches the best of each.
        let sources =
            [winners(here, HINTS_HERE), shipped, defaults, winners(priors.elsewhere.rank(op, device), HINTS_ELSEWHERE)];
        let turns = 0..sources.iter().map(Vec::len).max().unwrap_or(0);
        let hints = turns.flat_map(|turn| sources.iter().filter_map(move |source| source.get(turn)));
        let presets = op.presets().filter(|_| with_presets).map(|(_, config)| config);
        let all = distinct(holder.iter().chain(&default).chain(hints).cloned().chain(presets)).collect();
        Ok(Self { holder, default, all })
    }

    /// The present winner, or else the default.
    pub fn incumbent(&self) -> Option<&Config> {
        self.holder.as_ref().or(self.default.as_ref())
    }

    pub fn is_holder_or_default(&self, config: &Config) -> bool {
        self.holder.iter().chain(&self.default).any(|named| named == config)
    }
}

/// The first defaults. An estimate says least about a whole family's chances, so on a GPU the best of each go first. On
/// a CPU, only the family that is made for it has any.
fn leading_defaults(op: &Op, device: &Description) -> Vec<Config> {
    let all: Vec<Config> = select::defaults(op, device).map(|choice| choice.config).collect();
    let mut families = HashSet::new();
    let mut heads: Vec<&Config> = all.iter().filter(|config| families.insert(config.family().name)).collect();
    if device.kind == DeviceKind::Cpu {
        heads.truncate(1);
    }
    let rest = all.iter().filter(|config| heads.iter().any(|head| head.family().name == config.family().name));
    distinct(heads.iter().copied().chain(rest).cloned()).take(DEFAULTS).collect()
}

/// The first `count` different configs of a ranking, short of its defaults.
fn winners(ranked: impl Iterator<Item = Candidate>, count: usize) -> Vec<Config> {
    let measured = ranked.take_while(|choice| choice.origin != Origin::Default);
    distinct(measured.map(|choice| choice.config)).take(count).collect()
}

/// Each config once, where it first appears.
pub fn distinct(configs: impl Iterator<Item = Config>) -> impl Iterator<Item = Config> {
    let mut seen = HashSet::new();
    configs.filter(move |config| seen.insert(config.clone()))
}
