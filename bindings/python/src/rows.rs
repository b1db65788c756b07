//! Row operations on tensors that are on the device. Each runs without the GIL.

use gemm_tune::{RopePairs, Value};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::raise;
use crate::operand::{OnDevice, Tensor, with_type};

/// `others` are softmax's mask, or a normalization's weight and bias.
#[pyfunction]
pub fn normalize(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    kind: &str,
    x: &Tensor,
    others: Vec<Option<Py<Tensor>>>,
    parameter: f64,
) -> PyResult<Tensor> {
    fn erased<T: Value>(tensor: Option<&OnDevice<T>>) -> Option<&dyn gemm_tune::Tensor<T>> {
        tensor.map(|tensor| tensor as _)
    }
    let (py, engine) = (engine.py(), &engine.get().engine);
    with_type!(dtype, T in reals => {
        let other = |at: usize| others.get(at).and_then(Option::as_ref).map(|it| it.get().of::<T>()).transpose();
        let (x, first, second) = (x.of::<T>()?, other(0)?, other(1)?);
        let run = || match kind {
            "softmax" => engine.softmax(x, parameter, erased(first)),
            "rms_norm" => engine.rms_norm(x, erased(first), parameter),
            _ => engine.layer_norm(x, erased(first), erased(second), parameter),
        };
        py.detach(run).map(Tensor::new).map_err(raise)
    })
}

/// `inputs` are x, the positions and the frequencies.
#[pyfunction]
pub fn rope(engine: &Bound<'_, Engine>, dtype: &str, inputs: [Py<Tensor>; 3], interleaved: bool) -> PyResult<Tensor> {
    let (py, engine, [x, positions, frequencies]) = (engine.py(), &engine.get().engine, inputs.each_ref().map(Py::get));
    let (positions, pairs) =
        (positions.of::<i32>()?, if interleaved { RopePairs::Interleaved } else { RopePairs::Halves });
    if dtype == "f64" {
        let (x, frequencies) = (x.of::<f64>()?, frequencies.of::<f64>()?);
        return py.detach(|| engine.rope(x, positions, frequencies, pairs)).map(Tensor::new).map_err(raise);
    }
    with_type!(dtype, T, "f32" f32, "f16" gemm_tune::f16, "bf16" gemm_tune::bf16 => {
        let (x, frequencies) = (x.of::<T>()?, frequencies.of::<f32>()?);
        py.detach(|| engine.rope(x, positions, frequencies, pairs)).map(Tensor::new).map_err(raise)
    })
}

#[pyfunction]
pub fn gather_rows(engine: &Bound<'_, Engine>, dtype: &str, table: &Tensor, indices: &Tensor) -> PyResult<Tensor> {
    let (py, engine, indices) = (engine.py(), &engine.get().engine, indices.of::<i32>()?);
    with_type!(dtype, T in reals => {
        let table = table.of::<T>()?;
        py.detach(|| engine.gather_rows(table, indices)).map(Tensor::new).map_err(raise)
    })
}

#[pyfunction]
pub fn scatter_rows(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    rows: &Tensor,
    indices: &Tensor,
    table: &Tensor,
) -> PyResult<()> {
    let (py, engine, indices) = (engine.py(), &engine.get().engine, indices.of::<i32>()?);
    with_type!(dtype, T in reals => {
        let (rows, mut table) = (rows.of::<T>()?, table.of::<T>()?.clone());
        py.detach(|| engine.scatter_rows(rows, indices, &mut table)).map_err(raise)
    })
}
