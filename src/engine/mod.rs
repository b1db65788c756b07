//! The library's front door.

mod api;
mod dispatch;
#[cfg(feature = "bindings")]
pub mod interop;
mod memory;

use std::sync::OnceLock;

pub use crate::engine::api::axes::Axes;
pub use crate::engine::api::builder::EngineBuilder;
pub use crate::engine::api::choice::{Backend, Choice};
pub use crate::engine::api::conv::KeptFilters;
pub use crate::engine::api::gradient::{ConvBackward, GemmBackward};
pub use crate::engine::api::map::Named;
pub use crate::engine::api::options::{ConvOptions, GemmOptions, OutputType};
#[cfg(feature = "cli")]
pub(crate) use dispatch::placement::HostProblem;
#[cfg(feature = "bindings")]
pub use dispatch::wanted::flush_all as flush_wanted;
#[cfg(feature = "bindings")]
pub use interop::borrowed::{BorrowedQueue, Item};
pub use memory::matrix::{Matrix, MatrixMut};
pub use memory::operand::{Tensor, TensorMut};
pub use memory::rank::Rank;
pub use memory::tensor::DeviceTensor;
use ndarray::{Array, ArrayRef, Dimension, IntoDimension};

use crate::engine::api::gemm::Formula;
pub(crate) use crate::engine::api::gemm::Product;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::fork;
use crate::runtime::{self, Device, Statistics, host};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Plain, Precision, ProductOf, Value};
use dispatch::launcher::OpenCl;
use dispatch::placement::Placement;
pub(crate) use memory::matrix::Output;
#[cfg(feature = "bindings")]
pub use {
    dispatch::placement::{Estimates, SMALL, Verdict, report_host},
    memory::matrix::Input,
};

/// Multiplies matrices with the kernels that were found best for one OpenCL device, or on the host where that is
/// faster.
///
/// It reads the database once, when it is made, and tunes only if its builder asked for that. It can be shared between
/// threads. Calls run in the order in which they were made.
///
/// Operands are matrices, or with three dimensions batches of them. An input batch of one matrix serves every item.
#[derive(Debug)]
pub struct OptimizedKernelEngine {
    settings: EngineBuilder,
    /// The device, or the reason that there is none. Only the bindings leave it for the first call that needs it.
    started: OnceLock<Result<Started>>,
    precision: Precision,
}

#[derive(Debug)]
struct Started {
    opencl: OpenCl,
    placement: Placement,
}

impl OptimizedKernelEngine {
    /// An engine on the best device, or as the `GEMM_TUNE_*` environment variables say. With no OpenCL it uses the
    /// host, and warns of that.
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
        if !self.may_run_on_host(&product) {
            return self.opencl()?.start(&product)?.to_array().map(D::from_batch);
        }
        let mut c = host::zeros::<T>(product.shape)?;
        self.multiply_into_host(&product, c.view_mut())?;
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
            Output::Host(c) => self.multiply_into_host(&product, c),
            resident => self.multiply_on_device(&product, resident),
        }
    }

    #[inline]
    pub(crate) fn multiply_on_device<T: Element, U: ProductOf<T>>(
        &self,
        product: &Product<'_, T>,
        c: Output<'_, U>,
    ) -> Result<()> {
        self.opencl()?.multiply(product, c)
    }

    /// Says where [`gemm`](Self::gemm) runs these inputs, with which kernel, and why. A device's kernel is built if it is
    /// not in the cache.
    pub fn explain<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<Choice> {
        let product = Product::new(a.as_input(), b.as_input(), self.precision)?;
        if self.may_run_on_host(&product) {
            return Ok(self.explain_host_problem(&product.host_problem(false)));
        }
        self.opencl()?.check(&product).and_then(|()| self.explain_op(&product.op()))
    }

    /// The device's kernel for a problem.
    pub(crate) fn explain_op(&self, op: &Op) -> Result<Choice> {
        self.opencl()?.explain(op)
    }

    /// Whether a product of host arrays may stay on the host.
    #[inline]
    pub(crate) fn may_use_host(&self) -> bool {
        !self.settings.names_a_device()
    }

    #[cfg(feature = "bindings")]
    pub(crate) fn precision(&self) -> Precision {
        self.precision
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
        self.opencl_if_started().map_or(Ok(()), |opencl| opencl.memory.queue.finish())
    }

    /// The device, if the engine has one.
    pub fn device(&self) -> Option<&'static Device> {
        self.opencl_if_started().map(|opencl| opencl.memory.context.device())
    }

    /// How many kernels and buffers the engine has had to make so far, and its device memory now and at its peak.
    pub fn statistics(&self) -> Statistics {
        self.opencl_if_started().map(|opencl| opencl.memory.context.statistics()).unwrap_or_default()
    }

    #[inline]
    fn opencl(&self) -> Result<&OpenCl> {
        self.started().map(|started| &started.opencl)
    }

    fn opencl_if_started(&self) -> Option<&OpenCl> {
        Some(&self.started.get()?.as_ref().ok()?.opencl)
    }

    /// The drivers are claimed first, so that a forked child never waits for a start that its parent had begun.
    #[inline]
    fn started(&self) -> Result<&Started> {
        if let Some(Err(error)) = self.started.get() {
            return Err(error.clone());
        }
        fork::claim_drivers()?;
        self.started.get_or_init(|| self.settings.start(runtime::device)).as_ref().map_err(Error::clone)
    }
}
