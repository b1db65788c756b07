//! The options of a convolution.

use ndarray::Dimension;

use super::epilogue::EpilogueOptions;
use crate::engine::DeviceTensor;
use crate::error::{Error, Result};
use crate::ops::conv::{Geometry, Layer, Window, Windows};
use crate::ops::epilogue::Role;
use crate::types::{Element, Expr, Precision};

/// Options for [`conv2d`](crate::OptimizedKernelEngine::conv2d), or with three `AXES` for
/// [`conv3d`](crate::OptimizedKernelEngine::conv3d). The default has one group, no padding, and a stride and a dilation
/// of 1. Lists are for the height and the width, or for the depth, the height and the width.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvOptions<const AXES: usize = 2>(pub(crate) ConvSettings);

/// The options of a convolution in any number of dimensions.
#[derive(Clone, Debug)]
pub struct ConvSettings {
    /// Its sizes mean nothing, since each call's operands give them.
    pub geometry: Geometry,
    /// The output padding, if the convolution is transposed.
    pub transposed: Option<Vec<usize>>,
    pub winograd: bool,
    /// Overrides the engine's precision, since each problem of a benchmark may name its own.
    pub precision: Option<Precision>,
    pub epilogue: EpilogueOptions,
}

impl ConvSettings {
    pub fn new(geometry: Geometry) -> Self {
        Self { geometry, transposed: None, winograd: false, precision: None, epilogue: EpilogueOptions::default() }
    }

    /// The layer that takes an x and a w of these shapes.
    pub fn layer(&self, x: &[usize], w: &[usize]) -> Result<Layer> {
        let transposed = |output_padding: &[usize]| {
            let given = self.geometry.with_input(x)?.with_filters(w)?;
            if given.filters != given.channels {
                return Err(format!("w has filters for {} channels, but x has {}", given.filters, given.channels));
            }
            let filters = w[given.channel_axis()].saturating_mul(given.groups);
            Layer::transposed(Geometry { filters, ..given }, output_padding)
        };
        let forward = || self.geometry.sized(x, w).map(Layer::from);
        self.transposed.as_deref().map_or_else(forward, transposed).map_err(Error::Shape)
    }
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self(ConvSettings::new(Geometry::new(Windows::Plane([Window::UNIT; 2]))))
    }
}

impl ConvOptions {
    /// No options, in two dimensions.
    pub fn new() -> Self {
        Self::default()
    }

    /// The zero padding at the top, left, bottom and right, in the order of ONNX.
    pub fn padding(self, padding: [usize; 4]) -> Self {
        self.with_windows(|windows| windows.with_padding(&padding))
    }
}

impl ConvOptions<3> {
    /// No options, in three dimensions.
    pub fn new_3d() -> Self {
        Self(ConvSettings::new(Geometry::new(Windows::Volume([Window::UNIT; 3]))))
    }

    /// The zero padding at the front, top, left, back, bottom and right, in the order of ONNX.
    pub fn padding(self, padding: [usize; 6]) -> Self {
        self.with_windows(|windows| windows.with_padding(&padding))
    }
}

impl<const AXES: usize> ConvOptions<AXES> {
    /// The step in the image from one output pixel to the next.
    pub fn stride(self, stride: [usize; AXES]) -> Self {
        self.with_windows(|windows| windows.changed(|axis, window| Window { stride: stride[axis], ..window }))
    }

    /// The step from one tap of a filter to the next.
    pub fn dilation(self, dilation: [usize; AXES]) -> Self {
        self.with_windows(|windows| windows.changed(|axis, window| Window { dilation: dilation[axis], ..window }))
    }

    /// Each group of filters sees only its own group of channels. As many groups as channels make it depthwise.
    pub fn groups(mut self, groups: usize) -> Self {
        self.0.geometry.groups = groups;
        self
    }

    /// Whether the channels are the last axis of the images, the filters and the output, as in NHWC and NDHWC.
    pub fn channels_last(mut self, channels_last: bool) -> Self {
        self.0.geometry.channels_last = channels_last;
        self
    }

    /// Makes it a transposed convolution, as PyTorch's `conv_transpose2d` is. The filters are then C × (K / groups) ×
    /// R × S, the stride spreads the input out, and the padding crops the output. `output_padding` lengthens each axis
    /// of the output at its end, by less than the stride.
    pub fn transposed(mut self, output_padding: [usize; AXES]) -> Self {
        self.0.transposed = Some(output_padding.into());
        self
    }

    /// Permits Winograd's algorithm, for 3x3 and 5x5 filters of `f32` or `f64` in NCHW with a stride and a dilation
    /// of 1. It needs at most a quarter of the multiplications, and has looser error bounds, which the manual states.
    pub fn winograd(mut self, winograd: bool) -> Self {
        self.0.winograd = winograd;
        self
    }

    /// Adds a vector with one value for each output channel. It has the type of the inputs or of the accumulator.
    pub fn bias<T: Element, D: Dimension>(mut self, bias: &DeviceTensor<T, D>) -> Self {
        self.0.epilogue.set(Role::Bias, bias.clone().into_dyn());
        self
    }

    /// Adds a tensor that is broadcast to the output as in NumPy. It has the type of the inputs or of the accumulator.
    pub fn residual<T: Element, D: Dimension>(mut self, residual: &DeviceTensor<T, D>) -> Self {
        self.0.epilogue.set(Role::Residual, residual.clone().into_dyn());
        self
    }

    /// The epilogue's activation, as in [`GemmOptions::expression`](crate::GemmOptions::expression).
    pub fn expression(mut self, expression: Expr) -> Self {
        self.0.epilogue.expression = Some(expression);
        self
    }

    fn with_windows(mut self, change: impl FnOnce(Windows) -> Windows) -> Self {
        self.0.geometry.windows = change(self.0.geometry.windows);
        self
    }
}
