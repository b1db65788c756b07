//! How the search went: its progress, the knobs that mattered, and what failed.

use super::{Sketch, spread};
use crate::cli::format::{count, percent};
use crate::cli::report::draw::{Axis, Bar, Bars, Body, Ink, Line, Pen, Plot, Series};
use crate::cli::report::results::{Entry, Survey};
use crate::store::db::Fault;

/// The problems that get a line of their own.
const MAX_LINES: usize = 24;

/// The points of the mean's line.
const STEPS: u32 = 120;

/// With fewer trials of a family, chance would rank its knobs.
const LEAST_TRIALS: usize = 6;
const MAX_KNOBS: usize = 12;

/// The best speed of the first so many trials, in percent of the best of all.
fn reached(entry: &Entry, trials: usize) -> f64 {
    let speed = |records: &[(usize, f64)]| records.last().map_or(0.0, |(_, gflops)| *gflops);
    100.0 * speed(&entry.records[..entry.records.partition_point(|(trial, _)| *trial <= trials)])
        / speed(&entry.records)
}

pub fn progress(survey: &Survey) -> Option<Sketch> {
    let searched: Vec<&Entry> = survey.entries.iter().filter(|entry| !entry.records.is_empty()).collect();
    let longest = searched.iter().map(|entry| entry.searched).max().filter(|longest| *longest > 1)?;
    let mean = |trials: usize| searched.iter().map(|entry| reached(entry, trials)).sum::<f64>() / searched.len() as f64;
    let moments = (0..=STEPS).map(|step| (longest as f64).powf(f64::from(step) / f64::from(STEPS)));
    let steps = moments.map(|trials| (trials, mean(trials as usize)));
    let mut series = vec![Series::new(
        format!("mean of {}", count(searched.len(), "problem")),
        Pen::line(Ink::BLUE, Line::Thick),
        steps,
    )];
    for (place, entry) in spread(&searched, MAX_LINES).into_iter().enumerate() {
        let corners = entry
            .records
            .iter()
            .flat_map(|(trial, _)| [trial - 1, *trial].map(|seen| (*trial as f64, reached(entry, seen))));
        let line = corners.skip(1).chain([(entry.searched as f64, 100.0)]);
        series.push(Series::new(if place == 0 { "one problem" } else { "" }, Pen::line(Ink::FAINT, Line::Thin), line));
    }
    let [trials, shares] = Series::extent(&series);
    let (x, y) = (Axis::doubling("trials of the problem", trials), Axis::percent("best so far, % of the best", shares));
    Some(Sketch {
        name: "progress".to_owned(),
        title: "The search's progress".to_owned(),
        body: Body::Plot(Box::new(Plot { x, y, series })),
        caption: "A search starts from the default and from the winners of similar problems. Lines that still rise at \
                  their end say that a longer sweep would pay.",
    })
}

pub fn knobs(survey: &Survey) -> impl Iterator<Item = Sketch> {
    survey.effects.iter().filter_map(|(family, effects)| {
        let has_won = survey.entries.iter().any(|entry| entry.is_won_by(family));
        let bar = |(name, value): (&str, f64)| Bar { name: name.to_owned(), value, figure: percent(value) };
        let bars: Vec<Bar> = effects.shares().into_iter().take(MAX_KNOBS).map(bar).collect();
        (has_won && effects.trials >= LEAST_TRIALS && !bars.is_empty()).then(|| Sketch {
            name: format!("knobs {family}"),
            title: format!("Knobs that mattered: {family}, {}", count(effects.trials, "trial")),
            body: Body::Bars(Bars { bars }),
            caption: "The share of the variance in speed, within each problem, that one knob explains by itself. \
                      Knobs that were changed together share the credit, so the sum can pass 100%.",
        })
    })
}

pub fn failures(survey: &Survey) -> Option<Sketch> {
    let causes = [
        (Fault::Build, "did not build"),
        (Fault::Launch, "refused by the driver"),
        (Fault::Wrong, "wrong answer"),
        (Fault::Crash, "crashed"),
        (Fault::Timeout, "timed out"),
        (Fault::Slow, "too slow to run"),
    ];
    let bar = |(fault, name): (Fault, &str)| {
        let number = survey.failures.get(&fault).copied().unwrap_or(0);
        Bar { name: name.to_owned(), value: number as f64, figure: number.to_string() }
    };
    let failed: usize = survey.failures.values().sum();
    (survey.trials > 0).then(|| Sketch {
        name: "failures".to_owned(),
        title: format!("Failed candidates: {failed} of {}", count(survey.trials, "trial")),
        body: Body::Bars(Bars { bars: causes.map(bar).into() }),
        caption: "None of these can win. One that was too slow would have taken more than its share of the budget, \
                  and was never started.",
    })
}
