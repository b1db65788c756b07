//! GFLOPS against size, and against another library.

use std::collections::BTreeSet;

use super::{Sketch, shapes, spread};
use crate::cli::format::times;
use crate::cli::report::draw::{Axis, Bar, Bars, Body, Ink, Line, Marker, Pen, Plot, Point, Series};
use crate::cli::report::headline::Headline;
use crate::cli::report::results::Entry;
use crate::types::stats::Speed;

const MAX_BARS: usize = 30;

const CURVES: &str = "Whiskers are the 95% intervals that outgrow their markers. The sweep timed the winner, the \
                      default and the presets. Bench timed gemm-tune in turns with any other libraries.";
const POINTS: &str = "Each column of markers is one problem, with its 95% intervals. The table of winners names them.";

/// Only squares of one layout lie on a curve, and only two or more.
fn split<'a>(entries: &[&'a Entry]) -> (Vec<&'a Entry>, Vec<&'a Entry>) {
    match entries.iter().partition::<Vec<&Entry>, _>(|entry| shapes::is_plain_square(&entry.op)) {
        (squares, _) if squares.len() < 2 => (Vec::new(), entries.to_vec()),
        both => both,
    }
}

pub fn squares(kind: &str, entries: &[&Entry]) -> Option<Sketch> {
    let series = series(&split(entries).0)?;
    let [sizes, speeds] = Series::extent(&series);
    let plot = Plot { x: Axis::doubling("m = n = k", sizes), y: Axis::linear("GFLOPS", speeds), series };
    let (name, title) = (format!("speed {kind}"), format!("GEMM speed by size: squares in {kind}"));
    Some(Sketch { name, title, body: Body::Plot(Box::new(plot)), caption: CURVES })
}

pub fn others(kind: &str, entries: &[&Entry]) -> Option<Sketch> {
    let (squares, others) = split(entries);
    let mut series = series(&others)?;
    series.iter_mut().for_each(|series| series.pen.line = Line::None);
    let [sizes, speeds] = Series::extent(&series);
    let plot = Plot {
        x: Axis::doubling("side of a square of equal work", sizes),
        y: Axis::logarithmic("GFLOPS", speeds),
        series,
    };
    let subject = if others.iter().all(|entry| entry.op.gemm_sizes().is_some()) { "GEMM speed" } else { "Speed" };
    let title = format!("{subject} by size: {} shapes in {kind}", if squares.is_empty() { "all" } else { "other" });
    Some(Sketch { name: format!("shapes {kind}"), title, body: Body::Plot(Box::new(plot)), caption: POINTS })
}

fn series(entries: &[&Entry]) -> Option<Vec<Series>> {
    let of = |name: &str, pen: Pen, speed: &dyn Fn(&Entry) -> Option<Speed>| {
        let point = |entry: &&Entry| {
            speed(entry).map(|speed| Point { x: shapes::side(&entry.op), y: speed.median, interval: speed.interval })
        };
        Series::new(name, pen, entries.iter().filter_map(point))
    };
    let mut all = vec![
        of("winner", Pen::marked(Ink::BLUE, Line::Thick, Marker::CIRCLE), &|entry| Some(entry.winner()?.speed)),
        of("gemm-tune in bench", Pen::marked(Ink::SKY, Line::Thin, Marker::CIRCLE).hollow(), &|entry| {
            Some(entry.benched()?.speed)
        }),
        of("default", Pen::marked(Ink::TEXT, Line::Dashed, Marker::SQUARE).hollow(), &|entry| entry.default),
    ];
    let libraries: BTreeSet<&str> = entries.iter().flat_map(|entry| entry.rivals().into_keys()).collect();
    for (number, (library, ink)) in
        libraries.into_iter().rev().zip([Ink::ORANGE, Ink::PURPLE, Ink::RUST].into_iter().cycle()).enumerate()
    {
        let pen = Pen::marked(ink, Line::Thick, Marker::number(1 + number));
        all.push(of(library, pen, &|entry| Some(entry.rivals().get(library)?.speed)));
    }
    for (number, (preset, _)) in entries.first()?.op.presets().enumerate() {
        let pen = Pen::marked(Ink::FAINT, Line::Thin, Marker::number(1 + number));
        all.push(of(preset, pen, &|entry| entry.presets.get(preset).copied()));
    }
    Some(all)
}

pub fn against_rival(kind: &str, entries: &[&Entry]) -> Option<Sketch> {
    let (library, _) = *Headline::of(entries)?.rivals.first()?;
    let mut ratios: Vec<(String, f64)> =
        entries.iter().filter_map(|entry| Some((entry.shape(), entry.rivals().get(library)?.ratio?))).collect();
    ratios.sort_by(|one, other| other.1.total_cmp(&one.1));
    let bar = |(name, ratio): (String, f64)| Bar { name, value: ratio.ln(), figure: times(ratio) };
    Some(Sketch {
        name: format!("against {kind}"),
        title: format!("gemm-tune's speed over {library}'s, in {kind}"),
        body: Body::Bars(Bars { bars: spread(&ratios, MAX_BARS).into_iter().map(bar).collect() }),
        caption: match ratios.len() {
            ..=MAX_BARS => "To the right of the line, gemm-tune is faster. Both were timed in turns, in one run.",
            _ => "To the right of the line, gemm-tune is faster. These are spread evenly from best to worst.",
        },
    })
}
