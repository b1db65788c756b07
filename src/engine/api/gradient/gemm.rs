//! The gradients of a GEMM.

use std::marker::PhantomData;

use ndarray::{Dimension, Ix2, Ix3, IxDyn};
use num_complex::Complex64;

use super::{EngineCalls, Gradients, Operand, Operands, Placed, placed, tensor, unpacked, widened};
use crate::engine::api::gemm_call::GemmCall;
use crate::engine::{DeviceTensor, GemmOptions, Matrix, OptimizedKernelEngine, Rank, Tensor};
use crate::error::Result;
use crate::ops::epilogue::Role;
use crate::ops::gradient::Calls;
use crate::ops::gradient::gemm::{Backward, Multiplies};
use crate::types::{Element, Plain, Precision};

/// The backward pass of a GEMM. Each method enqueues one gradient, which has the shape of its operand.
///
/// The operands are not copied, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct GemmBackward<'a, T, D = Ix2> {
    engine: &'a OptimizedKernelEngine,
    gradients: Gradients<T>,
    rank: PhantomData<D>,
}

/// Runs GEMMs with the forward call's alpha, and its options less the epilogue.
type Multiplier<'a, T> = EngineCalls<'a, T, (Complex64, GemmOptions)>;

impl OptimizedKernelEngine {
    /// The backward pass of [`gemm_with`](Self::gemm_with) for these arguments and a beta of 0. `dy` is the gradient of
    /// the loss with respect to C. If the options' expression is not linear, the forward GEMM is computed again.
    pub fn gemm_backward<T: Element, D: Rank>(
        &self,
        alpha: T,
        a: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        b: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        options: &GemmOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<GemmBackward<'_, T, D>> {
        gemm_backward(self, alpha.to_accumulator().to_exact(), a, b, options, dy)
    }
}

/// [`OptimizedKernelEngine::gemm_backward`] with an alpha that is rounded only to the accumulator's type.
pub fn gemm_backward<'a, T: Element, D: Rank>(
    engine: &'a OptimizedKernelEngine,
    alpha: Complex64,
    a: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
    b: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
    options: &GemmOptions,
    dy: &(impl Tensor<T> + ?Sized),
) -> Result<GemmBackward<'a, T, D>> {
    let shape = GemmCall::new(a.as_input(), b.as_input(), engine.precision)?.shape;
    let (calls, mut plain) = (EngineCalls::new(engine, ()), options.clone());
    let dy = calls.upstream(dy, &shape[3 - a.as_source().shape().len()..])?;
    let tensors = [calls.input("A", a)?, calls.input("B", b)?, dy].map(|operand| tensor(&operand));
    let operands = (tensors, std::mem::take(&mut plain.epilogue));
    let gradients = match widened(engine, &operands)? {
        Some(wide) => gradients(engine, wide, (alpha, plain.precision(Precision::Tf32)))?.narrowed(),
        None => gradients(engine, operands, (alpha, plain))?,
    };
    Ok(GemmBackward { engine, gradients, rank: PhantomData })
}

fn gradients<T: Element>(
    engine: &OptimizedKernelEngine,
    (tensors, epilogue): Operands<T>,
    forward: (Complex64, GemmOptions),
) -> Result<Gradients<T>> {
    let [a, b, dy] = tensors.map(placed);
    let backward = Backward::new(&Multiplier::new(engine, forward.clone()), [a, b], unpacked(&epilogue), dy)?;
    Ok(Gradients(Box::new(move |engine, by| {
        let calls = &Multiplier::new(engine, forward.clone());
        Ok(tensor(&match by {
            Operand::Input(at) => calls.filled(backward.inputs[at].shape(), |to| backward.input_into(calls, at, to))?,
            Operand::Epilogue(role) => backward.epilogue.input(calls, role)?,
        }))
    })))
}

impl<T: Element, D: Rank> GemmBackward<'_, T, D> {
    /// The gradient with respect to A.
    pub fn a(&self) -> Result<DeviceTensor<T, D>> {
        self.by(Operand::Input(0))
    }

    /// The gradient with respect to B.
    pub fn b(&self) -> Result<DeviceTensor<T, D>> {
        self.by(Operand::Input(1))
    }

    /// The gradient with respect to the bias, or an error if there is no bias.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.by(Operand::Epilogue(Role::Bias))
    }

    /// The gradient with respect to the residual, or an error if there is no residual.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.by(Operand::Epilogue(Role::Residual))
    }

    fn by<E: Dimension>(&self, operand: Operand) -> Result<DeviceTensor<T, E>> {
        self.gradients.0(self.engine, operand)?.into_dimensionality()
    }
}

impl<T: Element> Multiplies for Multiplier<'_, T> {
    fn multiply_into(&self, a: &Placed<T>, b: &Placed<T>, c: &Placed<T>) -> Result<()> {
        let [a, b, c] = [a, b, c].map(|operand| tensor(operand).into_dimensionality::<Ix3>());
        let (alpha, options) = &self.forward;
        self.engine.multiply([T::Accumulator::nearest(*alpha), T::Accumulator::ZERO], &a?, &b?, &mut c?, options)
    }
}
