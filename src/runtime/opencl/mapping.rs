//! A buffer that is mapped into the host's address space. On an integrated GPU, that takes no copy.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;

use bytemuck::Pod;
use opencl3::command_queue as cl;
use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE};
use opencl3::types::{CL_BLOCKING, cl_map_flags};

use super::queue::Events;
use super::{Buffer, Event, Queue, Result, failed_to};
use crate::os::fork;

/// A range of a buffer's elements, mapped until this is dropped.
struct Mapping<'a> {
    queue: &'a Queue,
    buffer: &'a Buffer,
    start: *mut c_void,
}

impl Queue {
    /// Waits for all earlier commands, and lets `read` see a range of elements. The queue must be our own.
    pub fn read_mapped<T: Pod>(
        &self,
        buffer: &Buffer,
        range: Range<usize>,
        read: impl FnOnce(&[T]) -> Result<()>,
    ) -> Result<()> {
        let mapping = Mapping::new::<T>(self, buffer, &range, CL_MAP_READ)?;
        // SAFETY: the driver has mapped these elements, any bits are a `T`, and nothing writes to them meanwhile.
        read(unsafe { std::slice::from_raw_parts(mapping.start.cast(), range.len()) })?;
        mapping.unmap()
    }

    /// The same, to let `write` fill them.
    pub fn write_mapped<T: Pod>(
        &self,
        buffer: &Buffer,
        range: Range<usize>,
        write: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        let mapping = Mapping::new::<T>(self, buffer, &range, CL_MAP_WRITE)?;
        // SAFETY: the driver has mapped these elements, any bits are a `T`, and the caller has the buffer to itself.
        write(unsafe { std::slice::from_raw_parts_mut(mapping.start.cast(), range.len()) })?;
        mapping.unmap()
    }
}

impl<'a> Mapping<'a> {
    fn new<T>(queue: &'a Queue, buffer: &'a Buffer, range: &Range<usize>, access: cl_map_flags) -> Result<Self> {
        fork::claim_drivers()?;
        let ([offset, bytes], mut start) =
            ([range.start, range.len()].map(|count| count * size_of::<T>()), ptr::null_mut());
        // SAFETY: the queue and the buffer are alive, the driver checks the range, and the event has no other owner.
        unsafe {
            let (queue, buffer) = (queue.raw(), buffer.raw());
            let event =
                cl::enqueue_map_buffer(queue, buffer, CL_BLOCKING, access, offset, bytes, &mut start, 0, ptr::null());
            Event::adopt(event.map_err(failed_to("map a buffer"))?);
        }
        Ok(Self { queue, buffer, start })
    }

    /// Unlike a drop, this reports a failure, after which the device might not see what was written.
    fn unmap(self) -> Result<()> {
        ManuallyDrop::new(self).enqueue_unmap()
    }

    fn enqueue_unmap(&self) -> Result<()> {
        self.queue.enqueue("unmap a buffer", None, |cl, Events { count, awaited, own }| {
            cl.clEnqueueUnmapMemObject(self.queue.raw(), self.buffer.raw(), self.start, count, awaited, own)
        })
    }
}

impl Drop for Mapping<'_> {
    fn drop(&mut self) {
        let _ = self.enqueue_unmap();
    }
}
