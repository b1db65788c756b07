//! Kernel families that users bring, each as one file of OpenCL C. `docs/reference/user-kernels.md` is the contract.
//!
//! Nothing is assumed of such a kernel. So it has no cost model, is never a default, and its winners do not transfer.

mod header;
mod plan;
#[cfg(feature = "cli")]
mod problems;
mod registry;
mod signature;
#[cfg(test)]
mod tests;

pub use header::HeaderError;
#[cfg(feature = "cli")]
pub use header::check_name;
pub use registry::{of, offer, offered, register};
pub use signature::Operation;

use super::Op;
use crate::types::{Config, Description, Dtype, Expr, Family};

/// A user's file, with what its header declares.
#[derive(Debug)]
pub struct UserKernel {
    pub family: Family,
    pub text: &'static str,
    pub operation: Operation,
    pub types: Vec<Dtype>,
    /// Some of [`Operation::layouts`].
    pub layouts: Vec<&'static str>,
    /// The elements to which it takes every row to be aligned. At 1, it must honour any strides.
    pub alignment: u32,
    supports_batches: bool,
    supports_epilogues: bool,
    /// In each pair, the first must be a multiple of the second.
    multiples: Vec<[Expr; 2]>,
    requirements: Vec<Expr>,
    /// The work-items of a work-group along each axis, and the work-groups.
    work_group: Vec<Expr>,
    grid: Vec<Expr>,
}

impl UserKernel {
    pub fn name(&self) -> &'static str {
        self.family.name
    }

    /// The declaration that its function must match.
    pub fn prototype(&self) -> String {
        self.operation.prototype(self.supports_epilogues)
    }

    /// The config in which each knob has the first value that the header lists.
    pub fn default_config(&'static self) -> Config {
        self.family.plain_config()
    }

    /// The default, and then the configs that differ from it in one knob. The knobs take turns, nearest values first.
    pub fn starting_configs(&'static self) -> Vec<Config> {
        let (default, mut others) = (self.default_config(), Vec::new());
        for (index, knob) in self.family.knobs.iter().enumerate() {
            let own = knob.values.partition_point(|value| *value < knob.absent);
            let values = knob.values.iter().enumerate().filter(|(rank, _)| *rank != own);
            others.extend(values.map(|(rank, value)| (rank.abs_diff(own), default.with(index, *value))));
        }
        others.sort_by_key(|(steps, _)| *steps);
        [default].into_iter().chain(others.into_iter().map(|(_, config)| config)).collect()
    }
}

/// The first `count` starting configs that fit, of each family that is offered.
pub fn starts(op: &Op, device: &Description, count: usize) -> Vec<Vec<Config>> {
    let fitting = |kernel: &'static UserKernel| {
        kernel.starting_configs().into_iter().filter(|config| op.fits(config, device)).take(count).collect()
    };
    offered().map(fitting).collect()
}
