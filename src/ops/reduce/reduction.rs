//! The ways to combine many elements into one.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::types::Dtype;

/// How elements are combined. A NaN among them gives NaN. The 16-bit types are combined in `f32` and rounded once, and
/// integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Takes real numbers or integers. With no elements, the result is 0.
    Sum,
    /// Takes real numbers or integers. With no elements, the result is 1.
    Product,
    /// Takes real numbers, integers or `bool`. With no elements, the result is −∞, or the type's least value.
    Max,
    /// Takes real numbers, integers or `bool`. With no elements, the result is ∞, or the type's greatest value.
    Min,
    /// Takes real numbers. With no elements, the result is NaN.
    Mean,
    /// Takes `bool`. With no elements, the result is true.
    All,
    /// Takes `bool`. With no elements, the result is false.
    Any,
}

impl Reduction {
    const ALL: [Self; 7] = [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Mean, Self::All, Self::Any];

    /// The equivalent reduction for `dtype`, such as `Any` for the `Max` of `bool`, or the reason that none exists.
    pub(crate) fn on(self, dtype: Dtype) -> Result<Self, String> {
        let needed = match (self, dtype) {
            (Self::Max | Self::Any, Dtype::Bool) => return Ok(Self::Any),
            (Self::Min | Self::All, Dtype::Bool) => return Ok(Self::All),
            (Self::All | Self::Any, _) => "bool",
            (Self::Mean, _) if dtype.is_integer() || dtype.is_complex() => "f32, f64, f16 or bf16",
            (_, Dtype::Bool | Dtype::C32 | Dtype::C64) => "real numbers or integers",
            _ => return Ok(self),
        };
        Err(format!("{self} takes {needed}, not {dtype}"))
    }

    /// The identity element, as a number and in OpenCL C.
    pub(crate) fn identity(self, dtype: Dtype) -> (f64, &'static str) {
        match (self, dtype) {
            (Self::Sum | Self::Mean | Self::Any, _) | (Self::Max, Dtype::U32) => (0.0, "0"),
            (Self::Product | Self::All, _) => (1.0, "1"),
            (Self::Max, Dtype::I32) => (i32::MIN.into(), "INT_MIN"),
            (Self::Min, Dtype::I32) => (i32::MAX.into(), "INT_MAX"),
            (Self::Min, Dtype::U32) => (u32::MAX.into(), "UINT_MAX"),
            (Self::Max, _) => (f64::NEG_INFINITY, "-INFINITY"),
            (Self::Min, _) => (f64::INFINITY, "INFINITY"),
        }
    }

    /// OpenCL C that combines the scalars or vectors `a` and `b`.
    pub(super) fn combination(self, dtype: Dtype) -> &'static str {
        match self {
            Self::Sum | Self::Mean => "((a) + (b))",
            Self::Product => "((a) * (b))",
            Self::All => "((a) & (b))",
            Self::Any => "((a) | (b))",
            Self::Max if dtype.is_integer() => "max(a, b)",
            Self::Min if dtype.is_integer() => "min(a, b)",
            // OpenCL's `fmax` and `fmin` drop a NaN.
            Self::Max => "SELECT((a) > (b) || (a) != (a), a, b)",
            Self::Min => "SELECT((a) < (b) || (a) != (a), a, b)",
        }
    }
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Max => "max",
            Self::Min => "min",
            Self::Mean => "mean",
            Self::All => "all",
            Self::Any => "any",
        })
    }
}

impl FromStr for Reduction {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|reduction| reduction.to_string() == text);
        found.ok_or_else(|| Error::invalid("reduction", text, "it must be sum, product, max, min, mean, all or any"))
    }
}
