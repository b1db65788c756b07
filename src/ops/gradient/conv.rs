//! The gradients of a convolution, and of its transpose. Each of the two is the other's gradient by the images.

use ndarray::Slice;

use super::{Calls, EpilogueBackward, Placed, Tensor};
use crate::error::{Error, Result};
use crate::ops::conv::phase::Footprint;
use crate::ops::conv::{Geometry, Layer, PhaseConvolution, Window};
use crate::types::Expr;

pub trait Convolves: Calls {
    /// Convolves x with w into y, which have these sizes and any strides, with the precision of the forward convolution
    /// and no epilogue. With `winograd`, that algorithm is permitted if it was for the forward one.
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, operands: [&Tensor<Self>; 3]) -> Result<()>;
}

/// The backward pass of a convolution. Each gradient is new.
#[derive(Debug)]
pub struct Backward<B> {
    layer: Layer,
    x: Placed<B>,
    w: Placed<B>,
    pub epilogue: EpilogueBackward<B>,
}

impl<B: Clone> Backward<B> {
    /// `epilogue` is as [`EpilogueBackward::new`] takes it.
    pub fn new(
        calls: &impl Convolves<Buffer = B>,
        (layer, [x, w]): (Layer, [Placed<B>; 2]),
        epilogue: (Expr, [Option<Placed<B>>; 2]),
        dy: Placed<B>,
    ) -> Result<Self> {
        let trailing = dy.shape().len() - 1 - layer.geometry.channel_axis();
        let epilogue = EpilogueBackward::new(calls, epilogue, trailing, dy, || convolved(calls, layer, &x, &w))?;
        Ok(Self { layer, x, w, epilogue })
    }

    /// The gradient by the images (dgrad).
    pub fn input(&self, calls: &impl Convolves<Buffer = B>) -> Result<Placed<B>> {
        convolved(calls, Layer { is_transposed: !self.layer.is_transposed, ..self.layer }, &self.epilogue.dz, &self.w)
    }

    /// The gradient by the filters (wgrad). It is the convolution in which images and channels change places, and so do
    /// stride and dilation, and whose filters are the gradient of the output.
    pub fn filters(&self, calls: &impl Convolves<Buffer = B>) -> Result<Placed<B>> {
        let Layer { geometry, is_transposed } = self.layer;
        let [x, dz] = if is_transposed { [&self.epilogue.dz, &self.x] } else { [&self.x, &self.epilogue.dz] };
        let footprints: Option<Vec<Footprint>> = geometry.windows.iter().copied().map(Footprint::of).collect();
        let Some(footprints) = footprints.filter(|_| !geometry.is_empty()) else {
            return calls.zeros(&geometry.w_shape());
        };
        let windows = geometry.windows.changed(|axis, window| {
            let Footprint { inside, padding } = footprints[axis].clone();
            let (stride, dilation) = (window.dilation, window.stride);
            Window { input: inside.len(), filter: window.output(), stride, dilation, padding }
        });
        let (batch, channels) = (geometry.per_group()[1], geometry.groups * geometry.batch);
        let (own, axis) = (Geometry { batch, channels, windows, ..geometry }, geometry.channel_axis());
        own.check().map_err(Error::Shape)?;

        let x = cropped(&geometry, x, &Vec::from_iter(footprints.into_iter().map(|it| it.inside.into())))?;
        let x = calls.reshaped(&x.viewed(x.view.split(axis, geometry.groups)).swapped(0, axis + 1), &own.x_shape())?;
        let dw = calls.filled(&own.y_shape(), |dw| calls.convolve_into(&own, false, [&x, &dz.swapped(0, axis), dw]))?;
        calls.reshaped(&dw.swapped(0, axis), &geometry.w_shape())
    }
}

/// The result of a layer before its epilogue.
fn convolved<C: Convolves>(calls: &C, layer: Layer, x: &Tensor<C>, w: &Tensor<C>) -> Result<Tensor<C>> {
    let (geometry, shape) = (&layer.geometry, layer.output_shape());
    if !layer.is_transposed {
        return calls.filled(&shape, |y| calls.convolve_into(geometry, true, [x, w, y]));
    }
    let y = if geometry.phases_cover_input() { calls.allocate(&shape)? } else { calls.zeros(&shape)? };
    for phase in geometry.phase_convolutions() {
        calls.convolve_into(&phase.geometry, true, phase_operands(calls, &phase, [x, w, &y])?.each_ref())?;
    }
    Ok(y)
}

/// The x, w and y of one phase, given those of the transposed convolution.
pub fn phase_operands<C: Calls>(
    calls: &C,
    phase @ PhaseConvolution { geometry, .. }: &PhaseConvolution,
    [x, w, y]: [&Tensor<C>; 3],
) -> Result<[Tensor<C>; 3]> {
    let [of_x, of_w, of_y] = phase.parts();
    let taps = cropped(geometry, w, &of_w)?;
    let w = taps.viewed(taps.view.split(0, geometry.groups)).swapped(1, geometry.channel_axis() + 1);
    Ok([cropped(geometry, x, &of_x)?, calls.reshaped(&w, &geometry.w_shape())?, cropped(geometry, y, &of_y)?])
}

/// The view of a part of each spatial axis.
fn cropped<B: Clone>(geometry: &Geometry, tensor: &Placed<B>, parts: &[Slice]) -> Result<Placed<B>> {
    Ok(tensor.viewed(tensor.view.cropped(geometry.first_spatial_axis(), parts)?))
}
