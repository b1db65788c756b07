//! The gradients of maps and reductions.

use ndarray::IxDyn;

use super::{EngineCalls, tensor};
use crate::engine::api::map::{Named, common_shape};
use crate::engine::{Axes, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::ops::gradient::Calls;
use crate::ops::gradient::stream::{of_map, of_reduction};
use crate::ops::reduce::Reduction;
use crate::types::{Element, Expr};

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
        let calls = EngineCalls::new(self, ());
        let (dy, slope) = (calls.upstream(dy, &common_shape(inputs)?)?, expression.derivative(name));
        // The terms of a sum may overflow or vanish in 16 bits where the sum itself does not.
        if T::DTYPE.accumulator() != T::DTYPE && input.as_source().shape() != dy.shape() && !slope.is_one() {
            return self.map_gradient_in_f32(expression, inputs, name, &self.convert(&tensor(&dy))?);
        }
        let needed = inputs.iter().filter(|(name, _)| slope.variables().contains(name));
        let staged = needed.map(|(name, input)| Ok((*name, calls.input("an input", *input)?)));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        let staged: Vec<_> = staged.iter().map(|(name, input)| (*name, input)).collect();
        Ok(tensor(&of_map(&calls, &slope, &staged, input.as_source().shape(), &dy)?))
    }

    /// Starts the gradient of a loss by the input of a [`reduce`](Self::reduce), given its gradient `dy` by the result.
    ///
    /// Elements that tie for a maximum or a minimum share alike, as in PyTorch's `amax`. Factors of a product may be 0.
    pub fn reduce_gradient<T: Element>(
        &self,
        reduction: Reduction,
        input: &(impl Tensor<T> + ?Sized),
        axes: impl Into<Axes>,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let (calls, axes, shape) = (EngineCalls::new(self, ()), axes.into(), input.as_source().shape().to_vec());
        let dy = calls.upstream(dy, &axes.reduce(&shape)?)?;
        if T::DTYPE.accumulator() != T::DTYPE && reduction == Reduction::Product {
            return self.reduce_gradient_in_f32(reduction, input, axes, &self.convert(&tensor(&dy))?);
        }
        let dy = calls.reshaped(&dy, &axes.keep_dims(true).reduce(&shape)?)?;
        Ok(tensor(&of_reduction(&calls, reduction, (&shape, || calls.input("the input", input)), &dy)?))
    }

    /// The gradient of a map of 16-bit inputs, computed in `f32` and rounded once.
    pub(crate) fn map_gradient_in_f32<T: Element>(
        &self,
        expression: &Expr,
        inputs: &Named<'_, T>,
        name: &str,
        dy: &dyn Tensor<f32>,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let wide = inputs.iter().map(|(_, input)| self.convert::<T, f32>(*input)).collect::<Result<Vec<_>>>()?;
        let wide: Vec<_> =
            inputs.iter().zip(&wide).map(|((name, _), input)| (*name, input as &dyn Tensor<f32>)).collect();
        self.convert(&self.map_gradient(expression, &wide, name, dy)?)
    }

    /// The same for a reduction.
    pub(crate) fn reduce_gradient_in_f32<T: Element>(
        &self,
        reduction: Reduction,
        input: &(impl Tensor<T> + ?Sized),
        axes: Axes,
        dy: &dyn Tensor<f32>,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        self.convert(&self.reduce_gradient(reduction, &self.convert::<T, f32>(input)?, axes, dy)?)
    }
}
