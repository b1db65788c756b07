//! Charts as plain data, and their drawing with plotters. Lengths are in points, of which a chart is [`WIDTH`] wide.
//! That is narrow, so that its text can be read on a phone.

mod axis;
mod bars;
mod canvas;
mod plot;
mod style;

pub use axis::Axis;
pub use bars::Bar;
use canvas::{Canvas, Drawn, Font, PIXELS};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{RgbImage, imageops};
use maud::{Markup, html};
use plot::Plot;
pub use plot::{Point, Series};
use plotters::prelude::{BitMapBackend, DrawingBackend, IntoDrawingArea, SVGBackend};
use plotters::style::text_anchor::HPos;
pub use style::{Colour, Line, Marker, Pen};

use crate::error::{Error, Result};

const WIDTH: f64 = 440.0;
const MARGIN: f64 = 10.0;
const HEADER: f64 = 52.0;

/// plotters leaves edges jagged, so a PNG is drawn this many times too large, and shrunk.
const OVERSAMPLING: u32 = 2;

/// In a PNG, plotters centres text by a box that lies this far below its letters.
const BITMAP_TEXT_RISE: f64 = 2.2;

pub struct Chart {
    pub title: String,
    pub subtitle: String,
    pub body: Body,
}

pub enum Body {
    Plot(Box<Plot>),
    Bars(Vec<Bar>),
}

impl Body {
    pub fn plot(x: Axis, y: Axis, series: Vec<Series>) -> Self {
        Self::Plot(Box::new(Plot { x, y, series }))
    }
}

impl Chart {
    /// SVG for use inside HTML, with a tooltip for each point.
    pub fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        let tooltips =
            self.draw(SVGBackend::with_string(&mut svg, self.size()), 0.0).map_err(|cause| self.failed(cause))?;
        // plotters cannot write a <title>, so the tooltips go last, on top of all that it drew.
        let svg = svg.replacen("</svg>", &(tooltips.into_string() + "</svg>"), 1);
        // Inside HTML, SVG needs no namespace. A page with no URL in it can be seen to fetch nothing.
        Ok(svg.replacen(r#" xmlns="http://www.w3.org/2000/svg""#, "", 1))
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.size();
        let (mut large, mut file) = (RgbImage::new(width, height), Vec::new());
        self.draw(BitMapBackend::with_buffer(&mut large, (width, height)), BITMAP_TEXT_RISE)
            .map_err(|cause| self.failed(cause))?;
        let picture = imageops::thumbnail(&large, width / OVERSAMPLING, height / OVERSAMPLING);
        let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Default, FilterType::Up);
        picture.write_with_encoder(encoder).map_err(|cause| self.failed(cause))?;
        Ok(file)
    }

    fn size(&self) -> (u32, u32) {
        let body = match &self.body {
            Body::Plot(plot) => plot.height(),
            Body::Bars(bars) => bars::height(bars),
        };
        [WIDTH, HEADER + body + MARGIN].map(|points| ((points * PIXELS) as u32).next_multiple_of(OVERSAMPLING)).into()
    }

    /// Returns the tooltips, as SVG elements. Bars have none, since each is labelled.
    fn draw<B: DrawingBackend>(&self, backend: B, text_rise: f64) -> Drawn<B, Markup> {
        let canvas = Canvas { area: backend.into_drawing_area(), text_rise };
        canvas.area.fill(&Colour::BACKGROUND.rgb())?;
        for (text, font, y) in [(&self.title, Font::TITLE, 18.0), (&self.subtitle, Font::MUTED, 36.0)] {
            canvas.text(&font.fit(text, WIDTH - 2.0 * MARGIN), font, HPos::Left, [MARGIN, y])?;
        }
        let tooltips = match &self.body {
            Body::Plot(plot) => plot.draw(&canvas)?,
            Body::Bars(bars) => bars::draw(bars, &canvas).map(|()| html! {})?,
        };
        canvas.area.present().map(|()| tooltips)
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Environment(format!("cannot draw the chart {:?}: {cause}", self.title))
    }
}
