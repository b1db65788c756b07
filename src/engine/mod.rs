//! The engine. Its folders import one way: `interop` (for the bindings), `api` (checks a call and stages its operands),
//! `dispatch` (canonicalizes the problem, selects a config and launches its plan), and `memory`.

mod api;
mod dispatch;
#[cfg(feature = "bindings")]
pub mod interop;
mod memory;

use std::sync::OnceLock;

pub use api::builder::EngineBuilder;
pub use api::conv::KeptFilters;
pub use api::conv_options::ConvOptions;
#[cfg(feature = "cli")]
pub(crate) use api::conv_options::ConvSettings;
pub use api::gradient::{ConvBackward, GemmBackward};
pub use api::kept_split::KeptSplit;
pub use api::map::Named;
pub use api::options::{GemmOptions, OutputType};
pub use api::reduce::Axes;
pub use api::rows::RopePairs;
use dispatch::Executor;
#[cfg(feature = "cli")]
pub(crate) use dispatch::placement::HostProblem;
use dispatch::placement::Placement;
pub use dispatch::{Backend, Choice};
pub use memory::{DeviceTensor, Matrix, MatrixMut, QuantizedTensor, Rank, Tensor, TensorMut};
use ndarray::{ArrayRef, Dimension, IntoDimension};

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::fork;
use crate::runtime::{self, Device, Statistics};
use crate::types::quantized::GgufRows;
use crate::types::{Precision, Value};

/// Multiplies matrices with the fastest known kernels for one OpenCL device, or on the host where that is faster.
///
/// The engine reads the tuning database once, when it is built, and tunes only if
/// [`tune_on_first_use`](EngineBuilder::tune_on_first_use) is set. Threads can share it. Calls run in the order in
/// which they were made.
///
/// A GEMM's operands are matrices, or 3-dimensional batches of them. An input batch of one matrix is broadcast.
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

    /// A builder, for an engine with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// The device's kernel for a problem. It is built if need be.
    pub(crate) fn explain_op(&self, op: &Op) -> Result<Choice> {
        let executor = self.executor()?;
        Ok(executor.dispatcher.kernel_for(&executor.memory.context, op)?.choice.clone())
    }

    /// Whether a GEMM of host arrays may run on the host.
    #[inline]
    pub(crate) fn may_use_host(&self) -> bool {
        !self.settings.names_a_device()
    }

    /// Copies an array of any rank to the device, where it is row-major with no gaps.
    pub fn upload<T: Value, D: Dimension>(&self, array: &ArrayRef<T, D>) -> Result<DeviceTensor<T, D>> {
        DeviceTensor::upload(&self.executor()?.memory, "the tensor", array.view().into_dyn())
    }

    /// Copies quantized weights to the device. `bytes` is a GGUF tensor's data: n rows of k weights for a `dim` of
    /// `(n, k)`, or a batch of such matrices, such as a layer's experts, for `(entries, n, k)`. `format` is GGUF's name
    /// for their type, such as `"q4_k"`.
    ///
    /// The blocks are repacked, but never expanded. Multiply by them with `engine.gemm(&x, &weights.t())`.
    pub fn upload_quantized<D: Rank>(
        &self,
        bytes: &[u8],
        format: &str,
        dim: impl IntoDimension<Dim = D>,
    ) -> Result<QuantizedTensor<D>> {
        let dim = dim.into_dimension();
        let given = GgufRows::new(bytes, format, dim.slice())?;
        QuantizedTensor::upload(&self.executor()?.memory, &given, if dim.ndim() == 3 { dim[0] } else { 1 })
    }

    /// A row-major tensor of zeros on the device.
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

    /// Counts of the engine's kernel builds and allocations so far, and its device memory now and at its peak.
    pub fn statistics(&self) -> Statistics {
        self.executor_if_started().map(|executor| executor.memory.context.statistics()).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn executor(&self) -> Result<&Executor> {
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
