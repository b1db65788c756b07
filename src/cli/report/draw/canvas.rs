//! Text, lines and markers on any backend of plotters, placed in points.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::register_font;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Colour, Line, Pen};

/// Pixels per point. plotters rounds every position to a whole pixel, so pixels are made small.
pub const PIXELS: f64 = 5.0;

const FAMILY: &str = "sans-serif";

/// The size that plotters must be given for an em of one pixel.
const SIZE_OF_EM: f64 = 1.24;

pub type Drawn<B, T = ()> = Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

#[derive(Clone, Copy)]
pub struct Font {
    em: f64,
    weight: FontStyle,
    colour: Colour,
}

impl Font {
    pub const TITLE: Self = Self { em: 14.0, weight: FontStyle::Bold, colour: Colour::TEXT };
    pub const PLAIN: Self = Self { em: 12.3, weight: FontStyle::Normal, colour: Colour::TEXT };
    pub const MUTED: Self = Self { colour: Colour::MUTED, ..Self::PLAIN };

    pub fn style(self) -> TextStyle<'static> {
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| {
            // If a font cannot be read, drawing fails with an error.
            let _ = register_font(FAMILY, FontStyle::Normal, dejavu::sans_condensed::regular());
            let _ = register_font(FAMILY, FontStyle::Bold, dejavu::sans_condensed::bold());
        });
        FontDesc::new(FAMILY.into(), self.em * PIXELS * SIZE_OF_EM, self.weight).color(&self.colour.rgb())
    }

    /// The text's width, with room for a browser's font, which may be wider than ours.
    pub fn width(self, text: &str) -> f64 {
        1.05 * self.style().font.box_size(text).map_or(0.0, |(width, _)| f64::from(width) / PIXELS)
    }

    /// The text, or as much of its start as fits.
    pub fn fit(self, text: &str, width: f64) -> String {
        let starts = (1..=text.chars().count().min(120)).rev().map(|length| format!("{text:.length$}…"));
        [text.to_owned()].into_iter().chain(starts).find(|text| self.width(text) <= width).unwrap_or_default()
    }
}

pub struct Canvas<B: DrawingBackend> {
    pub area: DrawingArea<B, Shift>,
    /// How far the backend sets text above the line that it should be centred on.
    pub text_rise: f64,
}

pub fn pixels(points: f64) -> i32 {
    (points * PIXELS).round() as i32
}

fn pixel(point: [f64; 2]) -> (i32, i32) {
    point.map(pixels).into()
}

impl<B: DrawingBackend> Canvas<B> {
    pub fn text(&self, text: &str, font: Font, anchor: HPos, [x, y]: [f64; 2]) -> Drawn<B> {
        self.area.draw_text(text, &font.style().pos(Pos::new(anchor, VPos::Center)), pixel([x, y + self.text_rise]))
    }

    pub fn rectangle(&self, colour: Colour, corners: [[f64; 2]; 2]) -> Drawn<B> {
        self.area.draw(&Rectangle::new(corners.map(pixel), colour.rgb().filled()))
    }

    pub fn line(&self, colour: Colour, line: Line, points: &[[f64; 2]]) -> Drawn<B> {
        let stroke = |width: f64| colour.rgb().stroke_width(pixels(width) as u32);
        let mut path: Vec<(i32, i32)> = points.iter().copied().map(pixel).collect();
        path.dedup();
        match line {
            _ if path.len() < 2 => Ok(()),
            Line::None => Ok(()),
            Line::Thin => self.area.draw(&PathElement::new(path, stroke(1.0))),
            Line::Thick => self.area.draw(&PathElement::new(path, stroke(2.0))),
            Line::Dashed => self.area.draw(&DashedPathElement::new(path, pixels(5.0), pixels(3.0), stroke(1.4))),
        }
    }

    pub fn marker(&self, pen: Pen, at: [f64; 2]) -> Drawn<B> {
        let Some(marker) = pen.marker else { return Ok(()) };
        let shape = |colour: Colour, radius: f64| {
            Polygon::new(marker.corners(at, radius).map(pixel).collect::<Vec<_>>(), colour.rgb())
        };
        if !pen.hollow {
            return self.area.draw(&shape(pen.colour, 3.4));
        }
        // Larger, so that it shows around another marker at the same point.
        self.area.draw(&shape(pen.colour, 5.4))?;
        self.area.draw(&shape(Colour::BACKGROUND, 4.3))
    }
}
