//! Quantized weights, and the GEMM of 8-bit inputs.

use gemm_tune::bindings::{explain_bytes, multiply_bytes};
use gemm_tune::{GemmOptions, bf16, f16};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::engine::{Engine, Object, fields};
use crate::error::raise;
use crate::operand::{Tensor, dense_input, output, with_type};
use crate::options::Epilogue;

/// The package's `Scaling`.
#[derive(FromPyObject)]
pub struct Scaling(Option<Py<Tensor>>, Option<Py<Tensor>>, Option<Py<Tensor>>, Option<Py<Tensor>>);

impl Scaling {
    fn added_to(&self, mut options: GemmOptions) -> PyResult<GemmOptions> {
        let Self(scale_a, scale_b, zero_point_a, zero_point_b) = self;
        if let Some(scale) = scale_a {
            options = options.scale_a(scale.get().of()?);
        }
        if let Some(scale) = scale_b {
            options = options.scale_b(scale.get().of()?);
        }
        if let Some(zero_point) = zero_point_a {
            options = options.zero_point_a(zero_point.get().of()?);
        }
        if let Some(zero_point) = zero_point_b {
            options = options.zero_point_b(zero_point.get().of()?);
        }
        Ok(options)
    }
}

#[pyfunction]
pub fn upload_quantized(
    engine: &Engine,
    bytes: PyReadonlyArray1<'_, u8>,
    format: &str,
    shape: [usize; 3],
) -> PyResult<(Tensor, &'static str, usize)> {
    let (py, bytes) = (bytes.py(), bytes.as_slice()?);
    let weights = py.detach(|| engine.engine.upload_quantized(bytes, format, shape)).map_err(raise)?;
    let (format, device_bytes) = (weights.format(), weights.device_bytes());
    Ok((Tensor::quantized(weights), format, device_bytes))
}

#[pyfunction]
pub fn gemm_scaled(
    engine: &Engine,
    types: [String; 3],
    operands: [Object<'_>; 3],
    scaling: Scaling,
    epilogue: Epilogue,
) -> PyResult<()> {
    let ([a_type, b_type, c_type], [a, b, c]) = (types, operands);
    let options =
        scaling.added_to(if c_type == "bf16" { epilogue.of_gemm::<bf16>() } else { epilogue.of_gemm::<f16>() }?)?;
    let (py, a, b) = (a.py(), dense_input(&a)?, dense_input(&b)?);
    with_type!(c_type.as_str(), C, "i32" i32, "f32" f32, "f16" f16, "bf16" bf16 => {
        let mut c = output::<C>(&c)?;
        let (a, b, c) = (&*a, &*b, &mut *c);
        py.detach(|| multiply_bytes(&engine.engine, [&a_type, &b_type], [a, b], c, &options)).map_err(raise)
    })
}

#[pyfunction]
pub fn explain_scaled(engine: &Engine, types: [String; 2], inputs: [Object<'_>; 2]) -> PyResult<[String; 5]> {
    let ([a_type, b_type], [a, b]) = (types, inputs);
    let (py, a, b) = (a.py(), dense_input(&a)?, dense_input(&b)?);
    let (a, b) = (&*a, &*b);
    py.detach(|| explain_bytes(&engine.engine, [&a_type, &b_type], [a, b])).map(|choice| fields(&choice)).map_err(raise)
}
