//! Other libraries, loaded at run time so that `gemm-tune bench` can race them. No product path comes here.

mod clblast;
mod cublas;
mod engine;
mod library;
mod openblas;
mod product;
mod race;

pub use clblast::ClBlast;
pub use cublas::CuBlas;
pub use openblas::OpenBlas;
pub use product::Product;
pub use race::{race, uniform};

use crate::error::Result;

/// A library that can multiply.
pub trait Peer {
    /// Its name in results.
    fn name(&self) -> &'static str;

    /// Each way in which it can run this product. The fastest counts.
    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>>;
}

/// One way to run one product, with buffers of its own.
pub trait Side {
    /// Fills the whole buffer of A, B or C, which are numbered from 0.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()>;

    /// Takes the library back from another side. It is not timed.
    fn activate(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts C = A · B on one set of operands, through the library's public call.
    fn call(&mut self, set: usize) -> Result<()>;

    /// Waits for every call.
    fn wait(&mut self) -> Result<()>;

    /// Copies out the start of C's buffer.
    fn read(&mut self, c: &mut [u8]) -> Result<()>;
}
