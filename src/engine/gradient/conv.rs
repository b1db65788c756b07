//! The gradients of a convolution.

use ndarray::{Ix4, IxDyn};

use super::finish::Unfinished;
use super::phase::{Phase, Reach, phases};
use crate::element::Element;
use crate::engine::finish::Finish;
use crate::engine::operand::OnDevice;
use crate::engine::{ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor};
use crate::error::Result;
use crate::ops::conv::Geometry;

/// The backward pass of a convolution. Each method starts one gradient, which has the shape of its operand.
///
/// It reads the operands where they lie, so take all the gradients that you need before you update any operand.
#[derive(Debug)]
pub struct ConvBackward<'a, T> {
    engine: &'a OptimizedKernelEngine,
    geometry: Geometry,
    /// Those of the forward pass, with nothing in the store.
    options: ConvOptions,
    x: OnDevice<T>,
    w: OnDevice<T>,
    store: Unfinished<T>,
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
        let dy = self.upstream(dy, &geometry.y_shape())?;
        let (x, w) = (self.on_device("x", x)?, self.on_device("w", w)?);
        let plain = ConvOptions { finish: Finish::default(), ..options.clone() };
        let results = || self.conv2d_resident(&x, &w, &plain).map(DeviceTensor::into_dyn);
        let store = Unfinished::new(self, (&options.finish, 2), dy, results)?;
        Ok(ConvBackward { engine: self, geometry, options: plain, x, w, store })
    }
}

impl<T: Element> ConvBackward<'_, T> {
    /// By the images. It takes one convolution for each phase of the stride, and as many multiplications in all as the
    /// forward pass, but for the borders.
    pub fn input(&self) -> Result<DeviceTensor<T, Ix4>> {
        let Self { engine, geometry, .. } = self;
        let [rows, columns] = [0, 1].map(|axis| if self.is_empty() { Vec::new() } else { phases(geometry, axis) });
        let dx = match [rows.len(), columns.len()] == geometry.stride {
            true => OnDevice::allocate(&engine.opencl()?.memory, "the gradient", &geometry.x_shape())?,
            false => engine.cleared(&geometry.x_shape())?,
        };
        for row in &rows {
            columns.iter().try_for_each(|column| self.fill_phase(&dx, [row, column]))?;
        }
        dx.into_dimensionality()
    }

    /// By the filters. It is the convolution in which images and channels change places, and so do stride and dilation,
    /// and whose filters are the gradient of the output.
    pub fn filters(&self) -> Result<DeviceTensor<T, Ix4>> {
        let (engine, Geometry { batch, groups, stride, dilation, .. }) = (self.engine, self.geometry);
        let [Some(rows), Some(columns)] =
            [0, 1].map(|axis| Reach::of_windows(&self.geometry, axis).filter(|_| !self.is_empty()))
        else {
            return engine.cleared(&self.geometry.w_shape())?.into_dimensionality();
        };
        let (x, padding) = cropped(&self.x, [&rows, &columns])?;
        let (channels, height, width) = (self.geometry.per_group()[1], rows.inside.len(), columns.inside.len());
        let x = x.viewed::<IxDyn>(x.view.split(1, groups)).permuted_axes(&[2, 1, 0, 3, 4])?;
        let x = engine.reshaped(&x, &[channels, groups * batch, height, width])?;
        let options =
            ConvOptions { stride: dilation, dilation: stride, padding, winograd: false, ..self.options.clone() };
        let dw = engine.conv2d_resident(&x, &self.store.dz.permuted_axes(&[1, 0, 2, 3])?, &options)?;
        engine.reshaped(&dw.into_dyn().permuted_axes(&[1, 0, 2, 3])?, &self.geometry.w_shape())?.into_dimensionality()
    }

    /// By the bias. It is an error if there is none.
    pub fn bias(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.store.side(self.engine, 0)
    }

    /// By the residual. It is an error if there is none.
    pub fn residual(&self) -> Result<DeviceTensor<T, IxDyn>> {
        self.store.side(self.engine, 1)
    }

    fn is_empty(&self) -> bool {
        self.x.view.is_empty() || self.w.view.is_empty()
    }

    /// Within each group, filters and channels change places.
    fn fill_phase(&self, dx: &OnDevice<T>, [row, column]: [&Phase; 2]) -> Result<()> {
        let Geometry { channels, groups, .. } = self.geometry;
        let taps = self.w.slice_axis(2, row.taps)?.slice_axis(3, column.taps)?;
        let shape = [channels, self.geometry.per_group()[0], taps.shape()[2], taps.shape()[3]];
        let w = taps.viewed::<IxDyn>(taps.view.split(0, groups)).permuted_axes(&[0, 2, 1, 3, 4])?;
        let (dz, padding) = cropped(&self.store.dz, [&row.reach, &column.reach])?;
        let options =
            ConvOptions { stride: [1; 2], dilation: [row.dilation, column.dilation], padding, ..self.options.clone() };
        let mut pixels = dx.slice_axis(2, row.pixels)?.slice_axis(3, column.pixels)?;
        self.engine.conv2d_into(&dz, &self.engine.reshaped(&w, &shape)?, &mut pixels, &options)
    }
}

/// The part of some images that windows reach, and its padding.
fn cropped<T: Element>(images: &OnDevice<T>, [rows, columns]: [&Reach; 2]) -> Result<(OnDevice<T>, [usize; 4])> {
    let ([above, below], [left, right]) = (rows.padding, columns.padding);
    Ok((images.slice_axis(2, rows.inside.clone())?.slice_axis(3, columns.inside.clone())?, [above, left, below, right]))
}
