//! The library's front door.

mod axes;
#[cfg(feature = "bindings")]
mod borrowed;
mod builder;
mod choice;
mod conv;
mod dispatch;
mod finish;
mod first_use;
mod fused;
mod gradient;
mod map;
mod matrix;
mod memory;
mod opencl;
mod operand;
mod options;
mod placement;
mod product;
mod rank;
mod reduce;
mod resident;
mod tensor;
mod transfer;
mod wanted;

pub use axes::Axes;
#[cfg(feature = "bindings")]
pub use borrowed::{BorrowedQueue, Item};
pub use builder::EngineBuilder;
pub use choice::{Backend, Choice};
pub use conv::KeptFilters;
pub use gradient::{ConvBackward, GemmBackward};
pub use map::Named;
pub use matrix::{Matrix, MatrixMut};
use ndarray::{Array, ArrayRef, ArrayView3, Dimension, IntoDimension};
pub use operand::{Tensor, TensorMut};
pub use options::{ConvOptions, GemmOptions, OutputType};
pub use rank::Rank;
pub use tensor::DeviceTensor;
#[cfg(feature = "bindings")]
pub use wanted::flush_all as flush_wanted;

use crate::backend::{Device, Statistics, host};
use crate::element::sealed::Sealed;
use crate::element::{Element, Precision};
use crate::error::{Error, Result};
use crate::fork;
use crate::ops::Op;
use crate::value::{Plain, Value};
use matrix::Output;
use opencl::OpenCl;
use placement::{Placement, Verdict};
use product::{Formula, Product};

/// Multiplies matrices with the kernels that were found best for one OpenCL device, or on the host where that is
/// faster.
///
/// It reads the database once, when it is made, and tunes only if its builder asked for that. It can be shared between
/// threads. Calls run in the order in which they were made.
///
/// Operands are matrices, or with three dimensions batches of them. An input batch of one matrix serves every item.
#[derive(Debug)]
pub struct OptimizedKernelEngine {
    /// The device, or the reason that there is none.
    opencl: Result<OpenCl>,
    /// Chooses between host and device, unless the caller has.
    placement: Option<Placement>,
    precision: Precision,
}

impl OptimizedKernelEngine {
    /// An engine on the best device, or as the `GEMM_TUNE_*` environment variables say. With no OpenCL it uses the
    /// host, and says so on standard error.
    ///
    /// # Errors
    /// If a variable cannot be read, or names a device that does not exist. A bad database is only a warning.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts an engine with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Returns A · B on the host. Each input may be an array, a view with any strides, or a [`DeviceTensor`].
    pub fn gemm<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<Array<T, D>> {
        let product = Product::new(a.as_input(), b.as_input(), self.precision)?;
        let Some(inputs) = self.inputs_for_host(&product) else {
            return self.opencl()?.start(&product)?.to_array().map(D::from_batch);
        };
        let mut c = host::zeros::<T>(product.shape)?;
        product.on_host(inputs, c.view_mut())?;
        Ok(D::from_batch(c))
    }

    /// Starts A · B on the device, and leaves it there for later calls.
    pub fn gemm_resident<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<DeviceTensor<T, D>> {
        self.opencl()?.start(&Product::new(a.as_input(), b.as_input(), self.precision)?).map(DeviceTensor::new)
    }

    /// Sets C to alpha · A · B + beta · C. If C is a [`DeviceTensor`], this returns without waiting for the result.
    ///
    /// As in BLAS, C is not read when beta is 0, and A and B are not read when alpha is 0. C may share memory with an
    /// input, which is then copied first.
    pub fn gemm_into<T: Element, D: Rank>(
        &self,
        alpha: T,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        beta: T,
        c: &mut (impl MatrixMut<T, D> + ?Sized),
    ) -> Result<()> {
        self.gemm_with(alpha, a, b, beta, c, &GemmOptions::new())
    }

    /// [`gemm_into`](Self::gemm_into), with options such as a bias, an activation, conjugation, or a C of `f32` for
    /// 16-bit inputs.
    pub fn gemm_with<T: Element, O: OutputType<T>, D: Rank>(
        &self,
        alpha: O::Element,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        beta: O::Element,
        c: &mut (impl MatrixMut<O::Element, D> + ?Sized),
        options: &GemmOptions<O>,
    ) -> Result<()> {
        self.multiply([alpha.to_sum(), beta.to_sum()], a, b, c, options)
    }

    #[inline]
    pub(crate) fn multiply<T: Element, O: OutputType<T>, D: Rank>(
        &self,
        factors: [T::Sum; 2],
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        c: &mut (impl MatrixMut<O::Element, D> + ?Sized),
        options: &GemmOptions<O>,
    ) -> Result<()> {
        let mut product = Product::new(a.as_input(), b.as_input(), options.precision.unwrap_or(self.precision))?;
        let Formula { scalars, math, .. } = &mut product.formula;
        *scalars = factors;
        (math.conjugates, math.widens) = (options.conjugates, O::Element::DTYPE != T::DTYPE);
        product.finish = Some(&options.finish).filter(|finish| !finish.is_empty());
        product.check_output(c.as_input().shape())?;
        match c.as_output() {
            Output::Host(c) => match self.inputs_for_host(&product) {
                Some(inputs) => product.on_host(inputs, c),
                None => self.opencl()?.multiply(&product, Output::Host(c)),
            },
            resident => self.opencl()?.multiply(&product, resident),
        }
    }

    /// Says where [`gemm`](Self::gemm) runs these inputs, with which kernel, and why. It does what a first call would
    /// do to find out.
    pub fn explain<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<Choice> {
        let product = Product::new(a.as_input(), b.as_input(), self.precision)?;
        let on_device = || self.opencl()?.check(&product).and_then(|()| self.explain_op(&product.op()));
        match self.verdict(&product) {
            Some(verdict) if verdict.backend() == Backend::Host => Ok(Choice::host(product.op(), &verdict)),
            Some(verdict) => Ok(on_device()?.because(verdict)),
            None => on_device(),
        }
    }

    /// The device's kernel for a problem.
    pub(crate) fn explain_op(&self, op: &Op) -> Result<Choice> {
        self.opencl()?.explain(op)
    }

    /// Whether a product of host arrays may stay on the host.
    pub(crate) fn may_use_host(&self) -> bool {
        self.placement.is_some() || self.opencl.is_err()
    }

    /// Copies an array of any rank to the device, where it is stored by rows with no gaps.
    pub fn upload<T: Value, D: Dimension>(&self, array: &ArrayRef<T, D>) -> Result<DeviceTensor<T, D>> {
        DeviceTensor::upload(&self.opencl()?.memory, "the tensor", array.view().into_dyn())
    }

    /// A tensor of zeros on the device, stored by rows with no gaps.
    pub fn zeros<T: Value, D: Dimension>(&self, dim: impl IntoDimension<Dim = D>) -> Result<DeviceTensor<T, D>> {
        let tensor = DeviceTensor::allocate(&self.opencl()?.memory, "the tensor", dim.into_dimension().slice())?;
        tensor.resident.clear().map(|()| tensor)
    }

    #[cfg(feature = "bindings")]
    pub(crate) fn empty<T: Element>(&self, shape: [usize; 3]) -> Result<DeviceTensor<T, ndarray::Ix3>> {
        DeviceTensor::allocate(&self.opencl()?.memory, "C", &shape)
    }

    /// Waits until every call so far has finished.
    pub fn finish(&self) -> Result<()> {
        self.opencl.as_ref().map_or(Ok(()), |opencl| opencl.memory.queue.finish())
    }

    /// The device, if the engine has one.
    pub fn device(&self) -> Option<&'static Device> {
        self.opencl.as_ref().ok().map(|opencl| opencl.memory.context.device())
    }

    /// How many kernels and buffers the engine has had to make so far, and its device memory now and at its peak.
    pub fn statistics(&self) -> Statistics {
        self.opencl.as_ref().map(|opencl| opencl.memory.context.statistics()).unwrap_or_default()
    }

    #[inline]
    fn opencl(&self) -> Result<&OpenCl> {
        self.opencl.as_ref().map_err(Error::clone).and_then(|opencl| fork::claim_drivers().map(|()| opencl))
    }

    /// The inputs, if the host is to multiply them.
    #[inline]
    fn inputs_for_host<'a, T: Element>(&self, product: &Product<'a, T>) -> Option<[ArrayView3<'a, T>; 2]> {
        product
            .host_inputs()
            .filter(|_| self.verdict(product).is_some_and(|verdict| verdict.backend() == Backend::Host))
    }

    /// `None` if the device is the only choice.
    fn verdict<T: Element>(&self, product: &Product<'_, T>) -> Option<Verdict> {
        let inputs = product.host_inputs()?;
        if !self.may_use_host() {
            return None;
        }
        match self.opencl() {
            Ok(opencl) => Some(self.placement.as_ref()?.decide(opencl, product, inputs)),
            Err(cause) => Some(Verdict::Refused(cause)),
        }
    }
}
