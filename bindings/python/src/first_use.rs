//! PyO3 and rust-numpy look up types and names on first use, under a lock that they hold while they wait for the GIL.
//! A thread that forks has the GIL, so its child would inherit that lock. The package therefore has those look-ups made
//! here, while no thread can fork.
//!
//! For the same reason records are extracted as tuples: the name of each field would be one more look-up.

use std::time::Duration;

use gemm_tune::ndarray::Array1;
use gemm_tune::{Complex64, bf16};
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

/// Makes each kind of conversion once. NumPy knows `bfloat16` only after `ml_dtypes` has been imported.
#[pyfunction]
pub fn prepare(py: Python<'_>, has_bfloat16: bool) -> PyResult<()> {
    PyArray1::from_owned_array(py, Array1::<f32>::zeros(1)).try_readonly()?;
    Duration::ZERO.into_pyobject(py)?.extract::<Duration>()?;
    PyFloat::new(py, 1.0).extract::<Complex64>()?;
    numpy::dtype::<bool>(py).typeobj().call0()?.extract::<bool>()?;
    if has_bfloat16 {
        numpy::dtype::<bf16>(py);
    }
    // A refused argument needs names of its own, for its message.
    let _ = wrap_pyfunction!(prepare, py)?.call1((PyString::new(py, ""),)).map_err(|error| error.to_string());
    let _ = py.None().extract::<Vec<usize>>(py).map_err(|error| error.to_string());
    Ok(())
}
