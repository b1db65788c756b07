//! An engine on a caller's own queue, with tensors in the caller's buffers.

use std::ffi::c_void;

use ndarray::{Dimension, IntoDimension};
use opencl3::command_queue::CommandQueue;
use opencl3::event::Event;
use opencl3::memory::{Buffer, ClMem};

use crate::engine::memory::Resident;
use crate::engine::{DeviceTensor, EngineBuilder, OptimizedKernelEngine};
use crate::error::Result;
use crate::types::{Value, View};

impl EngineBuilder {
    /// Makes an engine that runs every call on your own queue, which may be out of order. The engine keeps the queue
    /// and its context alive. The setting [`device`](Self::device) does not apply.
    pub fn build_on(self, queue: &CommandQueue) -> Result<OptimizedKernelEngine> {
        // SAFETY: the wrapper keeps its queue alive.
        unsafe { self.build_on_raw(queue.get()) }
    }
}

impl OptimizedKernelEngine {
    /// A row-major tensor at the start of your own buffer, with no copy. Its views, such as
    /// [`strided`](DeviceTensor::strided), can reach all of the buffer, and keep it alive.
    ///
    /// # Errors
    /// If the buffer is too small, or is not of the context of the queue that the engine was
    /// [built on](EngineBuilder::build_on).
    pub fn wrap<T: Value, D: Dimension>(
        &self,
        buffer: &Buffer<T>,
        dim: impl IntoDimension<Dim = D>,
    ) -> Result<DeviceTensor<T, D>> {
        // SAFETY: the wrapper keeps its buffer alive.
        unsafe { self.wrap_raw(buffer.get(), View::dense(dim.into_dimension().slice())) }
    }

    /// Runs `calls`, which make calls on this engine. Their kernels start after the events of `wait_list`, and the
    /// result is an event that completes after them. Neither waits on the host.
    pub fn enqueue(&self, wait_list: &[&Event], calls: impl FnOnce() -> Result<()>) -> Result<Event> {
        // SAFETY: each wrapper keeps its event alive.
        unsafe { self.wait_for_raw(&Vec::from_iter(wait_list.iter().map(|event| event.get()))) }?;
        calls()?;
        self.raw_event().map(Event::new)
    }

    /// # Safety
    /// `buffer` must be a live `cl_mem`.
    #[doc(hidden)]
    pub unsafe fn wrap_raw<T: Value, D: Dimension>(
        &self,
        buffer: *mut c_void,
        view: View,
    ) -> Result<DeviceTensor<T, D>> {
        let memory = &self.executor()?.memory;
        // SAFETY: the condition is the same.
        let whole = Resident::wrap(memory, unsafe { memory.context.share_buffer(buffer) }?);
        whole.check_readable("the tensor", &view).map(|()| DeviceTensor::within(&whole, view))
    }

    /// # Safety
    /// Each must be a live `cl_event`.
    #[doc(hidden)]
    pub unsafe fn wait_for_raw(&self, events: &[*mut c_void]) -> Result<()> {
        // SAFETY: the condition is the same.
        unsafe { self.executor()?.memory.queue.wait_for(events) }
    }

    /// A `cl_event` that completes after every call so far. The caller owns its reference.
    #[doc(hidden)]
    pub fn raw_event(&self) -> Result<*mut c_void> {
        let memory = &self.executor()?.memory;
        Ok(memory.queue.marker(&memory.context)?.into_raw())
    }
}
