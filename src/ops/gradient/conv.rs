//! The gradients of a convolution.

use super::phase::{Footprint, Phase, phases};
use super::{Calls, EpilogueBackward, Placed, Tensor};
use crate::error::{Error, Result};
use crate::ops::conv::Geometry;
use crate::types::Expr;

pub trait Convolves: Calls {
    /// Convolves x with w into y, which have these sizes and any strides, with the precision of the forward convolution
    /// and no epilogue. With `winograd`, that algorithm is permitted if it was for the forward one.
    fn convolve_into(&self, geometry: &Geometry, winograd: bool, operands: [&Tensor<Self>; 3]) -> Result<()>;
}

/// The backward pass of a convolution. Each gradient is new.
#[derive(Debug)]
pub struct Backward<B> {
    geometry: Geometry,
    x: Placed<B>,
    w: Placed<B>,
    pub epilogue: EpilogueBackward<B>,
}

impl<B: Clone> Backward<B> {
    /// `epilogue` is as [`EpilogueBackward::new`] takes it.
    pub fn new(
        calls: &impl Convolves<Buffer = B>,
        (geometry, [x, w]): (Geometry, [Placed<B>; 2]),
        epilogue: (Expr, [Option<Placed<B>>; 2]),
        dy: Placed<B>,
    ) -> Result<Self> {
        let results = || calls.filled(&geometry.y_shape(), |y| calls.convolve_into(&geometry, true, [&x, &w, y]));
        Ok(Self { epilogue: EpilogueBackward::new(calls, epilogue, 2, dy, results)?, geometry, x, w })
    }

    /// The gradient by the images (dgrad). It takes one convolution for each phase of the stride.
    pub fn input(&self, calls: &impl Convolves<Buffer = B>) -> Result<Placed<B>> {
        let geometry = &self.geometry;
        let [rows, columns] = [0, 1].map(|axis| if self.is_empty() { Vec::new() } else { phases(geometry, axis) });
        let dx = match [rows.len(), columns.len()] == geometry.stride {
            true => calls.allocate(&geometry.x_shape())?,
            false => calls.zeros(&geometry.x_shape())?,
        };
        for row in &rows {
            columns.iter().try_for_each(|column| self.fill_phase(calls, &dx, [row, column]))?;
        }
        Ok(dx)
    }

    /// The gradient by the filters (wgrad). It is the convolution in which images and channels change places, and so do
    /// stride and dilation, and whose filters are the gradient of the output.
    pub fn filters(&self, calls: &impl Convolves<Buffer = B>) -> Result<Placed<B>> {
        let Geometry { batch, groups, stride, dilation, .. } = self.geometry;
        let [Some(rows), Some(columns)] =
            [0, 1].map(|axis| Footprint::of_forward(&self.geometry, axis).filter(|_| !self.is_empty()))
        else {
            return calls.zeros(&self.geometry.w_shape());
        };
        let (x, padding) = cropped_to(&self.x, [&rows, &columns])?;
        let (channels, height, width) = (self.geometry.per_group()[1], rows.inside.len(), columns.inside.len());
        let x = x.viewed(x.view.split(1, groups)).permuted(&[2, 1, 0, 3, 4])?;
        let x = calls.reshaped(&x, &[channels, groups * batch, height, width])?;
        let dz = self.epilogue.dz.permuted(&[1, 0, 2, 3])?;
        let geometry = sized(Geometry { stride: dilation, dilation: stride, padding, ..self.geometry }, &x, &dz)?;
        let dw = calls.filled(&geometry.y_shape(), |dw| calls.convolve_into(&geometry, false, [&x, &dz, dw]))?;
        calls.reshaped(&dw.permuted(&[1, 0, 2, 3])?, &self.geometry.w_shape())
    }

    fn is_empty(&self) -> bool {
        self.x.view.is_empty() || self.w.view.is_empty()
    }

    /// Computes the pixels of `dx` that belong to one phase. Within each group, filters and channels change places.
    fn fill_phase(&self, calls: &impl Convolves<Buffer = B>, dx: &Placed<B>, [row, column]: [&Phase; 2]) -> Result<()> {
        let Geometry { channels, groups, .. } = self.geometry;
        let taps = self.w.cropped([row.taps, column.taps])?;
        let shape = [channels, self.geometry.per_group()[0], taps.shape()[2], taps.shape()[3]];
        let w = calls.reshaped(&taps.viewed(taps.view.split(0, groups)).permuted(&[0, 2, 1, 3, 4])?, &shape)?;
        let (dz, padding) = cropped_to(&self.epilogue.dz, [&row.footprint, &column.footprint])?;
        let steps = Geometry { stride: [1; 2], dilation: [row.dilation, column.dilation], padding, ..self.geometry };
        calls.convolve_into(&sized(steps, &dz, &w)?, true, [&dz, &w, &dx.cropped([row.pixels, column.pixels])?])
    }
}

/// Crops images to the part that the filters read, and returns it with its padding.
fn cropped_to<B: Clone>(images: &Placed<B>, [rows, columns]: [&Footprint; 2]) -> Result<(Placed<B>, [usize; 4])> {
    let ([above, below], [left, right]) = (rows.padding, columns.padding);
    Ok((images.cropped([rows, columns].map(|footprint| footprint.inside.clone().into()))?, [above, left, below, right]))
}

/// The stride, padding, dilation and groups of `steps`, with the sizes of these images and filters.
fn sized<B: Clone>(steps: Geometry, x: &Placed<B>, w: &Placed<B>) -> Result<Geometry> {
    let (x, w) = (x.shape(), w.shape());
    let geometry =
        Geometry { batch: x[0], channels: x[1], input: [x[2], x[3]], filters: w[0], filter: [w[2], w[3]], ..steps };
    geometry.check().map(|()| geometry).map_err(Error::Shape)
}
