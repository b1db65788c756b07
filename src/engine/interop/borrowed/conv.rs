//! Convolutions on a caller's queue.

use ndarray::{Ix2, Slice};

use super::BorrowedQueue;
use crate::engine::DeviceTensor;
use crate::engine::memory::operand::{OnDevice, Source};
use crate::engine::memory::resident::Resident;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Conv, Geometry};
use crate::ops::gemm::Math;
use crate::runtime::{Binding, Buffer, Event, Scalar};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Layout, Plain};

impl BorrowedQueue {
    /// Enqueues a convolution whose sizes are all above 0. `operands` are the buffer and the offset of x, w and y,
    /// which have no gaps and lie inside their buffers. With `flips`, each filter is first reversed along both axes.
    pub fn conv2d<T: Element>(
        &self,
        geometry: Geometry,
        flips: bool,
        operands: [(&Buffer, usize); 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        let math = Math::new(T::DTYPE, self.precision);
        let conv = Conv::new(geometry, math, false).map_err(Error::Shape)?;
        let shapes = [geometry.x_shape(), geometry.w_shape(), geometry.y_shape()];
        let [x, w, y] = [0, 1, 2].map(|index| planes(operands[index], shapes[index]));

        let flipped = (flips && geometry.filter != [1; 2]).then(|| self.flipped::<T>(w)).transpose()?;
        let w = flipped.as_ref().map_or(w, OnDevice::binding);
        let (mut x_copy, mut w_copy) = (None, None);
        let x = self.executor.clear_of(y, ("x", T::DTYPE, x), &mut x_copy)?;
        let w = self.executor.clear_of(y, ("w", T::DTYPE, w), &mut w_copy)?;
        let widest = T::DTYPE.widest_load() as usize;
        let is_aligned = [x, w, y].iter().all(|it| it.buffer.is_aligned() && it.layout.offset.is_multiple_of(widest));
        let op = Op::Conv(if is_aligned { conv } else { conv.unaligned() });
        let scalars = [T::Accumulator::ONE, T::Accumulator::ZERO].map(Scalar::new);
        self.ending(wants_event, |end| self.executor.run(&op, &[x, w, y], &scalars, end))
    }

    /// A copy of some planes, with the elements of each in reverse.
    fn flipped<T: Element>(&self, planes: Binding<'_>) -> Result<OnDevice<T>> {
        let copy = DeviceTensor::<T, Ix2>::new(Resident::copy_of(&self.executor.memory, "w", planes)?);
        self.executor.dense_input("w", Source::Device(copy.slice_axis(1, Slice::new(0, None, -1))?.into_dyn()))
    }
}

/// A tensor as a matrix with a row for each plane.
fn planes((buffer, offset): (&Buffer, usize), [entries, channels, height, width]: [usize; 4]) -> Binding<'_> {
    Binding { buffer, layout: Layout { offset, ..Layout::dense(1, [entries * channels, height * width], false) } }
}
