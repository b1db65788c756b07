//! The number types that can be multiplied, and how exactly.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// A type of matrix element. It is implemented for `f32`, and cannot be implemented outside this crate.
pub trait Element: sealed::Sealed + Copy + PartialEq + fmt::Debug + Send + Sync + 'static {}

impl Element for f32 {}

pub(crate) mod sealed {
    pub trait Sealed: bytemuck::Pod {
        const ZERO: Self;
        const ONE: Self;

        /// The value as kernels take alpha and beta.
        fn to_scalar(self) -> f32;
    }

    impl Sealed for f32 {
        const ZERO: Self = 0.0;
        const ONE: Self = 1.0;

        fn to_scalar(self) -> f32 {
            self
        }
    }
}

/// The arithmetic that the caller permits. A permission is no obligation: every present kernel uses plain `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Plain `f32` arithmetic.
    #[default]
    Ieee,
    /// Inputs may be split into narrower pieces that together keep the accuracy of `f32`.
    Split,
    /// Inputs may be rounded to tf32.
    Tf32,
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ieee => "ieee",
            Self::Split => "split",
            Self::Tf32 => "tf32",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        [Self::Ieee, Self::Split, Self::Tf32]
            .into_iter()
            .find(|precision| precision.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| Error::invalid("precision", text, "it must be ieee, split or tf32"))
    }
}
