//! What the packages in `bindings/` need beyond the public interface. Nothing here is stable.

mod lookup;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use lookup::Lookup;
use ndarray::Ix3;

pub use crate::backend::{Binding, Buffer, Event};
pub use crate::engine::{BorrowedQueue, Item, flush_wanted};
pub use crate::layout::Layout;
pub use crate::ops::conv::Geometry;
use crate::value::Plain;
pub use crate::warning::warn_once;
use crate::{
    Complex64, DeviceTensor, Element, EngineBuilder, Error, GemmOptions, Matrix, MatrixMut, OptimizedKernelEngine,
    Result,
};

/// Whether the environment names a device.
pub fn is_device_named() -> Result<bool> {
    crate::settings::device().map(|index| index.is_some())
}

/// An engine that has read the database again, and takes the tensors of `engine`, which `settings` made.
pub fn reloaded(engine: &OptimizedKernelEngine, settings: EngineBuilder) -> Result<OptimizedKernelEngine> {
    settings.succeeding(engine).build()
}

/// A batch on the device whose contents are undefined.
pub fn empty<T: Element>(engine: &OptimizedKernelEngine, shape: [usize; 3]) -> Result<DeviceTensor<T, Ix3>> {
    engine.empty(shape)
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
    engine.multiply(factors.map(T::Sum::nearest), a, b, c, options)
}

/// The value of a type that is nearest to a number.
pub fn nearest<T: Element>(number: f64) -> T {
    T::nearest(number.into())
}

/// Whether a call that failed so may have overwritten some of a C on the host.
pub fn may_have_written(error: &Error) -> bool {
    matches!(error, Error::OpenCl { action: crate::backend::READING, .. })
}

/// Turns a panic into an error, since none may unwind into C.
#[inline]
pub fn contain<T>(call: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| Error::Environment("gemm-tune met an internal error".to_owned()))
}
