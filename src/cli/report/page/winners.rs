//! The table of every problem's kernel.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::table::{Cell, Table};
use crate::cli::format::{bytes, date, grouped, percent, times};
use crate::cli::report::results::{DeviceResults, Entry};
use crate::types::Resources;

const REMARK: &str = "GFLOPS were measured by the sweep. “In bench” is the public call under sustained load. The error \
                      is relative, on random inputs. Local memory is per work-group and private memory per \
                      work-item, as the driver reports them. Click a heading to sort by its column.";

pub fn winners(devices: &[&DeviceResults]) -> Option<Markup> {
    let entries = || devices.iter().flat_map(|results| results.entries.iter().map(move |entry| (*results, entry)));
    let libraries: BTreeSet<&str> = entries().flat_map(|(_, entry)| entry.peers().into_keys()).collect();
    let (has_devices, has_bench) = (devices.len() > 1, entries().any(|(_, entry)| entry.benched().is_some()));

    let mut table = Table::default();
    for (results, entry) in entries() {
        let Some(timing) = entry.winner().or(entry.benched()) else { continue };
        let (won, peers) = (entry.winner().map(|won| won.speed), entry.peers());
        let (interval, benched) = (won.and_then(|speed| speed.interval), entry.benched().map(|it| it.speed.median));
        let roof = results.peaks.roof(&entry.op).zip(entry.speed()).map(|(roof, speed)| speed / roof.gflops);
        let both_ends = |_| interval.unwrap_or_default().map(grouped).join(" to ");
        let over = |name: &&str| Cell::number(&format!("Over {name}"), peers.get(name).and_then(|it| it.ratio), times);
        let mut cells = vec![Cell::text("Problem", entry.name())];
        cells.extend(has_devices.then(|| Cell::text("Device", &results.name)));
        cells.push(Cell::number("GFLOPS", won.map(|speed| speed.median), grouped));
        cells.push(Cell::number("95% interval", interval.map(|[low, _]| low), both_ends));
        cells.push(Cell::number("Over default", entry.gain(), times));
        cells.extend(has_bench.then(|| Cell::number("In bench", benched, grouped)));
        cells.extend(libraries.iter().map(over));
        cells.push(Cell::number("Roofline", roof, percent));
        cells.extend(kernel(entry));
        cells.push(Cell::number("Trials", Some(entry.searched as f64), |count| count.to_string()));
        cells.push(Cell::text("Date", date(&timing.at)));
        cells.push(Cell::text("Config", html! { code { (timing.config) } }));
        table.add(&cells);
    }
    table.filtered("4096 f16", REMARK)
}

/// The winner's error and resources.
fn kernel(entry: &Entry) -> [Cell; 7] {
    let win = entry.wins.first();
    let resource = |pick: fn(Resources) -> u64| win.and_then(|win| win.resources).map(|all| pick(all) as f64);
    let count = |heading, pick| Cell::number(heading, resource(pick), |count| count.to_string());
    let size = |heading, pick| Cell::number(heading, resource(pick), |size| bytes(size as u64));
    [
        Cell::number("Error", win.and_then(|win| win.error), |error| format!("{error:.1e}")),
        count("Launches", |resources| resources.launches as u64),
        count("Groups", |resources| resources.groups as u64),
        count("Group size", |resources| resources.group_size as u64),
        size("Local", |resources| resources.local_bytes),
        size("Private", |resources| resources.private_bytes),
        size("Scratch", |resources| resources.scratch_bytes as u64),
    ]
}
