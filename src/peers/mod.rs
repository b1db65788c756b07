//! Other libraries, loaded at run time so that `gemm-tune bench` can race them. No product path comes here.

mod clblast;
mod cublas;
mod engine;
mod library;
mod openblas;
mod race;

pub use clblast::ClBlast;
pub use cublas::CuBlas;
pub use openblas::OpenBlas;
pub use race::{Times, race};

use crate::error::Result;
use crate::layout::Layout;
use crate::ops::Op;

/// A library that can multiply.
pub trait Peer {
    /// Its name in results.
    fn name(&self) -> &'static str;

    /// Each way in which it can run this product. The fastest counts.
    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>>;
}

/// One way to run one product, with buffers of its own.
pub trait Side {
    /// Fills the buffers of A, B and C.
    fn load(&mut self, buffers: &[Vec<f32>; 3]) -> Result<()>;

    /// Takes the library back from another side. It is not timed.
    fn activate(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts C = A · B through the library's public call.
    fn call(&mut self) -> Result<()>;

    /// Waits for every call.
    fn wait(&mut self) -> Result<()>;

    /// Copies out C's buffer.
    fn read(&mut self, c: &mut [f32]) -> Result<()>;
}

/// A product in the terms of row-major BLAS. Triples are for A, B and C.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// m, n and k, each at most 2³⁰.
    sizes: [usize; 3],
    transposes: [bool; 2],
    layouts: [Layout; 3],
    leading: [usize; 3],
    /// The elements in each buffer.
    lens: [usize; 3],
}

impl Product {
    fn new(op: &Op) -> Self {
        let Op::Gemm(gemm) = op;
        let (operands, [trans_a, trans_b]) = (op.operands(), gemm.transposes());
        let layouts = [0, 1, 2].map(|index| operands[index].layout);
        let stored =
            [(0, trans_a), (1, trans_b), (2, false)].map(|(i, flip)| if flip { layouts[i].t() } else { layouts[i] });
        // BLAS wants at least a row's length, even where there is only one row.
        let leading = stored.map(|layout| (layout.strides[0] as usize).max(layout.shape[1]));
        let lens = [0, 1, 2].map(|index| stored[index].offset + stored[index].shape[0] * leading[index]);
        Self { sizes: gemm.sizes(), transposes: [trans_a, trans_b], layouts, leading, lens }
    }
}
