//! Points and lines between two axes, with a legend below.

use plotters::prelude::{ChartBuilder, Color, DrawingBackend};

use super::canvas::{Anchor, Canvas, Drawn, Font, PIXELS, pixels};
use super::{Axis, HEADER, Ink, Line, MARGIN, Pen, WIDTH};

/// The height of the axes' part, and that of its labels below.
const FIELD: f64 = 215.0;
const LABELS: f64 = 40.0;

/// In the legend: a row's height, a sample's width, and the gaps after a sample and after a name.
const ROW: f64 = 18.0;
const SAMPLE: f64 = 22.0;
const GAPS: [f64; 2] = [5.0, 9.0];

/// More of a series' points would only hide each other, and swell the page.
const MAX_POINTS: usize = 300;

pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    /// In the legend's order. The first is drawn on top, and those with hollow markers below all others.
    pub series: Vec<Series>,
}

pub struct Series {
    /// One with no name is not in the legend.
    pub name: String,
    pub pen: Pen,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// Of y.
    pub interval: Option<[f64; 2]>,
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, interval: None }
    }
}

impl Series {
    pub fn new(name: impl ToString, pen: Pen, points: impl IntoIterator<Item = impl Into<Point>>) -> Self {
        Self { name: name.to_string(), pen, points: points.into_iter().map(Into::into).collect() }
    }

    /// Every x, and every y with the ends of its interval.
    pub fn extent(all: &[Self]) -> [Vec<f64>; 2] {
        let points = || all.iter().flat_map(|series| &series.points);
        [
            points().map(|point| point.x).collect(),
            points().flat_map(|point| point.interval.unwrap_or([point.y; 2])).collect(),
        ]
    }
}

impl Plot {
    pub(super) fn height(&self) -> f64 {
        FIELD + LABELS + self.legend().last().map_or(0.0, |(_, _, [_, y])| y + ROW / 2.0)
    }

    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>) -> Drawn<B> {
        let (below, _) = canvas.area.split_vertically(pixels(HEADER + FIELD + LABELS));
        let widest = self.y.labels().map(|label| Font::MUTED.width(&label)).fold(0.0, f64::max);
        let mut chart = ChartBuilder::on(&below)
            .margin_top(pixels(HEADER + 2.0))
            .margin_left(pixels(MARGIN))
            .margin_right(pixels(MARGIN + 6.0))
            .x_label_area_size(pixels(LABELS - 4.0))
            .y_label_area_size(pixels(widest + 24.0))
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .bold_line_style(Ink::GRID.rgb().stroke_width(pixels(0.8) as u32))
            .axis_style(Ink::FAINT.rgb().stroke_width(pixels(0.8) as u32))
            .set_all_tick_mark_size(pixels(3.0))
            .label_style(Font::MUTED.style())
            .y_label_offset(pixels(canvas.text_rise))
            .y_desc(&self.y.label)
            .draw()?;
        canvas.text(
            &self.x.label,
            Font::MUTED,
            Anchor::Middle,
            [(WIDTH + widest + 18.0) / 2.0, HEADER + FIELD + LABELS - 9.0],
        )?;

        let place =
            |x: f64, y: f64| <[i32; 2]>::from(chart.backend_coord(&(x, y))).map(|pixel| f64::from(pixel) / PIXELS);
        let mut layers: Vec<&Series> = self.series.iter().rev().collect();
        layers.sort_by_key(|series| !series.pen.hollow);
        for Series { pen, points, .. } in layers {
            let shown: Vec<&Point> = points.iter().step_by(points.len().div_ceil(MAX_POINTS).max(1)).collect();
            canvas.line(pen.ink, pen.line, &shown.iter().map(|point| place(point.x, point.y)).collect::<Vec<_>>())?;
            for Point { x, y, interval } in shown {
                interval.iter().try_for_each(|ends| whisker(canvas, pen.ink, ends.map(|end| place(*x, end))))?;
                canvas.marker(*pen, place(*x, *y))?;
            }
        }
        for (pen, name, [x, y]) in self.legend() {
            let y = y + HEADER + FIELD + LABELS;
            canvas.line(pen.ink, pen.line, &[[x, y], [x + SAMPLE, y]])?;
            canvas.marker(pen, [x + SAMPLE / 2.0, y])?;
            canvas.text(&name, Font::PLAIN, Anchor::Left, [x + SAMPLE + GAPS[0], y])?;
        }
        Ok(())
    }

    /// The names, and where each starts as they flow into rows.
    fn legend(&self) -> impl Iterator<Item = (Pen, String, [f64; 2])> {
        let named = self.series.iter().filter(|series| !series.name.is_empty() && !series.points.is_empty());
        named.scan([MARGIN, ROW / 2.0 + 4.0], |next, series| {
            let name = Font::PLAIN.fit(&series.name, WIDTH - 2.0 * MARGIN - SAMPLE - GAPS[0]);
            let width = SAMPLE + GAPS[0] + Font::PLAIN.width(&name);
            let at = if next[0] + width > WIDTH - MARGIN { [MARGIN, next[1] + ROW] } else { *next };
            *next = [at[0] + width + GAPS[1], at[1]];
            Some((series.pen, name, at))
        })
    }
}

/// One that its marker would cover is left out.
fn whisker<B: DrawingBackend>(canvas: &Canvas<B>, ink: Ink, ends: [[f64; 2]; 2]) -> Drawn<B> {
    if (ends[0][1] - ends[1][1]).abs() < 4.0 {
        return Ok(());
    }
    canvas.line(ink, Line::Thin, &ends)?;
    ends.into_iter().try_for_each(|[x, y]| canvas.line(ink, Line::Thin, &[[x - 3.0, y], [x + 3.0, y]]))
}
