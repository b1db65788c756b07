//! Parsing and printing that the texts of several operations share.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use super::gemm::{Math, parse_size};
use crate::types::{Dtype, GemmTypes, Precision};

/// What applies where a problem's text, or a workload's row, says nothing else.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextDefaults {
    pub dtype: Dtype,
    /// The type of a GEMM's B, if it is not `dtype`.
    pub b: Option<Dtype>,
    /// The type of C, for the GEMMs that can give it.
    pub output: Option<Dtype>,
    pub precision: Precision,
    pub winograd: bool,
}

impl TextDefaults {
    pub fn math(self) -> Result<Math, String> {
        let with = |c| GemmTypes::new(self.dtype, self.b, c);
        let types = with(self.output).or_else(|_| with(None))?;
        Ok(Math { types, precision: self.precision, conjugates: [false; 2] })
    }
}

/// A shape as a problem's text has it, such as `32x64x49`.
pub fn joined(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join("x")
}

/// Writes ` name=value`, unless the value is the default.
pub fn write_setting<T: Display + PartialEq>(f: &mut Formatter<'_>, name: &str, value: T, default: T) -> fmt::Result {
    if value == default { Ok(()) } else { write!(f, " {name}={value}") }
}

pub fn parse_value<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

pub fn parse_shape(text: &str) -> Result<Vec<usize>, String> {
    text.split('x').map(|length| parse_size("a length", length)).collect()
}

/// Reads any type, integers included.
pub fn parse_dtype(text: &str) -> Result<Dtype, String> {
    let integer = [Dtype::U32, Dtype::Bool].into_iter().find(|dtype| dtype.to_string() == text);
    integer.or_else(|| text.parse().ok()).ok_or_else(|| format!("{text:?} is not a type such as f32, f16, i32 or bool"))
}

/// Splits a list at its commas, except within parentheses, where the commas belong to an expression.
pub fn split_at_commas(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    list.split(move |c| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        c == ',' && depth == 0
    })
}
