//! The options of a call, from the package's records of the same names.

use gemm_tune::{Axes, ConvOptions, Element, Expr, GemmOptions, Value};
use pyo3::prelude::*;

use crate::error::raise;
use crate::operand::{OnDevice, Tensor};

#[derive(Default, FromPyObject)]
pub struct Epilogue {
    bias: Option<Py<Tensor>>,
    residual: Option<Py<Tensor>>,
    expression: Option<String>,
}

/// Both kinds of options have these three methods. An input has the call's type, or is a scalar in `f32`.
macro_rules! with_epilogue {
    ($epilogue:expr, $options:expr) => {{
        let (Epilogue { bias, residual, expression }, mut options) = ($epilogue, $options);
        if let Some(bias) = bias {
            options = match bias.get().of::<f32>() {
                Ok(wide) => options.bias(wide),
                Err(_) => options.bias(bias.get().of::<T>()?),
            };
        }
        if let Some(residual) = residual {
            options = match residual.get().of::<f32>() {
                Ok(wide) => options.residual(wide),
                Err(_) => options.residual(residual.get().of::<T>()?),
            };
        }
        if let Some(text) = expression {
            options = options.expression(parse(text)?);
        }
        Ok(options)
    }};
}

impl Epilogue {
    pub fn of_gemm<T: Element>(&self) -> PyResult<GemmOptions> {
        with_epilogue!(self, GemmOptions::new())
    }

    pub fn of_conv<T: Element>(&self, window: &ConvParams) -> PyResult<ConvOptions> {
        with_epilogue!(self, window.options())
    }
}

#[derive(FromPyObject)]
pub struct Formula {
    expression: String,
    inputs: Vec<(String, Py<Tensor>)>,
    definitions: Vec<(String, String)>,
}

impl Formula {
    pub fn expression(&self) -> PyResult<Expr> {
        let expression = parse(&self.expression)?;
        let mut used = self.definitions.iter().filter(|(name, _)| expression.variables().contains(&name.as_str()));
        used.try_fold(expression.clone(), |expression, (name, text)| Ok(expression.substitute(name, &parse(text)?)))
    }

    pub fn inputs<T: Value>(&self) -> PyResult<Vec<(&str, &OnDevice<T>)>> {
        self.inputs.iter().map(|(name, tensor)| Ok((name.as_str(), tensor.get().of()?))).collect()
    }
}

#[derive(FromPyObject)]
pub struct ConvParams {
    stride: [usize; 2],
    padding: [usize; 4],
    dilation: [usize; 2],
    groups: usize,
    winograd: bool,
}

impl ConvParams {
    pub fn options(&self) -> ConvOptions {
        let Self { stride, padding, dilation, groups, winograd } = *self;
        ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups).winograd(winograd)
    }
}

fn parse(expression: &str) -> PyResult<Expr> {
    expression.parse().map_err(raise)
}

/// `None` means every axis.
pub fn axes((listed, keep_dims): (Option<Vec<isize>>, bool)) -> Axes {
    listed.map_or(Axes::ALL, Axes::from).keep_dims(keep_dims)
}
