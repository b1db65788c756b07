//! The charts for one kind of problem: speed by size and against a peer, the winning families, and the roofline.

use std::collections::BTreeSet;

use super::{Figure, spread};
use crate::cli::format::{grouped, times};
use crate::cli::report::draw::{Axis, Bar, Body, Colour, Line, Marker, Pen, Point, Series};
use crate::cli::report::results::{Entry, Headline};
use crate::ops::gemm::Gemm;
use crate::ops::roofline::{Peaks, intensity};
use crate::ops::{Op, Unit};
use crate::types::stats::Speed;

const MAX_BARS: usize = 30;

const SIZE_AXIS: &str = "side of a square of equal work";

/// The m = n = k of a square GEMM with as many multiply-adds as `op`.
fn equivalent_size(op: &Op) -> f64 {
    op.gemm_sizes().map_or(op.flops() / 2.0, |sizes| sizes.iter().map(|&size| size as f64).product()).cbrt()
}

fn is_plain_square(op: &Op) -> bool {
    let Op::Gemm(gemm) = op else { return false };
    *gemm == Gemm::dense([gemm.sizes()[0]; 3], [false; 2], 1, gemm.math()) && gemm.math().conjugates == [false; 2]
}

/// Separates the entries that lie on a curve from the others. A curve needs two or more squares of one layout.
fn split<'a>(entries: &[&'a Entry]) -> (Vec<&'a Entry>, Vec<&'a Entry>) {
    match entries.iter().partition::<Vec<&Entry>, _>(|entry| is_plain_square(&entry.op)) {
        (squares, _) if squares.len() < 2 => (Vec::new(), entries.to_vec()),
        both => both,
    }
}

pub fn squares(kind: &str, entries: &[&Entry]) -> Option<Figure> {
    let series = series(&split(entries).0)?;
    let [sizes, speeds] = Series::extent(&series);
    let body = Body::plot(Axis::doubling("m = n = k", sizes), Axis::linear("GFLOPS", speeds), series);
    let caption = "Error bars are 95% intervals, shown where they exceed the marker. The sweep timed the winner, the \
                   default and the presets. Bench timed gemm-tune interleaved with any other libraries.";
    Some(Figure::new(&format!("speed {kind}"), format!("GEMM speed by size: squares in {kind}"), body, caption))
}

pub fn others(kind: &str, entries: &[&Entry]) -> Option<Figure> {
    let (squares, others) = split(entries);
    let mut series = series(&others)?;
    series.iter_mut().for_each(|series| series.pen.line = Line::None);
    let [sizes, speeds] = Series::extent(&series);
    let body = Body::plot(Axis::doubling(SIZE_AXIS, sizes), Axis::logarithmic("GFLOPS", speeds), series);
    let subject = if others.iter().all(|entry| entry.op.gemm_sizes().is_some()) { "GEMM speed" } else { "Speed" };
    let title = format!("{subject} by size: {} shapes in {kind}", if squares.is_empty() { "all" } else { "other" });
    let caption = "Each column of markers is one problem, with 95% intervals. Hover over a marker to see its shape.";
    Some(Figure::new(&format!("shapes {kind}"), title, body, caption))
}

fn speed_point(entry: &Entry, x: f64, gflops: f64) -> Point {
    Point::new(x, gflops, format!("{}, {} GFLOPS", entry.shape(), grouped(gflops)))
}

fn series(entries: &[&Entry]) -> Option<Vec<Series>> {
    let of = |name: &str, pen: Pen, speed: &dyn Fn(&Entry) -> Option<Speed>| {
        let point = |entry: &&Entry| {
            let Speed { median, interval, .. } = speed(entry)?;
            Some(Point { interval, ..speed_point(entry, equivalent_size(&entry.op), median) })
        };
        Series::new(name, pen, entries.iter().filter_map(point))
    };
    let bench_pen = Pen::marked(Colour::SKY, Line::Thin, Marker::CIRCLE).hollow();
    let mut all = vec![
        of("winner", Pen::marked(Colour::BLUE, Line::Thick, Marker::CIRCLE), &|entry| Some(entry.winner()?.speed)),
        of("gemm-tune in bench", bench_pen, &|entry| Some(entry.benched()?.speed)),
        of("default", Pen::marked(Colour::TEXT, Line::Dashed, Marker::SQUARE).hollow(), &|entry| entry.default),
    ];
    let libraries: BTreeSet<&str> = entries.iter().flat_map(|entry| entry.peers().into_keys()).collect();
    for (number, library) in libraries.into_iter().rev().enumerate() {
        let colour = [Colour::ORANGE, Colour::PURPLE, Colour::RUST][number % 3];
        let pen = Pen::marked(colour, Line::Thick, Marker::number(1 + number));
        all.push(of(library, pen, &|entry| Some(entry.peers().get(library)?.speed)));
    }
    for (number, (preset, _)) in entries.first()?.op.presets().enumerate() {
        let pen = Pen::marked(Colour::FAINT, Line::Thin, Marker::number(1 + number));
        all.push(of(preset, pen, &|entry| entry.presets.get(preset).copied()));
    }
    Some(all)
}

pub fn against_peer(kind: &str, entries: &[&Entry]) -> Option<Figure> {
    let (library, _) = *Headline::of(entries)?.peers.first()?;
    let mut ratios: Vec<(String, f64)> =
        entries.iter().filter_map(|entry| Some((entry.shape(), entry.peers().get(library)?.ratio?))).collect();
    ratios.sort_by(|one, other| other.1.total_cmp(&one.1));
    let bar = |(name, ratio): (String, f64)| Bar { name, value: ratio.ln(), label: times(ratio) };
    let body = Body::Bars(spread(&ratios, MAX_BARS).into_iter().map(bar).collect());
    let caption = match ratios.len() {
        ..=MAX_BARS => "To the right of the line, gemm-tune is faster. Both were timed interleaved, in one run.",
        _ => "To the right of the line, gemm-tune is faster. The problems shown are spread evenly from best to worst.",
    };
    let title = format!("gemm-tune's speed over {library}'s, in {kind}");
    Some(Figure::new(&format!("against {kind}"), title, body, caption))
}

/// Which family wins, by the problem's size and by the shorter side of C, which decides the tile.
pub fn families(kind: &str, entries: &[&Entry]) -> Option<Figure> {
    let point = |entry: &&Entry| {
        let side = entry.op.gemm_sizes().map(|[m, n, ..]| m.min(n))?;
        Some(Point::new(equivalent_size(&entry.op), side as f64, format!("{}, shorter side {side}", entry.shape())))
    };
    let of = |(number, name): (usize, &str)| {
        let points: Vec<Point> = entries.iter().filter(|entry| entry.is_won_by(name)).filter_map(point).collect();
        (!points.is_empty()).then(|| Series::new(format!("{name} ({})", points.len()), Pen::number(number), points))
    };
    let series: Vec<Series> =
        entries.first()?.op.competitors().iter().map(|family| family.name).enumerate().filter_map(of).collect();
    let [sizes, sides] = Series::extent(&series);
    let (x, y) = (Axis::doubling(SIZE_AXIS, sizes), Axis::doubling("shorter side of C", sides));
    let (name, title) = (format!("families {kind}"), format!("Which family wins in {kind}"));
    let caption = "Each marker is a problem, and its shape shows the winner's kernel family. Squares lie on the \
                   diagonal, and GEMMs with few rows or columns far below it.";
    (!series.is_empty()).then(|| Figure::new(&name, title, Body::plot(x, y, series), caption))
}

pub fn roofline(kind: &str, entries: &[&Entry], peaks: &Peaks) -> Option<Figure> {
    let (bandwidth, peak) = (*peaks.0.get(&Unit::Memory)?, peaks.arithmetic(&entries.first()?.op)?.gflops);
    let ridge = peak / bandwidth;
    let points: Vec<Point> =
        entries.iter().filter_map(|entry| Some(speed_point(entry, intensity(&entry.op), entry.speed()?))).collect();
    let x = Axis::logarithmic("operations per byte", points.iter().map(|it| it.x).chain([ridge / 4.0, ridge * 4.0]));
    let [left, right] = x.ends();
    let limit = |(x, y)| Point::new(x, y, format!("{} GFLOPS at {} operations per byte", grouped(y), grouped(x)));
    let roof = |name, line, ends: [(f64, f64); 2]| Series::new(name, Pen::line(Colour::TEXT, line), ends.map(limit));
    let series = vec![
        Series::new("gemm-tune", Pen::number(0), points),
        roof(format!("memory: {} GB/s", grouped(bandwidth)), Line::Dashed, [(left, left * bandwidth), (ridge, peak)]),
        roof(format!("arithmetic: {} GFLOPS", grouped(peak)), Line::Thick, [(ridge, peak), (right, peak)]),
    ];
    let [_, speeds] = Series::extent(&series);
    let body = Body::plot(x, Axis::logarithmic("GFLOPS", speeds), series);
    let caption = "Both peaks were measured on this device. Bytes count each operand once. Operands that stay in a \
                   cache can lift a problem above the slope, and the cost of a launch keeps small ones far below.";
    Some(Figure::new(&format!("roofline {kind}"), format!("Roofline in {kind}"), body, caption))
}
