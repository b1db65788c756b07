//! The same problem on several devices, or at several times.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::table::{Cell, Table};
use crate::cli::format::{count, date, grouped, percent};
use crate::cli::report::results::{DeviceResults, Entry, HISTORY};
use crate::cli::significance::Change;
use crate::store::db::Timing;

pub fn devices(devices: &[&DeviceResults]) -> Option<Markup> {
    let mut problems = BTreeMap::new();
    for (column, results) in devices.iter().enumerate() {
        for entry in &results.entries {
            let row = problems.entry(entry.order()).or_insert_with(|| (entry.name(), vec![None; devices.len()]));
            row.1[column] = entry.speed();
        }
    }
    let mut table = Table::default();
    for (name, speeds) in problems.into_values().filter(|(_, speeds)| speeds.iter().flatten().count() > 1) {
        let best = speeds.iter().flatten().copied().fold(0.0, f64::max);
        let content = |speed: f64| match speed == best {
            true => html! { strong { (grouped(speed)) } small { "fastest" } },
            false => html! { (grouped(speed)) small { (percent(speed / best)) } },
        };
        let mut cells = vec![Cell::text("Problem", name)];
        cells.extend(devices.iter().zip(speeds).map(|(results, speed)| Cell::number(&results.name, speed, content)));
        table.add(&cells);
    }
    table.filtered("4096", "GFLOPS on the problems that two or more devices have, and the percentage of the fastest.")
}

/// One command's results for one entry, latest first.
struct History<'a> {
    results: &'a DeviceResults,
    entry: &'a Entry,
    command: String,
    timings: Vec<&'a Timing>,
}

pub fn runs(devices: &[&DeviceResults]) -> Option<Markup> {
    let mut all: Vec<History<'_>> =
        devices.iter().flat_map(|results| results.entries.iter().flat_map(|entry| histories(results, entry))).collect();
    let latest = |history: &History<'_>| history.change(0);
    all.sort_by_key(|history| latest(history) != Some(Change::Slower));
    let regressions = all.iter().filter(|history| latest(history) == Some(Change::Slower)).count();
    let columns = all.iter().map(|history| history.timings.len().min(HISTORY)).max()?;

    let mut table = Table::default();
    for history in &all {
        let mut cells = vec![Cell::text("Problem", history.entry.name())];
        cells.extend((devices.len() > 1).then(|| Cell::text("Device", &history.results.name)));
        cells.extend((0..columns).map(|place| history.cell(place)));
        cells.push(Cell::text("Measured by", &history.command));
        table.add(&cells);
    }
    let remark = format!(
        "GFLOPS of each command's latest results. A change is marked only if it exceeds the noise, and slowdowns \
         are listed first. The latest results have {}.",
        count(regressions, "regression")
    );
    table.filtered("slower", &remark)
}

/// An entry's histories with two or more results, and those of pinned configs, which the page shows nowhere else.
fn histories<'a>(results: &'a DeviceResults, entry: &'a Entry) -> impl Iterator<Item = History<'a>> {
    let mut pinned: BTreeMap<String, Vec<&Timing>> = BTreeMap::new();
    for timing in entry.benchmarks.iter().filter(|benchmark| benchmark.is_pinned()).map(|benchmark| &benchmark.timing) {
        let preset = entry.op.parse_config(&timing.config).ok().and_then(|config| config.preset());
        pinned.entry(format!("bench --config {}", preset.unwrap_or(&timing.config))).or_default().push(timing);
    }
    let chosen = [
        ("sweep".to_owned(), entry.wins.iter().map(|win| &win.timing).collect::<Vec<_>>()),
        ("bench".to_owned(), entry.unpinned_benchmarks().map(|benchmark| &benchmark.timing).collect()),
    ];
    let all = chosen.into_iter().filter(|(_, timings)| timings.len() > 1).chain(pinned);
    all.map(move |(command, timings)| History { results, entry, command, timings })
}

impl History<'_> {
    fn change(&self, place: usize) -> Option<Change> {
        let (before, after) = (self.timings.get(place + 1)?, self.timings[place]);
        Some(self.results.noise().compare(self.entry.op.flops(), &before.speed, &after.speed))
    }

    fn cell(&self, place: usize) -> Cell {
        let heading = if place == 0 { "Latest".to_owned() } else { format!("{place} before") };
        Cell::number(&heading, self.timings.get(place).map(|timing| timing.speed.median), |_| self.content(place))
    }

    fn content(&self, place: usize) -> Markup {
        let Timing { speed, driver, at, .. } = self.timings[place];
        let before = self.timings.get(place + 1);
        let gap = percent(before.map_or(0.0, |before| speed.median / before.speed.median - 1.0).abs());
        html! {
            @match self.change(place) {
                Some(Change::Slower) => mark.slower { "▼ " (gap) " slower" },
                Some(Change::Faster) => mark.faster { "▲ " (gap) " faster" },
                _ => {},
            }
            " " (grouped(speed.median))
            small title={ (at) ", driver " (driver) } {
                (date(at)) @if before.is_some_and(|before| before.driver != *driver) { ", new driver" }
            }
        }
    }
}
