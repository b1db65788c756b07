//! The element types, as values.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// The bytes in the widest load that any device has.
pub const WIDEST_LOAD: usize = 16;

/// The type of a problem's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dtype {
    /// IEEE half precision, accumulated in `f32`.
    F16,
    /// bfloat16, accumulated in `f32`.
    Bf16,
    #[default]
    F32,
    F64,
    /// A pair of `f32`.
    C32,
    /// A pair of `f64`.
    C64,
    /// A signed integer. No GEMM takes this type, `U32` or `Bool`.
    I32,
    U32,
    /// A byte that is 0 or 1.
    Bool,
}

impl Dtype {
    /// Every type that a GEMM takes.
    pub const ALL: [Self; 6] = [Self::F16, Self::Bf16, Self::F32, Self::F64, Self::C32, Self::C64];

    /// The bytes in an element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// The type in which a GEMM of this type accumulates.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::Bf16 => Self::F32,
            other => other,
        }
    }

    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::Bool)
    }

    /// Whether it needs a device with double precision.
    pub const fn is_double(self) -> bool {
        matches!(self, Self::F64 | Self::C64)
    }

    /// The elements in the widest load.
    pub const fn widest_load(self) -> u32 {
        (WIDEST_LOAD / self.size()) as u32
    }

    /// The largest relative error of one rounding.
    pub fn unit_roundoff(self) -> f64 {
        0.5_f64.powi(match self {
            Self::F16 => 11,
            Self::Bf16 => 8,
            Self::F32 | Self::C32 => 24,
            Self::F64 | Self::C64 => 53,
            Self::I32 | Self::U32 | Self::Bool => return 0.0,
        })
    }
}

/// The types of a GEMM's operands. The accumulator's is also that of alpha and beta.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each field is named for its operand")]
pub struct GemmTypes {
    pub a: Dtype,
    pub b: Dtype,
    pub accumulator: Dtype,
    pub c: Dtype,
}

impl GemmTypes {
    /// A, B and C of one type.
    #[inline]
    pub const fn uniform(dtype: Dtype) -> Self {
        Self { a: dtype, b: dtype, accumulator: dtype.accumulator(), c: dtype }
    }

    /// Changes the type of B, to any that has the same accumulator.
    pub fn with_b(self, b: Dtype) -> Result<Self, String> {
        let fits = b.accumulator() == self.accumulator;
        fits.then_some(Self { b, ..self }).ok_or_else(|| format!("a GEMM cannot multiply {} by {b}", self.a))
    }

    /// Changes the type of C, to that of A or that of the accumulator.
    pub fn with_c(self, c: Dtype) -> Result<Self, String> {
        let fits = c == self.a || c == self.accumulator;
        fits.then_some(Self { c, ..self }).ok_or_else(|| format!("a GEMM of {} cannot give {c}", self.a))
    }

    /// The common type of A and B, for a kernel that needs them to be equal.
    pub fn input(self) -> Result<Dtype, String> {
        (self.a == self.b).then_some(self.a).ok_or_else(|| "it needs A and B of one type".to_owned())
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::C32 => "c32",
            Self::C64 => "c64",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::Bool => "bool",
        })
    }
}

impl FromStr for Dtype {
    type Err = Error;

    /// Reads one of [`ALL`](Self::ALL). Also takes the names of C, NumPy and PyTorch.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "f16" | "fp16" | "float16" | "half" => Ok(Self::F16),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            "f32" | "fp32" | "float32" | "float" => Ok(Self::F32),
            "f64" | "fp64" | "float64" | "double" => Ok(Self::F64),
            "c32" | "complex64" => Ok(Self::C32),
            "c64" | "complex128" => Ok(Self::C64),
            _ => Err(Error::invalid("type", text, "it must be f32, f64, f16, bf16, c32 or c64")),
        }
    }
}
