//! Grouped GEMM: the rows of A and C are cut into groups whose sizes lie in device memory, and each group has a B of
//! its own. The host side of `kernels/gemm/groups.h`.
//!
//! Cost models and defaults see it as a batched GEMM with the average group in each entry. Only the count of its tiles
//! and its operands tell the two apart.

use super::args::{AFTER_INPUTS, int};
use super::{Access, Gemm, MAX_SIZE};
use crate::ops::Operand;
use crate::ops::problem::{Problem, require};
use crate::types::{Arg, Dtype};

/// Every work-group reads the sizes of all groups.
const MAX_GROUPS: usize = 4096;

/// The number of the sizes among a kernel's operands.
pub const SIZES: usize = AFTER_INPUTS;

/// The relative sizes of an example's groups, repeated as needed. They are as uneven as a router's, and some are empty.
const LOADS: [usize; 13] = [3, 0, 1, 8, 2, 4, 1, 2, 0, 5, 3, 2, 1];

/// The groups of a smoke test, of which the last has two thirds of the rows.
const TEST_GROUPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Groups {
    pub count: usize,
    /// The rows of all groups together.
    pub rows: usize,
    /// The axis of C that they cut: 0, or 1 in a swapped GEMM.
    pub axis: usize,
}

impl Groups {
    /// The values of `GROUP_PARAMETERS`.
    pub(super) fn args(self) -> [Arg; 3] {
        [Arg::Buffer(SIZES), Arg::Offset(SIZES), int(self.count)]
    }

    /// The row after the last of each group, in an example.
    pub(super) fn example_ends(self) -> Vec<usize> {
        let loads = || LOADS.into_iter().cycle().take(self.count);
        let (total, mut so_far) = (loads().sum::<usize>() as u64, 0);
        let end = |load: usize| {
            so_far += load as u64;
            (self.rows as u64 * so_far / total) as usize
        };
        loads().map(end).collect()
    }
}

impl Gemm {
    /// Cuts the rows of one GEMM into this many groups. Its epilogue must be there already.
    pub fn grouped(self, count: usize) -> Result<Self, String> {
        let dtype = self.math.types.a;
        require(self.batch == 1, || "a grouped GEMM cannot have a batch too".to_owned())?;
        require((1..=MAX_GROUPS).contains(&count), || {
            format!("it has {count} groups, but must have 1 to {MAX_GROUPS}")
        })?;
        require(self.m <= MAX_SIZE, || format!("m must be at most {MAX_SIZE}"))?;
        require(dtype.block_format().is_none(), || "in a grouped GEMM, only B can be quantized".to_owned())?;
        require(!dtype.is_complex() && !dtype.is_8_bit(), || format!("a grouped GEMM cannot be of {dtype}"))?;
        // A group may start at any row, so no vector can run down the rows.
        let a = if self.a.along_k { self.a } else { Access { alignment: 1, ..self.a } };
        let groups = Groups { count, rows: self.m, axis: 0 };
        Ok(Self { a, math: self.math.with_plain_doubles(), ..self }.with_groups(groups))
    }

    /// The number of groups, if it is grouped.
    pub fn groups(&self) -> Option<usize> {
        self.groups.map(|groups| groups.count)
    }

    pub(super) fn with_groups(self, groups: Groups) -> Self {
        let (batch, mut sides) = (groups.count.min(groups.rows), [self.m, self.n]);
        sides[groups.axis] = groups.rows.div_ceil(batch.max(1));
        Self { m: sides[0], n: sides[1], batch, groups: Some(groups), ..self }
    }

    /// The GEMM as it was before it was [`grouped`](Self::grouped).
    pub(super) fn ungrouped(&self) -> Self {
        let [m, n, _] = self.sizes();
        Self { m, n, batch: if self.groups.is_some() { 1 } else { self.batch }, groups: None, ..self.clone() }
    }

    /// The tiles of this size that a launch needs. With groups, that is the most that any sizes of them can need.
    pub(in crate::ops) fn tiles(&self, tile: [usize; 2]) -> usize {
        let mut counts = [self.m.div_ceil(tile[0]), self.n.div_ceil(tile[1])];
        let Some(Groups { rows, axis, .. }) = self.groups else {
            return (counts[0] * counts[1]).saturating_mul(self.batch);
        };
        counts[axis] = self.batch + (rows - self.batch) / tile[axis];
        counts[0].saturating_mul(counts[1])
    }

    /// For a smoke test: cuts twice the rows of this plain GEMM into a few groups, so that one has more than them all.
    pub(super) fn with_test_groups(self, axis: usize) -> Self {
        let rows = 2 * [self.m, self.n][axis];
        self.with_groups(Groups { count: TEST_GROUPS, rows, axis })
    }

    /// B has an entry for each group, and so has an epilogue input that does not vary down the rows. The sizes come
    /// before C.
    pub(super) fn grouped_operands(&self, count: usize) -> Vec<Operand> {
        let whole = self.ungrouped();
        let (mut operands, of_each) = (whole.operands(), Self { batch: count, ..whole }.operands());
        let inputs = self.epilogue.inputs.iter().enumerate().filter(|(_, input)| !input.varies[0]);
        for at in inputs.map(|(index, _)| 2 + index).chain([1]) {
            operands[at] = of_each[at];
        }
        operands.insert(operands.len() - 1, Operand::dense("sizes", Dtype::I32, &[count]));
        operands
    }
}
