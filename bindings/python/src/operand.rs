//! Python objects as the engine's operands.

use std::any::Any;
use std::sync::Arc;

use gemm_tune::ndarray::{ArrayView3, ArrayViewMut3, Dimension, Ix3, IxDyn};
use gemm_tune::{DeviceTensor, Element, KeptFilters, KeptSplit, Matrix, MatrixMut, QuantizedTensor, Value};
use numpy::{PyArray3, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::error::raise;

/// Evaluates `$body` with `$alias` as the type whose name is `$name`, such as "f32". It may be one of the `reals`, of
/// the `numbers` that GEMM takes, or of all the `values` that a tensor can hold. The 8-bit floats are held as "i8".
macro_rules! with_type {
    ($name:expr, $alias:ident in values => $body:expr) => {
        $crate::operand::with_type!($name, $alias in numbers, "i32" i32, "u32" u32, "bool" bool, "i8" i8 => $body)
    };
    ($name:expr, $alias:ident in numbers $(, $known:literal $type:ty)* => $body:expr) => {
        $crate::operand::with_type!(
            $name, $alias in reals, "c32" gemm_tune::Complex32, "c64" gemm_tune::Complex64 $(, $known $type)* => $body
        )
    };
    ($name:expr, $alias:ident in reals $(, $known:literal $type:ty)* => $body:expr) => {
        $crate::operand::with_type!(
            $name, $alias, "f32" f32, "f64" f64, "f16" gemm_tune::f16, "bf16" gemm_tune::bf16 $(, $known $type)*
            => $body
        )
    };
    ($name:expr, $alias:ident $(, $known:literal $type:ty)+ => $body:expr) => {
        match $name {
            $($known => { type $alias = $type; $body })+
            other => Err(pyo3::exceptions::PyTypeError::new_err(format!("this call takes no {other}"))),
        }
    };
}
pub(crate) use with_type;

pub type OnDevice<T> = DeviceTensor<T, IxDyn>;

/// Weights that are kept split. Only those of `f32` exist, which a downcast finds out for any `T`.
type Kept<T> = Arc<dyn Matrix<T, Ix3> + Send + Sync>;

/// A tensor on the device, kept filters, or weights that are quantized or kept split.
#[pyclass(frozen, module = "gemm_tune._native")]
pub struct Tensor(Box<dyn Any + Send + Sync>);

const VALUES: [&str; 10] = ["f32", "f16", "bf16", "f64", "c32", "c64", "i32", "u32", "bool", "i8"];

impl Tensor {
    pub fn new<T: Value, D: Dimension>(tensor: DeviceTensor<T, D>) -> Self {
        Self(Box::new(tensor.into_dyn()))
    }

    pub fn kept<T: Element>(filters: KeptFilters<T>) -> Self {
        Self(Box::new(filters))
    }

    pub fn kept_split(weights: KeptSplit) -> Self {
        Self(Box::new(Arc::new(weights) as Kept<f32>))
    }

    pub fn quantized(weights: QuantizedTensor<Ix3>) -> Self {
        Self(Box::new(weights))
    }

    pub fn weights(&self) -> Option<&QuantizedTensor<Ix3>> {
        self.0.downcast_ref()
    }

    /// The name of its type, as `with_type` takes it.
    pub fn dtype(&self) -> PyResult<&'static str> {
        let holds = |name: &&str| with_type!(*name, T in values => Ok(self.0.is::<OnDevice<T>>())).unwrap_or(false);
        VALUES.into_iter().find(holds).ok_or_else(another_type)
    }

    pub fn of<T: Value>(&self) -> PyResult<&OnDevice<T>> {
        self.0.downcast_ref().ok_or_else(another_type)
    }

    pub fn filters<T: Element>(&self) -> PyResult<&(dyn gemm_tune::Tensor<T> + Sync)> {
        match self.0.downcast_ref::<KeptFilters<T>>() {
            Some(kept) => Ok(kept),
            None => Ok(self.of::<T>()?),
        }
    }

    pub fn batch<T: Value>(&self) -> PyResult<DeviceTensor<T, Ix3>> {
        self.of()?.clone().into_dimensionality().map_err(raise)
    }
}

pub fn another_type() -> PyErr {
    PyTypeError::new_err("the tensor has another type")
}

/// An input of a GEMM, in a form that needs no GIL.
pub type Input<'a, T> = Box<dyn Matrix<T, Ix3> + Sync + 'a>;

/// A tensor, an array or any weights.
pub fn input<'a, T: Element + numpy::Element>(object: &'a Bound<'_, PyAny>) -> PyResult<Input<'a, T>> {
    let tensor = object.cast::<Tensor>().ok().map(Bound::get);
    match (tensor.and_then(Tensor::weights), tensor.and_then(|tensor| tensor.0.downcast_ref::<Kept<T>>())) {
        (Some(weights), _) => Ok(Box::new(weights)),
        (_, Some(kept)) => Ok(Box::new(kept)),
        _ => dense_input(object),
    }
}

/// A tensor or an array.
pub fn dense_input<'a, T: Value + numpy::Element>(object: &'a Bound<'_, PyAny>) -> PyResult<Input<'a, T>> {
    Ok(match object.cast::<Tensor>() {
        Ok(tensor) => Box::new(tensor.get().batch::<T>()?),
        Err(_) => Box::new(view(object)?),
    })
}

/// A view of a NumPy array. An empty array gets a new view, since its address and strides may be invalid in `ndarray`.
pub fn view<'a, T: numpy::Element>(object: &'a Bound<'_, PyAny>) -> PyResult<ArrayView3<'a, T>> {
    let array = object.cast::<PyArray3<T>>()?;
    // SAFETY: the object keeps its memory alive, and the package has seen to its alignment. As with NumPy's own
    // functions, other threads must not write it meanwhile.
    Ok(ArrayView3::from_shape(array.dims(), &[]).unwrap_or_else(|_| unsafe { array.as_array() }))
}

pub fn output<'a, T: Value + numpy::Element>(
    object: &'a Bound<'_, PyAny>,
) -> PyResult<Box<dyn MatrixMut<T, Ix3> + Send + 'a>> {
    if let Ok(tensor) = object.cast::<Tensor>() {
        return Ok(Box::new(tensor.get().batch::<T>()?));
    }
    let array = object.cast::<PyArray3<T>>()?;
    // SAFETY: as for an input. The package passes only a contiguous, writable array that overlaps no input.
    Ok(Box::new(ArrayViewMut3::from_shape(array.dims(), &mut []).unwrap_or_else(|_| unsafe { array.as_array_mut() })))
}
