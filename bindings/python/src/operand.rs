//! Python objects as the engine's operands.

use std::any::Any;

use gemm_tune::ndarray::{ArrayView3, ArrayViewMut3, Ix3};
use gemm_tune::{DeviceTensor, Matrix, MatrixMut};
use numpy::{PyArray3, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::error::raise;

/// An element type of both the engine and NumPy.
pub trait Number: gemm_tune::Element + numpy::Element {}

impl<T: gemm_tune::Element + numpy::Element> Number for T {}

/// Evaluates `$body` with `$alias` as the type that `$name` stands for in problems.
macro_rules! with_type {
    ($name:expr, $alias:ident => $body:expr) => {
        $crate::operand::with_type!($name, $alias => $body;
            "f32" f32, "f64" f64, "f16" gemm_tune::f16, "bf16" gemm_tune::bf16,
            "c32" gemm_tune::Complex32, "c64" gemm_tune::Complex64)
    };
    ($name:expr, $alias:ident => $body:expr; $($known:literal $type:ty),+) => {
        match $name {
            $($known => { type $alias = $type; $body })+
            other => Err(pyo3::exceptions::PyTypeError::new_err(format!("there is no type {other}"))),
        }
    };
}
pub(crate) use with_type;

/// A batch on the device, whose type the caller keeps track of.
#[pyclass(frozen, module = "gemm_tune._native")]
pub struct Tensor(Box<dyn Any + Send + Sync>);

impl Tensor {
    pub fn new<T: Number>(tensor: DeviceTensor<T, Ix3>) -> Self {
        Self(Box::new(tensor))
    }

    fn of<T: Number>(&self) -> PyResult<&DeviceTensor<T, Ix3>> {
        self.0.downcast_ref().ok_or_else(|| PyTypeError::new_err("the tensor has another type"))
    }
}

#[pymethods]
impl Tensor {
    fn view(&self, dtype: &str, shape: (usize, usize, usize), by_columns: bool) -> PyResult<Self> {
        let [rows, columns] = [shape.1, shape.2].map(|length| length as isize);
        let (down, across) = if by_columns { (1, rows) } else { (columns, 1) };
        let strides = (rows.wrapping_mul(columns), down, across);
        with_type!(dtype, T => Ok(Self::new(self.of::<T>()?.strided_batch(0, shape, strides))))
    }

    fn to_array<'py>(&self, py: Python<'py>, dtype: &str) -> PyResult<Bound<'py, PyAny>> {
        with_type!(dtype, T => {
            let tensor = self.of::<T>()?;
            Ok(PyArray3::from_owned_array(py, py.detach(|| tensor.to_array()).map_err(raise)?).into_any())
        })
    }
}

/// A tensor or an array, in a form that needs no GIL.
pub fn input<'a, T: Number>(object: &'a Bound<'_, PyAny>) -> PyResult<Box<dyn Matrix<T, Ix3> + Sync + 'a>> {
    Ok(match object.cast::<Tensor>() {
        Ok(tensor) => Box::new(tensor.get().of::<T>()?),
        Err(_) => Box::new(view(object)?),
    })
}

/// An empty one is made anew, since NumPy lets it have any address and any strides, and `ndarray` does not.
pub fn view<'a, T: Number>(object: &'a Bound<'_, PyAny>) -> PyResult<ArrayView3<'a, T>> {
    let array = object.cast::<PyArray3<T>>()?;
    // SAFETY: the object keeps its memory alive, and the package has seen to its alignment. As with NumPy's own
    // functions, other threads must not write it meanwhile.
    Ok(ArrayView3::from_shape(array.dims(), &[]).unwrap_or_else(|_| unsafe { array.as_array() }))
}

pub fn output<'a, T: Number>(object: &'a Bound<'_, PyAny>) -> PyResult<Box<dyn MatrixMut<T, Ix3> + Send + 'a>> {
    if let Ok(tensor) = object.cast::<Tensor>() {
        return Ok(Box::new(tensor.get().of::<T>()?.clone()));
    }
    let array = object.cast::<PyArray3<T>>()?;
    // SAFETY: as for an input. The package passes only a contiguous, writable array that is clear of the inputs.
    Ok(Box::new(ArrayViewMut3::from_shape(array.dims(), &mut []).unwrap_or_else(|_| unsafe { array.as_array_mut() })))
}
