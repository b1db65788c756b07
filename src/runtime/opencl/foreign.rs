//! Queues and buffers that a caller made, and the contexts and devices that they belong to.

use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;

use opencl3::command_queue as cl;
use opencl3::context::context::{release_context, retain_context};
use opencl3::memory::{CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_CONTEXT, CL_MEM_HOST_PTR, CL_MEM_OFFSET, CL_MEM_SIZE};
use opencl3::memory::{get_mem_object_info, release_mem_object, retain_mem_object};
use opencl3::platform::Platform;
use parking_lot::Mutex;

use super::buffer::Location;
use super::handle::Handle;
use super::loader::require_loader;
use super::queue::Events;
use super::{Buffer, Context, Device, Event, Queue, Result, call_loader, failed_to};
use crate::error::Error;
use crate::types::dtype::WIDEST_LOAD;

/// The context and the device that a queue is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceContext {
    context: usize,
    device: usize,
}

impl Queue {
    /// Takes a reference of its own, so that the address cannot come to mean another queue.
    ///
    /// # Safety
    /// `raw` must be a live queue, or null.
    pub unsafe fn borrow(raw: *mut c_void) -> Result<(Self, DeviceContext)> {
        require_loader()?;
        let failed = failed_to("use the caller's queue");
        let ask = |what| cl::get_command_queue_info(raw, what).map_err(&failed);
        let address = |what| ask(what).map(|address| isize::from(address) as usize);
        let device_context =
            DeviceContext { context: address(cl::CL_QUEUE_CONTEXT)?, device: address(cl::CL_QUEUE_DEVICE)? };
        let is_in_order = u64::from(ask(cl::CL_QUEUE_PROPERTIES)?) & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
        // SAFETY: the driver has just answered for it as a queue.
        let handle = unsafe { Handle::share(raw, cl::retain_command_queue, cl::release_command_queue) };
        Ok((Self::over(handle.map_err(&failed)?, true, (!is_in_order).then(Mutex::default)), device_context))
    }

    /// Makes all later commands of ours wait for these events.
    ///
    /// # Safety
    /// The events must be live.
    pub unsafe fn wait_for(&self, events: &[*mut c_void]) -> Result<()> {
        // With an empty list, a marker would wait for all of the caller's commands.
        if events.is_empty() {
            return Ok(());
        }
        self.enqueue("wait for the caller's events", None, |cl, Events { count, awaited, own }| {
            // SAFETY: `awaited` is one event, or null.
            let all = Vec::from_iter(events.iter().chain(unsafe { awaited.as_ref() }).copied());
            cl.clEnqueueMarkerWithWaitList(self.raw(), events.len() as u32 + count, all.as_ptr(), own)
        })
    }

    /// Releases the scratch, the checkpoint, and the latest event if that has ended.
    #[cfg(feature = "bindings")]
    pub fn shrink(&self) {
        self.scratch.try_lock().map(|mut scratch| std::mem::take(&mut *scratch));
        self.checkpoint.lock().take();
        self.latest.as_ref().and_then(|latest| latest.try_lock()?.take_if(|event| !event.is_pending()));
    }

    /// Whether its owner has surely released it. Some drivers also count events, and the buffers that it used last.
    #[cfg(feature = "bindings")]
    pub fn is_abandoned(&self) -> bool {
        cl::get_command_queue_info(self.raw(), cl::CL_QUEUE_REFERENCE_COUNT).is_ok_and(|count| u32::from(count) == 1)
    }
}

impl Context {
    /// # Safety
    /// `device_context` must be that of a live queue.
    pub unsafe fn borrow(device_context: DeviceContext, cache: Option<PathBuf>) -> Result<Self> {
        // SAFETY: a queue keeps its context alive.
        let handle = unsafe { Handle::share(device_context.context as *mut c_void, retain_context, release_context) };
        let handle = handle.map_err(failed_to("use the caller's context"))?;
        Ok(Self::over(handle, describe(device_context.device as *mut c_void)?, cache))
    }

    /// A caller's buffer, with a reference of our own. Any kernel may use it, so it must be aligned.
    ///
    /// # Safety
    /// `raw` must be a live buffer, or null.
    pub unsafe fn share_buffer(&self, raw: *mut c_void) -> Result<Buffer> {
        let failed = failed_to("use the caller's buffer");
        // SAFETY: the condition is the same.
        let mut buffer = unsafe { self.borrow_buffer(raw) }?;
        if isize::from(get_mem_object_info(raw, CL_MEM_CONTEXT).map_err(&failed)?) as usize != self.handle.raw().addr()
        {
            return Err(Error::Shape("the buffer belongs to another context than the engine's queue".to_owned()));
        }
        if !buffer.is_aligned {
            return Err(Error::Shape(format!("the buffer's host memory must be aligned to {WIDEST_LOAD} bytes")));
        }
        // SAFETY: the driver has just answered for it as a buffer.
        buffer.handle = unsafe { Handle::share(raw, retain_mem_object, release_mem_object) }.map_err(&failed)?;
        Ok(buffer)
    }

    /// A buffer that is used within one call, and is not retained: that would keep the caller's memory.
    ///
    /// # Safety
    /// `raw` must be null, or a buffer that outlives the result.
    #[inline]
    pub unsafe fn borrow_buffer(&self, raw: *mut c_void) -> Result<Buffer> {
        // Each answer is one word. Wrapping it as `opencl3` does would double the time of the query.
        let ask = |what| {
            let mut word = 0_usize;
            let place = (&raw mut word).cast();
            call_loader("use the caller's buffer", |cl| {
                cl.clGetMemObjectInfo(raw, what, size_of::<usize>(), place, null_mut())
            })?;
            Ok::<_, Error>(word)
        };
        let bytes = ask(CL_MEM_SIZE)?;
        let on_host = if self.device().shares_host_memory() { ask(CL_MEM_HOST_PTR)? } else { 0 };
        let location = match on_host {
            0 => match ask(CL_MEM_ASSOCIATED_MEMOBJECT)? {
                0 => Location { allocation: raw.addr(), offset: 0 },
                parent => Location { allocation: parent, offset: ask(CL_MEM_OFFSET)? },
            },
            address => Location { allocation: 0, offset: address },
        };
        // SAFETY: nothing is released.
        let handle = unsafe { Handle::adopt(raw, |_| Ok(())) };
        Ok(Buffer {
            handle,
            id: None,
            bytes,
            is_aligned: on_host.is_multiple_of(WIDEST_LOAD),
            location,
            live_bytes: None,
        })
    }
}

impl Event {
    /// The `cl_event`, with the reference that this held.
    pub fn into_raw(self) -> *mut c_void {
        std::mem::ManuallyDrop::new(self).0.raw()
    }
}

/// Describes a caller's device directly. Listing the machine's devices would start every driver, and miss sub-devices.
fn describe(raw: *mut c_void) -> Result<&'static Device> {
    static KNOWN: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
    let handle = opencl3::device::Device::new(raw);
    let device = handle.platform().and_then(|platform| Device::query(&Platform::new(platform), handle));
    let (device, mut known) = (device.map_err(|error| failed_to("describe the device")(error.0))?, KNOWN.lock());
    let same = known.iter().copied().find(|other| other.raw() == raw && other.description() == device.description());
    Ok(same.unwrap_or_else(|| {
        let device = &*Box::leak(Box::new(device));
        known.push(device);
        device
    }))
}
