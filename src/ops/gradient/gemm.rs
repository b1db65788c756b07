//! The gradients of a GEMM.

use super::{Calls, EpilogueBackward, Placed, Tensor};
use crate::error::Result;
use crate::types::{Expr, View};

pub trait Multiplies: Calls {
    /// Multiplies batches, with the alpha and the precision of the forward GEMM and no epilogue. An input of one entry
    /// serves every entry of the other.
    fn multiply_into(&self, a: &Tensor<Self>, b: &Tensor<Self>, c: &Tensor<Self>) -> Result<()>;
}

/// The backward pass of a GEMM of matrices, or of batches.
#[derive(Debug)]
pub struct Backward<B> {
    /// A and B.
    pub inputs: [Placed<B>; 2],
    pub epilogue: EpilogueBackward<B>,
}

impl<B: Clone> Backward<B> {
    /// `epilogue` is as [`EpilogueBackward::new`] takes it.
    pub fn new(
        calls: &impl Multiplies<Buffer = B>,
        inputs: [Placed<B>; 2],
        epilogue: (Expr, [Option<Placed<B>>; 2]),
        dy: Placed<B>,
    ) -> Result<Self> {
        let ([a, b], shape) = (inputs.each_ref().map(as_batch), dy.shape().to_vec());
        let results = || calls.filled(&shape, |c| calls.multiply_into(&a, &b, &as_batch(c)));
        Ok(Self { epilogue: EpilogueBackward::new(calls, epilogue, 0, dy, results)?, inputs })
    }

    /// Sets `target` to the gradient by one of the inputs, which is some Pᵀ · Q. If that input is shared by the whole
    /// batch, the sum over the batch is one GEMM of the stacked entries.
    pub fn input_into(&self, calls: &impl Multiplies<Buffer = B>, input: usize, target: &Placed<B>) -> Result<()> {
        let [a, b, dz, target] = [&self.inputs[0], &self.inputs[1], &self.epilogue.dz, target].map(as_batch);
        let factors = if input == 0 { [transposed(&dz)?, transposed(&b)?] } else { [a, dz] };
        let [p, q] = factors.map(|factor| match *factor.shape() {
            [entries, rows, columns] if target.shape()[0] == 1 && entries != 1 => {
                calls.reshaped(&factor, &[1, entries * rows, columns])
            }
            _ => Ok(factor),
        });
        calls.multiply_into(&transposed(&p?)?, &q?, &target)
    }
}

/// A matrix as a batch of one, and a batch as it is.
fn as_batch<B: Clone>(tensor: &Placed<B>) -> Placed<B> {
    tensor.viewed(tensor.view.as_layout().map_or_else(|| tensor.view.clone(), |layout| View::of(&layout, 3)))
}

fn transposed<B: Clone>(batch: &Placed<B>) -> Result<Placed<B>> {
    batch.permuted(&[0, 2, 1])
}
