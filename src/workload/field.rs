//! The values that every format has. A failure is a cause, which names the field as the file does.

pub use crate::error::quoted;
use crate::ops::gemm::MAX_SIZE;

/// BLAS's N, T and C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transform {
    #[default]
    None,
    Transpose,
    Adjoint,
}

pub fn transform(name: &str, text: &str) -> Result<Transform, String> {
    match text {
        "N" | "n" | "OP_N" => Ok(Transform::None),
        "T" | "t" | "OP_T" => Ok(Transform::Transpose),
        "C" | "c" | "OP_C" => Ok(Transform::Adjoint),
        _ => Err(format!("{name} is {}, but must be N, T or C", quoted(text))),
    }
}

/// A size in a log, which may be 0.
pub fn size(name: &str, text: &str) -> Result<usize, String> {
    Ok(number(name, text, 0, MAX_SIZE as u64)? as usize)
}

pub fn number(name: &str, text: &str, least: u64, most: u64) -> Result<u64, String> {
    match text.parse::<i128>() {
        Ok(number) if (least.into()..=most.into()).contains(&number) => Ok(number as u64),
        Ok(number) => Err(format!("{name} is {number}, but must be from {least} to {most}")),
        Err(_) if text.is_empty() => Err(format!("{name} is missing")),
        Err(_) => Err(format!("{name} is {}, which is not a whole number", quoted(text))),
    }
}
