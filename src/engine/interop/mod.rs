//! What the packages in `bindings/` need beyond the public interface. Nothing here is stable.

mod borrowed;
mod host_call;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use borrowed::{BatchEntry, BorrowedQueue};
pub use host_call::HostCall;
use ndarray::Ix3;

pub use super::api::builder::{host_engine, lazy_engine, reloaded, skipping_cpus};
pub use super::api::gradient::gemm::gemm_backward;
pub use super::api::gradient::stream::{map_gradient_in_f32, reduce_gradient_in_f32};
pub use super::dispatch::placement::{Decision, Estimates, SMALL};
pub use super::dispatch::wanted::flush_all as flush_wanted;
pub use crate::ops::conv::Geometry;
pub use crate::os::logging::{wants_info, warn_once};
pub use crate::os::lookup::Lookup;
pub use crate::os::settings::device as named_device;
pub use crate::os::{float_mode, fork, threads};
pub use crate::runtime::host::NAME as HOST_BACKEND;
pub use crate::runtime::{Binding, Buffer, Event};
pub use crate::types::Layout;
use crate::types::Plain;
use crate::{Complex64, DeviceTensor, Element, Error, GemmOptions, Matrix, MatrixMut, OptimizedKernelEngine, Result};

/// A batch on the device whose contents are undefined.
pub fn empty<T: Element>(engine: &OptimizedKernelEngine, shape: [usize; 3]) -> Result<DeviceTensor<T, Ix3>> {
    DeviceTensor::allocate(&engine.executor()?.memory, "C", &shape)
}

/// `gemm_with` with an alpha and a beta that are rounded only to the accumulator's type, since `f16` is too coarse.
pub fn multiply<T: Element>(
    engine: &OptimizedKernelEngine,
    scalars: [Complex64; 2],
    a: &dyn Matrix<T, Ix3>,
    b: &dyn Matrix<T, Ix3>,
    c: &mut dyn MatrixMut<T, Ix3>,
    options: &GemmOptions,
) -> Result<()> {
    engine.multiply(scalars.map(T::Accumulator::nearest), a, b, c, options)
}

/// The value of a type that is nearest to a number.
pub fn nearest<T: Element>(number: Complex64) -> T {
    T::nearest(number)
}

/// Turns a panic into an error, since none may unwind into C.
#[inline]
pub fn catch_panic<T>(call: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| Error::Environment("gemm-tune met an internal error".to_owned()))
}
