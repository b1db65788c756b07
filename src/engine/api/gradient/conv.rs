//! The gradients of a convolution.

use std::marker::PhantomData;

use ndarray::{Dimension, Ix4, Ix5, IxDyn};

use super::{EngineCalls, Gradients, Operand, Operands, Placed, placed, tensor, unpacked, widened};
use crate::engine::api::conv_options::ConvSettings;
use crate::engine::memory::Target;
use crate::engine::{ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::Result;
use crate::ops::conv::{Geometry, Layer};
use crate::ops::epilogue::Role;
use crate::ops::gradient::conv::{Backward, Convolves};
use crate::types::{Element, Precision};

/// The backward pass of a convolution. Each method enqueues one gradient, which has the shape of its operand.
///
/// The operands are not copied, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct ConvBackward<'a, T, D = Ix4> {
    engine: &'a OptimizedKernelEngine,
    gradients: Gradients<T>,
    rank: PhantomData<D>,
}

impl OptimizedKernelEngine {
    /// The backward pass of [`conv2d`](Self::conv2d) for these arguments. `dy` is the gradient of the loss with respect
    /// to the result. If the options' expression is not linear, the forward convolution is computed again.
    pub fn conv2d_backward<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<ConvBackward<'_, T>> {
        self.convolution_backward(x, w, &options.0, dy)
    }

    /// Like [`conv2d_backward`](Self::conv2d_backward), for [`conv3d`](Self::conv3d).
    pub fn conv3d_backward<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions<3>,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<ConvBackward<'_, T, Ix5>> {
        self.convolution_backward(x, w, &options.0, dy)
    }

    fn convolution_backward<T: Element, D>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        settings: &ConvSettings,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<ConvBackward<'_, T, D>> {
        let (calls, layer) =
            (EngineCalls::new(self, ()), settings.layer(x.as_source().shape(), w.as_source().shape())?);
        let dy = calls.upstream(dy, &layer.output_shape())?;
        let tensors = [calls.input("x", x)?, calls.input("w", w)?, dy].map(|operand| tensor(&operand));
        let operands = (tensors, settings.epilogue.clone());
        let own = Permissions { winograd: settings.winograd, precision: settings.precision };
        let tf32 = Permissions { winograd: false, precision: Some(Precision::Tf32) };
        let gradients = match widened(self, &operands)? {
            Some(wide) => gradients(self, layer, wide, tf32)?.narrowed(),
            None => gradients(self, layer, operands, own)?,
        };
        Ok(ConvBackward { engine: self, gradients, rank: PhantomData })
    }
}

/// What the convolutions of a backward pass are permitted.
#[derive(Clone, Copy, Debug)]
struct Permissions {
    winograd: bool,
    precision: Option<Precision>,
}

fn gradients<T: Element>(
    engine: &OptimizedKernelEngine,
    layer: Layer,
    (tensors, epilogue): Operands<T>,
    forward: Permissions,
) -> Result<Gradients<T>> {
    let [x, w, dy] = tensors.map(placed);
    let backward = Backward::new(&EngineCalls::new(engine, forward), (layer, [x, w]), unpacked(&epilogue), dy)?;
    Ok(Gradients(Box::new(move |engine, by| {
        let calls = &EngineCalls::new(engine, forward);
        Ok(tensor(&match by {
            Operand::Input(0) => backward.input(calls)?,
            Operand::Input(_) => backward.filters(calls)?,
            Operand::Epilogue(role) => backward.epilogue.input(calls, role)?,
        }))
    })))
}

impl<T: Element, D: Dimension> ConvBackward<'_, T, D> {
    /// The gradient with respect to the images (dgrad). It takes one convolution for each phase of the stride, such as
    /// four for a stride of 2 × 2. Borders aside, they have as many multiplications in all as the forward pass. A
    /// transposed convolution's gradient takes one.
    pub fn input(&self) -> Result<DeviceTensor<T, D>> {
        self.gradients.0(self.engine, Operand::Input(0))?.into_dimensionality()
    }

    /// The gradient with respect to the filters (wgrad). It takes one convolution.
    pub fn filters(&self) -> Result<DeviceTensor<T, D>> {
        self.gradients.0(self.engine, Operand::Input(1))?.into_dimensionality()
    }

    /// The gradient with respect to the bias, or an error if there is no bias.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.gradients.0(self.engine, Operand::Epilogue(Role::Bias))
    }

    /// The gradient with respect to the residual, or an error if there is no residual.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.gradients.0(self.engine, Operand::Epilogue(Role::Residual))
    }
}

impl<T: Element> Convolves for EngineCalls<'_, T, Permissions> {
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, operands: [&Placed<T>; 3]) -> Result<()> {
        let (winograd, precision) = (winograd && self.forward.winograd, self.forward.precision);
        let [x, w, y] = operands.map(tensor);
        let settings = ConvSettings { winograd, precision, ..ConvSettings::new(*geometry) };
        self.engine.convolve_into(&x, &w, Target::Device(y), &settings)
    }
}
