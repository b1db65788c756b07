//! The words that the texts of several operations share.

use super::gemm::parse_size;
use crate::types::Dtype;

/// A shape as a problem's text has it, such as `32x64x49`.
pub fn joined(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join("x")
}

pub fn parse_shape(text: &str) -> Result<Vec<usize>, String> {
    text.split('x').map(|length| parse_size("a length", length)).collect()
}

/// Reads any type, whole ones too.
pub fn parse_dtype(text: &str) -> Result<Dtype, String> {
    let whole = [Dtype::I32, Dtype::U32, Dtype::Bool].into_iter().find(|dtype| dtype.to_string() == text);
    whole.or_else(|| text.parse().ok()).ok_or_else(|| format!("{text:?} is not a type such as f32, f16, i32 or bool"))
}
