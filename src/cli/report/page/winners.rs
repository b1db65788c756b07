//! The table of every problem's kernel.

use std::collections::BTreeSet;

use maud::Markup;
use maud::html;

use super::table::{Cell, Table};
use crate::cli::format::{bytes, date, grouped, percent, times};
use crate::cli::report::results::{Entry, Survey};
use crate::types::Resources;

const REMARK: &str = "GFLOPS are the sweep's, and “in bench” is the public call under a lasting load. The error is \
                      relative, on random inputs. Local memory is a work-group's, and private memory a \
                      work-item's, as the driver reports them. A heading sorts by its column.";

pub fn winners(surveys: &[&Survey]) -> Option<Markup> {
    let entries = || surveys.iter().flat_map(|survey| survey.entries.iter().map(move |entry| (*survey, entry)));
    let libraries: BTreeSet<&str> = entries().flat_map(|(_, entry)| entry.rivals().into_keys()).collect();
    let (has_devices, has_bench) = (surveys.len() > 1, entries().any(|(_, entry)| entry.benched().is_some()));

    let mut headings = vec!["Problem".to_owned()];
    headings.extend(has_devices.then(|| "Device".to_owned()));
    headings.extend([">GFLOPS", ">95% interval", ">Over default"].map(str::to_owned));
    headings.extend(has_bench.then(|| ">In bench".to_owned()));
    headings.extend(libraries.iter().map(|library| format!(">Over {library}")));
    let rest = [
        ">Roofline",
        ">Error",
        ">Launches",
        ">Groups",
        ">Group size",
        ">Local",
        ">Private",
        ">Scratch",
        ">Trials",
        "Date",
        "Config",
    ];
    let mut table = Table::new(headings.into_iter().chain(rest.map(str::to_owned)));
    for (survey, entry) in entries() {
        let Some(timing) = entry.winner().or(entry.benched()) else { continue };
        let (won, rivals) = (entry.winner().map(|won| won.speed), entry.rivals());
        let interval = won.and_then(|speed| speed.interval);
        let roof = survey.peaks.roof(&entry.op).zip(entry.speed()).map(|(roof, speed)| speed / roof.gflops);
        let mut cells = vec![Cell::text(entry.name())];
        cells.extend(has_devices.then(|| Cell::text(&survey.name)));
        cells.extend([
            Cell::number(won.map(|speed| speed.median), grouped),
            Cell::number(interval.map(|[low, _]| low), |_| interval.unwrap_or_default().map(grouped).join(" to ")),
            Cell::number(entry.gain(), times),
        ]);
        cells.extend(has_bench.then(|| Cell::number(entry.benched().map(|timing| timing.speed.median), grouped)));
        cells.extend(
            libraries.iter().map(|library| Cell::number(rivals.get(library).and_then(|rival| rival.ratio), times)),
        );
        cells.push(Cell::number(roof, percent));
        cells.extend(kernel(entry));
        cells.extend([
            Cell::count(entry.searched),
            Cell::text(date(&timing.at)),
            Cell::new(html! { code { (timing.config) } }, None),
        ]);
        table.add(cells);
    }
    table.filtered("4096 f16", REMARK)
}

/// The winner's error and resources.
fn kernel(entry: &Entry) -> [Cell; 7] {
    let win = entry.wins.first();
    let resource =
        |pick: fn(Resources) -> u64| win.and_then(|win| win.resources).map(|resources| pick(resources) as f64);
    let (count, size) = (
        |pick| Cell::number(resource(pick), |count| count.to_string()),
        |pick| Cell::number(resource(pick), |size| bytes(size as u64)),
    );
    [
        Cell::number(win.and_then(|win| win.error), |error| format!("{error:.1e}")),
        count(|resources| resources.launches as u64),
        count(|resources| resources.groups as u64),
        count(|resources| resources.group_size as u64),
        size(|resources| resources.local_bytes),
        size(|resources| resources.private_bytes),
        size(|resources| resources.scratch_bytes as u64),
    ]
}
