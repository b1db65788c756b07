//! Figures as people read them, in the terminal and in reports.

use std::fmt::Display;

/// The timestamp that is stored for an imported row that has none.
pub const UNDATED: &str = "1970-01-01T00:00:00.000Z";

/// A speed, or any other measured amount, to at least three significant digits.
pub fn gflops(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize } else { 0 };
    format!("{value:.decimals$}")
}

/// Like `gflops`, with commas between thousands. For text that no program is likely to parse.
pub fn grouped(value: f64) -> String {
    let mut text = gflops(value);
    let whole = text.find('.').unwrap_or(text.len());
    (1..whole).rev().filter(|at| (whole - at).is_multiple_of(3)).for_each(|at| text.insert(at, ','));
    text
}

pub fn seconds(value: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|(size, _)| value >= *size).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", gflops(value / size))
}

pub fn bytes(value: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let unit = units.into_iter().find(|(size, _)| value >= *size);
    unit.map_or_else(|| format!("{value} B"), |(size, unit)| format!("{} {unit}", gflops(value as f64 / size as f64)))
}

pub fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share.abs() < 0.0995), share * 100.0)
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

/// Gives "1 row" or "2 rows".
pub fn count(number: impl Display, thing: &str) -> String {
    let number = number.to_string();
    format!("{number} {thing}{}", if number == "1" { "" } else { "s" })
}

/// The date in a stored timestamp.
pub fn date(time: &str) -> &str {
    if time == UNDATED { "undated" } else { time.split('T').next().unwrap_or(time) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_in_a_unit_that_suits_them() {
        assert_eq!([0.0, 0.4123, 79.24, 999.0].map(grouped), ["0", "0.412", "79.2", "999"]);
        assert_eq!([53875.4, 1e6].map(grouped), ["53,875", "1,000,000"]);
        assert_eq!([2.5e-6, 0.01234, 3.0].map(seconds), ["2.50 µs", "12.3 ms", "3.00 s"]);
        assert_eq!([0, 1023, 49152, 3 << 30].map(bytes), ["0 B", "1023 B", "48.0 KiB", "3.00 GiB"]);
        assert_eq!([0.004, 0.5, -0.25].map(percent), ["0.4%", "50%", "-25%"]);
    }
}
