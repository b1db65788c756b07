//! A transposed convolution. It is computed as the gradient by the images is, but with an epilogue in each phase.

use ndarray::Slice;

use super::{EngineCalls, placed, tensor};
use crate::engine::OptimizedKernelEngine;
use crate::engine::api::conv_options::ConvSettings;
use crate::engine::memory::{OnDevice, Source, Target};
use crate::error::Result;
use crate::ops::conv::{Geometry, Window};
use crate::ops::epilogue::Role;
use crate::ops::gradient::conv::phase_operands;
use crate::types::Element;

impl OptimizedKernelEngine {
    /// Sets `y` to the transpose of the convolution that has this `geometry`.
    pub(in crate::engine::api) fn convolve_transposed<T: Element>(
        &self,
        geometry: Geometry,
        [x, w]: [Source<'_, T>; 2],
        y: Target<'_, T>,
        settings: &ConvSettings,
    ) -> Result<()> {
        let (executor, shape) = (self.executor()?, geometry.x_shape());
        let (x, w) = (executor.input("x", x)?, executor.input("w", w)?);
        let epilogue = settings.epilogue.broadcast(executor, [&[geometry.channels], &shape])?;
        let mut inputs = vec![x.binding(), w.binding()];
        inputs.extend(epilogue.inputs().map(|(_, input)| input.binding()));

        // Runs a plain convolution into these pixels of y.
        let convolve = |own: Geometry, [x, w, y]: [OnDevice<T>; 3], pixels: &[Slice]| {
            let epilogue = epilogue.cropped(Role::Residual, geometry.first_spatial_axis(), pixels)?;
            let settings = ConvSettings { geometry: own, transposed: None, epilogue, ..*settings };
            self.convolve_into(&x, &w, Target::Device(y), &settings)
        };
        executor.dense_output(("y", &shape), y, &inputs, |y| {
            if !geometry.phases_cover_input() && !y.view.is_empty() {
                // A convolution of no channels gives the epilogue of 0, for the pixels that no phase writes.
                let windows = geometry.windows.changed(|_, window| Window { input: window.input, ..Window::UNIT });
                let own = Geometry { channels: 0, filters: geometry.channels, windows, ..geometry };
                let [x, w] =
                    [own.x_shape(), own.w_shape()].map(|shape| OnDevice::allocate(&executor.memory, "x", &shape));
                convolve(own, [x?, w?, y.clone()], &[])?;
            }
            let (calls, whole) = (EngineCalls::new(self, ()), [&x, &w, y].map(|operand| placed(operand.clone())));
            geometry.phase_convolutions().iter().try_for_each(|phase| {
                let (operands, [.., pixels]) = (phase_operands(&calls, phase, whole.each_ref())?, phase.parts());
                convolve(phase.geometry, operands.each_ref().map(tensor), &pixels)
            })
        })
    }
}
