//! The gradients of a product.

use std::marker::PhantomData;

use ndarray::{Ix2, Ix3, IxDyn};
use num_complex::Complex64;

use super::{Placed, Runner, tensor, unpacked};
use crate::engine::api::epilogue::Finish;
use crate::engine::api::gemm::Product;
use crate::engine::memory::operand::OnDevice;
use crate::engine::{DeviceTensor, GemmOptions, Matrix, OptimizedKernelEngine, Rank, Tensor};
use crate::error::Result;
use crate::ops::gradient::Calls;
use crate::ops::gradient::gemm::{Backward, Multiplies};
use crate::types::{Element, Plain};

/// The backward pass of a product. Each method starts one gradient, which has the shape of its operand.
///
/// It reads the operands where they lie, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct GemmBackward<'a, T, D = Ix2> {
    runner: Multiplier<'a, T>,
    backward: Backward<OnDevice<T>>,
    rank: PhantomData<D>,
}

/// It has the forward product's alpha, and its options with nothing in the store.
type Multiplier<'a, T> = Runner<'a, T, (Complex64, GemmOptions)>;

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
        self.multiply_backward(alpha.to_sum(), a, b, options, dy)
    }

    /// The same with an alpha of the accumulators' type.
    pub(crate) fn multiply_backward<T: Element, D: Rank>(
        &self,
        alpha: T::Sum,
        a: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        b: &(impl Matrix<T, D> + Tensor<T> + ?Sized),
        options: &GemmOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<GemmBackward<'_, T, D>> {
        let shape = Product::new(a.as_input(), b.as_input(), self.precision)?.shape;
        let mut plain = options.clone();
        plain.finish = Finish::default();
        let runner = Runner::new(self, (alpha.to_exact(), plain));
        let dy = runner.upstream(dy, &shape[3 - a.as_source().shape().len()..])?;
        let inputs = [runner.input("A", a)?, runner.input("B", b)?];
        let backward = Backward::new(&runner, inputs, unpacked(&options.finish)?, dy)?;
        Ok(GemmBackward { runner, backward, rank: PhantomData })
    }
}

impl<T: Element, D: Rank> GemmBackward<'_, T, D> {
    /// By A.
    pub fn a(&self) -> Result<DeviceTensor<T, D>> {
        self.input(0)
    }

    /// By B.
    pub fn b(&self) -> Result<DeviceTensor<T, D>> {
        self.input(1)
    }

    /// By the bias. It is an error if there is none.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        Ok(tensor(&self.backward.store.side(&self.runner, 0)?))
    }

    /// By the residual. It is an error if there is none.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        Ok(tensor(&self.backward.store.side(&self.runner, 1)?))
    }

    fn input(&self, input: usize) -> Result<DeviceTensor<T, D>> {
        let Self { runner, backward, .. } = self;
        let gradient = runner.filled(backward.inputs[input].shape(), |to| backward.input_into(runner, input, to))?;
        tensor(&gradient).into_dimensionality()
    }
}

impl<T: Element> Multiplies for Multiplier<'_, T> {
    fn multiply_into(&self, a: &Placed<T>, b: &Placed<T>, c: &Placed<T>) -> Result<()> {
        let [a, b, c] = [a, b, c].map(|operand| tensor(operand).into_dimensionality::<Ix3>());
        let (alpha, options) = &self.forward;
        self.engine.multiply([T::Sum::nearest(*alpha), T::Sum::ZERO], &a?, &b?, &mut c?, options)
    }
}
