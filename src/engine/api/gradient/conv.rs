//! The gradients of a convolution.

use ndarray::{Ix4, IxDyn};

use super::{Placed, Runner, tensor, unpacked};
use crate::engine::api::epilogue::Finish;
use crate::engine::memory::operand::OnDevice;
use crate::engine::{ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::Result;
use crate::ops::conv::Geometry;
use crate::ops::gradient::conv::{Backward, Convolves};
use crate::types::Element;

/// The backward pass of a convolution. Each method starts one gradient, which has the shape of its operand.
///
/// It reads the operands where they lie, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct ConvBackward<'a, T> {
    /// It has the options of the forward pass, with nothing in the store.
    runner: Runner<'a, T, ConvOptions>,
    backward: Backward<OnDevice<T>>,
}

impl OptimizedKernelEngine {
    /// The backward pass of [`conv2d`](Self::conv2d) for these arguments, given the gradient `dy` of a loss by its
    /// result. If the options' expression is not linear, the convolution is computed again.
    pub fn conv2d_backward<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
        dy: &(impl Tensor<T> + ?Sized),
    ) -> Result<ConvBackward<'_, T>> {
        let geometry = options.geometry(x.as_source().shape(), w.as_source().shape())?;
        let runner = Runner::new(self, ConvOptions { finish: Finish::default(), ..options.clone() });
        let dy = runner.upstream(dy, &geometry.y_shape())?;
        let inputs = [runner.input("x", x)?, runner.input("w", w)?];
        let backward = Backward::new(&runner, (geometry, inputs), unpacked(&options.finish)?, dy)?;
        Ok(ConvBackward { runner, backward })
    }
}

impl<T: Element> ConvBackward<'_, T> {
    /// By the images. It takes one convolution for each phase of the stride, and as many multiplications in all as the
    /// forward pass, but for the borders.
    pub fn input(&self) -> Result<DeviceTensor<T, Ix4>> {
        tensor(&self.backward.input(&self.runner)?).into_dimensionality()
    }

    /// By the filters. It takes one convolution.
    pub fn filters(&self) -> Result<DeviceTensor<T, Ix4>> {
        tensor(&self.backward.filters(&self.runner)?).into_dimensionality()
    }

    /// By the bias. It is an error if there is none.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        Ok(tensor(&self.backward.store.side(&self.runner, 0)?))
    }

    /// By the residual. It is an error if there is none.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        Ok(tensor(&self.backward.store.side(&self.runner, 1)?))
    }
}

impl<T: Element> Convolves for Runner<'_, T, ConvOptions> {
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, operands: [&Placed<T>; 3]) -> Result<()> {
        let (Geometry { stride, padding, dilation, .. }, [x, w, mut y]) = (*geometry, operands.map(tensor));
        let winograd = winograd && self.forward.winograd;
        let options = ConvOptions { stride, padding, dilation, winograd, ..self.forward.clone() };
        self.engine.conv2d_into(&x, &w, &mut y, &options)
    }
}
