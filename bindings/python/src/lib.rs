//! `gemm_tune._native`: the engine, on operands of one element type. The Python package adds NumPy's rules for shapes
//! and types, and `_native.pyi` describes this module.

mod elementwise;
mod engine;
mod error;
mod first_use;
mod gradients;
mod grouped;
mod layers;
mod operand;
mod options;
mod quantized;
mod rows;
mod views;

use std::ffi::OsString;

use error::raise;
use pyo3::prelude::*;

/// A device's index, name and kind.
type Device = (usize, &'static str, String);

fn describe(device: &'static gemm_tune::Device) -> Device {
    (device.index(), device.name(), device.kind().to_string())
}

#[pyfunction]
fn devices(py: Python<'_>) -> PyResult<Vec<Device>> {
    Ok(py.detach(gemm_tune::devices).map_err(raise)?.iter().map(describe).collect())
}

/// Returns the exit status, and whether the input was invalid.
#[pyfunction]
fn run_command(py: Python<'_>, launcher: Vec<OsString>, arguments: Vec<OsString>) -> (u8, bool) {
    let outcome = py.detach(|| gemm_tune::cli::run(Some(launcher), arguments));
    (outcome.status(), matches!(outcome, gemm_tune::cli::Outcome::InvalidInput))
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::elementwise::{Operator, convert, copy, product};
    #[pymodule_export]
    use super::gradients::{convolution_gradients, gemm_gradients, map_gradient, reduce_gradient};
    #[pymodule_export]
    use super::grouped::gemm_grouped;
    #[pymodule_export]
    use super::layers::{convolve, keep_filters, map, reduce};
    #[pymodule_export]
    use super::quantized::{explain_scaled, gemm_scaled, upload_quantized};
    #[pymodule_export]
    use super::rows::{gather_rows, normalize, rope, scatter_rows};
    #[pymodule_export]
    use super::{devices, engine::Engine, engine::flush_wanted, first_use::prepare, operand::Tensor, run_command};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
