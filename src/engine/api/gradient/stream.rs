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
    /// Enqueues the gradient with respect to the input `name` of a [`map`](Self::map), in the shape of that input. `dy`
    /// is the gradient of the loss with respect to the map's result.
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
        // A broadcast input's gradient is a sum, whose terms may overflow or underflow in 16 bits where it does not.
        if T::DTYPE.accumulator() != T::DTYPE && input.as_source().shape() != dy.shape() && !slope.is_one() {
            return map_gradient_in_f32(self, expression, inputs, name, &self.convert(&tensor(&dy))?);
        }
        let needed = inputs.iter().filter(|(name, _)| slope.variables().contains(name));
        let staged = needed.map(|(name, input)| Ok((*name, calls.input("an input", *input)?)));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        let staged: Vec<_> = staged.iter().map(|(name, input)| (*name, input)).collect();
        Ok(tensor(&of_map(&calls, &slope, &staged, input.as_source().shape(), &dy)?))
    }

    /// Enqueues the gradient with respect to the input of a [`reduce`](Self::reduce). `dy` is the gradient of the loss
    /// with respect to the result.
    ///
    /// Elements that tie for a maximum or a minimum share the gradient equally, as in PyTorch's `amax`. The factors of
    /// a [`Reduction::Product`] may be 0.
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
            return reduce_gradient_in_f32(self, reduction, input, axes, &self.convert(&tensor(&dy))?);
        }
        let dy = calls.reshaped(&dy, &axes.keep_dims(true).reduce(&shape)?)?;
        Ok(tensor(&of_reduction(&calls, reduction, (&shape, || calls.input("the input", input)), &dy)?))
    }
}

/// The gradient of a map of 16-bit inputs, computed in `f32` and rounded once.
pub fn map_gradient_in_f32<T: Element>(
    engine: &OptimizedKernelEngine,
    expression: &Expr,
    inputs: &Named<'_, T>,
    name: &str,
    dy: &dyn Tensor<f32>,
) -> Result<DeviceTensor<T, IxDyn>> {
    let wide = inputs.iter().map(|(_, input)| engine.convert::<T, f32>(*input)).collect::<Result<Vec<_>>>()?;
    let wide: Vec<_> = inputs.iter().zip(&wide).map(|((name, _), input)| (*name, input as &dyn Tensor<f32>)).collect();
    engine.convert(&engine.map_gradient(expression, &wide, name, dy)?)
}

/// The gradient of a reduction of a 16-bit input, computed in `f32` and rounded once.
pub fn reduce_gradient_in_f32<T: Element>(
    engine: &OptimizedKernelEngine,
    reduction: Reduction,
    input: &(impl Tensor<T> + ?Sized),
    axes: Axes,
    dy: &dyn Tensor<f32>,
) -> Result<DeviceTensor<T, IxDyn>> {
    engine.convert(&engine.reduce_gradient(reduction, &engine.convert::<T, f32>(input)?, axes, dy)?)
}
