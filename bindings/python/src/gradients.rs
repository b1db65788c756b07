//! Backward passes, of tensors that are on the device. Each runs without the GIL.

use gemm_tune::Reduction;
use gemm_tune::bindings::{gemm_backward, map_gradient_in_f32, reduce_gradient_in_f32};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::raise;
use crate::layers::named;
use crate::operand::{Tensor, with_type};
use crate::options::{self, ConvParams, Epilogue, Formula};

/// `by` holds positions among A, B, the bias and the residual.
#[pyfunction]
pub fn gemm_gradients(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    inputs: [Py<Tensor>; 3],
    alpha: f64,
    epilogue: Epilogue,
    by: Vec<usize>,
) -> PyResult<Vec<Tensor>> {
    let (py, engine, [a, b, dy]) = (engine.py(), &engine.get().engine, inputs.each_ref().map(Py::get));
    with_type!(dtype, T in reals => {
        let (a, b, dy, options) = (a.batch::<T>()?, b.batch::<T>()?, dy.of::<T>()?, epilogue.of_gemm::<T>()?);
        let gradients = || {
            let pass = gemm_backward(engine, alpha.into(), &a, &b, &options, dy)?;
            let gradient = |position| match position {
                0 => pass.a().map(Tensor::new),
                1 => pass.b().map(Tensor::new),
                2 => pass.bias().map(Tensor::new),
                _ => pass.residual().map(Tensor::new),
            };
            by.into_iter().map(gradient).collect::<Result<_, _>>()
        };
        py.detach(gradients).map_err(raise)
    })
}

/// `by` holds positions among x, w, the bias and the residual.
#[pyfunction]
pub fn conv2d_gradients(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    inputs: [Py<Tensor>; 3],
    window: ConvParams,
    epilogue: Epilogue,
    by: Vec<usize>,
) -> PyResult<Vec<Tensor>> {
    let (py, engine, [x, w, dy]) = (engine.py(), &engine.get().engine, inputs.each_ref().map(Py::get));
    with_type!(dtype, T in reals => {
        let (x, w, dy, options) = (x.of::<T>()?, w.filters::<T>()?, dy.of::<T>()?, epilogue.of_conv::<T>(&window)?);
        let gradients = || {
            let pass = engine.conv2d_backward(x, w, &options, dy)?;
            let gradient = |position| match position {
                0 => pass.input().map(Tensor::new),
                1 => pass.filters().map(Tensor::new),
                2 => pass.bias().map(Tensor::new),
                _ => pass.residual().map(Tensor::new),
            };
            by.into_iter().map(gradient).collect::<Result<_, _>>()
        };
        py.detach(gradients).map_err(raise)
    })
}

#[pyfunction]
pub fn map_gradient(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    formula: Formula,
    by: &str,
    dy: &Tensor,
) -> PyResult<Tensor> {
    let (py, engine, expression) = (engine.py(), &engine.get().engine, formula.expression()?);
    with_type!(dtype, T in reals => {
        let inputs = formula.inputs::<T>()?;
        let gradient = match (dy.of::<T>(), dy.of::<f32>()) {
            (Err(_), Ok(dy)) => py.detach(|| map_gradient_in_f32(engine, &expression, &named(&inputs), by, dy)),
            (dy, _) => dy.map(|dy| py.detach(|| engine.map_gradient(&expression, &named(&inputs), by, dy)))?,
        };
        gradient.map(Tensor::new).map_err(raise)
    })
}

#[pyfunction]
pub fn reduce_gradient(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    reduction: &str,
    x: &Tensor,
    axes: (Option<Vec<isize>>, bool),
    dy: &Tensor,
) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    let (reduction, axes): (Reduction, _) = (reduction.parse().map_err(raise)?, options::axes(axes));
    with_type!(dtype, T in reals => {
        let x = x.of::<T>()?;
        let gradient = match (dy.of::<T>(), dy.of::<f32>()) {
            (Err(_), Ok(dy)) => py.detach(|| reduce_gradient_in_f32(engine, reduction, x, axes, dy)),
            (dy, _) => dy.map(|dy| py.detach(|| engine.reduce_gradient(reduction, x, axes, dy)))?,
        };
        gradient.map(Tensor::new).map_err(raise)
    })
}
