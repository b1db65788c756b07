//! How the search went: its progress, the knobs that mattered, and what failed.

use super::{Figure, spread};
use crate::cli::format::{count, percent};
use crate::cli::report::draw::{Axis, Bar, Body, Colour, Line, Pen, Point, Series};
use crate::cli::report::results::{DeviceResults, Entry};
use crate::store::db::Fault;

/// At most this many problems get a line of their own.
const MAX_LINES: usize = 24;

/// The number of segments in the line of the mean.
const STEPS: u32 = 120;

/// With fewer trials of a family, chance would rank its knobs.
const LEAST_TRIALS: usize = 6;
const MAX_KNOBS: usize = 12;

/// The best speed among the first `trials`, in percent of the best of all.
fn reached(entry: &Entry, trials: usize) -> f64 {
    let speed = |improvements: &[(usize, f64)]| improvements.last().map_or(0.0, |(_, gflops)| *gflops);
    let seen = entry.improvements.partition_point(|(trial, _)| *trial <= trials);
    100.0 * speed(&entry.improvements[..seen]) / speed(&entry.improvements)
}

pub fn progress(results: &DeviceResults) -> Option<Figure> {
    let searched: Vec<&Entry> = results.entries.iter().filter(|entry| !entry.improvements.is_empty()).collect();
    let longest = searched.iter().map(|entry| entry.searched).max().filter(|longest| *longest > 1)?;
    let mean = |trials: usize| searched.iter().map(|entry| reached(entry, trials)).sum::<f64>() / searched.len() as f64;
    let moments = (0..=STEPS).map(|step| (longest as f64).powf(f64::from(step) / f64::from(STEPS)));
    let label = |share: f64, trials: usize| format!("{share:.0}% of the best after {}", count(trials, "trial"));
    let steps = moments.map(|x| (x, mean(x as usize))).map(|(x, share)| Point::new(x, share, label(share, x as usize)));
    let name = format!("mean of {}", count(searched.len(), "problem"));
    let mut series = vec![Series::new(name, Pen::line(Colour::BLUE, Line::Thick), steps)];
    for (place, entry) in spread(&searched, MAX_LINES).into_iter().enumerate() {
        let point = |(trial, seen): (usize, usize)| {
            let share = reached(entry, seen);
            Point::new(trial as f64, share, format!("{}, {}", entry.name(), label(share, seen)))
        };
        // A staircase, with a point before and after each trial that improved the speed.
        let corners = entry.improvements.iter().flat_map(|&(trial, _)| [(trial, trial - 1), (trial, trial)]);
        let line = corners.skip(1).chain([(entry.searched, entry.searched)]).map(point);
        let line = Series::new("one problem", Pen::line(Colour::FAINT, Line::Thin), line);
        series.push(Series { in_legend: place == 0, ..line });
    }
    let [trials, shares] = Series::extent(&series);
    let (x, y) = (Axis::doubling("trials of the problem", trials), Axis::percent("best so far, % of the best", shares));
    let caption = "A search starts from the default and from the winners of similar problems. If lines still rise at \
                   their ends, a longer sweep would find faster kernels.";
    Some(Figure::new("progress", "The search's progress".to_owned(), Body::plot(x, y, series), caption))
}

pub fn knobs(results: &DeviceResults) -> impl Iterator<Item = Figure> {
    let caption = "The share of the variance in speed, within each problem, that one knob explains by itself. Knobs \
                   that were changed together share the credit, so the sum can pass 100%.";
    results.effects.iter().filter_map(move |(family, effects)| {
        let has_won = results.entries.iter().any(|entry| entry.is_won_by(family));
        let bar = |(name, value): (&str, f64)| Bar { name: name.to_owned(), value, label: percent(value) };
        let bars: Vec<Bar> = effects.shares().into_iter().take(MAX_KNOBS).map(bar).collect();
        let title = format!("Knobs that mattered: {family}, {}", count(effects.trials, "trial"));
        let is_shown = has_won && effects.trials >= LEAST_TRIALS && !bars.is_empty();
        is_shown.then(|| Figure::new(&format!("knobs {family}"), title, Body::Bars(bars), caption))
    })
}

pub fn failures(results: &DeviceResults) -> Option<Figure> {
    let causes = [
        (Fault::Build, "did not build"),
        (Fault::Launch, "refused by the driver"),
        (Fault::Wrong, "wrong answer"),
        (Fault::Crash, "crashed"),
        (Fault::Timeout, "timed out"),
        (Fault::Slow, "too slow to run"),
    ];
    let bar = |(fault, name): (Fault, &str)| {
        let number = results.failures.get(&fault).copied().unwrap_or(0);
        Bar { name: name.to_owned(), value: number as f64, label: number.to_string() }
    };
    let failed: usize = results.failures.values().sum();
    let title = format!("Failed candidates: {failed} of {}", count(results.trials, "trial"));
    let caption = "None of these can win. A candidate that was too slow would have taken more than its share of the \
                   budget, and was never started.";
    (results.trials > 0).then(|| Figure::new("failures", title, Body::Bars(causes.map(bar).into()), caption))
}
