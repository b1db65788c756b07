//! The same problem on several devices, or at several times.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::table::{Cell, Table};
use crate::cli::format::{count, date, grouped, percent};
use crate::cli::report::results::{Entry, HISTORY, Survey};
use crate::cli::significance::Change;
use crate::store::db::Timing;

pub fn devices(surveys: &[&Survey]) -> Option<Markup> {
    let mut problems = BTreeMap::new();
    for (column, survey) in surveys.iter().enumerate() {
        for entry in &survey.entries {
            problems.entry(entry.order()).or_insert_with(|| (entry.name(), vec![None; surveys.len()])).1[column] =
                entry.speed();
        }
    }
    let mut table =
        Table::new(["Problem".to_owned()].into_iter().chain(surveys.iter().map(|survey| format!(">{}", survey.name))));
    for (name, speeds) in problems.into_values().filter(|(_, speeds)| speeds.iter().flatten().count() > 1) {
        let best = speeds.iter().flatten().copied().fold(0.0, f64::max);
        let cell = |speed: Option<f64>| match speed {
            Some(speed) if speed == best => {
                Cell::new(html! { strong { (grouped(speed)) } small { "fastest" } }, Some(speed))
            }
            Some(speed) => Cell::new(html! { (grouped(speed)) small { (percent(speed / best)) } }, Some(speed)),
            None => Cell::number(None, grouped),
        };
        table.add([Cell::text(name)].into_iter().chain(speeds.into_iter().map(cell)));
    }
    table.filtered("4096", "GFLOPS on the problems that two or more devices have, and the share of the fastest.")
}

/// One command's results for one entry, latest first.
struct History<'a> {
    survey: &'a Survey,
    entry: &'a Entry,
    command: String,
    timings: Vec<&'a Timing>,
}

pub fn runs(surveys: &[&Survey]) -> Option<Markup> {
    let mut all: Vec<History<'_>> =
        surveys.iter().flat_map(|survey| survey.entries.iter().flat_map(|entry| histories(survey, entry))).collect();
    let latest = |history: &History<'_>| history.change(0);
    all.sort_by_key(|history| latest(history) != Some(Change::Slower));
    let regressions = all.iter().filter(|history| latest(history) == Some(Change::Slower)).count();
    let columns = all.iter().map(|history| history.timings.len().min(HISTORY)).max()?;

    let names = ["Problem", "Device"]
        .into_iter()
        .take(1 + usize::from(surveys.len() > 1))
        .chain([">Latest"])
        .map(str::to_owned);
    let earlier = (1..columns).map(|place| format!(">{place} before"));
    let mut table = Table::new(names.chain(earlier).chain(["Measured by".to_owned()]));
    for history in &all {
        let device = (surveys.len() > 1).then(|| Cell::text(&history.survey.name));
        let cells = [Cell::text(history.entry.name())]
            .into_iter()
            .chain(device)
            .chain((0..columns).map(|place| history.cell(place)));
        table.add(cells.chain([Cell::text(&history.command)]));
    }
    let remark = format!(
        "GFLOPS of each command's latest results. A change is marked only if it exceeds the noise, and those for the \
         worse are first. The latest results have {}.",
        count(regressions, "regression")
    );
    table.filtered("slower", &remark)
}

/// Those with something to compare, and those of pinned kernels, which the page shows nowhere else.
fn histories<'a>(survey: &'a Survey, entry: &'a Entry) -> impl Iterator<Item = History<'a>> {
    let mut pinned: BTreeMap<String, Vec<&Timing>> = BTreeMap::new();
    for timing in entry.races.iter().filter(|race| race.is_pinned()).map(|race| &race.timing) {
        let preset = entry.op.parse_config(&timing.config).ok().and_then(|config| config.preset());
        pinned.entry(format!("bench --config {}", preset.unwrap_or(&timing.config))).or_default().push(timing);
    }
    let chosen = [
        ("sweep".to_owned(), entry.wins.iter().map(|win| &win.timing).collect::<Vec<_>>()),
        ("bench".to_owned(), entry.fair_races().map(|race| &race.timing).collect()),
    ];
    let all = chosen.into_iter().filter(|(_, timings)| timings.len() > 1).chain(pinned);
    all.map(move |(command, timings)| History { survey, entry, command, timings })
}

impl History<'_> {
    fn change(&self, place: usize) -> Option<Change> {
        Some(self.survey.noise().judge(
            self.entry.op.flops(),
            &self.timings.get(place + 1)?.speed,
            &self.timings[place].speed,
        ))
    }

    fn cell(&self, place: usize) -> Cell {
        let Some(Timing { speed, driver, at, .. }) = self.timings.get(place) else {
            return Cell::number(None, grouped);
        };
        let before = self.timings.get(place + 1);
        let gap = percent(before.map_or(0.0, |before| speed.median / before.speed.median - 1.0).abs());
        let content = html! {
            @match self.change(place) {
                Some(Change::Slower) => mark.slower { "▼ " (gap) " slower" },
                Some(Change::Faster) => mark.faster { "▲ " (gap) " faster" },
                _ => {},
            }
            " " (grouped(speed.median))
            small title={ (at) ", driver " (driver) } {
                (date(at)) @if before.is_some_and(|before| before.driver != *driver) { ", new driver" }
            }
        };
        Cell::new(content, Some(speed.median))
    }
}
