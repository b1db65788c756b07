//! The steps of a row operation, and the operands that they take.

use super::MAX_WIDTH;
use crate::ops::problem::require;
use crate::types::Dtype;

/// What is done to each row, apart from what only takes an operand: a mask, a weight and a bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Steps {
    /// A gather comes first, and a scatter last.
    pub indexing: Option<Indexing>,
    /// Whether an index outside the table gathers zeros, as a padding index does, and not NaN.
    pub is_padded: bool,
    /// The weight and the bias follow it.
    pub normalization: Option<Normalization>,
    /// It follows the bias.
    pub rope: Option<Rope>,
    /// Whether each row is divided by the power of two that fits it to `f16`, which is stored after the row.
    pub is_scaled: bool,
}

/// Which operand is a table, whose rows the indices name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Indexing {
    /// x.
    Gather,
    /// y.
    Scatter,
}

/// A step that depends on the whole row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Normalization {
    /// Of scale · x + mask.
    Softmax,
    /// x / √(mean(x²) + ε).
    Rms,
    /// The same of x − mean(x).
    Layer,
}

/// Rotary position embedding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rope {
    /// The elements at the start of a row that it rotates.
    pub rotated: usize,
    /// Whether a pair is two neighbours, as in GPT-J. Otherwise they lie `rotated / 2` apart, as in GPT-NeoX.
    pub is_interleaved: bool,
}

/// What an operand is for, in the order in which the steps use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// The input.
    X,
    /// What softmax adds to its scaled input.
    Mask,
    /// What a normalized row is multiplied by.
    Weight,
    /// What is then added to it.
    Bias,
    /// Each row's position, for RoPE.
    Positions,
    /// Each pair's angle for one position.
    Frequencies,
    /// What those angles are divided by.
    Factors,
    /// Each row's place in the table.
    Indices,
    /// The output.
    Y,
}

impl Role {
    /// Its name in the kernel, in messages and in a problem's text.
    pub fn name(self) -> &'static str {
        ["x", "mask", "weight", "bias", "positions", "frequencies", "factors", "indices", "y"][self as usize]
    }

    /// Whether it has one integer for each row.
    pub fn is_per_row(self) -> bool {
        matches!(self, Self::Positions | Self::Indices)
    }

    /// Whether it is a vector with one number for each of RoPE's pairs.
    pub fn is_per_pair(self) -> bool {
        matches!(self, Self::Frequencies | Self::Factors)
    }
}

impl Steps {
    /// The operand that the indices select from.
    pub fn table(&self) -> Option<Role> {
        self.indexing.map(|indexing| if indexing == Indexing::Gather { Role::X } else { Role::Y })
    }

    pub(super) fn rotated(&self) -> usize {
        self.rope.map_or(0, |rope| rope.rotated)
    }

    /// The widest vector that divides a row of this length, and RoPE's pairs.
    pub(super) fn alignment(&self, length: usize) -> u32 {
        1 << (length | (self.rotated() / 2) | MAX_WIDTH).trailing_zeros()
    }

    /// Refuses steps and operands that do not go together.
    pub(super) fn check(&self, operands: &[(Role, Dtype)], length: usize) -> Result<(), String> {
        let (has, y) = (|role| operands.iter().any(|(own, _)| *own == role), operands[operands.len() - 1].1);
        for &(role, dtype) in operands {
            let (name, is_real) = (role.name(), matches!(dtype, Dtype::F16 | Dtype::Bf16 | Dtype::F32 | Dtype::F64));
            if role.is_per_row() {
                require(dtype == Dtype::I32, || format!("{name} must be of i32, not {dtype}"))?;
            } else {
                require(is_real, || format!("{name} must be of f32, f64, f16 or bf16, not {dtype}"))?;
                require(dtype.is_double() == y.is_double(), || format!("{name} is of {dtype}, but y is of {y}"))?;
            }
        }
        let (wide, frequencies) = (y.accumulator(), operands.iter().find(|(role, _)| *role == Role::Frequencies));
        require(frequencies.is_none_or(|(_, dtype)| *dtype == wide), || format!("frequencies must be of {wide}"))?;
        let is_softmax = self.normalization == Some(Normalization::Softmax);
        require(is_softmax || !has(Role::Mask), || "only softmax takes a mask".to_owned())?;
        require(self.rope.is_some() || !has(Role::Factors), || "only rope takes factors".to_owned())?;
        let rotated = self.rotated();
        require(self.rope.is_none() || (rotated.is_multiple_of(2) && (2..=length).contains(&rotated)), || {
            format!("rope cannot rotate {rotated} of a row's {length} elements in pairs")
        })?;
        let gathers = self.indexing == Some(Indexing::Gather);
        require(gathers || !self.is_padded, || "only a gather can be padded".to_owned())?;
        require(!gathers || self.rope.is_none(), || "rope cannot follow a gather".to_owned())?;
        let can_scale = y == Dtype::F16 && length.is_multiple_of(8) && self.rope.is_none() && self.indexing.is_none();
        require(can_scale || !self.is_scaled, || {
            "a scaled row is a multiple of 8 elements of f16, with no rope and no indices".to_owned()
        })
    }
}
