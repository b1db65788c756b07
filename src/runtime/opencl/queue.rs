//! Command queues and transfers.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use cl3::OpenClRuntime;
use opencl3::command_queue as cl;
use opencl3::error_codes::CL_INVALID_EVENT;
use opencl3::types::{CL_BLOCKING, cl_command_queue_properties, cl_event, cl_int};
use parking_lot::Mutex;

use super::handle::Handle;
use super::scratch::Scratch;
use super::{Buffer, Context, Event, EventOut, Result, call_loader, failed_to};
use crate::os::{driver, fork};

pub const WRITING: &str = "copy to the device";
pub const READING: &str = "copy from the device";

/// A driver holds memory for each pending command, so a caller waits for the device after this many calls.
const MAX_PENDING_CALLS: u32 = 1024;

/// A queue on which this crate's commands run in order. Positions in buffers are counted in elements, and the driver
/// refuses any that lie outside.
#[derive(Debug)]
pub struct Queue {
    handle: Handle,
    pub(super) scratch: Mutex<Scratch>,
    /// A caller's queue may be blocked on an event that the caller will only set later, so `clFinish` could deadlock.
    is_borrowed: bool,
    /// On an out-of-order queue, the latest of our commands. The next waits for it.
    pub(super) latest: Option<Mutex<Option<Event>>>,
    /// Calls since the last wait. Threads may lose each other's counts, which spares each call a locked instruction.
    pending_calls: AtomicU32,
    /// On a borrowed queue, the end of the previous [`MAX_PENDING_CALLS`] calls.
    pub(super) checkpoint: Mutex<Option<Event>>,
}

/// The last three arguments of every `clEnqueue` function.
#[derive(Clone, Copy)]
pub(super) struct Events {
    pub count: u32,
    pub awaited: *const cl_event,
    pub own: *mut cl_event,
}

impl Queue {
    /// A queue with no profiling, which would slow every launch.
    pub fn new(context: &Context) -> Result<Self> {
        driver::call(|| Self::with(context, 0))
    }

    /// A queue whose events have timestamps.
    pub fn profiling(context: &Context) -> Result<Self> {
        driver::call(|| Self::with(context, cl::CL_QUEUE_PROFILING_ENABLE))
    }

    fn with(context: &Context, properties: cl_command_queue_properties) -> Result<Self> {
        // SAFETY: the context is alive, the device is its own, and the new queue has no other owner.
        let handle = unsafe {
            let raw = cl::create_command_queue(context.handle.raw(), context.device().raw(), properties);
            Handle::adopt(raw.map_err(failed_to("create a queue"))?, cl::release_command_queue)
        };
        Ok(Self::over(handle, false, None))
    }

    pub(super) fn over(handle: Handle, is_borrowed: bool, latest: Option<Mutex<Option<Event>>>) -> Self {
        let (scratch, pending_calls, checkpoint) = Default::default();
        Self { handle, scratch, is_borrowed, latest, pending_calls, checkpoint }
    }

    /// The `cl_command_queue`, for other OpenCL libraries.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    /// Whether it is a caller's.
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Copies `data` to the device. The caller may reuse it at once.
    pub fn write<T: Pod>(&self, buffer: &Buffer, start: usize, data: &[T]) -> Result<()> {
        let (buffer, offset, bytes) = (buffer.raw(), start * size_of::<T>(), size_of_val(data));
        if bytes == 0 {
            return Ok(());
        }
        self.enqueue(WRITING, None, |cl, Events { count, awaited, own }| {
            let source = data.as_ptr().cast();
            cl.clEnqueueWriteBuffer(self.raw(), buffer, CL_BLOCKING, offset, bytes, source, count, awaited, own)
        })
    }

    /// Waits for all earlier commands, and fills `data` from the device.
    pub fn read<T: Pod>(&self, buffer: &Buffer, start: usize, data: &mut [T]) -> Result<()> {
        let (buffer, offset, bytes) = (buffer.raw(), start * size_of::<T>(), size_of_val(data));
        if bytes == 0 {
            return Ok(());
        }
        self.enqueue(READING, None, |cl, Events { count, awaited, own }| {
            let target = data.as_mut_ptr().cast();
            cl.clEnqueueReadBuffer(self.raw(), buffer, CL_BLOCKING, offset, bytes, target, count, awaited, own)
        })
    }

    /// Enqueues a copy of a range of bytes, to byte `at` of `target`.
    pub fn copy(&self, source: &Buffer, bytes: Range<usize>, target: &Buffer, at: usize) -> Result<()> {
        self.throttle()?;
        self.enqueue("copy on the device", None, |cl, Events { count, awaited, own }| {
            let (source, target) = (source.raw(), target.raw());
            cl.clEnqueueCopyBuffer(self.raw(), source, target, bytes.start, at, bytes.len(), count, awaited, own)
        })
    }

    /// An event that ends after all of our commands so far.
    pub fn marker(&self, context: &Context) -> Result<Event> {
        self.end_of_commands()?.map_or_else(|| Event::ended(context), Ok)
    }

    /// An event that ends after all of our commands, or `None` if there is known to be nothing to wait for.
    fn end_of_commands(&self) -> Result<Option<Event>> {
        const ACTION: &str = "enqueue a marker";
        // On an out-of-order queue, OpenCL's marker would also wait for the caller's commands, and nothing else does.
        if let Some(latest) = &self.latest {
            return latest.lock().as_ref().map(Event::try_clone).transpose();
        }
        let mut end = None;
        self.enqueue(ACTION, Some(&mut end), |cl, events| cl.clEnqueueMarker(self.raw(), events.own))?;
        end.map(Some).ok_or_else(|| failed_to(ACTION)(CL_INVALID_EVENT))
    }

    /// Counts an asynchronous call, and first waits for the device if too many are pending.
    #[inline]
    pub(super) fn throttle(&self) -> Result<()> {
        let calls = &self.pending_calls;
        if calls.load(Relaxed) >= MAX_PENDING_CALLS {
            self.wait_for_device()?;
        }
        calls.store(calls.load(Relaxed) + 1, Relaxed);
        Ok(())
    }

    /// On a borrowed queue it waits only for the previous checkpoint, and with a timeout: see `is_borrowed`.
    #[cold]
    fn wait_for_device(&self) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(5);
        const POLL: Duration = Duration::from_micros(200);
        if !self.is_borrowed {
            return self.finish();
        }
        self.pending_calls.store(0, Relaxed);
        let end = self.end_of_commands()?;
        let Some(previous) = std::mem::replace(&mut *self.checkpoint.lock(), end) else { return Ok(()) };
        let (began, _) = (Instant::now(), cl::flush(self.raw()));
        while previous.is_pending() && began.elapsed() < TIMEOUT {
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Sends the commands so far to the device. Some drivers hold them back until something waits.
    pub fn flush(&self) -> Result<()> {
        cl::flush(self.raw()).map_err(failed_to("start the queued commands"))
    }

    /// Waits for all commands.
    pub fn finish(&self) -> Result<()> {
        fork::claim_drivers()?;
        cl::finish(self.raw()).map_err(failed_to("finish the queued commands"))?;
        self.pending_calls.store(0, Relaxed);
        Ok(())
    }

    /// Enqueues any command. It calls the loader directly, because `opencl3` asks for an event on each.
    #[inline]
    pub(super) fn enqueue(
        &self,
        action: &'static str,
        end: EventOut<'_>,
        command: impl FnOnce(&OpenClRuntime, Events) -> Option<cl_int>,
    ) -> Result<()> {
        fork::claim_drivers()?;
        let mut latest = self.latest.as_ref().map(Mutex::lock);
        let (awaited, mut own) = (latest.as_deref().and_then(|event| Some(event.as_ref()?.0.raw())), ptr::null_mut());
        let events = Events {
            count: awaited.is_some().into(),
            awaited: awaited.as_ref().map_or(ptr::null(), ptr::from_ref),
            own: if end.is_some() || latest.is_some() { &raw mut own } else { ptr::null_mut() },
        };
        call_loader(action, |cl| command(cl, events))?;
        if own.is_null() {
            return Ok(());
        }
        // SAFETY: the command has just made this event, and nothing else owns it.
        let event = unsafe { Event::adopt(own) };
        if let Some(latest) = &mut latest {
            **latest = Some(event.try_clone()?);
        }
        if let Some(end) = end {
            *end = Some(event);
        }
        Ok(())
    }
}

impl Drop for Queue {
    /// A CPU driver's threads crash if the process exits under a running kernel.
    fn drop(&mut self) {
        if !self.is_borrowed {
            let _ = self.finish();
        }
    }
}
