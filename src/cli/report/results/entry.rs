//! The results of one problem on one device, warm or cold, and their summary over several problems.

use std::collections::BTreeMap;

use statrs::statistics::Statistics;

use crate::ops::Op;
use crate::store::db::{Benchmark, Timing, Win};
use crate::types::stats::Speed;
use crate::types::{Dtype, Precision};

/// How many of a command's latest results are compared with each other.
pub const HISTORY: usize = 4;

pub struct Entry {
    pub op: Op,
    pub cold: bool,
    /// The operation, types and precision, and whether it is cold. Only entries of one kind are averaged or share a
    /// chart.
    pub kind: String,
    /// The sweeps' winners and the benchmarks, each latest first.
    pub wins: Vec<Win>,
    pub benchmarks: Vec<Benchmark>,
    /// This and the fields below were measured under the latest winner's driver.
    pub default: Option<Speed>,
    pub presets: BTreeMap<&'static str, Speed>,
    /// The number and the GFLOPS of each search trial that beat all before it.
    pub improvements: Vec<(usize, f64)>,
    /// The number of search trials.
    pub searched: usize,
}

/// Another library's result in a benchmark.
#[derive(Clone, Copy)]
pub struct PeerResult {
    pub speed: Speed,
    /// How many times as fast gemm-tune was, unless a sweep has changed its kernel or its driver since.
    pub ratio: Option<f64>,
}

impl Entry {
    pub fn new(op: Op, cold: bool, wins: Vec<Win>, benchmarks: Vec<Benchmark>) -> Self {
        let ([input, output], precision) = (op.dtypes(), op.precision());
        let kind = [
            (op.gemm_sizes().is_none(), format!("{} ", op.name())),
            (true, input.to_string()),
            (op.b_dtype() != input, format!(" by {}", op.b_dtype())),
            (output != input, format!(" to {output}")),
            (precision != Precision::default(), format!(" as {precision}")),
            (cold, ", cold".to_owned()),
        ];
        let kind = kind.into_iter().filter_map(|(applies, words)| applies.then_some(words)).collect();
        let (presets, improvements) = Default::default();
        Self { op, cold, kind, wins, benchmarks, default: None, presets, improvements, searched: 0 }
    }

    /// The sort key, which puts warm GEMMs of plain `f32` first.
    pub fn order(&self) -> impl Ord + use<> {
        let Self { op, cold, kind, .. } = self;
        let (is_gemm, is_f32) = (op.gemm_sizes().is_some(), op.dtype() == Dtype::F32);
        (*cold, !is_gemm, !is_f32, kind.clone(), op.flops() as u128, op.to_string())
    }

    /// The problem's text, as `--shapes` takes it.
    pub fn name(&self) -> String {
        self.op.to_string().trim_start_matches("gemm ").to_owned() + if self.cold { " (cold)" } else { "" }
    }

    /// The problem's text without the operation, types and precision, which `kind` has.
    pub fn shape(&self) -> String {
        let is_in_kind =
            |field: &&str| ["dtype=", "b=", "out=", "precision="].iter().any(|name| field.starts_with(name));
        self.op.to_string().split(' ').skip(1).filter(|field| !is_in_kind(field)).collect::<Vec<_>>().join(" ")
    }

    pub fn winner(&self) -> Option<&Timing> {
        self.wins.first().map(|win| &win.timing)
    }

    pub fn is_won_by(&self, family: &str) -> bool {
        self.winner().is_some_and(|won| won.config.split(':').next() == Some(family))
    }

    /// The benchmarks of the kernel that a call selects, as opposed to one that `--config` pinned.
    pub fn unpinned_benchmarks(&self) -> impl Iterator<Item = &Benchmark> {
        self.benchmarks.iter().filter(|benchmark| !benchmark.is_pinned())
    }

    /// Whether a benchmark still describes what a call gets. A later sweep may have had another winner or driver.
    fn is_up_to_date(&self, Benchmark { timing, .. }: &Benchmark) -> bool {
        let is_same = |won: &Timing| self.op.is_same_config(&won.config, &timing.config) && won.driver == timing.driver;
        self.winner().is_none_or(|won| won.at < timing.at || is_same(won))
    }

    pub fn benched(&self) -> Option<&Timing> {
        self.unpinned_benchmarks()
            .next()
            .filter(|benchmark| self.is_up_to_date(benchmark))
            .map(|benchmark| &benchmark.timing)
    }

    /// The timing of the kernel that a call gets: from `bench` if that is up to date, and otherwise from the sweep.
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

    /// Each other library's latest result, under the usual spelling of its name.
    pub fn peers(&self) -> BTreeMap<&str, PeerResult> {
        const NAMES: [&str; 6] = ["cuBLAS", "cuBLAS-graph", "cuDNN", "cuDNN-graph", "CLBlast", "OpenBLAS"];
        let mut peers = BTreeMap::new();
        for benchmark in self.unpinned_benchmarks() {
            for (library, speed) in &benchmark.peers {
                let name = NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(library)).unwrap_or(library);
                let ratio = self.is_up_to_date(benchmark).then(|| benchmark.timing.speed.median / speed.median);
                peers.entry(name).or_insert(PeerResult { speed: *speed, ratio });
            }
        }
        peers
    }
}

/// The figures that a report starts with, for one kind of problem on one device.
pub struct Headline<'a> {
    /// The problem with the most GFLOPS.
    pub fastest: (&'a Entry, f64),
    /// The winners' speedups over the defaults, and over the best presets.
    pub gain: Option<Ratios>,
    pub gain_on_presets: Option<Ratios>,
    /// The number of problems whose gain rests on too few samples for an interval.
    pub rough: usize,
    /// gemm-tune's speedup over each other library, with the strongest library first.
    pub peers: Vec<(&'a str, Ratios)>,
    /// The number of problems that `peers` leaves out because their benchmarks are outdated.
    pub outdated: usize,
}

/// A ratio of speeds over several problems.
#[derive(Clone, Copy)]
pub struct Ratios {
    pub count: usize,
    /// The geometric mean.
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
        for (library, peer) in entries.iter().flat_map(|entry| entry.peers()) {
            ratios.entry(library).or_default().extend(peer.ratio);
        }
        let mut peers: Vec<_> =
            ratios.into_iter().filter_map(|(library, all)| Some((library, Ratios::of(all)?))).collect();
        peers.sort_by(|one, other| one.1.mean.total_cmp(&other.1.mean));
        Some(Self {
            fastest: speeds.max_by(|one, other| one.1.total_cmp(&other.1))?,
            gain: Ratios::of(entries.iter().filter_map(|entry| entry.gain())),
            gain_on_presets: Ratios::of(entries.iter().filter_map(|entry| entry.gain_on_presets())),
            rough: entries.iter().filter(|entry| entry.has_a_rough_gain()).count(),
            peers,
            outdated: entries.iter().filter(|entry| entry.peers().values().any(|peer| peer.ratio.is_none())).count(),
        })
    }
}
