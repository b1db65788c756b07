//! All that is known of one problem on one device, warm or cold.

use std::collections::BTreeMap;

use crate::ops::Op;
use crate::store::db::{Race, Timing, Win};
use crate::types::Precision;
use crate::types::stats::Speed;

/// The results of each command that are compared with each other.
pub const HISTORY: usize = 4;

pub struct Entry {
    pub op: Op,
    pub cold: bool,
    /// Its operation, types and precision, and whether it is cold. Only entries of one kind are averaged or share a
    /// chart.
    pub kind: String,
    /// The latest first, as are the races.
    pub wins: Vec<Win>,
    pub races: Vec<Race>,
    /// These were measured under the latest winner's driver.
    pub default: Option<Speed>,
    pub presets: BTreeMap<&'static str, Speed>,
    /// The numbers of the search's trials that beat all before them, with their GFLOPS.
    pub records: Vec<(usize, f64)>,
    pub searched: usize,
}

/// Another library's part in a race.
#[derive(Clone, Copy)]
pub struct Rival {
    pub speed: Speed,
    /// How many times as fast gemm-tune was, unless a sweep has changed its kernel or its driver since.
    pub ratio: Option<f64>,
}

/// Products go without the name of their operation.
fn is_product(op: &Op) -> bool {
    op.gemm_sizes().is_some()
}

impl Entry {
    pub fn new(op: Op, cold: bool, wins: Vec<Win>, races: Vec<Race>) -> Self {
        let ([input, output], precision) = (op.dtypes(), op.precision());
        let kind = [
            (!is_product(&op), format!("{} ", op.name())),
            (true, input.to_string()),
            (output != input, format!(" to {output}")),
            (precision != Precision::default(), format!(" as {precision}")),
            (cold, ", cold".to_owned()),
        ];
        let kind = kind.into_iter().filter_map(|(applies, words)| applies.then_some(words)).collect();
        Self { op, cold, kind, wins, races, default: None, presets: BTreeMap::new(), records: Vec::new(), searched: 0 }
    }

    /// Products of plain `f32` are first.
    pub fn order(&self) -> impl Ord + use<> {
        (
            self.cold,
            !is_product(&self.op),
            self.op.dtype() != Default::default(),
            self.kind.clone(),
            self.op.flops() as u128,
            self.op.to_string(),
        )
    }

    /// The problem's text, as `--shapes` takes it.
    pub fn name(&self) -> String {
        self.op.to_string().trim_start_matches("gemm ").to_owned() + if self.cold { " (cold)" } else { "" }
    }

    /// The same without what its kind says.
    pub fn shape(&self) -> String {
        let is_said = |field: &&str| ["dtype=", "out=", "precision="].iter().any(|name| field.starts_with(name));
        self.op.to_string().split(' ').skip(1).filter(|field| !is_said(field)).collect::<Vec<_>>().join(" ")
    }

    pub fn winner(&self) -> Option<&Timing> {
        self.wins.first().map(|win| &win.timing)
    }

    pub fn is_won_by(&self, family: &str) -> bool {
        self.winner().is_some_and(|won| won.config.split(':').next() == Some(family))
    }

    /// The races of the kernels that calls got.
    pub fn fair_races(&self) -> impl Iterator<Item = &Race> {
        self.races.iter().filter(|race| !race.is_pinned())
    }

    /// Whether a race still speaks of what calls get. A later sweep may have had another kernel or driver.
    fn holds(&self, Race { timing, .. }: &Race) -> bool {
        self.winner()
            .is_none_or(|won| won.at < timing.at || (won.config == timing.config && won.driver == timing.driver))
    }

    pub fn benched(&self) -> Option<&Timing> {
        self.fair_races().next().filter(|race| self.holds(race)).map(|race| &race.timing)
    }

    /// What calls get: as `bench` timed it if that holds, and otherwise as the sweep did.
    pub fn current(&self) -> Option<&Timing> {
        self.benched().or(self.winner())
    }

    pub fn speed(&self) -> Option<f64> {
        self.current().map(|timing| timing.speed.median)
    }

    /// The winner's speed over the default's.
    pub fn gain(&self) -> Option<f64> {
        Some(self.winner()?.speed.median / self.default?.median)
    }

    pub fn has_a_rough_gain(&self) -> bool {
        self.gain().is_some_and(|gain| gain != 1.0) && self.winner().is_some_and(|won| won.speed.interval.is_none())
    }

    /// The winner's speed over the best preset's.
    pub fn gain_on_presets(&self) -> Option<f64> {
        Some(self.winner()?.speed.median / self.presets.values().map(|speed| speed.median).reduce(f64::max)?)
    }

    /// Each library's latest race, by its usual spelling.
    pub fn rivals(&self) -> BTreeMap<&str, Rival> {
        let mut rivals = BTreeMap::new();
        for race @ Race { timing, peers, .. } in self.fair_races() {
            for (library, speed) in peers {
                let name = ["cuBLAS", "cuDNN", "CLBlast", "OpenBLAS"]
                    .into_iter()
                    .find(|name| name.eq_ignore_ascii_case(library));
                let rival =
                    Rival { speed: *speed, ratio: self.holds(race).then(|| timing.speed.median / speed.median) };
                rivals.entry(name.unwrap_or(library)).or_insert(rival);
            }
        }
        rivals
    }
}
