//! Weights of `f32` that are kept split into parts of `f16`, so that a call need not read them twice and write them
//! again. The host does here, once, what the `f16x3` family's first kernel would do to B in every call.
//!
//! Such a GEMM has two more inputs after those of its epilogue. Other families ignore them.

use std::ops::RangeInclusive;

use half::f16;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut1, Zip, s};

use crate::ops::Operand;
use crate::ops::gemm::Gemm;
use crate::ops::gemm::args::{AFTER_INPUTS, copy_pitch};
use crate::ops::problem::require;
use crate::types::{Dtype, GemmTypes, Precision};

/// The norm to which a line is scaled, which is just under the largest `f16`.
pub const SCALED_NORM: f32 = 60_000.0;

/// The largest norm of a line, and the inverse of the least.
pub const MAX_NORM: f32 = (1_u64 << 48) as f32;

/// The magnitudes besides 0 that 3xTF32 can split. `kernels/nvidia/tf32x3.h` has the reasons.
pub const TF32X3_RANGE: RangeInclusive<f32> = 1.0 / (1_u128 << 103) as f32..=(1_u64 << 60) as f32;

/// The levels of the survey in `survey.h`: how many there are, the depth of the first, and that from each to the next.
pub const LEVELS: usize = 3;
pub const DEPTHS: [usize; 2] = [2, 3];

/// The rows of [`KeptParts::lines`]: the inverse of the scale, and then the fields of a `Survey`.
const UNIT: usize = 0;
const BELOW: usize = UNIT + 1;
const SPAN: usize = BELOW + LEVELS;
const EXTREMES: usize = SPAN + 1;
const LINE_WORDS: usize = EXTREMES + 1;

/// The numbers of the two fields of [`KeptParts`] among a kernel's operands.
pub const KEPT_PARTS: usize = AFTER_INPUTS;
pub const KEPT_LINES: usize = AFTER_INPUTS + 1;

/// The parts of a B of k × n.
pub struct KeptParts {
    /// For each of the n lines, its high parts and then its low ones, each padded to [`parts_pitch`].
    pub parts: Array2<f16>,
    /// A column for each line: the inverse of its scale, and then the words of its survey as numbers.
    pub lines: Array2<f32>,
}

/// The high parts of a line, and its low parts, are padded to this many.
pub fn parts_pitch(k: usize) -> usize {
    copy_pitch(k, Dtype::F16)
}

impl KeptParts {
    pub fn of(b: ArrayView2<'_, f32>) -> Self {
        let (k, n) = b.dim();
        let (mut parts, mut lines) = (Array2::default((n, 2 * parts_pitch(k))), Array2::zeros((LINE_WORDS, n)));
        Zip::from(b.columns()).and(parts.rows_mut()).and(lines.columns_mut()).for_each(split_line);
        Self { parts, lines }
    }
}

fn split_line(line: ArrayView1<'_, f32>, parts: ArrayViewMut1<'_, f16>, mut words: ArrayViewMut1<'_, f32>) {
    let values = line.to_vec();
    let norm = values.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt() as f32;
    if norm == 0.0 {
        return;
    }
    let sizes = || values.iter().map(|value| value.abs());
    words[EXTREMES] = sizes().filter(|size| *size != 0.0 && !TF32X3_RANGE.contains(size)).count() as f32;
    if !(MAX_NORM.recip()..=MAX_NORM).contains(&norm) {
        words.slice_mut(s![BELOW..SPAN]).fill(values.len() as f32);
        words[SPAN] = f32::INFINITY;
        return;
    }
    for level in 0..LEVELS {
        let least = norm / (values.len() as f32).sqrt() / (1 << (DEPTHS[0] + DEPTHS[1] * level)) as f32;
        words[BELOW + level] = sizes().filter(|size| *size < least).count() as f32;
    }
    words[SPAN] = norm / sizes().filter(|size| *size > 0.0).fold(f32::INFINITY, f32::min);

    let scale = libm::ldexpf(1.0, libm::ilogbf(SCALED_NORM / norm));
    words[UNIT] = scale.recip();
    let (highs, lows) = parts.split_at(ndarray::Axis(0), parts_pitch(values.len()));
    for ((value, high), low) in values.iter().zip(highs).zip(lows) {
        *high = f16::from_f32(value * scale);
        *low = f16::from_f32(value * scale - high.to_f32());
    }
}

impl Gemm {
    /// The same GEMM, with the parts of its B kept.
    pub fn with_kept_parts(self) -> Result<Self, String> {
        let is_split = self.math.types == GemmTypes::uniform(Dtype::F32) && self.math.precision == Precision::Split;
        require(is_split, || "only a GEMM of f32 in the precision split can keep the parts of B".to_owned())?;
        let is_single = self.batch == 1 && self.groups.is_none();
        require(is_single, || "a GEMM that keeps the parts of B can have no batch and no groups".to_owned())?;
        Ok(Self { keeps_parts: true, ..self })
    }

    pub fn keeps_parts(&self) -> bool {
        self.keeps_parts
    }

    /// The operands that hold [`KeptParts`], if it has them.
    pub(in crate::ops::gemm) fn kept_operands(&self) -> impl Iterator<Item = Operand> {
        let parts = Operand::dense("parts", Dtype::F16, &[self.n, 2 * parts_pitch(self.k)]);
        let lines = Operand::dense("lines", Dtype::F32, &[LINE_WORDS, self.n]);
        self.keeps_parts.then_some([parts, lines]).into_iter().flatten()
    }
}
