//! Each problem's speed, under what the device's peaks allow.

use super::Sketch;
use crate::cli::format::grouped;
use crate::cli::report::draw::{Axis, Body, Ink, Line, Pen, Plot, Series};
use crate::cli::report::results::Entry;
use crate::ops::Unit;
use crate::ops::roofline::{Peaks, intensity};

pub fn roofline(kind: &str, entries: &[&Entry], peaks: &Peaks) -> Option<Sketch> {
    let (bandwidth, roof) = (*peaks.0.get(&Unit::Memory)?, peaks.arithmetic(&entries.first()?.op)?);
    let ridge = roof.gflops / bandwidth;
    let points: Vec<(f64, f64)> =
        entries.iter().filter_map(|entry| Some((intensity(&entry.op), entry.speed()?))).collect();
    let x = Axis::logarithmic("operations per byte", points.iter().map(|(x, _)| *x).chain([ridge / 4.0, ridge * 4.0]));
    let [left, right] = x.ends();
    let series = vec![
        Series::new("gemm-tune", Pen::number(0), points),
        Series::new(
            format!("memory: {} GB/s", grouped(bandwidth)),
            Pen::line(Ink::TEXT, Line::Dashed),
            [(left, left * bandwidth), (ridge, roof.gflops)],
        ),
        Series::new(
            format!("arithmetic: {} GFLOPS", grouped(roof.gflops)),
            Pen::line(Ink::TEXT, Line::Thick),
            [(ridge, roof.gflops), (right, roof.gflops)],
        ),
    ];
    let [_, speeds] = Series::extent(&series);
    Some(Sketch {
        name: format!("roofline {kind}"),
        title: format!("Roofline in {kind}"),
        body: Body::Plot(Box::new(Plot { x, y: Axis::logarithmic("GFLOPS", speeds), series })),
        caption: "Both peaks were measured on this device. Bytes count each operand once. Operands that stay in a \
                  cache can lift a problem above the slope, and the cost of a launch keeps small ones far below.",
    })
}
