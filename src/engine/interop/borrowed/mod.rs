//! Products and convolutions on a caller's own queue and buffers.

mod conv;
mod listed;
mod registry;
mod table;

use std::ffi::c_void;

pub use listed::Item;

use crate::engine::api::gemm::Formula;
use crate::engine::dispatch::launcher::OpenCl;
use crate::engine::memory::resident::Resident;
use crate::error::Result;
use crate::ops::gemm::Math;
use crate::runtime::{Binding, Buffer, End, Event, Site};
use crate::types::{Element, Layout, Plain, Precision};

/// An engine on a caller's queue. It has scratch of its own, and shares kernels with the other queues of its site.
#[derive(Debug)]
pub struct BorrowedQueue {
    opencl: OpenCl,
    site: Site,
    precision: Precision,
}

impl BorrowedQueue {
    /// Refuses a type that the device lacks.
    #[inline]
    pub fn check_type<T: Element>(&self) -> Result<()> {
        self.opencl.memory.context.description().check_dtype(T::DTYPE)
    }

    /// One of the caller's buffers.
    ///
    /// # Safety
    /// `raw` must be null, or a `cl_mem` of the queue's context that outlives the result.
    #[inline]
    pub unsafe fn buffer(&self, raw: *mut c_void) -> Result<Buffer> {
        // SAFETY: the conditions are the same.
        unsafe { self.opencl.memory.context.borrow_buffer(raw) }
    }

    /// Enqueues C = alpha · A · B + beta · C for each item. The operands must agree in their shapes and their number of
    /// items, and lie inside their buffers.
    #[inline]
    pub fn gemm<T: Element>(
        &self,
        scalars: [T; 2],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        self.ending(wants_event, |end| self.strided::<T>(self.formula(scalars, conjugates), operands, end))
    }

    /// The same for items that each have their own factors and offsets. Each operand is one matrix at offset 0.
    pub fn gemm_each<T: Element>(
        &self,
        items: &[Item<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        self.ending(wants_event, |end| self.listed(items, conjugates, operands, end))
    }

    /// Commands run in order, so the event of the last one covers all. A call that has none gets a marker.
    #[inline]
    fn ending(&self, wants_event: bool, enqueue: impl FnOnce(End<'_>) -> Result<()>) -> Result<Option<Event>> {
        let mut event = None;
        enqueue(wants_event.then_some(&mut event))?;
        let memory = &self.opencl.memory;
        if wants_event && event.is_none() { memory.queue.marker(&memory.context).map(Some) } else { Ok(event) }
    }

    #[inline]
    fn formula<T: Element>(&self, scalars: [T; 2], conjugates: [bool; 2]) -> Formula<T::Sum> {
        let math = Math { dtype: T::DTYPE, widens: false, precision: self.precision, conjugates };
        Formula { scalars: scalars.map(T::to_sum), math }
    }

    #[inline]
    fn strided<T: Element>(&self, formula: Formula<T::Sum>, operands: [Binding<'_>; 3], end: End<'_>) -> Result<()> {
        let [a, b, c] = operands;
        if c.layout.items > 1 && c.layout.check_writable("C").is_err() {
            return self.in_turn::<T>(formula, operands, end);
        }
        if formula.scalars[0] == T::Sum::ZERO {
            return self.opencl.scale(formula, c, end);
        }
        self.clear_of::<T, _>(c, [("A", a), ("B", b)], |[a, b]| self.opencl.launch(formula, [a, b, c], end))
    }

    /// Gives `run` the named inputs, with a copy in place of any that may share an element with `output`.
    #[inline]
    fn clear_of<T: Element, R>(
        &self,
        output: Binding<'_>,
        inputs: [(&'static str, Binding<'_>); 2],
        run: impl FnOnce([Binding<'_>; 2]) -> Result<R>,
    ) -> Result<R> {
        let is_in_the_way = |input: &Binding<'_>| input.may_overlap(&output, size_of::<T>());
        let [(_, a), (_, b)] = inputs;
        if !is_in_the_way(&a) && !is_in_the_way(&b) {
            return run([a, b]);
        }
        let copy =
            |(name, input)| is_in_the_way(&input).then(|| Resident::<T>::copy_of(&self.opencl.memory, name, input));
        let (copy_a, copy_b) = (copy(inputs[0]).transpose()?, copy(inputs[1]).transpose()?);
        run([(&copy_a, a), (&copy_b, b)].map(|(copy, own)| copy.as_ref().map_or(own, Resident::binding)))
    }

    /// For items of C that may meet.
    #[cold]
    fn in_turn<T: Element>(&self, formula: Formula<T::Sum>, all: [Binding<'_>; 3], mut end: End<'_>) -> Result<()> {
        let items = all[2].layout.items;
        (0..items).try_for_each(|item| {
            let operands = all.map(|Binding { buffer, layout }| {
                let offset = layout.offset.wrapping_add_signed(layout.item_stride.wrapping_mul(item as isize));
                Binding { buffer, layout: Layout::matrix(offset, layout.shape, layout.strides) }
            });
            self.strided::<T>(formula, operands, end.take_if(|_| item + 1 == items))
        })
    }
}
