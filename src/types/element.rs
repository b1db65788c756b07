//! The element types of a GEMM, and the precisions.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::{Dtype, Plain, Value};
use crate::error::Error;
use crate::os::settings;

/// A type of matrix element: `f32`, `f64`, [`struct@f16`], [`bf16`], [`Complex32`] or [`Complex64`]. The 16-bit types
/// are accumulated in `f32`, and rounded once. It cannot be implemented outside this crate.
pub trait Element: sealed::Sealed + Value {}

/// An output type for a GEMM of `T`: `T` itself, or `f32` for the 16-bit types.
pub trait ProductOf<T: Element>: Element<Accumulator = T::Accumulator> {}

impl<T: Element> ProductOf<T> for T {}
impl ProductOf<f16> for f32 {}
impl ProductOf<bf16> for f32 {}

pub(crate) mod sealed {
    use super::{Element, Plain};

    pub trait Sealed: Plain {
        const ONE: Self;

        /// The type of the accumulators, in which kernels take alpha and beta.
        type Accumulator: Element + ndarray::LinalgScalar;

        fn to_accumulator(self) -> Self::Accumulator;
        fn from_accumulator(acc: Self::Accumulator) -> Self;
    }
}

macro_rules! element {
    ($type:ty, $dtype:ident, $zero:expr, $one:expr, $acc:ty, $from_accumulator:expr, $to_exact:expr, $nearest:expr) => {
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const ONE: Self = $one;

            type Accumulator = $acc;

            #[inline]
            fn to_accumulator(self) -> $acc {
                self.into()
            }

            #[inline]
            fn from_accumulator(acc: $acc) -> Self {
                $from_accumulator(acc)
            }
        }

        impl Plain for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = $zero;

            #[inline]
            fn to_exact(self) -> Complex64 {
                $to_exact(self)
            }

            #[inline]
            fn nearest(value: Complex64) -> Self {
                $nearest(value)
            }
        }
    };
}

element!(f16, F16, f16::ZERO, f16::ONE, f32, f16::from_f32, real, |z: Complex64| f16::from_f32(rounded_to_odd(z.re)));
element!(bf16, Bf16, bf16::ZERO, bf16::ONE, f32, bf16::from_f32, real, |z: Complex64| bf16::from_f32(rounded_to_odd(
    z.re
)));
element!(f32, F32, 0.0, 1.0, f32, f32::from, real, |z: Complex64| z.re as f32);
element!(f64, F64, 0.0, 1.0, f64, f64::from, real, |z: Complex64| z.re);
element!(Complex32, C32, Complex32::ZERO, Complex32::ONE, Complex32, Complex32::from, widen, narrow);
element!(Complex64, C64, Complex64::ZERO, Complex64::ONE, Complex64, Complex64::from, Complex64::from, Complex64::from);

fn real(value: impl Into<f64>) -> Complex64 {
    Complex64::new(value.into(), 0.0)
}

/// An `f32` that rounds to the same 16-bit number as `value`. The `half` crate's own `from_f64` drops the low bits
/// first, and so takes a value just over a tie for the tie.
fn rounded_to_odd(value: f64) -> f32 {
    let near = value as f32;
    let is_inexact = near.is_finite() && f64::from(near) != value;
    let toward_zero = near.to_bits() - u32::from(is_inexact && f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | u32::from(is_inexact))
}

fn widen(value: Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}

fn narrow(value: Complex64) -> Complex32 {
    Complex32::new(value.re as f32, value.im as f32)
}

/// Calls a function that is generic over [`Element`] with the type that a [`Dtype`] names.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            $crate::types::Dtype::F16 => $function::<half::f16>($($argument),*),
            $crate::types::Dtype::Bf16 => $function::<half::bf16>($($argument),*),
            $crate::types::Dtype::F32 => $function::<f32>($($argument),*),
            $crate::types::Dtype::F64 => $function::<f64>($($argument),*),
            $crate::types::Dtype::C32 => $function::<num_complex::Complex32>($($argument),*),
            $crate::types::Dtype::C64 => $function::<num_complex::Complex64>($($argument),*),
            other => unreachable!("{other} is not an `Element`"),
        }
    };
}
pub(crate) use for_dtype;

/// Like `for_dtype!`, for a function that is generic over the input type and its output type, a [`ProductOf`].
macro_rules! for_dtypes {
    ($dtypes:expr, $function:ident($($argument:expr),*)) => {{
        use half::{bf16, f16};
        use num_complex::{Complex32, Complex64};
        use $crate::types::Dtype;
        match $dtypes {
            [Dtype::F16, Dtype::F32] => $function::<f16, f32>($($argument),*),
            [Dtype::Bf16, Dtype::F32] => $function::<bf16, f32>($($argument),*),
            [Dtype::F16, _] => $function::<f16, f16>($($argument),*),
            [Dtype::Bf16, _] => $function::<bf16, bf16>($($argument),*),
            [Dtype::F32, _] => $function::<f32, f32>($($argument),*),
            [Dtype::F64, _] => $function::<f64, f64>($($argument),*),
            [Dtype::C32, _] => $function::<Complex32, Complex32>($($argument),*),
            [Dtype::C64, _] => $function::<Complex64, Complex64>($($argument),*),
            [other, _] => unreachable!("{other} is not an `Element`"),
        }
    }};
}
pub(crate) use for_dtypes;

/// The arithmetic that the caller permits. Kernels in plain arithmetic always compete too, and are used wherever they
/// are faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Plain arithmetic.
    #[default]
    Ieee,
    /// The inputs may be split for faster units: `f32` into high and low parts of `f16` or tf32, and `f64` or `c64`
    /// into residues of `i8`. That adds at most 16 roundings of Σ|a·b| to the bound on an element's error, for any
    /// inputs, and infinities and NaNs reach the same elements.
    Split,
    /// Inputs of `f32` may be rounded to the nearest tf32, which has 11 significant bits.
    Tf32,
}

impl Precision {
    /// The value of `GEMM_TUNE_PRECISION`, or the default.
    pub(crate) fn from_environment() -> Result<Self, Error> {
        settings::precision().map_or(Ok(Self::default()), |text| text.parse())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_beside_a_tie_rounds_to_its_own_side() {
        for step in [2_f64.powi(-23), 2_f64.powi(-50)] {
            let around = |tie: f64| [tie - step, tie, tie + step, -tie - step].map(Complex64::from);
            assert_eq!(around(257.0 / 256.0).map(|it| bf16::nearest(it).to_bits()), [0x3F80, 0x3F80, 0x3F81, 0xBF81]);
            assert_eq!(around(2051.0 / 2048.0).map(|it| f16::nearest(it).to_bits()), [0x3C01, 0x3C02, 0x3C02, 0xBC02]);
        }
    }
}
