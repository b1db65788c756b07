//! The caller's queue, event and buffers. Every handle must be null or live, and every pointer null or valid.

use std::ffi::c_void;
use std::sync::Arc;

use gemm_tune::Element;
use gemm_tune::bindings::{Binding, BorrowedQueue, Buffer, Event, Layout};

use crate::status::Status;

/// An OpenCL object.
pub type Handle = *mut c_void;

/// A call's last two arguments.
#[derive(Clone, Copy)]
pub struct Target {
    pub queue: *const Handle,
    pub event: *mut Handle,
}

impl Target {
    #[inline]
    pub unsafe fn open<T: Element>(&self) -> Result<Arc<BorrowedQueue>, Status> {
        // SAFETY: the pointer is null or valid, and so is the queue.
        let queue = unsafe { engine_on(self.queue) }?;
        queue.check_type::<T>()?;
        Ok(queue)
    }

    #[inline]
    pub unsafe fn enqueue(&self, enqueue: impl FnOnce(bool) -> gemm_tune::Result<Option<Event>>) -> Result<(), Status> {
        if let Some(event) = enqueue(!self.event.is_null())? {
            // SAFETY: there is an event only if the caller gave a place for one.
            unsafe { self.event.write(event.into_raw()) };
        }
        Ok(())
    }
}

#[inline]
pub unsafe fn engine_on(queue: *const Handle) -> Result<Arc<BorrowedQueue>, Status> {
    // SAFETY: the pointer is null or valid, and so is the queue.
    Ok(unsafe { BorrowedQueue::of(*queue.as_ref().ok_or(Status::INVALID_QUEUE)?) }?)
}

/// An operand's buffer, if `layout` lies inside it.
#[inline]
pub unsafe fn checked_buffer<T>(
    queue: &BorrowedQueue,
    operand: usize,
    raw: Handle,
    layout: Layout,
) -> Result<Buffer, Status> {
    // SAFETY: the buffer is null or live, and is used only within the call that named it.
    let buffer = unsafe { queue.buffer(raw) }.map_err(|_| Status::INVALID_MATRIX[operand])?;
    Status::INSUFFICIENT_MEMORY[operand].unless(layout.span("", buffer.bytes() / size_of::<T>()).is_ok())?;
    Ok(buffer)
}

#[inline]
pub fn binding((buffer, layout): &(Buffer, Layout)) -> Binding<'_> {
    Binding { buffer, layout: *layout }
}
