//! Where a problem lies among shapes, and the map of which family wins there.

use super::Sketch;
use crate::ops::Op;
use crate::ops::gemm::Gemm;
use crate::report::draw::{Axis, Body, Pen, Plot, Series};
use crate::report::survey::Entry;

/// The side of the square product that has as many terms.
pub fn side(Op::Gemm(gemm): &Op) -> f64 {
    gemm.sizes().into_iter().chain([gemm.batch()]).map(|size| size as f64).product::<f64>().cbrt()
}

pub fn is_plain_square(Op::Gemm(gemm): &Op) -> bool {
    *gemm == Gemm::dense([gemm.sizes()[0]; 3], [false; 2], 1, gemm.math()) && gemm.math().conjugates == [false; 2]
}

/// The shorter side of C, which decides the tile.
fn narrowness(Op::Gemm(gemm): &Op) -> f64 {
    gemm.sizes()[0].min(gemm.sizes()[1]) as f64
}

pub fn families(kind: &str, entries: &[&Entry]) -> Option<Sketch> {
    let of = |(number, name): (usize, &str)| {
        let points: Vec<_> = entries
            .iter()
            .filter(|entry| entry.is_won_by(name))
            .map(|entry| (side(&entry.op), narrowness(&entry.op)))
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
