//! What the operators of device arrays need. Each runs without the GIL.

use gemm_tune::Expr;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::engine::Engine;
use crate::error::raise;
use crate::layers::named;
use crate::operand::{Tensor, with_type};
use crate::views::Shaped;

/// An expression that has been parsed once, for many calls. Its variables are the first of a, b and c.
#[pyclass(frozen, module = "gemm_tune._native")]
pub struct Operator(Expr);

#[pymethods]
impl Operator {
    #[new]
    fn new(expression: &str) -> PyResult<Self> {
        expression.parse().map(Self).map_err(raise)
    }

    fn apply<'py>(&self, engine: &Bound<'py, Engine>, dtype: &str, inputs: Vec<Py<Tensor>>) -> PyResult<Shaped<'py>> {
        let (py, engine) = (engine.py(), &engine.get().engine);
        with_type!(dtype, T in reals, "i32" i32, "u32" u32 => {
            let named_inputs = ["a", "b", "c"].into_iter().zip(&inputs).map(|(name, it)| Ok((name, it.get().of()?)));
            let inputs = named_inputs.collect::<PyResult<Vec<_>>>()?;
            let result = py.detach(|| engine.map::<T>(&self.0, &named(&inputs))).map_err(raise)?;
            PyTuple::new(py, result.shape()).map(|shape| (Tensor::new(result), shape))
        })
    }
}

/// Copies `source` into `target`, to whose shape it is broadcast, or else into a new tensor.
#[pyfunction]
pub fn copy(engine: &Bound<'_, Engine>, dtype: &str, source: &Tensor, target: Option<&Tensor>) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    with_type!(dtype, T in values => {
        let source = source.of::<T>()?;
        crate::layers::result(py, target, || engine.copy(source), |target| engine.copy_into(source, target))
    })
}

#[pyfunction]
pub fn convert(engine: &Bound<'_, Engine>, dtypes: (String, String), source: &Tensor) -> PyResult<Tensor> {
    let (py, engine) = (engine.py(), &engine.get().engine);
    with_type!(dtypes.0.as_str(), T in reals, "i32" i32, "u32" u32, "bool" bool => {
        let source = source.of::<T>()?;
        with_type!(dtypes.1.as_str(), U in reals, "i32" i32, "u32" u32, "bool" bool => {
            py.detach(|| engine.convert::<T, U>(source)).map(Tensor::new).map_err(raise)
        })
    })
}
