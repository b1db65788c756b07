//! The gradient of a map.

use ndarray::IxDyn;

use crate::element::Element;
use crate::engine::map::{Named, common_shape};
use crate::engine::operand::OnDevice;
use crate::engine::{DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::expr::Expr;

/// The variable for the gradient of the result. No text parses to it, so no input of a caller's can be meant.
const UPSTREAM: &str = "∂y";

impl OptimizedKernelEngine {
    /// Starts the gradient of a loss by the input `name` of a [`map`](Self::map), given its gradient `dy` by the
    /// result. It has the shape of that input.
    ///
    /// ```
    /// use gemm_tune::{OptimizedKernelEngine, ndarray::array};
    ///
    /// let engine = OptimizedKernelEngine::new()?;
    /// let (x, scale, dy) = (array![2.0_f32, -3.0, 4.0], array![0.5], array![1.0, 1.0, 10.0]);
    /// let dscale = engine.map_gradient(&"relu(x * s)".parse()?, &[("x", &x), ("s", &scale)], "s", &dy)?;
    /// assert_eq!(dscale.to_array()?, array![42.0].into_dyn());
    /// # Ok::<(), gemm_tune::Error>(())
    /// ```
    pub fn map_gradient<T: Element>(
        &self,
        expression: &Expr,
        inputs: &Named<'_, T>,
        name: &str,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<DeviceTensor<T, IxDyn>> {
        expression.variables().into_iter().try_for_each(|variable| expression.position(variable, inputs).map(drop))?;
        let Some((_, input)) = inputs.iter().find(|(given, _)| *given == name) else {
            return Err(Error::invalid("input", name, "the map has none of that name"));
        };
        let (input, dy) = (input.as_source(), self.upstream(dy, &common_shape(inputs)?)?);
        match self.times_slope(&expression.derivative(name), inputs, &dy)? {
            Some(product) if product.shape() == input.shape() => Ok(product),
            product => self.sum_to(&product.unwrap_or(dy), input.shape()),
        }
    }

    /// `dy` times an expression of some inputs, or `None` if that expression is 1.
    pub(super) fn times_slope<T: Element>(
        &self,
        slope: &Expr,
        inputs: &Named<'_, T>,
        dy: &OnDevice<T>,
    ) -> Result<Option<OnDevice<T>>> {
        if *slope == "1".parse()? {
            return Ok(None);
        }
        let factors = |name: &str| Some(if name == "dy" { Expr::variable(UPSTREAM) } else { slope.clone() });
        let product = "dy * slope".parse::<Expr>()?.substitute_all(factors);
        self.map(&product, &[inputs, &[(UPSTREAM, dy)]].concat()).map(Some)
    }
}
