//! Row operations: softmax, RMS and layer normalization, RoPE, and gathers and scatters of rows. They are optional
//! steps of one problem, so any chain of them in that order is one kernel.

mod example;
mod lanes;
mod steps;
mod text;

pub use steps::{Indexing, Normalization, Role, Rope, Steps};

use super::group::round_up;
use super::problem::{Adapter, Problem, require};
use super::stream::{self, MAX_WIDTH};
use super::{Op, Operand};
use crate::types::{Arg, Config, Description, Dtype, Family, Plan, View, view};

pub static FAMILIES: [&Family; 1] = [&lanes::FAMILY];

/// The most rows, and the most elements in one. Kernels count both in 32 bits.
const MAX_SIZE: usize = 1 << 30;

/// The numbers of axes through which a kernel can number its rows.
const RANKS: [usize; 2] = [2, 4];

/// The elements that follow a [scaled](Steps::is_scaled) row. The first two hold its scale, as an `f32`.
pub const SCALE_PADDING: usize = 64;

/// Its scalars are the normalization's parameter and RoPE's magnitude, and then the integers that
/// [`canonicalize`](Self::canonicalize) returns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    count: usize,
    length: usize,
    /// One of [`RANKS`].
    rank: usize,
    steps: Steps,
    /// In the order of their roles, from x to y.
    operands: Vec<(Role, Dtype)>,
    /// The widest vector that every row is aligned for, in elements.
    alignment: u32,
}

impl Rows {
    /// The problem for some operands in the order of their roles, and the integers that describe their strides.
    ///
    /// All views have one shape, which is not empty, and whose last axis is the row. Positions and indices are
    /// broadcast along it. The table of a gather or a scatter has one more axis in front, which the indices select
    /// from. RoPE's frequencies and factors are vectors.
    pub fn canonicalize(steps: Steps, operands: &[(Role, Dtype, &View)]) -> Result<(Self, Vec<i64>), String> {
        let (mut table, mut views) = ([0; 2], Vec::new());
        for &(role, _, view) in operands {
            let mut view = view.clone();
            if steps.table() == Some(role) {
                table = [view.shape.remove(0) as i64, view.strides.remove(0) as i64];
            }
            views.push(view);
        }
        require(table[0] <= i32::MAX.into(), || "its table has more rows than an index can name".to_owned())?;
        let (&length, outer) = views[0].shape.split_last().ok_or("it needs at least one axis")?;
        let mut alignment = steps.alignment(length);
        let mut outers = Vec::new();
        for (&(role, ..), View { offset, shape, strides }) in operands.iter().zip(&views) {
            let own = if role.is_per_pair() { vec![0; outer.len()] } else { strides[..outer.len()].to_vec() };
            if role.is_per_row() {
                require(length == 1 || strides.last() == Some(&0), || format!("{} vary within a row", role.name()))?;
            } else {
                require(shape.last() == Some(&1) || strides.last() == Some(&1), || {
                    format!("the rows of {} are not contiguous", role.name())
                })?;
                let pitch = (steps.table() == Some(role)).then_some(table[1] as isize);
                let used = own.iter().zip(outer).filter(|(_, length)| **length > 1).map(|(stride, _)| *stride);
                let bits = used.chain(pitch).fold(*offset, |bits, stride| bits | stride.unsigned_abs());
                alignment = alignment.min(1 << bits.trailing_zeros().min(MAX_WIDTH.ilog2()));
            }
            outers.push(View { offset: 0, shape: outer.into(), strides: own.into() });
        }
        let outers = view::merged(&outers);
        let axes = outers[0].shape.len();
        let rank = RANKS.into_iter().find(|&rank| rank >= axes);
        let rank = rank.ok_or_else(|| format!("its rows lie along {axes} separate axes, and at most 4 are allowed"))?;

        let count = view::elements(outer).try_into().unwrap_or(usize::MAX);
        let operands = operands.iter().map(|&(role, dtype, _)| (role, dtype)).collect();
        let rows = Self { count, length, rank, steps, operands, alignment }.checked()?;
        Ok((rows, integers(table, &outers, rank)))
    }

    fn checked(self) -> Result<Self, String> {
        require(self.count.max(self.length) <= MAX_SIZE, || {
            format!("it takes at most {MAX_SIZE} rows, of at most as many elements")
        })?;
        self.steps.check(&self.operands, self.length).map(|()| self)
    }

    fn dtype_of(&self, role: Role) -> Option<Dtype> {
        self.operands.iter().find(|(own, _)| *own == role).map(|(_, dtype)| *dtype)
    }

    /// The shape of a test operand, which has no gaps.
    fn shape_of(&self, role: Role) -> [usize; 2] {
        match role {
            Role::Weight | Role::Bias => [1, self.length],
            Role::Frequencies | Role::Factors => [1, self.steps.rotated() / 2],
            Role::Positions | Role::Indices => [self.count, 1],
            Role::Y if self.steps.is_scaled => [self.count, self.length + SCALE_PADDING],
            Role::X | Role::Mask | Role::Y => [self.count, self.length],
        }
    }

    fn distance(&self, other: &Self) -> f64 {
        let doublings = |one: usize, other: usize| 2.0 * stream::distance(one, other);
        // Past this many rows, every config fills the device.
        let counts = [self, other].map(|rows| rows.count.min(1 << 12));
        let is_alike = self.steps == other.steps && self.operands == other.operands;
        2.0 * doublings(self.length, other.length)
            + doublings(counts[0], counts[1]) / 2.0
            + doublings(self.alignment.min(4) as usize, other.alignment.min(4) as usize)
            + if is_alike { 0.0 } else { 1.0 }
    }
}

/// The rows and the pitch of the table, the lengths of all outer axes but the first, and each operand's outer strides.
fn integers(table: [i64; 2], outers: &[View], rank: usize) -> Vec<i64> {
    let missing = rank - outers[0].shape.len();
    let lengths = std::iter::repeat_n(1, missing).chain(outers[0].shape.iter().copied()).skip(1);
    let strides = outers.iter().flat_map(|view| std::iter::repeat_n(0, missing).chain(view.strides.iter().copied()));
    table.into_iter().chain(lengths.map(Arg::divisor_bits)).chain(strides.map(|stride| stride as i64)).collect()
}

impl Problem for Rows {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.operands[0].1, self.operands[self.operands.len() - 1].1]
    }

    /// One for each element, whatever the steps.
    fn flops(&self) -> f64 {
        self.count as f64 * self.length as f64
    }

    fn operands(&self) -> Vec<Operand> {
        self.operands.iter().map(|&(role, dtype)| Operand::dense(role.name(), dtype, &self.shape_of(role))).collect()
    }

    /// The rows are divided among all the axes where their number allows it.
    fn strides(&self) -> Vec<i64> {
        let mut outer = vec![self.count];
        for length in [3, 2, 2].into_iter().take(self.rank - 1) {
            if outer[0].is_multiple_of(length) {
                outer.splice(..1, [outer[0] / length, length]);
            }
        }
        let view = |&(role, _): &(Role, Dtype)| {
            let ([rows, length], dense) = (self.shape_of(role), View::dense(&outer));
            let pitch = if rows == 1 || self.steps.table() == Some(role) { 0 } else { length as isize };
            View { strides: dense.strides.iter().map(|stride| stride * pitch).collect(), ..dense }
        };
        integers([self.count as i64, self.length as i64], &Vec::from_iter(self.operands.iter().map(view)), self.rank)
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        lanes::plan(self, config, device)
    }

    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        let small = lanes::smoke_test(self, config);
        lanes::plan(&small, config, device).map(|plan| (Op::Rows(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        lanes::defaults(self, device)
    }

    fn config_adapter<'a>(&'a self, _: &'a Description) -> Adapter<'a> {
        Box::new(|other, winner| match other {
            Op::Rows(other) => stream::transferred(winner, self.distance(other)),
            _ => None,
        })
    }

    fn rounded(&self) -> Op {
        let (count, length) = (round_up(self.count.max(16)), round_up(self.length));
        Op::Rows(Self { count, length, alignment: 1, ..self.clone() })
    }
}
