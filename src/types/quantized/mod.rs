//! GGUF's block formats for weights.
//!
//! In every format, a weight is `scale * value + min`. The value comes from the weight's own code of a few bits, and
//! a group of 16 or 32 weights shares the scale and the min. So a format is a few constants, and a decoder that takes
//! a block's bytes apart. `formats.rs` lists them. `row.rs` repacks the parts into one layout, which is all that
//! kernels know.

mod formats;
mod row;
mod tensor;
#[cfg(test)]
mod tests;
#[cfg(feature = "bindings")]
mod unpack;

use std::fmt;
use std::ops::Deref;

use formats::FORMATS;
use half::f16;
pub use row::RowLayout;
pub use tensor::GgufRows;

/// The weights in the smallest block. Kernels walk k in blocks of this size.
pub const BLOCK: usize = 32;

/// The weights in a super-block, which is the block of the k-quants.
pub const SUPER_BLOCK: usize = 256;

/// One of the formats. It dereferences to its `Definition`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockFormat(u8);

/// What a format's blocks hold.
pub struct Definition {
    /// GGUF's name in lower case.
    pub name: &'static str,
    /// GGUF's number for the type.
    pub gguf_type: u32,
    /// The size of a block, or of a super-block if the format has them.
    pub block_bytes: usize,
    /// The bits in a code: 2 to 6, or 8.
    pub bits: u32,
    pub values: Values,
    /// The weights that share a scale and a min: 16 or 32.
    pub group: usize,
    pub scales: Scales,
    /// Whether groups have a min. Otherwise it is 0.
    pub has_min: bool,
    /// Takes apart `block_bytes` bytes, which may be any. It sets every field of the block that the format has.
    decode: fn(&[u8], &mut Block),
}

/// The value of a code.
#[derive(Clone, Copy)]
pub enum Values {
    /// The code less this zero point.
    Linear(u8),
    Table(&'static [i8; 16]),
}

/// How a group's scale and min are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scales {
    /// As `f16`.
    Half,
    /// As a byte e, which stands for 2^(e − 128).
    Exponent,
    /// As integers of so many bits, each times an `f16` of the super-block. They are signed in a format with no min.
    Integer(u32),
}

/// The parts of a block, or of a super-block.
#[derive(Clone)]
pub struct Block {
    /// In the order of k.
    pub codes: [u8; SUPER_BLOCK],
    /// The stored bits of each group's scale and min.
    pub groups: [[u16; 2]; SUPER_BLOCK / 16],
    /// What a super-block's integer scales and mins are multiplied by.
    pub super_scales: [f16; 2],
}

impl Default for Block {
    fn default() -> Self {
        Self { codes: [0; SUPER_BLOCK], groups: Default::default(), super_scales: Default::default() }
    }
}

impl BlockFormat {
    /// In the order of `formats.rs`.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..FORMATS.len() as u8).map(Self)
    }

    /// The format of this name, in either case.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// All names, for a message.
    pub fn names() -> String {
        Vec::from_iter(Self::all().map(|format| format.name)).join(", ")
    }
}

impl Definition {
    /// The weights in `block_bytes`.
    pub fn block_size(&self) -> usize {
        if matches!(self.scales, Scales::Integer(_)) { SUPER_BLOCK } else { BLOCK }
    }

    pub fn check_k(&self, k: usize) -> Result<(), String> {
        let (name, size) = (self.name, self.block_size());
        k.is_multiple_of(size).then_some(()).ok_or_else(|| format!("k is {k}, but {name} needs a multiple of {size}"))
    }

    /// The bytes in a row of `k` weights, as GGUF stores it.
    pub fn gguf_bytes(&self, k: usize) -> usize {
        k / self.block_size() * self.block_bytes
    }

    /// The blocks of a row as GGUF stores it.
    pub fn blocks<'a>(&'a self, row: &'a [u8]) -> impl Iterator<Item = Block> + 'a {
        row.chunks_exact(self.block_bytes).map(|bytes| {
            let mut block = Block::default();
            (self.decode)(bytes, &mut block);
            block
        })
    }

    /// A block's weights. `scale * value` is exact in `f32`, so only the addition of the min rounds.
    pub fn weights<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = f32> + 'a {
        block.codes[..self.block_size()].chunks(self.group).enumerate().flat_map(move |(group, codes)| {
            let [scale, min] = self.scale_and_min(block, group);
            codes.iter().map(move |&code| scale * self.value(code) + min)
        })
    }

    fn value(&self, code: u8) -> f32 {
        match self.values {
            Values::Linear(zero) => f32::from(code) - f32::from(zero),
            Values::Table(table) => table[usize::from(code)].into(),
        }
    }

    fn scale_and_min(&self, block: &Block, group: usize) -> [f32; 2] {
        let field = |index: usize| match (self.scales, block.groups[group][index]) {
            (Scales::Half, bits) => f16::from_bits(bits).to_f32(),
            (Scales::Exponent, exponent) => libm::ldexpf(1.0, i32::from(exponent) - 128),
            (Scales::Integer(_), bits) => f32::from(bits as i8) * block.super_scales[index].to_f32(),
        };
        [field(0), if self.has_min { field(1) } else { 0.0 }]
    }
}

impl Scales {
    /// The bits in a scale or a min.
    pub fn bits(self) -> u32 {
        match self {
            Self::Half => 16,
            Self::Exponent => 8,
            Self::Integer(bits) => bits,
        }
    }
}

impl Deref for BlockFormat {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &FORMATS[usize::from(self.0)]
    }
}

impl fmt::Debug for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
