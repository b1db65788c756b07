//! The element types, as values.

use std::fmt;
use std::str::FromStr;

use super::BlockFormat;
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
    /// IEEE single precision.
    #[default]
    F32,
    /// IEEE double precision.
    F64,
    /// A pair of `f32`.
    C32,
    /// A pair of `f64`.
    C64,
    /// A signed byte, accumulated in `i32`.
    I8,
    /// An 8-bit float with four bits of exponent, accumulated in `f32`.
    E4m3,
    /// One with five.
    E5m2,
    /// Rows of quantized weights. The elements of such an operand are its bytes.
    Quantized(BlockFormat),
    /// A signed integer. No GEMM multiplies this type, `U32` or `Bool`.
    I32,
    /// An unsigned integer.
    U32,
    /// A byte that is 0 or 1.
    Bool,
}

impl Dtype {
    /// Every type that is an `Element`.
    pub const ALL: [Self; 6] = [Self::F16, Self::Bf16, Self::F32, Self::F64, Self::C32, Self::C64];

    /// The bytes in an element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::E4m3 | Self::E5m2 | Self::Quantized(_) => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// The type in which a GEMM of this type accumulates.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::Bf16 | Self::E4m3 | Self::E5m2 | Self::Quantized(_) => Self::F32,
            Self::I8 => Self::I32,
            other => other,
        }
    }

    /// Whether an element is a pair of reals.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// Whether it is an integer or a truth value.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I32 | Self::U32 | Self::Bool)
    }

    /// Whether it is `i8` or an 8-bit float. Only a GEMM computes with these, and its C has another type.
    pub const fn is_8_bit(self) -> bool {
        matches!(self, Self::I8 | Self::E4m3 | Self::E5m2)
    }

    /// The format, if it is quantized.
    pub const fn block_format(self) -> Option<BlockFormat> {
        if let Self::Quantized(format) = self { Some(format) } else { None }
    }

    /// Refuses a type that only a GEMM computes with.
    pub fn check_is_general(self) -> Result<(), String> {
        let is_general = !self.is_8_bit() && self.block_format().is_none();
        is_general.then_some(()).ok_or_else(|| format!("only a GEMM takes {self}"))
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
            Self::E5m2 => 3,
            Self::E4m3 => 4,
            Self::F16 => 11,
            Self::Bf16 => 8,
            Self::F32 | Self::C32 => 24,
            Self::F64 | Self::C64 => 53,
            Self::I8 | Self::Quantized(_) | Self::I32 | Self::U32 | Self::Bool => return 0.0,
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
    /// A and B of one type. So is C, except that 8-bit inputs give the type of their accumulator.
    #[inline]
    pub const fn uniform(dtype: Dtype) -> Self {
        let accumulator = dtype.accumulator();
        Self { a: dtype, b: dtype, accumulator, c: if dtype.is_8_bit() { accumulator } else { dtype } }
    }

    /// Refuses types that no GEMM has. B and C are as in [`uniform`](Self::uniform) unless they are given.
    pub fn new(a: Dtype, b: Option<Dtype>, c: Option<Dtype>) -> Result<Self, String> {
        use Dtype::{Bf16, Bool, F16, F32, I32, Quantized, U32};
        let usual = Self::uniform(a);
        let (b, c, accumulator) = (b.unwrap_or(a), c.unwrap_or(usual.c), usual.accumulator);
        let gives_c = c == usual.c || c == accumulator || (a.is_8_bit() && [F32, F16, Bf16].contains(&c));
        match a {
            Quantized(_) => Err(format!("{a} can only be the type of B, with an A of f32, f16 or bf16")),
            I32 | U32 | Bool => Err(format!("a GEMM cannot multiply {a}")),
            _ if b.accumulator() != accumulator || b.is_8_bit() != a.is_8_bit() => {
                Err(format!("a GEMM cannot multiply {a} by {b}"))
            }
            _ if !gives_c => Err(format!("a GEMM of {a} cannot give {c}")),
            _ => Ok(Self { a, b, accumulator, c }),
        }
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
            Self::I8 => "i8",
            Self::E4m3 => "e4m3",
            Self::E5m2 => "e5m2",
            Self::Quantized(format) => format.name,
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::Bool => "bool",
        })
    }
}

impl FromStr for Dtype {
    type Err = Error;

    /// Reads any type of a GEMM's operands. Also takes the names of C, NumPy and PyTorch.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "f16" | "fp16" | "float16" | "half" => Ok(Self::F16),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            "f32" | "fp32" | "float32" | "float" => Ok(Self::F32),
            "f64" | "fp64" | "float64" | "double" => Ok(Self::F64),
            "c32" | "complex64" => Ok(Self::C32),
            "c64" | "complex128" => Ok(Self::C64),
            "i8" | "int8" => Ok(Self::I8),
            "e4m3" | "float8_e4m3fn" => Ok(Self::E4m3),
            "e5m2" | "float8_e5m2" => Ok(Self::E5m2),
            "i32" | "int32" => Ok(Self::I32),
            other => BlockFormat::named(other).map(Self::Quantized).ok_or_else(|| {
                let (types, formats) = ("f32, f64, f16, bf16, c32 or c64", BlockFormat::names());
                Error::invalid(
                    "type",
                    text,
                    format!("it must be {types}, or i8, e4m3 or e5m2, or for B one of {formats}"),
                )
            }),
        }
    }
}
