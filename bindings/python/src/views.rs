//! The methods of a tensor: its views, and its download.

use gemm_tune::Value;
use gemm_tune::ndarray::SliceInfoElem;
use numpy::PyArrayDyn;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::error::raise;
use crate::operand::{OnDevice, Tensor, another_type, with_type};

/// A tensor, and its shape.
pub type Shaped<'py> = (Tensor, Bound<'py, PyTuple>);

pub fn shaped<T: Value>(py: Python<'_>, tensor: OnDevice<T>) -> PyResult<Shaped<'_>> {
    PyTuple::new(py, tensor.shape()).map(|shape| (Tensor::new(tensor), shape))
}

#[pymethods]
impl Tensor {
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        with_type!(self.dtype()?, T in values => PyTuple::new(py, self.of::<T>()?.shape()))
    }

    /// `parts` has an integer or a slice for each axis, and `None` for each new one.
    fn indexed<'py>(&self, parts: Vec<Bound<'py, PyAny>>, py: Python<'py>) -> PyResult<Shaped<'py>> {
        with_type!(self.dtype()?, T in values => {
            let tensor = self.of::<T>()?;
            let view = tensor.slice(&slice_info(&parts, tensor.shape())?[..]);
            shaped(py, view.map_err(|error| PyIndexError::new_err(error.to_string()))?)
        })
    }

    /// `None` if only a copy can have that shape.
    fn reshaped(&self, shape: Vec<usize>) -> PyResult<Option<Self>> {
        with_type!(self.dtype()?, T in values => Ok(self.of::<T>()?.reshape(shape).ok().map(Self::new)))
    }

    fn permuted(&self, order: Vec<usize>) -> PyResult<Self> {
        with_type!(self.dtype()?, T in values => self.of::<T>()?.permuted_axes(&order).map(Self::new).map_err(raise))
    }

    fn broadcast(&self, shape: Vec<usize>) -> PyResult<Self> {
        with_type!(self.dtype()?, T in values => self.of::<T>()?.broadcast(shape).map(Self::new).map_err(raise))
    }

    fn transposed_weights(&self) -> PyResult<Self> {
        self.weights().map(|weights| Self::quantized(weights.t())).ok_or_else(another_type)
    }

    fn to_array<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        with_type!(self.dtype()?, T in values => {
            let tensor = self.of::<T>()?;
            let elements = py.detach(|| tensor.to_array()).map_err(raise)?;
            // The package gives it its shape, which may have more axes than this crate of NumPy's takes.
            let line = elements.into_shape_with_order(vec![tensor.shape().iter().product()]);
            let line = line.map_err(|cause| raise(gemm_tune::Error::Shape(cause.to_string())))?;
            Ok(PyArrayDyn::from_owned_array(py, line).into_any())
        })
    }
}

/// Python's indices as `ndarray`'s. There, a negative step takes the same range from its end.
fn slice_info(parts: &[Bound<'_, PyAny>], shape: &[usize]) -> PyResult<Vec<SliceInfoElem>> {
    let mut lengths = shape.iter().map(|&length| length as isize);
    let convert = |part: &Bound<'_, PyAny>| {
        if part.is_none() {
            return Ok(SliceInfoElem::NewAxis);
        }
        let length = lengths.next().unwrap_or(0);
        let Ok(slice) = part.cast::<PySlice>() else { return part.extract().map(SliceInfoElem::Index) };
        let range = slice.indices(length)?;
        let (first, step) = (range.start, if range.slicelength > 1 { range.step } else { 1 });
        let last = first + (range.slicelength as isize - 1) * step;
        let (start, end) = if range.slicelength == 0 { (0, 0) } else { (first.min(last), first.max(last) + 1) };
        Ok(SliceInfoElem::Slice { start, end: Some(end), step })
    };
    parts.iter().map(convert).collect()
}
