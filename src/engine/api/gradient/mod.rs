//! The public side of backward passes. It checks a caller's tensors, and runs the calls that [`gradient`] makes.

mod conv;
mod gemm;
mod stream;

use std::marker::PhantomData;

pub use conv::ConvBackward;
pub use gemm::GemmBackward;

use super::epilogue::Finish;
use crate::engine::memory::operand::OnDevice;
use crate::engine::{Axes, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::ops::epilogue::{Fusion, Spread};
use crate::ops::gradient::{self, Calls, Named};
use crate::ops::reduce::Reduction;
use crate::types::{Element, Expr};

/// A buffer is known by any tensor in it.
type Placed<T> = gradient::Placed<OnDevice<T>>;

fn placed<T: Element>(tensor: OnDevice<T>) -> Placed<T> {
    Placed { view: tensor.view.clone(), buffer: tensor }
}

fn tensor<T: Element>(placed: &Placed<T>) -> OnDevice<T> {
    placed.buffer.viewed(placed.view.clone())
}

/// Runs calls on tensors of `T`. `forward` is what they need to know of the forward call.
#[derive(Debug)]
struct Runner<'a, T, F = ()> {
    engine: &'a OptimizedKernelEngine,
    forward: F,
    element: PhantomData<T>,
}

impl<'a, T: Element, F> Runner<'a, T, F> {
    fn new(engine: &'a OptimizedKernelEngine, forward: F) -> Self {
        Self { engine, forward, element: PhantomData }
    }

    fn input(&self, name: &'static str, tensor: &(impl Tensor<T> + ?Sized)) -> Result<Placed<T>> {
        self.engine.opencl()?.input(name, tensor.as_source()).map(placed)
    }

    /// The gradient of a result of this shape.
    fn upstream(&self, dy: &(impl Tensor<T> + ?Sized), shape: &[usize]) -> Result<Placed<T>> {
        gradient::check_dtype(T::DTYPE)?;
        let dy = self.input("dy", dy)?;
        if dy.shape() != shape {
            return Err(Error::Shape(format!("dy has shape {:?}, but the result has {shape:?}", dy.shape())));
        }
        Ok(dy)
    }
}

impl<T: Element, F> Calls for Runner<'_, T, F> {
    type Buffer = OnDevice<T>;

    fn allocate(&self, shape: &[usize]) -> Result<Placed<T>> {
        OnDevice::allocate(&self.engine.opencl()?.memory, "the gradient", shape).map(placed)
    }

    fn map_into(&self, expression: &Expr, inputs: &Named<'_, Self>, output: &Placed<T>) -> Result<()> {
        let tensors: Vec<_> = inputs.iter().map(|(name, input)| (*name, tensor(input))).collect();
        let inputs: Vec<_> = tensors.iter().map(|(name, input)| (*name, input as &dyn Tensor<T>)).collect();
        self.engine.map_into(expression, &inputs, &mut tensor(output))
    }

    fn reduce_into(&self, reduction: Reduction, input: &Placed<T>, output: &Placed<T>) -> Result<()> {
        let axes: Vec<isize> =
            (0..).zip(output.shape()).filter(|(_, length)| **length == 1).map(|(at, _)| at).collect();
        self.engine.reduce_into(reduction, &tensor(input), Axes::from(axes).keep_dims(true), &mut tensor(output))
    }
}

/// All that a store computes, and its sides.
fn unpacked<T: Element>(finish: &Finish) -> Result<(Expr, [Option<Placed<T>>; 2])> {
    let sides = finish.sides::<T>()?;
    let spreads = sides.map(|side| side.map(|_| Spread { down: true, across: true }));
    let fusion = Fusion::new(spreads, finish.expression.clone());
    fusion.check(T::DTYPE).map_err(Error::Shape)?;
    Ok((fusion.complete(), sides.map(|side| side.cloned().map(placed))))
}
