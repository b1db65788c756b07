//! One problem's rows as text. The long parts come first, so that the summary stays on the screen.

use super::{Launch, Row, Time};
use crate::cli::commands::output::table;
use crate::cli::format::{bytes, count, gflops, seconds, times};
use crate::cli::inspect::Counts;

type Count = fn(&Counts) -> Option<usize>;

const COUNTS: [(&str, Count); 8] = [
    ("instructions", |counts| Some(counts.instructions)),
    ("multiplies", |counts| Some(counts.multiplies)),
    ("adds", |counts| Some(counts.adds)),
    ("fused", |counts| Some(counts.fused)),
    ("matrix", |counts| Some(counts.matrix)),
    ("registers", |counts| counts.registers),
    ("local memory, bytes", |counts| Some(counts.local_bytes)),
    ("spills, bytes", |counts| counts.spill_bytes),
];

pub fn report(rows: &[Row], shows_counts: bool) -> String {
    let labelled: Vec<(&str, &Row)> =
        if rows.len() == 1 { [""; 2] } else { ["A ", "B "] }.into_iter().zip(rows).collect();
    let texts = rows.iter().flat_map(|row| [&row.code, &row.output, &row.diff]).flatten();
    let mut sections: Vec<String> = texts.map(|text| text.trim_end().to_owned()).collect();
    if shows_counts || rows[0].time.is_some() {
        let summaries: String = labelled.iter().map(|(label, row)| summary(label, row)).collect();
        sections.push(format!("{}{summaries}", rows[0].problem));
    }
    if let Some(compiler) = rows[0].compiler.as_ref().filter(|_| shows_counts) {
        sections.push(format!("Compiled by {compiler}:\n{}", counts(&labelled)));
    }
    if let [Row { time: Some(a), .. }, Row { time: Some(b), .. }] = rows {
        sections.push(comparison(a, b));
    }
    sections.join("\n\n")
}

fn summary(label: &str, Row { config, source, reason, lines, scratch_bytes, time, .. }: &Row) -> String {
    let timed = time.as_ref().map(|Time { seconds: median, seconds_interval: [least, most], gflops: speed }| {
        format!("\n    {} ({} to {}), {} GFLOPS", seconds(*median), seconds(*least), seconds(*most), gflops(*speed))
    });
    let size = format!("{} of source, {} of scratch", count(lines, "line"), bytes(*scratch_bytes as u64));
    format!("\n  {label}{config}\n    {source}: {reason}\n    {size}{}", timed.unwrap_or_default())
}

/// A column for each launch of each config.
fn counts(rows: &[(&str, &Row)]) -> String {
    let columns = || rows.iter().flat_map(|(label, row)| row.launches.iter().map(move |launch| (label, launch)));
    let names = columns().map(|(label, launch)| format!(">{label}{}", launch.kernel));
    let line = |name: &str, value: &dyn Fn(&Launch) -> Option<usize>| {
        let cells = columns().map(|(_, launch)| value(launch).map_or("-".to_owned(), |value| value.to_string()));
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let sizes = [
        line("work-groups", &|launch| Some(launch.groups)),
        line("work-items in each", &|launch| Some(launch.group_size)),
    ];
    let counted = COUNTS.iter().map(|(name, count)| line(name, &|launch| count(launch.counts.as_ref()?)));
    table(&Vec::from_iter(["kernel".to_owned()].into_iter().chain(names)), sizes.into_iter().chain(counted))
}

fn comparison(a: &Time, b: &Time) -> String {
    if a.seconds_interval[1] < b.seconds_interval[0] {
        format!("A has {} the speed of B.", times(b.seconds / a.seconds))
    } else if b.seconds_interval[1] < a.seconds_interval[0] {
        format!("B has {} the speed of A.", times(a.seconds / b.seconds))
    } else {
        "A and B are within each other's noise.".to_owned()
    }
}
