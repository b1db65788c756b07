//! The number types that can be multiplied, and how exactly.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::dtype::Dtype;
use crate::error::Error;

/// A type of matrix element: `f32`, `f64`, [`struct@f16`], [`bf16`], [`Complex32`] or [`Complex64`]. Products of the
/// 16-bit types are summed in `f32`, and rounded once. It cannot be implemented outside this crate.
pub trait Element: sealed::Sealed + Copy + PartialEq + fmt::Debug + fmt::Display + Send + Sync + 'static {}

pub(crate) mod sealed {
    use super::{Complex64, Dtype, Element};

    pub trait Sealed: bytemuck::Pod {
        const DTYPE: Dtype;
        const ZERO: Self;
        const ONE: Self;

        /// The type in which products are summed, and in which kernels take alpha and beta.
        type Sum: Element + ndarray::LinalgScalar;

        fn to_sum(self) -> Self::Sum;
        fn from_sum(sum: Self::Sum) -> Self;

        /// The value in a type that holds every element exactly.
        fn to_exact(self) -> Complex64;

        /// The nearest element. A real type drops the imaginary part.
        fn nearest(value: Complex64) -> Self;
    }
}

macro_rules! element {
    ($type:ty, $dtype:ident, $zero:expr, $one:expr, $sum:ty, $from_sum:expr, $to_exact:expr, $nearest:expr) => {
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            type Sum = $sum;

            #[inline]
            fn to_sum(self) -> $sum {
                self.into()
            }

            #[inline]
            fn from_sum(sum: $sum) -> Self {
                $from_sum(sum)
            }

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

element!(f16, F16, f16::ZERO, f16::ONE, f32, f16::from_f32, real, |z: Complex64| f16::from_f64(z.re));
element!(bf16, Bf16, bf16::ZERO, bf16::ONE, f32, bf16::from_f32, real, |z: Complex64| bf16::from_f64(z.re));
element!(f32, F32, 0.0, 1.0, f32, f32::from, real, |z: Complex64| z.re as f32);
element!(f64, F64, 0.0, 1.0, f64, f64::from, real, |z: Complex64| z.re);
element!(Complex32, C32, Complex32::ZERO, Complex32::ONE, Complex32, Complex32::from, widen, narrow);
element!(Complex64, C64, Complex64::ZERO, Complex64::ONE, Complex64, Complex64::from, Complex64::from, Complex64::from);

fn real(value: impl Into<f64>) -> Complex64 {
    Complex64::new(value.into(), 0.0)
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
            $crate::dtype::Dtype::F16 => $function::<half::f16>($($argument),*),
            $crate::dtype::Dtype::Bf16 => $function::<half::bf16>($($argument),*),
            $crate::dtype::Dtype::F32 => $function::<f32>($($argument),*),
            $crate::dtype::Dtype::F64 => $function::<f64>($($argument),*),
            $crate::dtype::Dtype::C32 => $function::<num_complex::Complex32>($($argument),*),
            $crate::dtype::Dtype::C64 => $function::<num_complex::Complex64>($($argument),*),
        }
    };
}
pub(crate) use for_dtype;

/// The arithmetic that the caller permits for `f32`. A permission is no obligation: every present kernel uses plain
/// `f32`.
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
