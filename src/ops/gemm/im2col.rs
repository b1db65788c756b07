//! Implicit GEMM, of which one input is the im2col matrix of a convolution. The host side of `kernels/conv/im2col.h`.

use super::Gemm;
use crate::types::source::constants;

/// How the taps that fall in the padding are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Border {
    /// No tap falls in the padding.
    Absent = 0,
    Masks = 1,
    Coordinates = 2,
}

/// What a kernel may assume about the im2col matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Im2col {
    /// The spatial axes: 2 or 3.
    pub axes: usize,
    /// In NHWC the im2col matrix is A, and in NCHW it is B.
    pub channels_last: bool,
    /// Whether a filter has more than one tap.
    pub has_taps: bool,
    pub border: Border,
}

/// The longest side of a filter whose padding is found by masks. The axes share one word.
pub fn mask_bits(axes: usize) -> usize {
    u32::BITS as usize / axes
}

impl Im2col {
    pub(super) fn constants(self) -> Vec<(String, u32)> {
        let macros = [
            (if self.channels_last { "A_IM2COL" } else { "B_IM2COL" }, 1),
            ("IMAGE_AXES", self.axes as u32),
            ("CHANNELS_LAST", self.channels_last.into()),
            ("HAS_TAPS", self.has_taps.into()),
            ("BORDER", self.border as u32),
            ("BY_MASKS", Border::Masks as u32),
            ("BY_COORDINATES", Border::Coordinates as u32),
            ("MASK_BITS", mask_bits(self.axes) as u32),
        ];
        constants("", macros)
    }
}

impl Gemm {
    /// Whether A is an im2col matrix, and whether B is.
    pub(in crate::ops) fn im2col_inputs(&self) -> [bool; 2] {
        [true, false].map(|is_a| self.im2col.is_some_and(|im2col| im2col.channels_last == is_a))
    }

    /// Finds any padding by coordinates instead of masks. Coordinates serve every filter.
    pub(super) fn without_masks(mut self) -> Self {
        if let Some(Im2col { border: border @ Border::Masks, .. }) = &mut self.im2col {
            *border = Border::Coordinates;
        }
        self
    }
}
