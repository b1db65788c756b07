//! Points and lines between two axes, with a legend below.

use maud::{Markup, html};
use plotters::prelude::{ChartBuilder, Color, DrawingBackend};
use plotters::style::text_anchor::HPos;

use super::canvas::{Canvas, Drawn, Font, PIXELS, pixels};
use super::{Axis, Colour, HEADER, Line, MARGIN, Pen, WIDTH};

/// The heights of the plotting area, and of the labels below it.
const AREA: f64 = 215.0;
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
    pub name: String,
    pub in_legend: bool,
    pub pen: Pen,
    pub points: Vec<Point>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The confidence interval of y.
    pub interval: Option<[f64; 2]>,
    /// The point's problem and value, which its tooltip shows after the name of the series.
    pub label: String,
}

impl Point {
    pub fn new(x: f64, y: f64, label: String) -> Self {
        Self { x, y, interval: None, label }
    }
}

impl Series {
    pub fn new(name: impl ToString, pen: Pen, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.to_string(), in_legend: true, pen, points: points.into_iter().collect() }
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
        AREA + LABELS + self.legend().last().map_or(0.0, |(_, _, [_, y])| y + ROW / 2.0)
    }

    /// Returns the tooltips of the points that it drew, as SVG elements.
    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>) -> Drawn<B, Markup> {
        let (below, _) = canvas.area.split_vertically(pixels(HEADER + AREA + LABELS));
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
            .bold_line_style(Colour::GRID.rgb().stroke_width(pixels(0.8) as u32))
            .axis_style(Colour::FAINT.rgb().stroke_width(pixels(0.8) as u32))
            .set_all_tick_mark_size(pixels(3.0))
            .label_style(Font::MUTED.style())
            .y_label_offset(pixels(canvas.text_rise))
            .y_desc(&self.y.label)
            .draw()?;
        let centre = [(WIDTH + widest + 18.0) / 2.0, HEADER + AREA + LABELS - 9.0];
        canvas.text(&self.x.label, Font::MUTED, HPos::Center, centre)?;

        let place =
            |x: f64, y: f64| <[i32; 2]>::from(chart.backend_coord(&(x, y))).map(|pixel| f64::from(pixel) / PIXELS);
        let mut layers: Vec<&Series> = self.series.iter().rev().collect();
        layers.sort_by_key(|series| !series.pen.hollow);
        let mut tooltips = Vec::new();
        for Series { name, pen, points, .. } in layers {
            let shown: Vec<&Point> = points.iter().step_by(points.len().div_ceil(MAX_POINTS).max(1)).collect();
            canvas.line(
                pen.colour,
                pen.line,
                &shown.iter().map(|point| place(point.x, point.y)).collect::<Vec<_>>(),
            )?;
            for Point { x, y, interval, label } in shown {
                interval.iter().try_for_each(|ends| error_bar(canvas, pen.colour, ends.map(|end| place(*x, end))))?;
                canvas.marker(*pen, place(*x, *y))?;
                tooltips.push(tooltip(*pen, place(*x, *y), &format!("{name}: {label}")));
            }
        }
        for (pen, name, [x, y]) in self.legend() {
            let y = y + HEADER + AREA + LABELS;
            canvas.line(pen.colour, pen.line, &[[x, y], [x + SAMPLE, y]])?;
            canvas.marker(pen, [x + SAMPLE / 2.0, y])?;
            canvas.text(&name, Font::PLAIN, HPos::Left, [x + SAMPLE + GAPS[0], y])?;
        }
        Ok(html! { @for tooltip in tooltips { (tooltip) } })
    }

    /// The names, and where each starts as they flow into rows.
    fn legend(&self) -> impl Iterator<Item = (Pen, String, [f64; 2])> {
        let named = self.series.iter().filter(|series| series.in_legend && !series.points.is_empty());
        named.scan([MARGIN, ROW / 2.0 + 4.0], |next, series| {
            let name = Font::PLAIN.fit(&series.name, WIDTH - 2.0 * MARGIN - SAMPLE - GAPS[0]);
            let width = SAMPLE + GAPS[0] + Font::PLAIN.width(&name);
            let at = if next[0] + width > WIDTH - MARGIN { [MARGIN, next[1] + ROW] } else { *next };
            *next = [at[0] + width + GAPS[1], at[1]];
            Some((series.pen, name, at))
        })
    }
}

/// An invisible disc over a point, whose `<title>` a browser shows on hover. maud escapes the text.
fn tooltip(pen: Pen, at: [f64; 2], text: &str) -> Markup {
    // A hollow marker lies under the others, so its disc is larger, and can still be reached around theirs.
    let ([x, y], radius) = (at.map(pixels), pixels(if pen.hollow { 7.0 } else { 4.0 }));
    html! { circle cx=(x) cy=(y) r=(radius) fill="transparent" { title { (text) } } "\n" }
}

/// Draws an error bar, unless the point's marker would cover it.
fn error_bar<B: DrawingBackend>(canvas: &Canvas<B>, colour: Colour, ends: [[f64; 2]; 2]) -> Drawn<B> {
    if (ends[0][1] - ends[1][1]).abs() < 4.0 {
        return Ok(());
    }
    canvas.line(colour, Line::Thin, &ends)?;
    ends.into_iter().try_for_each(|[x, y]| canvas.line(colour, Line::Thin, &[[x - 3.0, y], [x + 3.0, y]]))
}
