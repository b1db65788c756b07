//! A sweep's results, as JSON rows and as tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::cli::commands::output::table;
use crate::cli::format::{count, gflops, seconds};
use crate::ops::Op;
use crate::runtime::Device;
use crate::store::db::Fault;
use crate::tune::{NoSpeed, TuningResult};

#[derive(Serialize)]
pub struct Row {
    device: &'static str,
    device_index: usize,
    problem: String,
    config: String,
    preset: Option<&'static str>,
    gflops: f64,
    peak_gflops: f64,
    gflops_interval: Option<[f64; 2]>,
    gain: Option<f64>,
    error: f64,
    trials: usize,
    failures: usize,
    presets: BTreeMap<&'static str, f64>,
}

pub fn row(device: &'static Device, op: &Op, outcome: &TuningResult) -> Row {
    Row {
        device: device.name(),
        device_index: device.index(),
        problem: op.to_string(),
        config: outcome.config.to_string(),
        preset: outcome.config.preset(),
        gflops: outcome.speed.median,
        peak_gflops: outcome.speed.peak,
        gflops_interval: outcome.speed.interval,
        gain: outcome.default_gflops.map(|default| outcome.speed.median / default),
        error: outcome.error,
        trials: outcome.trials,
        failures: outcome.failures,
        presets: outcome.presets.iter().filter_map(|(name, speed)| Some((*name, speed.ok()?))).collect(),
    }
}

pub fn tables(device: &'static Device, tuned: &[(&Op, &TuningResult)]) -> String {
    let operations = distinct(tuned.iter().filter(|(_, it)| !it.presets.is_empty()).map(|(op, _)| op.name()));
    let of_operation =
        |name: &String| presets(&Vec::from_iter(tuned.iter().copied().filter(|(op, _)| op.name() == *name)));
    let compared: String = operations.iter().map(|name| of_operation(name) + "\n\n").collect();
    format!("\n{}\n\n{compared}{}", speeds(device, tuned), winners(tuned))
}

/// The items without repeats, in the order in which they first appear.
fn distinct<T: Clone + Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// The total time of a workload's calls, with the winners and with the defaults, if both are known for each problem.
pub fn total(problems: &[(Op, u64)], outcomes: &[(&Op, &TuningResult)]) -> Option<String> {
    let (mut tuned, mut untuned) = (0.0, 0.0);
    for ((op, calls), (_, outcome)) in problems.iter().zip((outcomes.len() == problems.len()).then_some(outcomes)?) {
        let work = op.flops() * *calls as f64 / 1e9;
        tuned += work / outcome.speed.median;
        untuned += work / outcome.default_gflops?;
    }
    let calls = count(problems.iter().fold(0_u64, |all, (_, calls)| all.saturating_add(*calls)), "call");
    let [tuned, untuned] = [tuned, untuned].map(seconds);
    Some(format!("\n\nThe workload's {calls}: {tuned} with these winners, and {untuned} with no sweep."))
}

fn speeds(device: &'static Device, tuned: &[(&Op, &TuningResult)]) -> String {
    let cells = tuned.iter().map(|(op, outcome)| {
        let row = row(device, op, outcome);
        let interval = row.gflops_interval.map_or("-".to_owned(), |bounds| bounds.map(gflops).join(" to "));
        let gain = row.gain.map_or("-".to_owned(), |gain| format!("{gain:.2}x"));
        let [median, peak] = [row.gflops, row.peak_gflops].map(gflops);
        let [trials, failures] = [row.trials, row.failures].map(|number| number.to_string());
        vec![row.problem, median, peak, interval, gain, format!("{:.1e}", row.error), trials, failures]
    });
    table(&["problem", ">GFLOPS", ">peak", ">95% interval", ">over default", ">error", ">trials", ">failed"], cells)
}

/// A table of the presets beside the winners, for one operation, with a legend for the cells that have no speed.
fn presets(tuned: &[(&Op, &TuningResult)]) -> String {
    let all = || tuned.iter().flat_map(|(_, outcome)| &outcome.presets);
    let gaps: BTreeSet<NoSpeed> = all().filter_map(|(_, speed)| speed.err()).collect();
    if all().all(|(_, speed)| speed.is_err_and(|gap| !matches!(gap, NoSpeed::Failed(_)))) {
        let reasons = Vec::from_iter(gaps.into_iter().map(|gap| mark(gap).1)).join(", or ");
        return format!("No preset of {} was measured. For each, {reasons}.", tuned[0].0.name());
    }
    let names = distinct(all().map(|(name, _)| *name));
    let mut legend: BTreeSet<(String, &str)> = gaps.into_iter().map(mark).collect();
    let mut row = |(op, outcome): &(&Op, &TuningResult)| {
        let cell = |name: &&str| match outcome.presets.iter().find(|(preset, _)| preset == name) {
            Some((_, speed)) => speed.map_or_else(|gap| mark(gap).0, gflops),
            None => {
                legend.insert(("unfit".to_owned(), "it cannot run this problem"));
                "unfit".to_owned()
            }
        };
        [op.to_string(), gflops(outcome.speed.median)].into_iter().chain(names.iter().map(cell)).collect()
    };
    let cells: Vec<Vec<String>> = tuned.iter().map(&mut row).collect();
    let headings =
        ["GFLOPS".to_owned(), ">winner".to_owned()].into_iter().chain(names.iter().map(|name| format!(">{name}")));
    let legend: String = legend.iter().map(|(mark, meaning)| format!("\n{mark}: {meaning}")).collect();
    table(&headings.collect::<Vec<_>>(), cells) + &legend
}

/// The cell of a preset that has no speed, and the legend's text for it.
fn mark(gap: NoSpeed) -> (String, &'static str) {
    match gap {
        NoSpeed::Failed(Fault::Slow) => (Fault::Slow.to_string(), "it would have taken too much of the budget"),
        NoSpeed::Failed(fault) => (fault.to_string(), "its trial failed in this way, and the database has the details"),
        NoSpeed::OutOfTime => ("-".to_owned(), "time ran out before its turn"),
        NoSpeed::MaxConfigs => ("limit".to_owned(), "--max-configs ended the search before its turn"),
        NoSpeed::EndedEarly => ("error".to_owned(), "an error ended the search before its turn"),
    }
}

fn winners(tuned: &[(&Op, &TuningResult)]) -> String {
    let name =
        |outcome: &TuningResult| outcome.config.preset().map_or_else(|| outcome.config.to_string(), str::to_owned);
    table(&["problem", "winner"], tuned.iter().map(|(op, outcome)| vec![op.to_string(), name(outcome)]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::stats::Speed;

    #[test]
    fn a_workloads_total_weighs_each_problem_by_its_calls() {
        let op: Op = "gemm 1000".parse().unwrap();
        let outcome = |time: f64, default_gflops: Option<f64>| {
            let (config, speed) = (op.parse_config("tiled").unwrap(), Speed::of(op.flops(), &[time]));
            let presets = Vec::new();
            TuningResult {
                config,
                speed,
                error: 0.0,
                default_gflops,
                presets,
                is_searched: true,
                trials: 1,
                failures: 0,
            }
        };
        let problems = [(op.clone(), 10), (op.clone(), 2)];
        let line =
            total(&problems, &[(&op, &outcome(1e-3, Some(1000.0))), (&op, &outcome(4e-3, Some(500.0)))]).unwrap();
        assert_eq!(line.trim(), "The workload's 12 calls: 18.0 ms with these winners, and 28.0 ms with no sweep.");
        assert_eq!(total(&problems, &[(&op, &outcome(1e-3, Some(1000.0))), (&op, &outcome(4e-3, None))]), None);
    }
}
