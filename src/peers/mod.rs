//! Other libraries, loaded at run time so that `gemm-tune bench` can race them. No product path comes here.

mod clblast;
mod cublas;
mod cudnn;
mod engine;
mod layer;
mod openblas;
mod product;
mod race;

pub use clblast::ClBlast;
pub use cublas::CuBlas;
pub use cudnn::CuDnn;
pub use layer::Layer;
pub use openblas::OpenBlas;
pub use product::Product;
pub use race::{check_can_race, race, uniform};

use crate::error::{Error, Result};
use crate::ops::Op;

/// A library that can multiply.
pub trait Peer {
    /// Its name in results.
    fn name(&self) -> &'static str;

    /// Each way in which it can run this product. The fastest counts.
    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>>;

    /// The same for any other problem.
    fn layer_sides(&self, _: &Layer) -> Result<Vec<Box<dyn Side + '_>>> {
        Err(Error::Environment("it runs only plain matrix products".to_owned()))
    }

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
