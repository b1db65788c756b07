//! Other libraries, loaded at run time so that `gemm-tune bench` can race them. No product path comes here.

mod blas;
mod clblast;
mod cublas;
mod cudnn;
mod engine;
mod layer;
mod openblas;
mod timing;

pub use clblast::ClBlast;
pub use cublas::CuBlas;
pub use cudnn::CuDnn;
pub use engine::gemm_options;
pub use layer::{Layer, view};
pub use openblas::OpenBlas;
pub use timing::{check_can_race, race, uniform};

use crate::error::Result;
use crate::ops::Op;

/// A library that can multiply.
pub trait Peer {
    /// Its name in results.
    fn name(&self) -> &'static str;

    /// Says why, if it has no call for a problem. It runs nothing.
    fn check_takes(&self, op: &Op) -> Result<()>;

    /// Each way in which it can run a problem that it takes. The fastest counts.
    fn sides(&self, layer: &Layer) -> Result<Vec<Box<dyn Side + '_>>>;

    /// What it may miss any element by, beyond what we may, as a share of the largest.
    fn looseness(&self, _: &Op) -> f64 {
        0.0
    }
}

/// One way to run one problem, with buffers of its own.
pub trait Side {
    /// Fills the whole buffer of an operand. They are numbered from 0, and the output is last.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()>;

    /// Takes the library back from another side. It is not timed.
    fn activate(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts the problem on one set of operands, through the library's public call.
    fn call(&mut self, set: usize) -> Result<()>;

    /// Waits for every call.
    fn wait(&mut self) -> Result<()>;

    /// Copies out the start of the output's buffer.
    fn read(&mut self, c: &mut [u8]) -> Result<()>;
}
