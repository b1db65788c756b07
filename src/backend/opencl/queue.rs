//! Command queues, transfers and events.

use std::ops::Range;
use std::ptr;

use bytemuck::Pod;
use opencl3::command_queue as cl;
use opencl3::event::{
    CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START, get_event_profiling_info, release_event, wait_for_events,
};
use opencl3::types::{CL_BLOCKING, cl_command_queue_properties, cl_event};
use parking_lot::Mutex;

use super::handle::Handle;
use super::scratch::Scratch;
use super::{Buffer, Context, Result, failed_to};

/// The end of a command.
#[derive(Debug)]
pub struct Event(Handle);

impl Event {
    /// # Safety
    /// The caller must own one reference to `raw`.
    pub(super) unsafe fn adopt(raw: cl_event) -> Self {
        // SAFETY: the caller gives up its reference.
        Self(unsafe { Handle::adopt(raw, release_event) })
    }

    /// Waits for the command, and fails if it did.
    pub fn wait(&self) -> Result<()> {
        wait_for_events(&[self.0.raw()]).map_err(failed_to("run a kernel"))
    }

    /// How long the driver says that the command took. It must have been awaited, on a [`Queue::profiling`].
    pub fn seconds(&self) -> Result<f64> {
        let time = |moment| {
            get_event_profiling_info(self.0.raw(), moment).map(u64::from).map_err(failed_to("read an event's times"))
        };
        Ok(time(CL_PROFILING_COMMAND_END)?.saturating_sub(time(CL_PROFILING_COMMAND_START)?) as f64 / 1e9)
    }
}

/// An in-order queue. Positions in buffers are counted in elements, and the driver refuses any that lie outside.
#[derive(Debug)]
pub struct Queue {
    handle: Handle,
    pub(super) scratch: Mutex<Scratch>,
}

impl Queue {
    /// A queue with no profiling, which would slow every launch.
    pub fn new(context: &Context) -> Result<Self> {
        Self::with(context, 0)
    }

    /// A queue whose events have times.
    pub fn profiling(context: &Context) -> Result<Self> {
        Self::with(context, cl::CL_QUEUE_PROFILING_ENABLE)
    }

    fn with(context: &Context, properties: cl_command_queue_properties) -> Result<Self> {
        // SAFETY: the context is alive, the device is its own, and the new queue has no other owner.
        unsafe {
            let raw = cl::create_command_queue(context.handle.raw(), context.device().raw(), properties);
            let handle = Handle::adopt(raw.map_err(failed_to("create a queue"))?, cl::release_command_queue);
            Ok(Self { handle, scratch: Mutex::default() })
        }
    }

    /// The `cl_command_queue`, for other OpenCL libraries.
    pub fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.raw()
    }

    /// Copies `data` to the device. The caller may reuse it at once.
    pub fn write<T: Pod>(&self, buffer: &Buffer, start: usize, data: &[T]) -> Result<()> {
        let (queue, buffer, offset) = (self.raw(), buffer.handle.raw(), start * size_of::<T>());
        let (bytes, source) = (size_of_val(data), data.as_ptr().cast());
        if bytes > 0 {
            // SAFETY: the call blocks, so `data` outlives its use. The event is ours to release.
            unsafe {
                let event = cl::enqueue_write_buffer(queue, buffer, CL_BLOCKING, offset, bytes, source, 0, ptr::null());
                Event::adopt(event.map_err(failed_to("copy to the device"))?);
            }
        }
        Ok(())
    }

    /// Waits for all earlier commands, and fills `data` from the device.
    pub fn read<T: Pod>(&self, buffer: &Buffer, start: usize, data: &mut [T]) -> Result<()> {
        let (queue, buffer, offset) = (self.raw(), buffer.handle.raw(), start * size_of::<T>());
        let (bytes, target) = (size_of_val(data), data.as_mut_ptr().cast());
        if bytes > 0 {
            // SAFETY: the call blocks, so `data` outlives its use, and any bytes make a `Pod`. The event is ours.
            unsafe {
                let event = cl::enqueue_read_buffer(queue, buffer, CL_BLOCKING, offset, bytes, target, 0, ptr::null());
                Event::adopt(event.map_err(failed_to("copy from the device"))?);
            }
        }
        Ok(())
    }

    /// Enqueues a copy of a range of bytes, to byte `at` of `target`.
    pub fn copy(&self, source: &Buffer, bytes: Range<usize>, target: &Buffer, at: usize) -> Result<()> {
        let (queue, source, target) = (self.raw(), source.handle.raw(), target.handle.raw());
        // SAFETY: the driver keeps both buffers until the copy ends. The event is ours to release.
        unsafe {
            let event = cl::enqueue_copy_buffer(queue, source, target, bytes.start, at, bytes.len(), 0, ptr::null());
            Event::adopt(event.map_err(failed_to("copy on the device"))?);
        }
        Ok(())
    }

    /// Waits for all commands.
    pub fn finish(&self) -> Result<()> {
        cl::finish(self.raw()).map_err(failed_to("finish the queued commands"))
    }
}

impl Drop for Queue {
    /// A CPU driver's threads crash if the process exits under a running kernel.
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
