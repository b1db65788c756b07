//! The reduction of a dense tensor over some of its axes.

mod example;
mod reduction;
mod stage;
#[cfg(test)]
mod tests;
mod text;
mod tree;

pub use reduction::Reduction;

use super::group::round_up;
use super::problem::{Adapter, Problem, require};
use super::stream::{self, MAX_RANK};
use super::{Op, Operand};
use crate::types::view::PerAxis;
use crate::types::{Config, Description, Dtype, Family, Plan, view};

pub static FAMILIES: [&Family; 1] = [&tree::FAMILY];

/// The most outputs, and the most inputs of each. Kernels count both in 31 bits.
const MAX_COUNT: u128 = i32::MAX as u128;

/// A reduction whose operands start on multiples of 16 bytes. Its axes alternate between kept and reduced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    reduction: Reduction,
    dtype: Dtype,
    shape: Vec<usize>,
    /// Whether the last axis is reduced.
    is_along: bool,
}

impl Reduce {
    /// Each of `axes` is a length, which is not 0, and whether it is reduced.
    pub fn new(reduction: Reduction, dtype: Dtype, axes: &[(usize, bool)]) -> Result<Self, String> {
        dtype.check_is_general()?;
        let axes: PerAxis<_> = axes.iter().filter(|&&(length, _)| length > 1).collect();
        let [outputs, inputs] = [false, true].map(|reduced| {
            view::elements(&axes.iter().filter(|axis| axis.1 == reduced).map(|axis| axis.0).collect::<PerAxis<_>>())
        });
        require(inputs > 1, || "it must reduce an axis that is longer than 1".to_owned())?;
        require(outputs.max(inputs) <= MAX_COUNT, || {
            format!("a reduction has at most {MAX_COUNT} results, and as many inputs in each")
        })?;
        let merged = axes.chunk_by(|one, next| one.1 == next.1);
        let shape: Vec<usize> = merged.map(|axes| axes.iter().map(|axis| axis.0).product()).collect();
        require(shape.len() <= MAX_RANK, || format!("kept and reduced axes may form at most {MAX_RANK} runs"))?;
        Ok(Self { reduction: reduction.on(dtype)?, dtype, shape, is_along: axes[axes.len() - 1].1 })
    }

    pub fn reduction(&self) -> Reduction {
        self.reduction
    }

    /// The shapes of its input and of its output, in which the reduced axes have a length of 1.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        let left = |axis: usize| if self.is_reduced(axis) { 1 } else { self.shape[axis] };
        [self.shape.clone(), (0..self.shape.len()).map(left).collect()]
    }

    fn is_reduced(&self, axis: usize) -> bool {
        (self.shape.len() - 1 - axis).is_multiple_of(2) == self.is_along
    }

    /// Takes a value for each axis, and returns those of the reduced axes or those of the kept ones.
    fn filter_axes<V: Copy>(&self, values: &[V], reduced: bool) -> Vec<V> {
        (0..values.len()).filter(|&axis| self.is_reduced(axis) == reduced).map(|axis| values[axis]).collect()
    }

    fn outputs(&self) -> usize {
        self.filter_axes(&self.shape, false).iter().product()
    }

    /// The input elements that are reduced into one output.
    fn inputs(&self) -> usize {
        self.filter_axes(&self.shape, true).iter().product()
    }

    fn last_length(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The widest aligned load along the last axis, in elements.
    fn alignment(&self) -> usize {
        num_integer::gcd(self.last_length(), self.dtype.widest_load() as usize)
    }

    fn distance(&self, other: &Self) -> f64 {
        let kind = |reduce: &Self| (reduce.is_along, reduce.dtype.widest_load(), reduce.alignment());
        let sizes = stream::distance(self.outputs(), other.outputs()) + stream::distance(self.inputs(), other.inputs());
        let unlike =
            f64::from(self.shape.len() != other.shape.len()) + f64::from(self.reduction != other.reduction) / 4.0;
        if stream::is_launch_bound(self.flops()) && self.rounded() == other.rounded() {
            return sizes.min(1.0);
        }
        if kind(self) == kind(other) { sizes + unlike } else { f64::INFINITY }
    }
}

impl Problem for Reduce {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.dtype; 2]
    }

    fn flops(&self) -> f64 {
        self.outputs() as f64 * self.inputs() as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let kept = self.filter_axes(&self.shape, false);
        vec![Operand::dense("x", self.dtype, &self.shape), Operand::dense("y", self.dtype, &kept)]
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        tree::plan(self, config, device)
    }

    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        tree::smoke_test(self, config, device).map(|(small, plan)| (Op::Reduce(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        tree::defaults(self, device)
    }

    fn config_adapter<'a>(&'a self, _: &'a Description) -> Adapter<'a> {
        Box::new(|other, winner| match other {
            Op::Reduce(other) => stream::transferred(winner, self.distance(other)),
            _ => None,
        })
    }

    /// The alignment decides the kernel's loads, so it is kept as one more size.
    fn rounded(&self) -> Op {
        let mut shape: Vec<usize> = self.shape.iter().copied().map(round_up).chain([self.alignment()]).collect();
        if stream::is_launch_bound(self.flops()) {
            shape.fill(0);
        }
        Op::Reduce(Self { shape, ..*self })
    }
}
