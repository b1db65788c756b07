//! The gradients of a convolution.

use ndarray::{Ix4, IxDyn};

use super::{EngineCalls, Gradients, Operand, Operands, Placed, placed, tensor, unpacked, widened};
use crate::engine::{ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::Result;
use crate::ops::conv::Geometry;
use crate::ops::epilogue::Role;
use crate::ops::gradient::conv::{Backward, Convolves};
use crate::types::{Element, Precision};

/// The backward pass of a convolution. Each method enqueues one gradient, which has the shape of its operand.
///
/// The operands are not copied, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct ConvBackward<'a, T> {
    engine: &'a OptimizedKernelEngine,
    gradients: Gradients<T>,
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
        let geometry = options.geometry(x.as_source().shape(), w.as_source().shape())?;
        let (calls, mut plain) = (EngineCalls::new(self, ()), options.clone());
        let dy = calls.upstream(dy, &geometry.y_shape())?;
        let tensors = [calls.input("x", x)?, calls.input("w", w)?, dy].map(|operand| tensor(&operand));
        let operands = (tensors, std::mem::take(&mut plain.epilogue));
        let gradients = match widened(self, &operands)? {
            Some(wide) => gradients(self, geometry, wide, plain.precision(Precision::Tf32).winograd(false))?.narrowed(),
            None => gradients(self, geometry, operands, plain)?,
        };
        Ok(ConvBackward { engine: self, gradients })
    }
}

/// `forward` are the options of the forward pass, with no epilogue.
fn gradients<T: Element>(
    engine: &OptimizedKernelEngine,
    geometry: Geometry,
    (tensors, epilogue): Operands<T>,
    forward: ConvOptions,
) -> Result<Gradients<T>> {
    let [x, w, dy] = tensors.map(placed);
    let backward =
        Backward::new(&EngineCalls::new(engine, forward.clone()), (geometry, [x, w]), unpacked(&epilogue), dy)?;
    Ok(Gradients(Box::new(move |engine, by| {
        let calls = &EngineCalls::new(engine, forward.clone());
        Ok(tensor(&match by {
            Operand::Input(0) => backward.input(calls)?,
            Operand::Input(_) => backward.filters(calls)?,
            Operand::Epilogue(role) => backward.epilogue.input(calls, role)?,
        }))
    })))
}

impl<T: Element> ConvBackward<'_, T> {
    /// The gradient with respect to the images (dgrad). It takes one convolution for each phase of the stride, such as
    /// four for a stride of 2 × 2. Borders aside, they have as many multiplications in all as the forward pass.
    pub fn input(&self) -> Result<DeviceTensor<T, Ix4>> {
        self.gradients.0(self.engine, Operand::Input(0))?.into_dimensionality()
    }

    /// The gradient with respect to the filters (wgrad). It takes one convolution.
    pub fn filters(&self) -> Result<DeviceTensor<T, Ix4>> {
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

impl<T: Element> Convolves for EngineCalls<'_, T, ConvOptions> {
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, operands: [&Placed<T>; 3]) -> Result<()> {
        let (Geometry { stride, padding, dilation, .. }, [x, w, mut y]) = (*geometry, operands.map(tensor));
        let winograd = winograd && self.forward.winograd;
        let options = ConvOptions { stride, padding, dilation, winograd, ..self.forward.clone() };
        self.engine.conv2d_into(&x, &w, &mut y, &options)
    }
}
