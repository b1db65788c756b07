//! Axes that fit their data, with ticks at round numbers.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// With more ticks than this, their labels would touch.
const MAX_TICKS: f64 = 7.0;

#[derive(Clone, Debug)]
pub struct Axis {
    pub label: String,
    is_logarithmic: bool,
    range: Range<f64>,
    ticks: Vec<f64>,
}

impl Axis {
    /// From 0 to a round number above the values.
    pub fn linear(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().reduce(f64::max).filter(|most| *most > 0.0).unwrap_or(1.0);
        let step = round_step(most);
        Self::stepped(label, 0.0..(most * 1.04).max((most / step - 0.5).ceil() * step), step)
    }

    /// From a round number below the values, to 100.
    pub fn percent(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let least = values.into_iter().fold(95.0, f64::min);
        let step = round_step(100.0 - least);
        Self::stepped(label, (least / step).floor() * step..100.0 + step / 4.0, step)
    }

    fn stepped(label: &str, range: Range<f64>, step: f64) -> Self {
        let ticks = (0..).map(|number| range.start + f64::from(number) * step).take_while(|tick| *tick <= range.end);
        Self { label: label.to_owned(), is_logarithmic: false, ticks: ticks.collect(), range }
    }

    /// Logarithmic, with ticks at powers of two, which suits sizes.
    pub fn doubling(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let range = padded(values);
        let stride = ((range.end / range.start).log2() / MAX_TICKS).ceil();
        Self::with_ticks(label, range, 2_f64.powf(stride), &[1.0])
    }

    /// With ticks at powers of ten, and between them if there is room.
    pub fn logarithmic(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let range = padded(values);
        match (range.end / range.start).log10() {
            ..=2.4 => Self::with_ticks(label, range, 10.0, &[1.0, 2.0, 5.0]),
            ..=3.4 => Self::with_ticks(label, range, 10.0, &[1.0, 3.0]),
            decades => Self::with_ticks(label, range, 10_f64.powf((decades / MAX_TICKS).ceil()), &[1.0]),
        }
    }

    fn with_ticks(label: &str, range: Range<f64>, base: f64, digits: &[f64]) -> Self {
        let powers = range.start.log(base).floor() as i32..=range.end.log(base).ceil() as i32;
        let ticks = powers.flat_map(|power| digits.iter().map(move |digit| digit * base.powi(power)));
        let ticks = ticks.filter(|tick| range.contains(tick)).collect();
        Self { label: label.to_owned(), is_logarithmic: true, ticks, range }
    }

    pub fn ends(&self) -> [f64; 2] {
        [self.range.start, self.range.end]
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = String> {
        self.ticks.iter().map(Self::format)
    }
}

/// The least of 1, 2 or 5 times a power of ten that gives a span few enough ticks.
fn round_step(span: f64) -> f64 {
    let decade = 10_f64.powf((span / MAX_TICKS).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * decade);
    steps.find(|step| span / step < MAX_TICKS).unwrap_or(10.0 * decade)
}

/// A range with some room around positive values. It spans a factor of 5 at least, so that it holds two ticks.
fn padded(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let widen = |[least, most]: [f64; 2], [value, _]: [f64; 2]| [least.min(value), most.max(value)];
    let [least, most] = values.into_iter().map(|value| [value; 2]).reduce(widen).unwrap_or([1.0; 2]);
    let room = (most / least).powf(0.05).max((5.0 * least / most).sqrt());
    least / room..most * room
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let [start, end, value] =
            [self.range.start, self.range.end, *value].map(|x| if self.is_logarithmic { x.ln() } else { x });
        from + (f64::from(to - from) * ((value - start) / (end - start)).clamp(0.0, 1.0)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format(tick: &f64) -> String {
        let fits = |(size, _): &(f64, &str)| *tick >= *size && tick % (size / 10.0) == 0.0;
        let (size, unit) = [(1e6, "M"), (1e3, "k")].into_iter().find(fits).unwrap_or((1.0, ""));
        format!("{}{unit}", (tick / size) as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.labels().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_few_whatever_the_data() {
        assert_eq!(labels(Axis::linear("", [53875.0])), "0 10k 20k 30k 40k 50k");
        assert_eq!(labels(Axis::linear("", [0.31])), "0 0.05 0.1 0.15 0.2 0.25 0.3");
        assert_eq!(labels(Axis::linear("", [])), "0 0.2 0.4 0.6 0.8 1");
        assert_eq!(labels(Axis::percent("", [71.0, 100.0])), "70 75 80 85 90 95 100");
        assert_eq!(labels(Axis::doubling("", [128.0, 4096.0])), "128 256 512 1024 2048 4096");
        assert_eq!(labels(Axis::doubling("", [1.0, 65536.0])), "1 8 64 512 4096 32768");
        assert_eq!(labels(Axis::doubling("", [256.0])), "128 256 512");
        assert_eq!(labels(Axis::logarithmic("", [90.0, 1100.0])), "100 200 500 1k");
        assert_eq!(labels(Axis::logarithmic("", [0.5, 9e5])), "1 10 100 1k 10k 100k 1M");
    }
}
