//! Pinned host memory, which a discrete GPU reads and writes by DMA, at the speed of the bus while the host goes on.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;
use opencl3::command_queue as cl;
use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::memory::{create_buffer, release_mem_object};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use super::handle::Handle;
use super::queue::{Events, READING, WRITING};
use super::{Buffer, Context, Event, Queue, Result, failed_to};
use crate::os::fork;

/// A buffer that stays mapped, and that no kernel sees.
#[derive(Debug)]
pub struct Pinned {
    start: *mut c_void,
    bytes: usize,
    /// The transfer that is using it.
    pending: Option<(Event, &'static str)>,
    buffer: Handle,
    queue: Handle,
}

// SAFETY: the memory belongs to no thread, and is reached only through `&mut self`.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(context: &Context, queue: &Queue, bytes: usize) -> Result<Self> {
        let failed = failed_to("pin host memory");
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        let mut start = ptr::null_mut();
        // SAFETY: the context and the queue are alive, the new buffer and the event have no other owner, and the
        // mapping blocks until all the bytes are there to be written.
        unsafe {
            let raw = create_buffer(context.handle.raw(), flags, bytes, ptr::null_mut()).map_err(&failed)?;
            let buffer = Handle::adopt(raw, release_mem_object);
            let queue =
                Handle::share(queue.raw(), cl::retain_command_queue, cl::release_command_queue).map_err(&failed)?;
            let mapped =
                cl::enqueue_map_buffer(queue.raw(), raw, CL_BLOCKING, access, 0, bytes, &mut start, 0, ptr::null());
            Event::adopt(mapped.map_err(&failed)?);
            start.write_bytes(0, bytes);
            Ok(Self { start, bytes, pending: None, buffer, queue })
        }
    }

    /// Its contents, once the last transfer has ended.
    pub fn elements<T: Pod>(&mut self) -> Result<&mut [T]> {
        self.wait()?;
        // SAFETY: the bytes are mapped and initialised, and the driver is done with them.
        Ok(bytemuck::cast_slice_mut(unsafe { std::slice::from_raw_parts_mut(self.start.cast::<u8>(), self.bytes) }))
    }

    /// Starts to copy its first `bytes` to byte `at` of `target`.
    pub fn send(&mut self, queue: &Queue, bytes: usize, target: &Buffer, at: usize) -> Result<()> {
        let (source, bytes) = (self.start, bytes.min(self.bytes));
        self.begin(queue, WRITING, |cl, Events { count, awaited, own }| {
            cl.clEnqueueWriteBuffer(queue.raw(), target.raw(), CL_NON_BLOCKING, at, bytes, source, count, awaited, own)
        })
    }

    /// Starts to copy `bytes` from byte `at` of `source` to its own start.
    pub fn fetch(&mut self, queue: &Queue, bytes: usize, source: &Buffer, at: usize) -> Result<()> {
        let (target, bytes) = (self.start, bytes.min(self.bytes));
        self.begin(queue, READING, |cl, Events { count, awaited, own }| {
            cl.clEnqueueReadBuffer(queue.raw(), source.raw(), CL_NON_BLOCKING, at, bytes, target, count, awaited, own)
        })
    }

    fn begin(
        &mut self,
        queue: &Queue,
        action: &'static str,
        command: impl FnOnce(&cl3::OpenClRuntime, Events) -> Option<i32>,
    ) -> Result<()> {
        self.wait()?;
        let mut end = None;
        queue.enqueue(action, Some(&mut end), command)?;
        self.pending = end.map(|event| (event, action));
        cl::flush(queue.raw()).map_err(failed_to(action))
    }

    fn wait(&mut self) -> Result<()> {
        fork::claim_drivers()?;
        self.pending.take().map_or(Ok(()), |(event, action)| event.wait_to(action))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.wait().is_ok() {
            // SAFETY: this is the buffer's one mapping, and the event has no other owner.
            let _ = unsafe {
                cl::enqueue_unmap_mem_object(self.queue.raw(), self.buffer.raw(), self.start, 0, ptr::null())
                    .map(|event| Event::adopt(event).wait())
            };
        }
    }
}
