//! Named bars, one below the other, each with its figure.

use plotters::prelude::DrawingBackend;

use super::canvas::{Anchor, Canvas, Drawn, Font};
use super::{HEADER, Ink, Line, MARGIN, WIDTH};

const ROW: f64 = 18.0;
const THICKNESS: f64 = 11.0;
const GAP: f64 = 6.0;

/// They grow from 0, to either side.
pub struct Bars {
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: String,
    pub value: f64,
    pub figure: String,
}

impl Bars {
    pub(super) fn height(&self) -> f64 {
        ROW * self.bars.len() as f64
    }

    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>) -> Drawn<B> {
        let widest =
            |text: fn(&Bar) -> &str| self.bars.iter().map(|bar| Font::PLAIN.width(text(bar))).fold(0.0, f64::max);
        let names = widest(|bar| &bar.name).min(WIDTH / 2.0);
        let (left, right) = (MARGIN + names + GAP, WIDTH - MARGIN - widest(|bar| &bar.figure) - GAP);
        let values = || self.bars.iter().map(|bar| bar.value);
        let (least, most) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
        let place = |value: f64| left + (right - left) * (value - least) / (most - least).max(f64::MIN_POSITIVE);
        let origin = place(0.0);
        for (row, Bar { name, value, figure }) in self.bars.iter().enumerate() {
            let (y, end) = (HEADER + ROW * (row as f64 + 0.5), place(*value));
            let (ink, [from, to]) =
                if end < origin { (Ink::ORANGE, [end, origin]) } else { (Ink::BLUE, [origin, end]) };
            canvas.text(&Font::PLAIN.fit(name, names), Font::PLAIN, Anchor::Right, [left - GAP, y])?;
            canvas.rectangle(ink, [[from, y - THICKNESS / 2.0], [to, y + THICKNESS / 2.0]])?;
            canvas.text(figure, Font::MUTED, Anchor::Left, [to + GAP, y])?;
        }
        canvas.line(Ink::FAINT, Line::Thin, &[[origin, HEADER], [origin, HEADER + self.height()]])
    }
}
