//! What the matrix units make of a product's type and precision.

use crate::ops::gemm::Math;
use crate::types::{Dtype, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    F16,
    Bf16,
    /// Floats, rounded.
    Tf32,
    /// Floats, as three products of their halves: see `tensor_core.h`.
    Tf32x3,
    F64,
    /// Pairs of doubles, as products of their parts: see `mma.cl`.
    C64,
}

impl Arithmetic {
    pub fn of(math: Math) -> Result<Self, String> {
        match (math.types.input()?, math.precision) {
            (Dtype::F16, _) => Ok(Self::F16),
            (Dtype::Bf16, _) => Ok(Self::Bf16),
            (Dtype::F32, Precision::Tf32) => Ok(Self::Tf32),
            (Dtype::F32, Precision::Split) => Ok(Self::Tf32x3),
            (Dtype::F32, Precision::Ieee) => Err("matrix units need the precision split or tf32 for f32".to_owned()),
            (Dtype::F64, _) => Ok(Self::F64),
            (Dtype::C64, _) => Ok(Self::C64),
            (Dtype::C32, _) => Err("matrix units take no complex floats".to_owned()),
            (Dtype::I32 | Dtype::U32 | Dtype::Bool, _) => Err("matrix units take no whole numbers".to_owned()),
        }
    }

    /// The instructions' type in PTX.
    pub fn mma_type(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::Tf32 | Self::Tf32x3 => "tf32",
            Self::F64 | Self::C64 => "f64",
        }
    }

    /// A split needs about as many again, for the halves or for one step's sums.
    pub fn registers_per_sum(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 | Self::Tf32 => 1,
            Self::Tf32x3 | Self::F64 => 2,
            Self::C64 => 4,
        }
    }

    /// The most terms that one job may sum. The units cut off what they add where `f32` rounds it, so their error grows
    /// faster with k. Within these, it stays as small as a sweep demands of any kernel for this output.
    pub fn longest_sum(self, math: Math) -> usize {
        match self {
            Self::F16 | Self::Bf16 if math.types.c == Dtype::F32 => 1 << 13,
            Self::F16 | Self::Bf16 | Self::Tf32 => 1 << 15,
            Self::Tf32x3 | Self::F64 | Self::C64 => usize::MAX,
        }
    }
}
