//! Implicit GEMM, whose B is the im2col matrix of a convolution. The host side of `kernels/conv/im2col.h`.

use super::{Access, Gemm};
use crate::types::source::constants;

/// The longest side of a filter whose padding is found by masks.
pub const MASK_BITS: usize = 16;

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
    /// Whether a filter is larger than 1x1.
    pub has_taps: bool,
    pub border: Border,
}

/// The vector that one load of B reads.
#[derive(Clone, Copy, Debug)]
pub enum Im2colVector {
    /// This many neighbouring output pixels. Only a pointwise convolution can have more than 1.
    Pixels(u32),
    /// This many channels of one pixel.
    Channels(u32),
}

impl Im2col {
    pub(super) fn constants(self) -> Vec<(String, u32)> {
        let macros = [
            ("B_IM2COL", 1),
            ("HAS_TAPS", self.has_taps.into()),
            ("BORDER", self.border as u32),
            ("BY_MASKS", Border::Masks as u32),
            ("BY_COORDINATES", Border::Coordinates as u32),
            ("MASK_BITS", MASK_BITS as u32),
        ];
        constants("", macros)
    }
}

impl Gemm {
    /// Makes this an implicit GEMM, with the given alignments of A along k and of C along n.
    pub(in crate::ops) fn with_im2col(self, im2col: Im2col, vector: Im2colVector, alignments: [u32; 2]) -> Self {
        let [alignment, c_alignment] = alignments;
        let b = match vector {
            Im2colVector::Pixels(alignment) => Access { along_k: false, alignment },
            Im2colVector::Channels(alignment) => Access { along_k: true, alignment },
        };
        Self { a: Access { along_k: true, alignment }, b, c_alignment, im2col: Some(im2col), ..self }
    }

    /// Finds any padding by coordinates instead of masks. Coordinates serve every filter.
    pub(super) fn without_masks(mut self) -> Self {
        if let Some(Im2col { border: border @ Border::Masks, .. }) = &mut self.im2col {
            *border = Border::Coordinates;
        }
        self
    }
}
