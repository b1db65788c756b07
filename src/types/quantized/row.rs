//! A row of weights as the device holds it. `kernels/quantized/row.h` describes the layout, and reads it.

use std::borrow::Borrow;

use super::{BLOCK, Block, BlockFormat, SUPER_BLOCK, Scales};
use crate::types::dtype::WIDEST_LOAD;

/// The layout of a repacked row of `k` weights.
#[derive(Clone, Copy, Debug)]
pub struct RowLayout {
    /// The format of its blocks.
    pub format: BlockFormat,
    /// A multiple of the format's block size.
    pub k: usize,
}

const CACHE_LINE: usize = 128;

/// A row's weights are scaled to below 2 to this power, before any is rounded to `f16`.
const F16_EXPONENT: i32 = 15;

impl RowLayout {
    /// The bits that a code has in the low plane and in the high plane.
    pub fn plane_bits(&self) -> [usize; 2] {
        let low = if self.format.bits < 4 { 2 } else { 4 };
        [low, self.format.bits as usize - low]
    }

    /// The bytes of scales and mins that a block of 32 has: 1, 2 or 4.
    pub fn scale_bytes(&self) -> usize {
        BLOCK / self.format.group * (1 + usize::from(self.format.has_min)) * self.format.scales.bits() as usize / 8
    }

    /// The bytes in each plane: the low bits, the high bits, the scales, and the super-blocks' scales.
    pub fn plane_bytes(&self) -> [usize; 4] {
        let ([low, high], blocks) = (self.plane_bits(), self.k / BLOCK);
        let super_blocks =
            if matches!(self.format.scales, Scales::Integer(_)) { self.k.div_ceil(SUPER_BLOCK) } else { 0 };
        [4 * low * blocks, 4 * high * blocks, self.scale_bytes() * blocks, 4 * super_blocks]
    }

    /// Where each plane starts.
    pub(super) fn starts(&self) -> [usize; 4] {
        let padded = self.plane_bytes().map(|bytes| bytes.next_multiple_of(WIDEST_LOAD));
        [0, 1, 2, 3].map(|plane| padded[..plane].iter().sum())
    }

    /// Where the row's `f16` factor ends, which follows the last plane.
    fn end(&self) -> usize {
        let (sizes, starts) = (self.plane_bytes(), self.starts());
        let last = if sizes[3] > 0 { 3 } else { 2 };
        (starts[last] + sizes[last] + size_of::<f32>()).next_multiple_of(WIDEST_LOAD)
    }

    /// The size of the row. It is a whole number of cache lines, if that keeps it within 1.1 times GGUF's size.
    pub fn bytes(&self) -> usize {
        let in_lines = self.end().next_multiple_of(CACHE_LINE);
        if 10 * in_lines <= 11 * self.format.gguf_bytes(self.k) { in_lines } else { self.end() }
    }

    /// Writes the blocks of one row into `row`, which has [`bytes`](Self::bytes).
    pub fn pack(&self, blocks: impl Iterator<Item = impl Borrow<Block>>, row: &mut [u8]) {
        let (format, [_, high, scales, super_scales]) = (&*self.format, self.starts());
        let ([low_bits, high_bits], scale_bytes) = (self.plane_bits(), self.scale_bytes());
        let (size, groups) = (format.block_size(), BLOCK / format.group);
        let largest_value =
            (0..=u8::MAX >> (8 - format.bits)).fold(0.0, |most, code| format.value(code).abs().max(most));
        let mut largest = 0.0_f64;
        row.fill(0);
        for (number, block) in blocks.enumerate() {
            let block = block.borrow();
            for (within, codes) in block.codes[..size].as_chunks::<BLOCK>().0.iter().enumerate() {
                let index = number * size / BLOCK + within;
                let (low_words, high_words) = self.quarters(codes);
                put_quarters(low_words, low_bits, &mut row[4 * low_bits * index..]);
                put_quarters(high_words, high_bits, &mut row[high + 4 * high_bits * index..]);
                let fields = self.scale_fields(&block.groups[within * groups..][..groups]);
                row[scales + scale_bytes * index..][..scale_bytes]
                    .copy_from_slice(&fields.to_le_bytes()[..scale_bytes]);
            }
            if size == SUPER_BLOCK {
                let bytes = block.super_scales.map(half::f16::to_le_bytes);
                row[super_scales + 4 * number..][..4].copy_from_slice(bytes.as_flattened());
            }
            for group in 0..size / format.group {
                let [scale, min] = format.scale_and_min(block, group).map(|field| f64::from(field.abs()));
                let bound = scale * f64::from(largest_value) + min;
                largest = if bound.is_finite() { largest.max(bound) } else { largest };
            }
        }
        let factor = libm::ldexpf(1.0, (F16_EXPONENT - libm::frexp(largest).1).clamp(-126, 126));
        row[self.end() - size_of::<f32>()..self.end()].copy_from_slice(&factor.to_le_bytes());
    }

    /// For each quarter of a block, a word of its eight codes' low bits and one of their high bits.
    fn quarters(&self, codes: &[u8; BLOCK]) -> ([u32; 4], [u32; 4]) {
        let half =
            |first: usize| [0, 2, 4, 6].map(|at| u32::from_le_bytes([0, 1, 8, 9].map(|step| codes[first + at + step])));
        let (first, second, [low, high]) = (half(0), half(16), self.plane_bits());
        if self.format.bits == 8 {
            return (first, second);
        }
        let field = |shift: usize, bits: usize| {
            let mask = ((1 << bits) - 1) * 0x0101_0101;
            [0, 1, 2, 3].map(|quarter| (first[quarter] >> shift & mask) | (second[quarter] >> shift & mask) << 4)
        };
        (field(0, low), field(low, high))
    }

    /// The scales and mins of a block's groups, side by side.
    fn scale_fields(&self, groups: &[[u16; 2]]) -> u32 {
        let fields = groups.iter().flat_map(|group| &group[..1 + usize::from(self.format.has_min)]);
        fields.rev().fold(0, |word, &field| word << self.format.scales.bits() | u32::from(field))
    }
}

/// Writes a block's part of a plane of so many bits. With fewer than 4, several quarters share each word's nibbles.
fn put_quarters(quarters: [u32; 4], bits: usize, plane: &mut [u8]) {
    let mut words = [0_u32; 4];
    for (quarter, word) in quarters.into_iter().enumerate() {
        words[quarter * bits / 4] |= word << (quarter * bits % 4);
    }
    plane[..4 * bits].copy_from_slice(&words.map(u32::to_le_bytes).as_flattened()[..4 * bits]);
}
