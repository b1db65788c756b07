//! The gradients of a product.

use std::marker::PhantomData;

use ndarray::{Ix2, Ix3, IxDyn};

use super::finish::Unfinished;
use crate::element::Element;
use crate::engine::finish::Finish;
use crate::engine::operand::OnDevice;
use crate::engine::product::Product;
use crate::engine::{DeviceTensor, GemmOptions, Matrix, OptimizedKernelEngine, Rank, Tensor};
use crate::error::Result;

/// The backward pass of a product. Each method starts one gradient, which has the shape of its operand.
///
/// It reads the operands where they lie, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct GemmBackward<'a, T, D = Ix2> {
    multiplier: Multiplier<'a, T>,
    a: DeviceTensor<T, Ix3>,
    b: DeviceTensor<T, Ix3>,
    store: Unfinished<T>,
    rank: PhantomData<D>,
}

/// Makes products with the alpha and the precision of the forward one, and nothing in their stores.
#[derive(Debug)]
struct Multiplier<'a, T> {
    engine: &'a OptimizedKernelEngine,
    alpha: T,
    options: GemmOptions,
}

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
        let shape = Product::new(a.as_input(), b.as_input(), self.precision)?.shape;
        let shape = &shape[3 - a.as_source().shape().len()..];
        let dy = self.upstream(dy, shape)?;
        let (a, b) = (as_batch(&self.on_device("A", a)?), as_batch(&self.on_device("B", b)?));
        let mut plain = options.clone();
        plain.finish = Finish::default();
        let multiplier = Multiplier { engine: self, alpha, options: plain };
        let store = Unfinished::new(self, (&options.finish, 0), dy, || multiplier.product(&a, &b)?.reshape(shape))?;
        Ok(GemmBackward { multiplier, a, b, store, rank: PhantomData })
    }
}

impl<T: Element, D: Rank> GemmBackward<'_, T, D> {
    /// By A.
    pub fn a(&self) -> Result<DeviceTensor<T, D>> {
        self.gradient(&self.a, [as_batch(&self.store.dz).t(), self.b.t()])
    }

    /// By B.
    pub fn b(&self) -> Result<DeviceTensor<T, D>> {
        self.gradient(&self.b, [self.a.clone(), as_batch(&self.store.dz)])
    }

    /// By the bias. It is an error if there is none.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.store.side(self.multiplier.engine, 0)
    }

    /// By the residual. It is an error if there is none.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.store.side(self.multiplier.engine, 1)
    }

    /// Pᵀ · Q. If `operand` has served every item, their sum is one product of the items stacked.
    fn gradient(
        &self,
        operand: &DeviceTensor<T, Ix3>,
        factors: [DeviceTensor<T, Ix3>; 2],
    ) -> Result<DeviceTensor<T, D>> {
        let [p, q] = factors.map(|factor| match factor.dim() {
            (items, rows, columns) if operand.dim().0 == 1 && items != 1 => {
                Ok(as_batch(&self.multiplier.engine.reshaped(&factor.into_dyn(), &[items * rows, columns])?))
            }
            _ => Result::Ok(factor),
        });
        let shape = &operand.shape()[3 - self.store.dz.shape().len()..];
        self.multiplier.product(&p?.t(), &q?)?.reshape(shape)?.into_dimensionality()
    }
}

impl<T: Element> Multiplier<'_, T> {
    fn product(&self, a: &DeviceTensor<T, Ix3>, b: &DeviceTensor<T, Ix3>) -> Result<DeviceTensor<T, Ix3>> {
        let Self { engine, alpha, options } = self;
        let shape = Product::new(a.as_input(), b.as_input(), engine.precision)?.shape;
        let mut c = DeviceTensor::allocate(&engine.opencl()?.memory, "the gradient", &shape)?;
        engine.gemm_with(*alpha, a, b, T::ZERO, &mut c, options).map(|()| c)
    }
}

/// A matrix as a batch of one, and a batch as it is.
fn as_batch<T: Element>(tensor: &OnDevice<T>) -> DeviceTensor<T, Ix3> {
    DeviceTensor::new(tensor.resident.clone())
}
