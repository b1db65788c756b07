//! Products and convolutions on a caller's own queue and buffers.

mod batched;
mod conv;
mod registry;
mod table;

use std::ffi::c_void;

pub use batched::BatchEntry;

use crate::engine::dispatch::executor::{Executor, Formula};
use crate::error::Result;
use crate::ops::gemm::Math;
use crate::runtime::{Binding, Buffer, End, Event, Site};
use crate::types::{Element, Layout, Plain, Precision};

/// An engine on a caller's queue. It has scratch of its own, and shares kernels with the other queues of its site.
#[derive(Debug)]
pub struct BorrowedQueue {
    executor: Executor,
    site: Site,
    precision: Precision,
}

impl BorrowedQueue {
    /// Refuses a type that the device lacks.
    #[inline]
    pub fn check_type<T: Element>(&self) -> Result<()> {
        self.executor.memory.context.description().check_dtype(T::DTYPE)
    }

    /// One of the caller's buffers.
    ///
    /// # Safety
    /// `raw` must be null, or a `cl_mem` of the queue's context that outlives the result.
    #[inline]
    pub unsafe fn buffer(&self, raw: *mut c_void) -> Result<Buffer> {
        // SAFETY: the conditions are the same.
        unsafe { self.executor.memory.context.borrow_buffer(raw) }
    }

    /// Enqueues C = alpha · A · B + beta · C for each entry. The operands must agree in their shapes and their number
    /// of entries, and lie inside their buffers.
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

    /// The same for entries that each have their own factors and offsets. Each operand is one matrix at offset 0.
    pub fn gemm_each<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        wants_event: bool,
    ) -> Result<Option<Event>> {
        self.ending(wants_event, |end| self.listed(entries, conjugates, operands, end))
    }

    /// Commands run in order, so the event of the last one covers all. A call that has none gets a marker.
    #[inline]
    fn ending(&self, wants_event: bool, enqueue: impl FnOnce(End<'_>) -> Result<()>) -> Result<Option<Event>> {
        let mut event = None;
        enqueue(wants_event.then_some(&mut event))?;
        let memory = &self.executor.memory;
        if wants_event && event.is_none() { memory.queue.marker(&memory.context).map(Some) } else { Ok(event) }
    }

    #[inline]
    fn formula<T: Element>(&self, scalars: [T; 2], conjugates: [bool; 2]) -> Formula<T::Accumulator> {
        let math = Math { conjugates, ..Math::new(T::DTYPE, self.precision) };
        Formula { scalars: scalars.map(T::to_accumulator), math }
    }

    #[inline]
    fn strided<T: Element>(
        &self,
        formula: Formula<T::Accumulator>,
        operands: [Binding<'_>; 3],
        end: End<'_>,
    ) -> Result<()> {
        let [a, b, c] = operands;
        if c.layout.entries > 1 && c.layout.check_writable("C").is_err() {
            return self.in_turn::<T>(formula, operands, end);
        }
        let inputs = (formula.scalars[0] != T::Accumulator::ZERO).then_some([a, b]);
        self.executor.gemm(formula, inputs, None, c, end)
    }

    /// For entries of C that may meet.
    #[cold]
    fn in_turn<T: Element>(
        &self,
        formula: Formula<T::Accumulator>,
        all: [Binding<'_>; 3],
        mut end: End<'_>,
    ) -> Result<()> {
        let entries = all[2].layout.entries;
        (0..entries).try_for_each(|entry| {
            let operands = all.map(|Binding { buffer, layout }| {
                let offset = layout.offset.wrapping_add_signed(layout.batch_stride.wrapping_mul(entry as isize));
                Binding { buffer, layout: Layout::matrix(offset, layout.shape, layout.strides) }
            });
            self.strided::<T>(formula, operands, end.take_if(|_| entry + 1 == entries))
        })
    }
}
