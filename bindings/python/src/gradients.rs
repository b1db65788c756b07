//! Backward passes, of tensors that are on the device. Each runs without the GIL.

use gemm_tune::bindings::{gemm_backward, map_gradient_in_f32, reduce_gradient_in_f32};
use gemm_tune::ndarray::Dimension;
use gemm_tune::{ConvBackward, Element, Reduction};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::raise;
use crate::layers::named;
use crate::operand::{Tensor, with_type};
use crate::options::{self, Convolution, Epilogue, Formula};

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
pub fn convolution_gradients(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    inputs: [Py<Tensor>; 3],
    window: Convolution,
    epilogue: Epilogue,
    by: Vec<usize>,
) -> PyResult<Vec<Tensor>> {
    let (py, engine, [x, w, dy]) = (engine.py(), &engine.get().engine, inputs.each_ref().map(Py::get));
    with_type!(dtype, T in reals => {
        let (x, w, dy) = (x.of::<T>()?, w.filters::<T>()?, dy.of::<T>()?);
        let gradients = match window {
            Convolution::Plane(params) => {
                let options = epilogue.of_conv::<T, 2>(params.options())?;
                py.detach(|| chosen(&engine.conv2d_backward(x, w, &options, dy)?, &by))
            }
            Convolution::Volume(params) => {
                let options = epilogue.of_conv::<T, 3>(params.options())?;
                py.detach(|| chosen(&engine.conv3d_backward(x, w, &options, dy)?, &by))
            }
        };
        gradients.map_err(raise)
    })
}

fn chosen<T: Element, D: Dimension>(pass: &ConvBackward<'_, T, D>, by: &[usize]) -> gemm_tune::Result<Vec<Tensor>> {
    let gradient = |position: &usize| match position {
        0 => pass.input().map(Tensor::new),
        1 => pass.filters().map(Tensor::new),
        2 => pass.bias().map(Tensor::new),
        _ => pass.residual().map(Tensor::new),
    };
    by.iter().map(gradient).collect()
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
