//! The grouped GEMM.

use gemm_tune::ndarray::Ix2;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::engine::{Engine, Object};
use crate::error::raise;
use crate::operand::{Tensor, input, with_type};
use crate::options::Epilogue;

/// `sizes` is a tensor, or an array, which the engine then checks.
#[pyfunction]
pub fn gemm_grouped(
    engine: &Engine,
    dtype: &str,
    inputs: (Py<Tensor>, Object<'_>, Object<'_>),
    epilogue: Epilogue,
    c: &Tensor,
) -> PyResult<()> {
    let (py, engine, (a, b, sizes)) = (inputs.1.py(), &engine.engine, inputs);
    let sizes: Box<dyn gemm_tune::Tensor<i32> + Sync> = match sizes.cast::<Tensor>() {
        Ok(tensor) => Box::new(tensor.get().of::<i32>()?.clone()),
        Err(_) => Box::new(sizes.cast::<PyArray1<i32>>()?.to_owned_array()),
    };
    with_type!(dtype, T in reals => {
        let matrix = |tensor: &Tensor| tensor.of::<T>()?.clone().into_dimensionality::<Ix2>().map_err(raise);
        let (a, b, mut c, options) = (matrix(a.get())?, input::<T>(&b)?, matrix(c)?, epilogue.of_gemm::<T>()?);
        let (b, sizes) = (&*b, &*sizes);
        py.detach(|| engine.gemm_grouped_into(&a, b, sizes, &mut c, &options)).map_err(raise)
    })
}
