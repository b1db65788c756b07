//! Horizontal bars that grow from 0 to either side, each labelled with its name and its value.

use plotters::prelude::DrawingBackend;
use plotters::style::text_anchor::HPos;

use super::canvas::{Canvas, Drawn, Font};
use super::{Colour, HEADER, Line, MARGIN, WIDTH};

const ROW: f64 = 18.0;
const THICKNESS: f64 = 11.0;
const GAP: f64 = 6.0;

pub struct Bar {
    pub name: String,
    pub value: f64,
    pub label: String,
}

pub fn height(bars: &[Bar]) -> f64 {
    ROW * bars.len() as f64
}

pub fn draw<B: DrawingBackend>(bars: &[Bar], canvas: &Canvas<B>) -> Drawn<B> {
    let widest = |text: fn(&Bar) -> &str| bars.iter().map(|bar| Font::PLAIN.width(text(bar))).fold(0.0, f64::max);
    let names = widest(|bar| &bar.name).min(WIDTH / 2.0);
    let (left, right) = (MARGIN + names + GAP, WIDTH - MARGIN - widest(|bar| &bar.label) - GAP);
    let values = || bars.iter().map(|bar| bar.value);
    let (least, most) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    let place = |value: f64| left + (right - left) * (value - least) / (most - least).max(f64::MIN_POSITIVE);
    let origin = place(0.0);
    for (row, Bar { name, value, label }) in bars.iter().enumerate() {
        let (y, end) = (HEADER + ROW * (row as f64 + 0.5), place(*value));
        let (colour, from, to) = if end < origin { (Colour::ORANGE, end, origin) } else { (Colour::BLUE, origin, end) };
        canvas.text(&Font::PLAIN.fit(name, names), Font::PLAIN, HPos::Right, [left - GAP, y])?;
        canvas.rectangle(colour, [[from, y - THICKNESS / 2.0], [to, y + THICKNESS / 2.0]])?;
        canvas.text(label, Font::MUTED, HPos::Left, [to + GAP, y])?;
    }
    canvas.line(Colour::FAINT, Line::Thin, &[[origin, HEADER], [origin, HEADER + height(bars)]])
}
