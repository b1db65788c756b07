//! Backward passes. Each is made of forward calls, so it needs no kernel of its own and is tuned as they are.

mod conv;
mod finish;
mod gemm;
mod map;
mod phase;
mod reduce;

pub use conv::ConvBackward;
pub use gemm::GemmBackward;

use super::operand::OnDevice;
use super::{Axes, OptimizedKernelEngine, Tensor};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ops::reduce::Reduction;

impl OptimizedKernelEngine {
    /// The gradient of a result of this shape, on the device.
    fn upstream<T: Element>(&self, dy: &(impl Tensor<T> + ?Sized), shape: &[usize]) -> Result<OnDevice<T>> {
        if T::DTYPE.is_complex() {
            return Err(Error::invalid("type", &T::DTYPE.to_string(), "a gradient takes f32, f64, f16 or bf16"));
        }
        let dy = self.on_device("dy", dy)?;
        if dy.shape() != shape {
            return Err(Error::Shape(format!("dy has shape {:?}, but the result has {shape:?}", dy.shape())));
        }
        Ok(dy)
    }

    fn on_device<T: Element>(&self, name: &'static str, tensor: &(impl Tensor<T> + ?Sized)) -> Result<OnDevice<T>> {
        self.opencl()?.input(name, tensor.as_source())
    }

    /// The same elements in the same order, in another shape. It is a view if it can be.
    fn reshaped<T: Element>(&self, tensor: &OnDevice<T>, shape: &[usize]) -> Result<OnDevice<T>> {
        if tensor.view.is_dense() { tensor.reshape(shape) } else { self.copy(tensor)?.reshape(shape) }
    }

    /// Undoes a broadcast from `shape`, by summing over the axes that it added or stretched. The result is new.
    fn sum_to<T: Element>(&self, tensor: &OnDevice<T>, shape: &[usize]) -> Result<OnDevice<T>> {
        let from_end = |back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
        let axes = (1..=tensor.shape().len()).filter(|&back| from_end(back) == 1).map(|back| -(back as isize));
        self.reduce(Reduction::Sum, tensor, Axes::from(axes.collect::<Vec<_>>()))?.reshape(shape)
    }

    /// Unlike [`zeros`](Self::zeros), it sends nothing and does not wait.
    fn cleared<T: Element>(&self, shape: &[usize]) -> Result<OnDevice<T>> {
        let mut tensor = OnDevice::allocate(&self.opencl()?.memory, "the gradient", shape)?;
        self.map_into(&"0".parse()?, &[], &mut tensor).map(|()| tensor)
    }
}
