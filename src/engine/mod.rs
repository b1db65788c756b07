//! The library's front door.

mod builder;
mod choice;
mod dispatch;
mod matrix;
mod memory;
mod tensor;

use std::sync::Arc;

pub use builder::EngineBuilder;
pub use choice::Choice;
pub use matrix::{Matrix, MatrixMut};
use ndarray::{Array2, ArrayViewMut2};
pub use tensor::DeviceTensor;

use crate::backend::{Call, Device, Statistics};
use crate::element::{Element, Precision};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::ops::Op;
use crate::ops::gemm::Gemm;
use dispatch::Dispatcher;
use matrix::{Input, Output, staged_layout};
use memory::Memory;

/// Multiplies matrices on one OpenCL device, with the kernels that `gemm-tune sweep` found best.
///
/// It reads the database once, when it is made, and never tunes. It can be shared between threads. Calls run in the
/// order in which they were made.
#[derive(Debug)]
pub struct OptimizedKernelEngine {
    dispatcher: Dispatcher,
    memory: Arc<Memory>,
    precision: Precision,
}

impl OptimizedKernelEngine {
    /// An engine on the best device, or as the `GEMM_TUNE_*` environment variables say.
    ///
    /// # Errors
    /// If there is no such device. A database that cannot be read is only a warning on standard error.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts an engine with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Returns A · B on the host. Each input may be an array, a view with any strides, or a [`DeviceTensor`].
    pub fn gemm<T: Element>(&self, a: &(impl Matrix<T> + ?Sized), b: &(impl Matrix<T> + ?Sized)) -> Result<Array2<T>> {
        self.gemm_resident(a, b)?.to_array()
    }

    /// Starts A · B, and leaves it on the device for later calls.
    pub fn gemm_resident<T: Element>(
        &self,
        a: &(impl Matrix<T> + ?Sized),
        b: &(impl Matrix<T> + ?Sized),
    ) -> Result<DeviceTensor<T>> {
        let (a, b) = (a.as_input(), b.as_input());
        let c = DeviceTensor::allocate(&self.memory, "C", Layout::dense(self.check_inputs(a, b)?, false))?;
        self.multiply(T::ONE, a, b, T::ZERO, &c)?;
        Ok(c)
    }

    /// Sets C to alpha · A · B + beta · C. If C is a [`DeviceTensor`], this returns without waiting for the result.
    ///
    /// As in BLAS, C is not read when beta is 0, and A and B are not read when alpha is 0. C may share memory with an
    /// input, which is then copied first.
    pub fn gemm_into<T: Element>(
        &self,
        alpha: T,
        a: &(impl Matrix<T> + ?Sized),
        b: &(impl Matrix<T> + ?Sized),
        beta: T,
        c: &mut (impl MatrixMut<T> + ?Sized),
    ) -> Result<()> {
        let (a, b) = (a.as_input(), b.as_input());
        let (product, shape) = (self.check_inputs(a, b)?, c.as_input().layout().shape);
        if shape != product {
            return Err(Error::OutputMismatch { c: shape.into(), product: product.into() });
        }
        match c.as_output() {
            Output::Host(c) => self.multiply_through_device(alpha, a, b, beta, c),
            Output::Device(c) => {
                c.check_output("C", &self.memory)?;
                self.multiply(alpha, a, b, beta, c)
            }
        }
    }

    /// Says which kernel [`gemm`](Self::gemm) runs for these inputs, and why. It builds that kernel if need be.
    pub fn explain<T: Element>(&self, a: &(impl Matrix<T> + ?Sized), b: &(impl Matrix<T> + ?Sized)) -> Result<Choice> {
        let (a, b) = (a.as_input(), b.as_input());
        let c = Layout::dense(self.check_inputs(a, b)?, false);
        self.memory.check_fits::<T>("C", c.shape)?;
        self.explain_op(&Op::Gemm(Gemm::of([a.layout(), b.layout(), c], self.precision)))
    }

    pub(crate) fn explain_op(&self, op: &Op) -> Result<Choice> {
        Ok(self.dispatcher.route(&self.memory.context, op)?.choice.clone())
    }

    /// Copies a matrix to the device, where it is stored by rows with no gaps.
    pub fn upload<T: Element>(&self, matrix: &ndarray::ArrayRef2<T>) -> Result<DeviceTensor<T>> {
        DeviceTensor::upload(&self.memory, "the matrix", matrix.view(), Layout::dense(matrix.dim().into(), false))
    }

    /// A matrix of zeros on the device, stored by rows with no gaps.
    pub fn zeros<T: Element>(&self, (rows, columns): (usize, usize)) -> Result<DeviceTensor<T>> {
        DeviceTensor::zeros(&self.memory, [rows, columns])
    }

    /// Waits until every call so far has finished.
    pub fn finish(&self) -> Result<()> {
        self.memory.queue.finish()
    }

    /// The device that calls run on.
    pub fn device(&self) -> &Device {
        self.memory.context.device()
    }

    /// How many kernels and buffers the engine has had to make so far.
    pub fn statistics(&self) -> Statistics {
        self.memory.context.statistics()
    }

    /// Returns the shape of the product.
    #[inline]
    fn check_inputs<T: Element>(&self, a: Input<'_, T>, b: Input<'_, T>) -> Result<[usize; 2]> {
        let (a_shape, b_shape) = (a.layout().shape, b.layout().shape);
        if a_shape[1] != b_shape[0] {
            return Err(Error::InnerMismatch { a: a_shape.into(), b: b_shape.into() });
        }
        a.check("A", &self.memory)?;
        b.check("B", &self.memory)?;
        Ok([a_shape[0], b_shape[1]])
    }

    fn multiply_through_device<T: Element>(
        &self,
        alpha: T,
        a: Input<'_, T>,
        b: Input<'_, T>,
        beta: T,
        c: ArrayViewMut2<'_, T>,
    ) -> Result<()> {
        let staged = if beta == T::ZERO {
            DeviceTensor::allocate(&self.memory, "C", staged_layout(&c))?
        } else {
            DeviceTensor::upload(&self.memory, "C", c.view(), staged_layout(&c))?
        };
        self.multiply(alpha, a, b, beta, &staged)?;
        staged.read_into(c)
    }

    /// Enqueues a product whose operands have been checked.
    #[inline]
    fn multiply<T: Element>(
        &self,
        alpha: T,
        a: Input<'_, T>,
        b: Input<'_, T>,
        beta: T,
        c: &DeviceTensor<T>,
    ) -> Result<()> {
        if alpha == T::ZERO || a.layout().shape.contains(&0) || c.dim().1 == 0 {
            return self.scale(beta, c);
        }
        match (a.usable_beside(c), b.usable_beside(c)) {
            (Some(a), Some(b)) => self.launch(alpha, a, b, beta, c),
            _ => self.launch(alpha, &a.stage("A", c)?, &b.stage("B", c)?, beta, c),
        }
    }

    /// C = beta · C, as a product with no terms, which reads no input. Its alpha is 0, since an infinite one would make
    /// NaN.
    fn scale<T: Element>(&self, beta: T, c: &DeviceTensor<T>) -> Result<()> {
        let (m, n) = c.dim();
        if m == 0 || n == 0 || beta == T::ONE {
            return Ok(());
        }
        self.launch(T::ZERO, &c.strided(0, (m, 0), (0, 1)), &c.strided(0, (0, n), (1, 0)), beta, c)
    }

    fn launch<T: Element>(
        &self,
        alpha: T,
        a: &DeviceTensor<T>,
        b: &DeviceTensor<T>,
        beta: T,
        c: &DeviceTensor<T>,
    ) -> Result<()> {
        let mut operands = [a.binding(), b.binding(), c.binding()];
        // Kernels write along rows, so a C that is stored by columns is computed as its transpose, Bᵀ · Aᵀ.
        if !operands[2].layout.runs_along_rows() && c.dim().1 > 1 {
            operands.swap(0, 1);
            operands.iter_mut().for_each(|operand| operand.layout = operand.layout.t());
        }
        let op = Op::Gemm(Gemm::of(operands.map(|operand| operand.layout), self.precision));
        let call = Call { operands: &operands, scalars: &[alpha.to_scalar(), beta.to_scalar()] };
        let Memory { context, queue, .. } = &*self.memory;
        self.dispatcher.route(context, &op)?.executable.submit(context, queue, call)
    }
}
