//! The tensor-core arithmetic for a GEMM's type and precision.

use crate::ops::gemm::Math;
use crate::ops::gemm::emulation::kept::TF32X3_RANGE;
use crate::ops::gemm::split_k::max_truncated_k;
use crate::types::{Dtype, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    F16,
    Bf16,
    /// `f32`, rounded to tf32.
    Tf32,
    /// 3xTF32: `f32` as three products of high and low parts. See `kernels/nvidia/tf32x3.h`.
    Tf32x3,
    /// The same with parts of `f16`, which the `f16x3` family has made.
    F16x3,
    F64,
    /// Complex doubles, as products of their real and imaginary parts. See `kernels/nvidia/mma.cl`.
    C64,
    I8,
    /// The 8-bit floats, whose sums the FMA units promote to `f32` after every stage.
    Fp8,
}

impl Arithmetic {
    pub fn of(math: Math) -> Result<Self, String> {
        match (if math.types.a.is_8_bit() { math.types.a } else { math.types.input()? }, math.precision) {
            (Dtype::I8, _) => Ok(Self::I8),
            (Dtype::E4m3 | Dtype::E5m2, _) => Ok(Self::Fp8),
            (Dtype::F16, Precision::Split) => Ok(Self::F16x3),
            (Dtype::F16, _) => Ok(Self::F16),
            (Dtype::Bf16, _) => Ok(Self::Bf16),
            (Dtype::F32, Precision::Tf32) => Ok(Self::Tf32),
            (Dtype::F32, Precision::Split) => Ok(Self::Tf32x3),
            (Dtype::F32, Precision::Ieee) => Err("tensor cores need the precision split or tf32 for f32".to_owned()),
            (Dtype::F64, _) => Ok(Self::F64),
            (Dtype::C64, _) => Ok(Self::C64),
            (Dtype::C32, _) => Err("tensor cores take no complex floats".to_owned()),
            (other, _) => Err(format!("tensor cores take no {other}")),
        }
    }

    /// The instructions' type in PTX.
    pub fn mma_type(self) -> &'static str {
        match self {
            Self::F16 | Self::F16x3 => "f16",
            Self::Bf16 => "bf16",
            Self::Tf32 | Self::Tf32x3 => "tf32",
            Self::F64 | Self::C64 => "f64",
            Self::I8 => "s8",
            Self::Fp8 => "e4m3",
        }
    }

    /// Whether each input has a high and a low part.
    pub fn has_parts(self) -> bool {
        matches!(self, Self::Tf32x3 | Self::F16x3)
    }

    /// Inputs in parts need about twice the registers: for those parts, or for one stage's partial accumulators.
    pub fn registers_per_accumulator(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 | Self::Tf32 | Self::I8 | Self::Fp8 => 1,
            Self::Tf32x3 | Self::F16x3 | Self::F64 => 2,
            Self::C64 => 4,
        }
    }

    /// The tensor-core instructions for each product.
    pub fn passes(self) -> f64 {
        if self.has_parts() { 3.0 } else { 1.0 }
    }

    /// The largest k of one job. Tensor cores truncate what they accumulate, so their error grows faster with k.
    pub fn max_job_k(self, math: Math) -> usize {
        match self {
            Self::F16 | Self::Bf16 => max_truncated_k(math),
            Self::Tf32 => 1 << 15,
            Self::Tf32x3 | Self::F16x3 | Self::F64 | Self::C64 | Self::I8 | Self::Fp8 => usize::MAX,
        }
    }
}

/// The macros that tell a kernel which floats 3xTF32 can split.
pub(super) fn tf32x3_range() -> [(&'static str, String); 2] {
    [("LEAST_TF32X3", TF32X3_RANGE.start()), ("LARGEST_TF32X3", TF32X3_RANGE.end())]
        .map(|(name, size)| (name, format!("{size:e}f")))
}
