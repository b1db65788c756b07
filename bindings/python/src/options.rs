//! The options of a call, from the package's records of the same names.

use gemm_tune::{Axes, ConvOptions, Element, Expr, GemmOptions};
use pyo3::prelude::*;

use crate::error::raise;
use crate::operand::Tensor;

#[derive(Default, FromPyObject)]
pub struct Finish {
    bias: Option<Py<Tensor>>,
    residual: Option<Py<Tensor>>,
    expression: Option<String>,
}

/// Both kinds of options have these three methods.
macro_rules! finished {
    ($finish:expr, $options:expr) => {{
        let (Finish { bias, residual, expression }, mut options) = ($finish, $options);
        if let Some(bias) = bias {
            options = options.bias(bias.get().of::<T>()?);
        }
        if let Some(residual) = residual {
            options = options.residual(residual.get().of::<T>()?);
        }
        if let Some(text) = expression {
            options = options.expression(parse(text)?);
        }
        Ok(options)
    }};
}

impl Finish {
    pub fn of_gemm<T: Element>(&self) -> PyResult<GemmOptions> {
        finished!(self, GemmOptions::new())
    }

    pub fn of_conv<T: Element>(&self, window: &Window) -> PyResult<ConvOptions> {
        finished!(self, window.options())
    }
}

#[derive(FromPyObject)]
pub struct Window {
    stride: [usize; 2],
    padding: [usize; 4],
    dilation: [usize; 2],
    groups: usize,
    winograd: bool,
}

impl Window {
    pub fn options(&self) -> ConvOptions {
        let Self { stride, padding, dilation, groups, winograd } = *self;
        ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups).winograd(winograd)
    }
}

pub fn parse(expression: &str) -> PyResult<Expr> {
    expression.parse().map_err(raise)
}

/// `None` lists them all.
pub fn axes((listed, keep_dims): (Option<Vec<isize>>, bool)) -> Axes {
    listed.map_or(Axes::ALL, Axes::from).keep_dims(keep_dims)
}
