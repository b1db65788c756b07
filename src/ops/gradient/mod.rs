//! Backward passes. Each is made of forward calls, so it needs no kernel of its own and is tuned as they are.
//!
//! The passes are generic over [`Calls`]: the engine runs those calls, and an export records them.

pub mod conv;
mod epilogue;
pub mod gemm;
pub mod stream;

pub use epilogue::EpilogueBackward;

use super::reduce::Reduction;
use crate::error::{Error, Result};
use crate::types::{Dtype, Expr, View};

/// A tensor in a buffer of type `B`.
#[derive(Clone, Debug)]
pub struct Placed<B> {
    pub buffer: B,
    pub view: View,
}

/// A tensor that `C` can compute on.
pub type Tensor<C> = Placed<<C as Calls>::Buffer>;

/// Tensors, each with the variable that stands for it.
pub type Named<'a, C> = [(&'a str, &'a Tensor<C>)];

/// The forward calls that every gradient may need, on tensors of one type. No output overlaps an input.
pub trait Calls {
    type Buffer: Clone;

    /// A tensor with undefined contents, stored by rows with no gaps.
    fn allocate(&self, shape: &[usize]) -> Result<Tensor<Self>>;

    /// The inputs are broadcast to the output, and the expression may leave some of them out.
    fn map_into(&self, expression: &Expr, inputs: &Named<'_, Self>, output: &Tensor<Self>) -> Result<()>;

    /// The output is new. It has the axes of the input, with a length of 1 for those that are reduced.
    fn reduce_into(&self, reduction: Reduction, input: &Tensor<Self>, output: &Tensor<Self>) -> Result<()>;

    /// A new tensor of this shape, which `fill` writes.
    fn filled(&self, shape: &[usize], fill: impl FnOnce(&Tensor<Self>) -> Result<()>) -> Result<Tensor<Self>> {
        let output = self.allocate(shape)?;
        fill(&output).map(|()| output)
    }

    fn map(&self, expression: &Expr, inputs: &Named<'_, Self>, shape: &[usize]) -> Result<Tensor<Self>> {
        self.filled(shape, |output| self.map_into(expression, inputs, output))
    }

    fn reduce(&self, reduction: Reduction, input: &Tensor<Self>, shape: &[usize]) -> Result<Tensor<Self>> {
        self.filled(shape, |output| self.reduce_into(reduction, input, output))
    }

    fn copy_into(&self, input: &Tensor<Self>, output: &Tensor<Self>) -> Result<()> {
        self.map_into(&Expr::variable("x"), &[("x", input)], output)
    }

    /// The same elements in the same order, in another shape. It is a view if it can be.
    fn reshaped(&self, tensor: &Tensor<Self>, shape: &[usize]) -> Result<Tensor<Self>> {
        match tensor.view.is_dense() {
            true => tensor.reshaped(shape),
            false => self.filled(tensor.shape(), |copy| self.copy_into(tensor, copy))?.reshaped(shape),
        }
    }

    /// Undoes a broadcast from `shape`, by summing over the axes that it added or stretched. The result is new.
    fn sum_to(&self, tensor: &Tensor<Self>, shape: &[usize]) -> Result<Tensor<Self>> {
        let added = vec![1; tensor.shape().len() - shape.len()];
        self.reduce(Reduction::Sum, tensor, &[&added, shape].concat())?.reshaped(shape)
    }

    fn zeros(&self, shape: &[usize]) -> Result<Tensor<Self>> {
        self.map(&"0".parse()?, &[], shape)
    }
}

/// Refuses a type that has no gradients.
pub fn check_dtype(dtype: Dtype) -> Result<()> {
    if dtype.is_complex() || dtype.is_integer() {
        return Err(Error::invalid("type", &dtype.to_string(), "a gradient takes f32, f64, f16 or bf16"));
    }
    Ok(())
}

impl<B: Clone> Placed<B> {
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    pub fn viewed(&self, view: View) -> Self {
        Self { buffer: self.buffer.clone(), view }
    }

    fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.viewed(self.view.reshaped(shape)?))
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        Ok(self.viewed(self.view.permuted(order)?))
    }

    /// The view with two axes exchanged.
    fn swapped(&self, one: usize, other: usize) -> Self {
        let mut view = self.view.clone();
        view.shape.swap(one, other);
        view.strides.swap(one, other);
        self.viewed(view)
    }
}
