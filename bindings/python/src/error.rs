//! The engine's errors as Python's.

use gemm_tune::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InnerMismatch { .. }
        | Error::OutputMismatch { .. }
        | Error::BatchMismatch { .. }
        | Error::OverlappingOutput { .. }
        | Error::Shape(_)
        | Error::NoSuchDevice { .. }
        | Error::Invalid { .. }
        | Error::Unfit { .. } => PyValueError::new_err(message),
        Error::UnsupportedType { .. } => PyTypeError::new_err(message),
        Error::TooLarge { .. } | Error::OutOfHostMemory { .. } => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
