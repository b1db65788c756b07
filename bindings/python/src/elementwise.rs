//! What the operators of device arrays need. Each runs without the GIL.

use gemm_tune::ndarray::{Ix2, Ix3};
use gemm_tune::{Element, Expr, Rank};
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::raise;
use crate::layers::named;
use crate::operand::{OnDevice, Tensor, another_type, with_type};
use crate::views::{Shaped, shaped};

/// An expression that has been parsed once, for many calls.
#[pyclass(frozen, module = "gemm_tune._native")]
pub struct Operator {
    expression: Expr,
    /// In alphabetical order, which is that of a call's inputs.
    variables: Vec<String>,
}

#[pymethods]
impl Operator {
    #[new]
    fn new(expression: &str) -> PyResult<Self> {
        let expression: Expr = expression.parse().map_err(raise)?;
        let mut variables: Vec<String> = expression.variables().into_iter().map(str::to_owned).collect();
        variables.sort();
        Ok(Self { expression, variables })
    }

    fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    fn apply<'py>(&self, engine: &Bound<'py, Engine>, inputs: Vec<Py<Tensor>>) -> PyResult<Shaped<'py>> {
        let (py, engine) = (engine.py(), &engine.get().engine);
        with_type!(inputs.first().ok_or_else(another_type)?.get().dtype()?, T in reals, "i32" i32, "u32" u32 => {
            let named_inputs = self.variables.iter().zip(&inputs).map(|(name, it)| Ok((&**name, it.get().of()?)));
            let inputs = named_inputs.collect::<PyResult<Vec<_>>>()?;
            shaped(py, py.detach(|| engine.map::<T>(&self.expression, &named(&inputs))).map_err(raise)?)
        })
    }
}

/// `a @ b` for two matrices of one type, or two batches of one length.
#[pyfunction]
pub fn product<'py>(engine: &Bound<'py, Engine>, a: &Tensor, b: &Tensor) -> PyResult<Shaped<'py>> {
    fn of_rank<T: Element, D: Rank>(engine: &Engine, inputs: [&OnDevice<T>; 2]) -> gemm_tune::Result<OnDevice<T>> {
        let [a, b] = inputs.map(|input| input.clone().into_dimensionality::<D>());
        Ok(engine.engine.gemm_resident(&a?, &b?)?.into_dyn())
    }
    let (py, engine) = (engine.py(), engine.get());
    with_type!(a.dtype()?, T in numbers => {
        let inputs = [a.of::<T>()?, b.of()?];
        let multiply = if inputs[0].shape().len() == 2 { of_rank::<T, Ix2> } else { of_rank::<T, Ix3> };
        shaped(py, py.detach(|| multiply(engine, inputs)).map_err(raise)?)
    })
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
