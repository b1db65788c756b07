//! Convolutions, maps and reductions, of tensors that are on the device. Each runs without the GIL.

use gemm_tune::ndarray::Dimension;
use gemm_tune::{DeviceTensor, Reduction, Value};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::raise;
use crate::operand::{OnDevice, Tensor, with_type};
use crate::options::{self, ConvParams, Convolution, Epilogue, Formula};

#[pyfunction]
pub fn convolve(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    inputs: [Py<Tensor>; 2],
    window: Convolution,
    epilogue: Epilogue,
    out: Option<&Tensor>,
) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    let [x, w] = inputs.each_ref().map(Py::get);
    with_type!(dtype, T in reals => {
        let (x, w) = (x.of::<T>()?, w.filters()?);
        match window {
            Convolution::Plane(params) => {
                let options = epilogue.of_conv::<T, 2>(params.options())?;
                result(py, out, || engine.conv2d_resident(x, w, &options), |y| engine.conv2d_into(x, w, y, &options))
            }
            Convolution::Volume(params) => {
                let options = epilogue.of_conv::<T, 3>(params.options())?;
                result(py, out, || engine.conv3d_resident(x, w, &options), |y| engine.conv3d_into(x, w, y, &options))
            }
        }
    })
}

#[pyfunction]
pub fn keep_filters(engine: &Bound<'_, Engine>, dtype: &str, w: &Tensor, window: ConvParams<2, 4>) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    with_type!(dtype, T in reals => {
        let w = w.of::<T>()?;
        py.detach(|| engine.keep_filters(w, &window.options())).map(Tensor::kept).map_err(raise)
    })
}

#[pyfunction]
pub fn map(engine: &Bound<'_, Engine>, dtype: &str, formula: Formula, out: Option<&Tensor>) -> PyResult<Tensor> {
    let (py, engine, expression) = (engine.py(), &engine.get().engine, formula.expression()?);
    with_type!(dtype, T in reals => {
        let inputs = formula.inputs::<T>()?;
        let make = || engine.map(&expression, &named(&inputs));
        result(py, out, make, |y| engine.map_into(&expression, &named(&inputs), y))
    })
}

#[pyfunction]
pub fn reduce(
    engine: &Bound<'_, Engine>,
    dtype: &str,
    reduction: &str,
    x: &Tensor,
    axes: (Option<Vec<isize>>, bool),
    out: Option<&Tensor>,
) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    let (reduction, axes): (Reduction, _) = (reduction.parse().map_err(raise)?, options::axes(axes));
    with_type!(dtype, T in values => {
        let x = x.of::<T>()?;
        let make = || engine.reduce(reduction, x, axes.clone());
        result(py, out, make, |y| engine.reduce_into(reduction, x, axes.clone(), y))
    })
}

/// Returns a new result from `make`, or `out` once `fill` has enqueued its kernels.
pub fn result<T: Value, D: Dimension>(
    py: Python<'_>,
    out: Option<&Tensor>,
    make: impl FnOnce() -> gemm_tune::Result<DeviceTensor<T, D>> + Send,
    fill: impl FnOnce(&mut OnDevice<T>) -> gemm_tune::Result<()> + Send,
) -> PyResult<Tensor> {
    let out = out.map(Tensor::of).transpose()?.cloned();
    let start = || match out {
        None => make().map(Tensor::new),
        Some(mut out) => fill(&mut out).map(|()| Tensor::new(out)),
    };
    py.detach(start).map_err(raise)
}

/// The inputs as the engine takes them. The result is not `Send`, so it is made after the GIL is released.
pub fn named<'a, T: Value>(inputs: &[(&'a str, &'a OnDevice<T>)]) -> Vec<(&'a str, &'a dyn gemm_tune::Tensor<T>)> {
    inputs.iter().map(|&(name, tensor)| (name, tensor as _)).collect()
}
