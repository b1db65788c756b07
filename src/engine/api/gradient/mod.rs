//! The backward passes. This checks a caller's tensors, and runs the calls that [`gradient`] derives.

mod conv;
pub mod gemm;
pub mod stream;
mod transposed;

use std::fmt;
use std::marker::PhantomData;

pub use conv::ConvBackward;
pub use gemm::GemmBackward;

use super::epilogue::{AnyTensor, EpilogueOptions};
use crate::engine::memory::OnDevice;
use crate::engine::{Axes, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::ops::epilogue::Role;
use crate::ops::gradient::{self, Calls, Named};
use crate::ops::reduce::Reduction;
use crate::types::{Dtype, Element, Expr, GemmTypes};

/// A view and its buffer. Any tensor in the buffer serves as a handle to it.
type Placed<T> = gradient::Placed<OnDevice<T>>;

fn placed<T: Element>(tensor: OnDevice<T>) -> Placed<T> {
    Placed { view: tensor.view.clone(), buffer: tensor }
}

fn tensor<T: Element>(placed: &Placed<T>) -> OnDevice<T> {
    placed.buffer.viewed(placed.view.clone())
}

/// Runs calls on tensors of `T`. `forward` is what they need to know of the forward call.
#[derive(Debug)]
struct EngineCalls<'a, T, F = ()> {
    engine: &'a OptimizedKernelEngine,
    forward: F,
    element: PhantomData<T>,
}

impl<'a, T: Element, F> EngineCalls<'a, T, F> {
    fn new(engine: &'a OptimizedKernelEngine, forward: F) -> Self {
        Self { engine, forward, element: PhantomData }
    }

    fn input(&self, name: &'static str, tensor: &(impl Tensor<T> + ?Sized)) -> Result<Placed<T>> {
        self.engine.executor()?.input(name, tensor.as_source()).map(placed)
    }

    /// Stages `dy`, which must have the `shape` of the forward result.
    fn upstream(&self, dy: &(impl Tensor<T> + ?Sized), shape: &[usize]) -> Result<Placed<T>> {
        gradient::check_dtype(T::DTYPE)?;
        let dy = self.input("dy", dy)?;
        if dy.shape() != shape {
            return Err(Error::Shape(format!("dy has shape {:?}, but the result has {shape:?}", dy.shape())));
        }
        Ok(dy)
    }
}

impl<T: Element, F> Calls for EngineCalls<'_, T, F> {
    type Buffer = OnDevice<T>;

    fn allocate(&self, shape: &[usize]) -> Result<Placed<T>> {
        OnDevice::allocate(&self.engine.executor()?.memory, "the gradient", shape).map(placed)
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

/// An operand of a GEMM or a convolution.
#[derive(Clone, Copy)]
enum Operand {
    Input(usize),
    Epilogue(Role),
}

type Start<T> = dyn Fn(&OptimizedKernelEngine, Operand) -> Result<OnDevice<T>> + Send + Sync;

/// Enqueues the gradient with respect to any one operand.
struct Gradients<T>(Box<Start<T>>);

impl<T> fmt::Debug for Gradients<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gradients")
    }
}

impl Gradients<f32> {
    /// Rounds each gradient once, to a 16-bit type.
    fn narrowed<T: Element>(self) -> Gradients<T> {
        Gradients(Box::new(move |engine, by| engine.convert(&self.0(engine, by)?)))
    }
}

/// The two inputs and `dy`, and the epilogue.
type Operands<T> = ([OnDevice<T>; 3], EpilogueOptions);

/// Converts the operands to `f32` if an epilogue input is `f32`, or if an `f16` call has an activation. In `f16`, `dy`
/// times the activation's derivative can overflow or underflow where the gradients do not.
///
/// The widened pass may use tf32, which holds every 16-bit input exactly and rounds no more coarsely than they do.
fn widened<T: Element>(
    engine: &OptimizedKernelEngine,
    (tensors, epilogue): &Operands<T>,
) -> Result<Option<Operands<f32>>> {
    epilogue.of_convolution().check(GemmTypes::uniform(T::DTYPE)).map_err(Error::Shape)?;
    let has_wide_input = epilogue.inputs().any(|(_, input)| input.dtype() != T::DTYPE);
    if !(has_wide_input || (T::DTYPE == Dtype::F16 && epilogue.expression.is_some())) {
        return Ok(None);
    }
    let mut wide = epilogue.clone();
    for (role, input) in epilogue.inputs() {
        wide.set(role, input.to_f32(engine)?);
    }
    let [a, b, dy] = tensors.each_ref().map(|tensor| tensor.to_f32(engine));
    Ok(Some(([a?, b?, dy?], wide)))
}

/// The whole epilogue as one expression, and its inputs, which must be of `T`.
fn unpacked<T: Element>(epilogue: &EpilogueOptions) -> (Expr, [Option<Placed<T>>; 2]) {
    (epilogue.of_convolution().complete(), Role::VARIABLES.map(|role| epilogue.typed(role).cloned().map(placed)))
}
