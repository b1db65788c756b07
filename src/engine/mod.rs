//! The engine. A call goes one way: `api` checks it and stages its operands, and `dispatch` makes the canonical problem
//! of it, selects a config, and launches that config's plan.

mod api;
mod dispatch;
#[cfg(feature = "bindings")]
pub mod interop;
mod memory;

use std::sync::OnceLock;

pub use api::axes::Axes;
pub use api::builder::EngineBuilder;
pub use api::conv::KeptFilters;
pub use api::gradient::{ConvBackward, GemmBackward};
pub use api::map::Named;
pub use api::options::{ConvOptions, GemmOptions, OutputType};
pub use dispatch::choice::{Backend, Choice};
use dispatch::executor::Executor;
#[cfg(feature = "cli")]
pub(crate) use dispatch::placement::HostProblem;
use dispatch::placement::Placement;
pub use memory::matrix::{Matrix, MatrixMut};
pub use memory::operand::{Tensor, TensorMut};
pub use memory::rank::Rank;
pub use memory::tensor::DeviceTensor;
use ndarray::{ArrayRef, Dimension, IntoDimension};

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::fork;
use crate::runtime::{self, Device, Statistics};
use crate::types::{Precision, Value};

/// Multiplies matrices with the kernels that were found best for one OpenCL device, or on the host where that is
/// faster.
///
/// It reads the database once, when it is made, and tunes only if its builder asked for that. It can be shared between
/// threads. Calls run in the order in which they were made.
///
/// Operands are matrices, or with three dimensions batches of them. An input batch of one matrix serves every entry.
#[derive(Debug)]
pub struct OptimizedKernelEngine {
    settings: EngineBuilder,
    /// The device, or the reason that there is none. Only the bindings leave it for the first call that needs it.
    started: OnceLock<Result<Started>>,
    precision: Precision,
}

#[derive(Debug)]
struct Started {
    executor: Executor,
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

    /// The device's kernel for a problem. It is built if need be.
    pub(crate) fn explain_op(&self, op: &Op) -> Result<Choice> {
        let executor = self.executor()?;
        Ok(executor.dispatcher.route(&executor.memory.context, op)?.choice.clone())
    }

    /// Whether a product of host arrays may stay on the host.
    #[inline]
    pub(crate) fn may_use_host(&self) -> bool {
        !self.settings.names_a_device()
    }

    /// Copies an array of any rank to the device, where it is stored by rows with no gaps.
    pub fn upload<T: Value, D: Dimension>(&self, array: &ArrayRef<T, D>) -> Result<DeviceTensor<T, D>> {
        DeviceTensor::upload(&self.executor()?.memory, "the tensor", array.view().into_dyn())
    }

    /// A tensor of zeros on the device, stored by rows with no gaps.
    pub fn zeros<T: Value, D: Dimension>(&self, dim: impl IntoDimension<Dim = D>) -> Result<DeviceTensor<T, D>> {
        let tensor = DeviceTensor::allocate(&self.executor()?.memory, "the tensor", dim.into_dimension().slice())?;
        tensor.resident.clear().map(|()| tensor)
    }

    /// Waits until every call so far has finished.
    pub fn finish(&self) -> Result<()> {
        self.executor_if_started().map_or(Ok(()), |executor| executor.memory.queue.finish())
    }

    /// The device, if the engine has one.
    pub fn device(&self) -> Option<&'static Device> {
        self.executor_if_started().map(|executor| executor.memory.context.device())
    }

    /// How many kernels and buffers the engine has had to make so far, and its device memory now and at its peak.
    pub fn statistics(&self) -> Statistics {
        self.executor_if_started().map(|executor| executor.memory.context.statistics()).unwrap_or_default()
    }

    #[inline]
    fn executor(&self) -> Result<&Executor> {
        self.started().map(|started| &started.executor)
    }

    fn executor_if_started(&self) -> Option<&Executor> {
        Some(&self.started.get()?.as_ref().ok()?.executor)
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
