//! What the packages in `bindings/` need beyond the public interface. Nothing here is stable.

mod borrowed;
mod host_call;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use crate::os::lookup::Lookup;
pub use host_call::HostCall;
use ndarray::{Ix3, IxDyn};

pub use super::dispatch::placement::{Estimates, SMALL, Verdict};
pub use super::dispatch::wanted::flush_all as flush_wanted;
pub use crate::ops::conv::Geometry;
pub use crate::os::logging::{wants_info, warn_once};
pub use crate::os::{float_mode, fork, threads};
pub use crate::runtime::host::NAME as HOST_BACKEND;
pub use crate::runtime::{Binding, Buffer, Event};
pub use crate::types::Layout;
use crate::types::Plain;
use crate::{
    Axes, Complex64, DeviceTensor, Element, EngineBuilder, Error, Expr, GemmBackward, GemmOptions, Matrix, MatrixMut,
    OptimizedKernelEngine, Precision, Reduction, Result, Tensor,
};
pub use borrowed::{BatchEntry, BorrowedQueue};

/// Whether the environment names a device.
pub fn is_device_named() -> Result<bool> {
    crate::os::settings::device().map(|index| index.is_some())
}

/// An engine that starts OpenCL only when a call needs it. Making it takes no lock and no time.
pub fn lazy_engine(settings: EngineBuilder) -> Result<OptimizedKernelEngine> {
    settings.build_lazily()
}

/// Settings under which a CPU's driver is used only if it is named.
pub fn skipping_cpus() -> EngineBuilder {
    EngineBuilder::default().skipping_cpus()
}

/// An engine that never starts OpenCL, whatever the environment says.
pub fn host_engine() -> OptimizedKernelEngine {
    EngineBuilder::on_host(Precision::default())
}

/// An engine that has read the database again, and takes the tensors of `engine`, which `settings` made.
pub fn reloaded(engine: &OptimizedKernelEngine, settings: EngineBuilder) -> Result<OptimizedKernelEngine> {
    settings.succeeding(engine).build()
}

/// A batch on the device whose contents are undefined.
pub fn empty<T: Element>(engine: &OptimizedKernelEngine, shape: [usize; 3]) -> Result<DeviceTensor<T, Ix3>> {
    DeviceTensor::allocate(&engine.executor()?.memory, "C", &shape)
}

/// `gemm_with` with factors of any type. They are rounded only to the type of the sums, which `f16` would make coarse.
pub fn multiply<T: Element>(
    engine: &OptimizedKernelEngine,
    factors: [Complex64; 2],
    a: &dyn Matrix<T, Ix3>,
    b: &dyn Matrix<T, Ix3>,
    c: &mut dyn MatrixMut<T, Ix3>,
    options: &GemmOptions,
) -> Result<()> {
    engine.multiply(factors.map(T::Accumulator::nearest), a, b, c, options)
}

/// The value of a type that is nearest to a number.
pub fn nearest<T: Element>(number: Complex64) -> T {
    T::nearest(number)
}

/// `gemm_backward` with an alpha that is rounded as [`multiply`] rounds it.
pub fn gemm_backward<'a, T: Element>(
    engine: &'a OptimizedKernelEngine,
    alpha: f64,
    a: &DeviceTensor<T, Ix3>,
    b: &DeviceTensor<T, Ix3>,
    options: &GemmOptions,
    dy: &dyn Tensor<T>,
) -> Result<GemmBackward<'a, T, Ix3>> {
    engine.multiply_backward(T::Accumulator::nearest(alpha.into()), a, b, options, dy)
}

/// `map_gradient` of 16-bit inputs, with a `dy` of `f32`.
pub fn map_gradient_in_f32<T: Element>(
    engine: &OptimizedKernelEngine,
    expression: &Expr,
    inputs: &[(&str, &dyn Tensor<T>)],
    name: &str,
    dy: &dyn Tensor<f32>,
) -> Result<DeviceTensor<T, IxDyn>> {
    engine.map_gradient_in_f32(expression, inputs, name, dy)
}

/// `reduce_gradient` of a 16-bit input, with a `dy` of `f32`.
pub fn reduce_gradient_in_f32<T: Element>(
    engine: &OptimizedKernelEngine,
    reduction: Reduction,
    input: &dyn Tensor<T>,
    axes: Axes,
    dy: &dyn Tensor<f32>,
) -> Result<DeviceTensor<T, IxDyn>> {
    engine.reduce_gradient_in_f32(reduction, input, axes, dy)
}

/// Turns a panic into an error, since none may unwind into C.
#[inline]
pub fn contain<T>(call: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| Error::Environment("gemm-tune met an internal error".to_owned()))
}
