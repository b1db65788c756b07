//! What the packages in `bindings/` need beyond the public interface. Nothing here is stable.

mod borrowed;
pub mod graph;
mod host_call;
mod level3;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use borrowed::{BatchEntry, BorrowedQueue};
pub use host_call::HostCall;
pub use level3::HostLevel3;
use ndarray::{Ix3, IxDyn};

pub use super::api::builder::{host_engine, lazy_engine, reloaded, skipping_cpus};
use super::api::gemm_call::product_shape;
pub use super::api::gradient::gemm::gemm_backward;
pub use super::api::gradient::stream::{map_gradient_in_f32, reduce_gradient_in_f32};
pub use super::dispatch::placement::{Decision, Estimates, SMALL};
pub use super::dispatch::wanted::flush_all as flush_wanted;
use crate::ops::Op;
pub use crate::ops::conv::{Geometry, Window, Windows};
use crate::ops::gemm::{Math, canonicalize};
pub use crate::ops::level3::{Level3, Routine};
pub use crate::os::logging::{wants_info, warn_once};
pub use crate::os::lookup::Lookup;
pub use crate::os::settings::device as named_device;
pub use crate::os::{float_mode, fork, threads};
pub use crate::runtime::host::NAME as HOST_BACKEND;
pub use crate::runtime::host::level3::Wide;
pub use crate::runtime::{Binding, Buffer, Event};
use crate::types::{GemmTypes, Plain, Value};
pub use crate::types::{Layout, View};
use crate::{
    Choice, Complex64, DeviceTensor, Element, Error, GemmOptions, Matrix, MatrixMut, OptimizedKernelEngine, Result,
};

/// A tensor on the device whose contents are undefined.
pub fn empty<T: Value>(engine: &OptimizedKernelEngine, shape: &[usize]) -> Result<DeviceTensor<T, IxDyn>> {
    DeviceTensor::allocate(&engine.executor()?.memory, "the result", shape)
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

/// `gemm_scaled` on tensors of bytes, whose types are named.
pub fn multiply_bytes<C: Value>(
    engine: &OptimizedKernelEngine,
    [a_type, b_type]: [&str; 2],
    [a, b]: [&dyn Matrix<i8, Ix3>; 2],
    c: &mut dyn MatrixMut<C, Ix3>,
    options: &GemmOptions,
) -> Result<()> {
    engine.multiply_bytes([a_type.parse()?, b_type.parse()?], a.as_input(), b.as_input(), c, options)
}

/// `explain` for such tensors, and a C of their accumulator's type.
pub fn explain_bytes(
    engine: &OptimizedKernelEngine,
    [a_type, b_type]: [&str; 2],
    inputs: [&dyn Matrix<i8, Ix3>; 2],
) -> Result<Choice> {
    let types = GemmTypes::new(a_type.parse()?, Some(b_type.parse()?), None).map_err(Error::Shape)?;
    let [a, b] = inputs.map(Matrix::as_input);
    let [entries, m, n] = product_shape(a.shape(), b.shape())?;
    let mut layouts = [a.layout(), b.layout(), Layout::dense(entries, [m, n], false)];
    engine.explain_op(&Op::Gemm(canonicalize(&mut layouts, Math { types, ..Math::default() }).0))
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
