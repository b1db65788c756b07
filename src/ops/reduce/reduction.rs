//! The ways to combine many elements into one.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::types::Dtype;

/// How elements are combined. A NaN among them gives NaN. The 16-bit types are combined in `f32` and rounded once, and
/// whole numbers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Of real or whole numbers. That of none is 0.
    Sum,
    /// Of real or whole numbers. That of none is 1.
    Product,
    /// Of real or whole numbers, or `bool`. That of none is −∞, or the type's least value.
    Max,
    /// Of real or whole numbers, or `bool`. That of none is ∞, or the type's greatest value.
    Min,
    /// Of real numbers. That of none is NaN.
    Mean,
    /// Of `bool`. That of none is true.
    All,
    /// Of `bool`. That of none is false.
    Any,
}

impl Reduction {
    const ALL: [Self; 7] = [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Mean, Self::All, Self::Any];

    /// The one that computes it for this type, or the reason that none does.
    pub(crate) fn on(self, dtype: Dtype) -> Result<Self, String> {
        let needed = match (self, dtype) {
            (Self::Max | Self::Any, Dtype::Bool) => return Ok(Self::Any),
            (Self::Min | Self::All, Dtype::Bool) => return Ok(Self::All),
            (Self::All | Self::Any, _) => "bool",
            (Self::Mean, _) if dtype.is_integer() || dtype.is_complex() => "f32, f64, f16 or bf16",
            (_, Dtype::Bool | Dtype::C32 | Dtype::C64) => "real or whole numbers",
            _ => return Ok(self),
        };
        Err(format!("{self} takes {needed}, not {dtype}"))
    }

    /// The value that changes nothing, and the same in OpenCL C.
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
            // OpenCL's own drop a NaN.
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
