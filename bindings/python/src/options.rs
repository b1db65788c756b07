//! The options of a call, from the package's records of the same names.

use gemm_tune::{Axes, ConvOptions, Element, Expr, GemmOptions, Value};
use pyo3::prelude::*;

use crate::error::raise;
use crate::operand::{OnDevice, Tensor};

/// The bias, the residual and the activation.
#[derive(Default, FromPyObject)]
pub struct Epilogue(Option<Py<Tensor>>, Option<Py<Tensor>>, Option<String>);

/// Both kinds of options have these three methods. An input has the call's type, or is a scalar in `f32`.
macro_rules! with_epilogue {
    ($epilogue:expr, $options:expr) => {{
        let (Epilogue(bias, residual, expression), mut options) = ($epilogue, $options);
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

    pub fn of_conv<T: Element, const AXES: usize>(&self, plain: ConvOptions<AXES>) -> PyResult<ConvOptions<AXES>> {
        with_epilogue!(self, plain)
    }
}

/// An expression, its named inputs, and the expressions that take the place of its other variables.
#[derive(FromPyObject)]
pub struct Formula(String, Vec<(String, Py<Tensor>)>, Vec<(String, String)>);

impl Formula {
    pub fn expression(&self) -> PyResult<Expr> {
        let Self(text, _, definitions) = self;
        let expression = parse(text)?;
        let mut used = definitions.iter().filter(|(name, _)| expression.variables().contains(&name.as_str()));
        used.try_fold(expression.clone(), |expression, (name, text)| Ok(expression.substitute(name, &parse(text)?)))
    }

    pub fn inputs<T: Value>(&self) -> PyResult<Vec<(&str, &OnDevice<T>)>> {
        let Self(_, inputs, _) = self;
        inputs.iter().map(|(name, tensor)| Ok((name.as_str(), tensor.get().of()?))).collect()
    }
}

/// The stride, the padding, the dilation, the groups, whether the channels are last, the output padding if it is
/// transposed, and whether Winograd's algorithm is permitted.
#[derive(FromPyObject)]
pub struct ConvParams<const AXES: usize, const SIDES: usize>(
    [usize; AXES],
    [usize; SIDES],
    [usize; AXES],
    usize,
    bool,
    Option<[usize; AXES]>,
    bool,
);

#[derive(FromPyObject)]
pub enum Convolution {
    Plane(ConvParams<2, 4>),
    Volume(ConvParams<3, 6>),
}

impl<const AXES: usize, const SIDES: usize> ConvParams<AXES, SIDES> {
    fn added_to(&self, padded: ConvOptions<AXES>) -> ConvOptions<AXES> {
        let Self(stride, _, dilation, groups, channels_last, transposed, winograd) = *self;
        let options = padded.stride(stride).dilation(dilation).groups(groups).channels_last(channels_last);
        transposed.into_iter().fold(options.winograd(winograd), ConvOptions::transposed)
    }
}

impl ConvParams<2, 4> {
    pub fn options(&self) -> ConvOptions {
        self.added_to(ConvOptions::new().padding(self.1))
    }
}

impl ConvParams<3, 6> {
    pub fn options(&self) -> ConvOptions<3> {
        self.added_to(ConvOptions::new_3d().padding(self.1))
    }
}

fn parse(expression: &str) -> PyResult<Expr> {
    expression.parse().map_err(raise)
}

/// `None` means every axis.
pub fn axes((listed, keep_dims): (Option<Vec<isize>>, bool)) -> Axes {
    listed.map_or(Axes::ALL, Axes::from).keep_dims(keep_dims)
}
