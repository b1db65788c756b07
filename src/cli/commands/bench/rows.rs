//! A benchmark's results, as JSON rows and as a table.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use statrs::statistics::Statistics;

use crate::cli::commands::baseline::Baseline;
use crate::cli::commands::output::table;
use crate::cli::format::{gflops, percent};
use crate::cli::significance::Change;
use crate::engine::Choice;
use crate::ops::Op;
use crate::store::db::Entrant;
use crate::types::stats::{Speed, median};

#[derive(Serialize)]
pub struct Row {
    pub problem: String,
    config: String,
    source: String,
    seconds: f64,
    pub gflops: f64,
    gflops_interval: Option<[f64; 2]>,
    pub peers: BTreeMap<&'static str, f64>,
    baseline: Option<Baseline>,
    pub change: Option<Change>,
    #[serde(skip)]
    seems_slower: bool,
}

impl Row {
    /// The first of `entrants` is the engine.
    pub fn new(choice: &Choice, op: &Op, entrants: &[Entrant], baseline: Option<&Baseline>) -> Self {
        let speed = Speed::of(op.flops(), &entrants[0].samples);
        Self {
            problem: choice.problem(),
            config: choice.config(),
            source: choice.source().to_string(),
            seconds: median(&entrants[0].samples),
            gflops: speed.median,
            gflops_interval: speed.interval,
            peers: entrants[1..].iter().map(|peer| (peer.library, median(&peer.samples))).collect(),
            baseline: baseline.cloned(),
            change: baseline.map(|baseline| baseline.judge(op, &speed)),
            seems_slower: baseline.is_some_and(|baseline| baseline.seems_slower(op, &speed)),
        }
    }

    fn against_baseline(&self) -> [String; 3] {
        let Some((baseline, change)) = self.baseline.as_ref().zip(self.change) else {
            return ["-", "-", "no stored result"].map(str::to_owned);
        };
        let verdict = match change {
            Change::Slower => "REGRESSION",
            Change::Same if self.seems_slower => "too noisy to tell",
            Change::Same => "within the noise",
            Change::Faster => "faster",
        };
        [gflops(baseline.gflops), percent(self.gflops / baseline.gflops - 1.0), verdict.to_owned()]
    }
}

pub fn report(rows: &[Row], checked: bool) -> String {
    let peers: BTreeSet<&str> = rows.iter().flat_map(|row| row.peers.keys().copied()).collect();
    let ratio = |row: &Row, peer: &str| row.peers.get(peer).map(|seconds| seconds / row.seconds);
    let mut headings = ["problem", "kernel", ">ms", ">GFLOPS"].map(str::to_owned).to_vec();
    headings.extend(peers.iter().flat_map(|peer| [format!(">{peer}"), format!(">vs {peer}")]));
    headings.extend([">stored", ">change", "check"].map(str::to_owned).into_iter().filter(|_| checked));
    let cells = rows.iter().map(|row| {
        let own = [row.problem.clone(), row.source.clone(), format!("{:.4}", row.seconds * 1e3), gflops(row.gflops)];
        let theirs = peers.iter().flat_map(|peer| match ratio(row, peer) {
            Some(ratio) => [gflops(row.gflops / ratio), format!("{ratio:.3}x")],
            None => ["-", "-"].map(str::to_owned),
        });
        own.into_iter().chain(theirs).chain(row.against_baseline().into_iter().filter(|_| checked)).collect()
    });
    let summaries = peers.iter().filter_map(|peer| {
        let raced: Vec<(f64, &Row)> = rows.iter().filter_map(|row| Some((ratio(row, peer)?, row))).collect();
        let mean = raced.iter().map(|(ratio, _)| ratio).geometric_mean();
        let (least, worst) = raced.iter().min_by(|one, other| one.0.total_cmp(&other.0)).filter(|_| raced.len() > 1)?;
        Some(format!("\nvs {peer}: geometric mean {mean:.3}x, worst {least:.3}x on {}", worst.problem))
    });
    table(&headings, cells) + &summaries.collect::<String>()
}
