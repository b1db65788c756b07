//! The gradients of a product.

use std::marker::PhantomData;

use ndarray::{Dimension, Ix2, Ix3, IxDyn};
use num_complex::Complex64;

use super::{By, EngineCalls, Gradients, Operands, Placed, placed, tensor, unpacked, widened};
use crate::engine::api::gemm_call::GemmCall;
use crate::engine::{DeviceTensor, GemmOptions, Matrix, OptimizedKernelEngine, Rank, Tensor};
use crate::error::Result;
use crate::ops::epilogue::Role;
use crate::ops::gradient::Calls;
use crate::ops::gradient::gemm::{Backward, Multiplies};
use crate::types::{Element, Plain, Precision};

/// The backward pass of a product. Each method starts one gradient, which has the shape of its operand.
///
/// It reads the operands where they lie, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct GemmBackward<'a, T, D = Ix2> {
    engine: &'a OptimizedKernelEngine,
    gradients: Gradients<T>,
    rank: PhantomData<D>,
}

/// It has the forward product's alpha, and its options with no epilogue.
type Multiplier<'a, T> = EngineCalls<'a, T, (Complex64, GemmOptions)>;

impl OptimizedKernelEngine {
    /// The backward pass of [`gemm_with`](Self::gemm_with) for these arguments and a beta of 0, given the gradient `dy`
    /// of a loss by C. If the options' expression is not linear, the product is computed again.
    pub fn gemm_backward<T: Element, D: Rank>(
        &self,
        alpha: T,
        a: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        b: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        options: &GemmOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<GemmBackward<'_, T, D>> {
        self.multiply_backward(alpha.to_accumulator(), a, b, options, dy)
    }

    /// The same with an alpha of the accumulators' type.
    pub(crate) fn multiply_backward<T: Element, D: Rank>(
        &self,
        alpha: T::Accumulator,
        a: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        b: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        options: &GemmOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<GemmBackward<'_, T, D>> {
        let (shape, calls) =
            (GemmCall::new(a.as_input(), b.as_input(), self.precision)?.shape, EngineCalls::new(self, ()));
        let dy = calls.upstream(dy, &shape[3 - a.as_source().shape().len()..])?;
        let (alpha, mut plain) = (alpha.to_exact(), options.clone());
        let tensors = [calls.input("A", a)?, calls.input("B", b)?, dy].map(|operand| tensor(&operand));
        let operands = (tensors, std::mem::take(&mut plain.epilogue));
        let gradients = match widened(self, &operands)? {
            Some(wide) => gradients(self, wide, (alpha, plain.precision(Precision::Tf32)))?.narrowed(),
            None => gradients(self, operands, (alpha, plain))?,
        };
        Ok(GemmBackward { engine: self, gradients, rank: PhantomData })
    }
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
            By::Input(at) => calls.filled(backward.inputs[at].shape(), |to| backward.input_into(calls, at, to))?,
            By::Epilogue(role) => backward.epilogue.input(calls, role)?,
        }))
    })))
}

impl<T: Element, D: Rank> GemmBackward<'_, T, D> {
    /// By A.
    pub fn a(&self) -> Result<DeviceTensor<T, D>> {
        self.by(By::Input(0))
    }

    /// By B.
    pub fn b(&self) -> Result<DeviceTensor<T, D>> {
        self.by(By::Input(1))
    }

    /// By the bias. It is an error if there is none.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.by(By::Epilogue(Role::Bias))
    }

    /// By the residual. It is an error if there is none.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.by(By::Epilogue(Role::Residual))
    }

    fn by<E: Dimension>(&self, operand: By) -> Result<DeviceTensor<T, E>> {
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
