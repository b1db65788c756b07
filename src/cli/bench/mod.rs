//! The libraries that `gemm-tune bench` times: gemm-tune itself, and its peers, which are loaded at run time. No call
//! of the gemm-tune library reaches this code.

mod blas;
mod clblast;
mod engine;
mod nvidia;
mod openblas;
mod timing;

pub use clblast::ClBlast;
pub use engine::{gemm_options, view};
pub use nvidia::{CuBlas, CuBlasEmulated, CuDnn};
pub use openblas::OpenBlas;
pub use timing::{check_can_bench, time_peers, uniform};

use crate::error::Result;
use crate::ops::{Op, Operand};
use crate::types::Description;

/// A library that can be benchmarked.
pub trait Peer {
    /// The library's name in printed and stored results.
    fn name(&self) -> &'static str;

    /// Fails, with the reason, if the library has no call for a problem. Nothing is run.
    fn check_supports(&self, op: &Op) -> Result<()>;

    /// The ways in which the library can run a problem that it supports. The fastest of each column counts.
    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>>;

    /// Whether its variants of a problem use the same buffers, so that an input is loaded only once.
    fn shares_buffers(&self) -> bool {
        false
    }

    /// The error that any element may have on top of gemm-tune's own bound, as a fraction of the largest element.
    fn extra_tolerance(&self, _: &Op) -> f64 {
        0.0
    }
}

/// One way in which a library runs one problem, such as CLBlast's direct kernel.
pub trait Variant {
    /// The name of its result, if that is not the library's own. Variants of one column are listed together.
    fn column(&self) -> Option<&'static str> {
        None
    }

    /// How many times one `call` runs the problem. If it is more than once, they rotate through all the sets.
    fn repeats(&self) -> usize {
        1
    }

    /// Fills the whole buffer of an operand. Operands are numbered from 0, and the output is last.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()>;

    /// Restores the library's global settings, which another variant may have changed. This is not timed.
    fn activate(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts the problem on one set of operands, through the library's public call.
    fn call(&mut self, set: usize) -> Result<()>;

    /// Waits until every call has finished.
    fn wait(&mut self) -> Result<()>;

    /// Copies the start of the output's buffer into `c`.
    fn read(&mut self, c: &mut [u8]) -> Result<()>;
}

/// The layout of a benchmark's buffers. Each operand has one buffer, which holds `sets` copies of it.
#[derive(Clone, Debug)]
pub struct BufferLayout {
    /// The problem.
    pub op: Op,
    /// The operands of the first set. The output is last.
    pub operands: Vec<Operand>,
    /// The number of copies, which successive calls use in rotation.
    pub sets: usize,
}

impl BufferLayout {
    /// With `cold`, the sets together are too large for the device's caches.
    pub fn new(op: &Op, device: &Description, cold: bool) -> Self {
        Self { op: op.clone(), operands: op.operands(), sets: if cold { op.cold_operand_sets(device) } else { 1 } }
    }

    /// The number of elements in an operand's buffer.
    pub fn len(&self, operand: usize) -> usize {
        self.sets * self.operands[operand].copy_stride()
    }

    /// Where one set's operand starts, in elements.
    pub fn offset(&self, operand: usize, set: usize) -> usize {
        self.operands[operand].copy_offset(set)
    }
}
