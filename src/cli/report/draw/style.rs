//! How a series looks. Every series has a shape or a dash of its own, so colour is never needed to read a chart.

use plotters::style::RGBColor;

/// A colour, for a light and a dark page. The hues follow Okabe and Ito's for the colour-blind, with no green.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ink {
    name: &'static str,
    light: u32,
    dark: u32,
}

impl Ink {
    pub const PAPER: Self = Self { name: "paper", light: 0xFFFFFF, dark: 0x161B22 };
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
        Self::PAPER,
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

    /// CSS that names each ink as a variable, and repaints a chart's light colours with them.
    pub fn style_sheet() -> String {
        let variables =
            |pick: fn(&Self) -> u32| Self::ALL.map(|ink| format!("--{}:#{:06X};", ink.name, pick(&ink))).concat();
        let repaint = Self::ALL.map(|Self { name, light, .. }| {
            ["fill", "stroke"].map(|part| format!("svg [{part}=\"#{light:06X}\"]{{{part}:var(--{name})}}\n")).concat()
        });
        let (light, dark) = (variables(|ink| ink.light), variables(|ink| ink.dark));
        format!(
            ":root{{{light}}}\n@media screen and (prefers-color-scheme:dark){{:root{{{dark}}}}}\n{}",
            repaint.concat()
        )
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

/// A regular polygon: its corners, and by how many half sides it is turned from pointing up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker(u32, f64);

impl Marker {
    pub const CIRCLE: Self = Self(12, 0.0);
    pub const SQUARE: Self = Self(4, 1.0);

    /// Shapes that can be told apart, in the order in which series take them.
    const ALL: [Self; 8] = [
        Self::CIRCLE,
        Self(3, 0.0),
        Self(4, 0.0),
        Self(3, 1.0),
        Self::SQUARE,
        Self(3, 0.5),
        Self(3, 1.5),
        Self(5, 0.0),
    ];

    pub fn number(number: usize) -> Self {
        Self::ALL[number % Self::ALL.len()]
    }

    /// Its corners around a point, such that it is about as large as a circle of this radius.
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
    pub ink: Ink,
    pub line: Line,
    pub marker: Option<Marker>,
    pub hollow: bool,
}

impl Pen {
    pub fn line(ink: Ink, line: Line) -> Self {
        Self { ink, line, marker: None, hollow: false }
    }

    pub fn marked(ink: Ink, line: Line, marker: Marker) -> Self {
        Self { marker: Some(marker), ..Self::line(ink, line) }
    }

    /// Markers alone, for the series with this number.
    pub fn number(number: usize) -> Self {
        let inks = [Ink::BLUE, Ink::ORANGE, Ink::PURPLE, Ink::TEXT, Ink::SKY, Ink::RUST, Ink::FAINT];
        Self::marked(inks[number % inks.len()], Line::None, Marker::number(number))
    }

    #[must_use]
    pub fn hollow(self) -> Self {
        Self { hollow: true, ..self }
    }
}
