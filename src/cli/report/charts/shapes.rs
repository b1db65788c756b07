//! Where a problem lies among shapes, and the map of which family wins there.

use super::Sketch;
use crate::cli::report::draw::{Axis, Body, Pen, Plot, Series};
use crate::cli::report::results::Entry;
use crate::ops::Op;
use crate::ops::gemm::Gemm;

/// The side of the square product that has as many terms.
pub fn side(op: &Op) -> f64 {
    op.gemm_sizes().map_or(op.flops() / 2.0, |sizes| sizes.iter().map(|&size| size as f64).product()).cbrt()
}

pub fn is_plain_square(op: &Op) -> bool {
    let Op::Gemm(gemm) = op else { return false };
    *gemm == Gemm::dense([gemm.sizes()[0]; 3], [false; 2], 1, gemm.math()) && gemm.math().conjugates == [false; 2]
}

/// The shorter side of C, which decides the tile.
fn narrowness(op: &Op) -> Option<f64> {
    op.gemm_sizes().map(|[m, n, ..]| m.min(n) as f64)
}

pub fn families(kind: &str, entries: &[&Entry]) -> Option<Sketch> {
    let of = |(number, name): (usize, &str)| {
        let points: Vec<_> = entries
            .iter()
            .filter(|entry| entry.is_won_by(name))
            .filter_map(|entry| Some((side(&entry.op), narrowness(&entry.op)?)))
            .collect();
        (!points.is_empty()).then(|| Series::new(format!("{name} ({})", points.len()), Pen::number(number), points))
    };
    let series: Vec<Series> =
        entries.first()?.op.families().iter().map(|family| family.name).enumerate().filter_map(of).collect();
    let [sizes, sides] = Series::extent(&series);
    let (x, y) = (Axis::doubling("side of a square of equal work", sizes), Axis::doubling("shorter side of C", sides));
    (!series.is_empty()).then(|| Sketch {
        name: format!("families {kind}"),
        title: format!("Which family wins in {kind}"),
        body: Body::Plot(Box::new(Plot { x, y, series })),
        caption: "Each marker is a problem, in the shape of its winner's kernel family. Squares lie on the diagonal, \
                  and products with few rows or columns far below it.",
    })
}
