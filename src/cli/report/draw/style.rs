//! How a series looks. Every series has its own marker or dash pattern, so a chart can be read without colour.

use plotters::style::RGBColor;

/// A colour, for a light and a dark page. The hues follow Okabe and Ito's for the colour-blind, with no green.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour {
    name: &'static str,
    light: u32,
    dark: u32,
}

impl Colour {
    pub const BACKGROUND: Self = Self { name: "background", light: 0xFFFFFF, dark: 0x161B22 };
    pub const GRID: Self = Self { name: "grid", light: 0xE3E6EA, dark: 0x30363D };
    pub const FAINT: Self = Self { name: "faint", light: 0x9AA1AA, dark: 0x7D8590 };
    pub const MUTED: Self = Self { name: "muted", light: 0x59626D, dark: 0xA5AEB8 };
    pub const TEXT: Self = Self { name: "text", light: 0x1B1F24, dark: 0xE6EDF3 };
    pub const BLUE: Self = Self { name: "blue", light: 0x0072B2, dark: 0x4DA8F0 };
    pub const SKY: Self = Self { name: "sky", light: 0x56B4E9, dark: 0xA9DAF7 };
    pub const ORANGE: Self = Self { name: "orange", light: 0xE69F00, dark: 0xF2B635 };
    pub const PURPLE: Self = Self { name: "purple", light: 0xB85C94, dark: 0xDD93BC };
    pub const RUST: Self = Self { name: "rust", light: 0xB54A00, dark: 0xF08442 };

    const ALL: [Self; 10] = [
        Self::BACKGROUND,
        Self::GRID,
        Self::FAINT,
        Self::MUTED,
        Self::TEXT,
        Self::BLUE,
        Self::SKY,
        Self::ORANGE,
        Self::PURPLE,
        Self::RUST,
    ];

    /// CSS that defines a variable for each colour, and uses those in place of the light colours that the SVG has.
    pub fn style_sheet() -> String {
        let variables = |pick: fn(&Self) -> u32| {
            Self::ALL.map(|colour| format!("--{}:#{:06X};", colour.name, pick(&colour))).concat()
        };
        let repaint = Self::ALL.map(|Self { name, light, .. }| {
            ["fill", "stroke"].map(|part| format!("svg [{part}=\"#{light:06X}\"]{{{part}:var(--{name})}}\n")).concat()
        });
        let (light, dark) = (variables(|colour| colour.light), variables(|colour| colour.dark));
        let root = format!(":root{{{light}}}\n@media screen and (prefers-color-scheme:dark){{:root{{{dark}}}}}\n");
        root + &repaint.concat()
    }

    pub(super) fn rgb(self) -> RGBColor {
        let [_, red, green, blue] = self.light.to_be_bytes();
        RGBColor(red, green, blue)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    None,
    Thin,
    Thick,
    Dashed,
}

/// A regular polygon: its number of corners, and its rotation from pointing up, in halves of the angle between corners.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker(u32, f64);

impl Marker {
    pub const CIRCLE: Self = Self(12, 0.0);
    pub const SQUARE: Self = Self(4, 1.0);

    /// The marker of the series with this number. There are eight shapes that can be told apart.
    pub fn number(number: usize) -> Self {
        let (up, down, left, right) = (Self(3, 0.0), Self(3, 1.0), Self(3, 0.5), Self(3, 1.5));
        let (diamond, pentagon) = (Self(4, 0.0), Self(5, 0.0));
        [Self::CIRCLE, up, diamond, down, Self::SQUARE, left, right, pentagon][number % 8]
    }

    /// The corners around a point, such that the marker is about as large as a circle of this radius.
    pub(super) fn corners(self, [x, y]: [f64; 2], radius: f64) -> impl Iterator<Item = [f64; 2]> {
        let Self(count, turn) = self;
        let step = std::f64::consts::TAU / f64::from(count);
        let reach = radius * (step / step.sin()).powf(0.4);
        (0..count).map(move |corner| {
            let (sin, cos) = ((f64::from(corner) + turn / 2.0) * step).sin_cos();
            [x + reach * sin, y - reach * cos]
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pen {
    pub colour: Colour,
    pub line: Line,
    pub marker: Option<Marker>,
    pub hollow: bool,
}

impl Pen {
    pub fn line(colour: Colour, line: Line) -> Self {
        Self { colour, line, marker: None, hollow: false }
    }

    pub fn marked(colour: Colour, line: Line, marker: Marker) -> Self {
        Self { marker: Some(marker), ..Self::line(colour, line) }
    }

    /// Markers alone, for the series with this number.
    pub fn number(number: usize) -> Self {
        let colours =
            [Colour::BLUE, Colour::ORANGE, Colour::PURPLE, Colour::TEXT, Colour::SKY, Colour::RUST, Colour::FAINT];
        Self::marked(colours[number % colours.len()], Line::None, Marker::number(number))
    }

    #[must_use]
    pub fn hollow(self) -> Self {
        Self { hollow: true, ..self }
    }
}
