//! GEMMs, the other level 3 routines and convolutions on a caller's own queue and buffers.

mod batched;
mod registry;

use std::ffi::c_void;

pub use batched::BatchEntry;
use ndarray::{Ix2, Slice};

use super::level3;
use crate::engine::dispatch::{Executor, GemmParams};
use crate::engine::memory::{DeviceTensor, OnDevice, Resident, Source};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Conv, Geometry};
use crate::ops::gemm::Math;
use crate::ops::level3::Level3;
use crate::runtime::{Binding, Buffer, DeviceContext, Event, EventOut, Scalar};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Layout, Plain, Precision};

/// An engine on a caller's queue. It has its own scratch, and shares kernels with queues of the same context and
/// device.
#[derive(Debug)]
pub struct BorrowedQueue {
    executor: Executor,
    device_context: DeviceContext,
    precision: Precision,
}

impl BorrowedQueue {
    /// Refuses a type that the device lacks.
    #[inline]
    pub fn check_type<T: Element>(&self) -> Result<()> {
        self.executor.memory.context.description().check_dtype(T::DTYPE)
    }

    /// Wraps one of the caller's buffers.
    ///
    /// # Safety
    /// `raw` must be null, or a `cl_mem` of the queue's context that outlives the result.
    #[inline]
    pub unsafe fn buffer(&self, raw: *mut c_void) -> Result<Buffer> {
        // SAFETY: the conditions are the same.
        unsafe { self.executor.memory.context.borrow_buffer(raw) }
    }

    /// Enqueues C = alpha · A · B + beta · C for each entry of a strided batch. The operands must agree in their shapes
    /// and their number of entries, and lie inside their buffers.
    #[inline]
    pub fn gemm<T: Element>(
        &self,
        scalars: [T; 2],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        self.with_event(wants_event, |end| self.strided(self.params(scalars, conjugates), operands, end))
    }

    /// Enqueues a batch whose entries each have their own alpha, beta and offsets. Each operand is a matrix at offset
    /// 0.
    pub fn gemm_batched<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        self.with_event(wants_event, |end| self.batched(entries, conjugates, operands, end))
    }

    /// Enqueues another level 3 routine. The operands must have the shapes that `call` gives them, and lie inside their
    /// buffers. A routine with one input ignores the second, and a triangular one must have a beta of 0.
    pub fn level3<T: Element>(
        &self,
        call: &Level3,
        scalars: [T; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        let scalars = scalars.map(T::to_accumulator);
        self.with_event(wants_event, |_| level3::enqueue::<T>(&self.executor, call, scalars, operands, self.precision))
    }

    /// Enqueues a convolution in NCHW whose sizes are all above 0. `operands` are the buffer and the offset of x, w and
    /// y, which have no gaps and lie inside their buffers. With `flips`, each filter is first reversed along both axes.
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
        let [x, w, y] = [0, 1, 2].map(|index| planes(operands[index], &shapes[index]));

        let flipped = (flips && geometry.areas()[0] > 1).then(|| self.flipped::<T>(w)).transpose()?;
        let w = flipped.as_ref().map_or(w, OnDevice::binding);
        let (mut x_copy, mut w_copy) = (None, None);
        let x = self.executor.unaliased(y, ("x", T::DTYPE, x), &mut x_copy)?;
        let w = self.executor.unaliased(y, ("w", T::DTYPE, w), &mut w_copy)?;
        let widest = T::DTYPE.widest_load() as usize;
        let is_aligned = [x, w, y].iter().all(|it| it.buffer.is_aligned() && it.layout.offset.is_multiple_of(widest));
        let op = Op::Conv(if is_aligned { conv } else { conv.unaligned() });
        let scalars = [T::Accumulator::ONE, T::Accumulator::ZERO].map(Scalar::new);
        self.with_event(wants_event, |end| self.executor.run(&op, &[x, w, y], &scalars, end))
    }

    /// Copies filters, with the taps of each plane reversed.
    fn flipped<T: Element>(&self, planes: Binding<'_>) -> Result<OnDevice<T>> {
        let copy = DeviceTensor::<T, Ix2>::new(Resident::copy_of(&self.executor.memory, "w", planes)?);
        self.executor.dense_input("w", Source::Device(copy.slice_axis(1, Slice::new(0, None, -1))?.into_dyn()))
    }

    /// Returns the event of the call's last command, which covers all since they run in order, or else a marker.
    #[inline]
    fn with_event(&self, wants_event: bool, enqueue: impl FnOnce(EventOut<'_>) -> Result<()>) -> Result<Option<Event>> {
        let mut event = None;
        enqueue(wants_event.then_some(&mut event))?;
        let memory = &self.executor.memory;
        if wants_event && event.is_none() { memory.queue.marker(&memory.context).map(Some) } else { Ok(event) }
    }

    #[inline]
    fn params<T: Element>(&self, scalars: [T; 2], conjugates: [bool; 2]) -> GemmParams<T::Accumulator> {
        let math = Math { conjugates, ..Math::new(T::DTYPE, self.precision) };
        GemmParams { scalars: scalars.map(T::to_accumulator), math }
    }

    #[inline]
    fn strided<S: Element>(&self, params: GemmParams<S>, operands: [Binding<'_>; 3], end: EventOut<'_>) -> Result<()> {
        let [a, b, c] = operands;
        if c.layout.entries > 1 && c.layout.check_writable("C").is_err() {
            return self.one_by_one(params, operands, end);
        }
        let inputs = (params.scalars[0] != S::ZERO).then_some([a, b]);
        self.executor.gemm(params, inputs, None, c, end)
    }

    /// For a batch whose entries of C may overlap.
    #[cold]
    fn one_by_one<S: Element>(
        &self,
        params: GemmParams<S>,
        all: [Binding<'_>; 3],
        mut end: EventOut<'_>,
    ) -> Result<()> {
        let entries = all[2].layout.entries;
        (0..entries).try_for_each(|entry| {
            let operands = all.map(|Binding { buffer, layout }| {
                let offset = layout.offset.wrapping_add_signed(layout.batch_stride.wrapping_mul(entry as isize));
                Binding { buffer, layout: Layout::matrix(offset, layout.shape, layout.strides) }
            });
            self.strided(params, operands, end.take_if(|_| entry + 1 == entries))
        })
    }
}

/// A tensor as a matrix with a row for each plane.
fn planes<'a>((buffer, offset): (&'a Buffer, usize), shape: &[usize]) -> Binding<'a> {
    let sides = [&shape[..2], &shape[2..]].map(|axes| axes.iter().product());
    Binding { buffer, layout: Layout { offset, ..Layout::dense(1, sides, false) } }
}
