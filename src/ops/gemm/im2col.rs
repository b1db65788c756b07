//! A product whose B is the windows of a convolution. The host's side of the macros of `kernels/conv/im2col.h`.

use super::{Access, Gemm};
use crate::types::source::constants;

/// The longest side of a filter whose padding is found by masks.
pub const MASK_BITS: usize = 16;

/// How the taps that fall in the padding are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Border {
    /// None does.
    Absent = 0,
    Masks = 1,
    Coordinates = 2,
}

/// What a kernel may assume about the windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Im2col {
    /// Whether a filter is larger than 1x1.
    pub has_taps: bool,
    pub border: Border,
}

/// What one load of B brings.
#[derive(Clone, Copy, Debug)]
pub enum Pack {
    /// So many neighbouring windows. Above 1, they must be the pixels of the input as they lie.
    Pixels(u32),
    /// So many channels of one pixel.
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
    /// The same with `windows` for B, and with these alignments of the filters' terms and of the output's pixels.
    pub(in crate::ops) fn over(self, im2col: Im2col, pack: Pack, [terms, pixels]: [u32; 2]) -> Self {
        let b = match pack {
            Pack::Pixels(alignment) => Access { along_k: false, alignment },
            Pack::Channels(alignment) => Access { along_k: true, alignment },
        };
        Self { a: Access { along_k: true, alignment: terms }, b, c_alignment: pixels, im2col: Some(im2col), ..self }
    }

    /// The same, with any padding found by coordinates, which serve every filter.
    pub(super) fn without_masks(mut self) -> Self {
        if let Some(Im2col { border: border @ Border::Masks, .. }) = &mut self.im2col {
            *border = Border::Coordinates;
        }
        self
    }
}
