//! Device memory.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::handle::Handle;

/// Device memory. Commands that use it may still be queued when it is dropped.
#[derive(Debug)]
pub struct Buffer {
    pub(super) handle: Handle,
    /// Never reused, unlike the handle's address, which a driver may give to another buffer after a release. A caller's
    /// buffer has no id, so it is never assumed to be the same as in the last call.
    pub(super) id: Option<NonZeroU64>,
    pub(super) bytes: usize,
    /// Whether it is aligned for the widest load. Only a buffer that wraps a caller's host memory may not be.
    pub(super) is_aligned: bool,
    pub(super) location: Location,
    /// The context's count of live bytes, which this buffer is part of.
    pub(super) live_bytes: Option<Arc<AtomicU64>>,
}

/// Where a buffer starts. Sub-buffers, and buffers that wrap the same host memory, share an allocation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Location {
    /// The address of the `cl_mem` that owns the memory, or 0 for all of the host's.
    pub allocation: usize,
    /// In bytes.
    pub offset: usize,
}

impl Buffer {
    /// Its bytes must have been added to `live_bytes`.
    pub(super) fn new(handle: Handle, bytes: usize, live_bytes: Arc<AtomicU64>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (id, location) =
            (NonZeroU64::new(IDS.fetch_add(1, Relaxed)), Location { allocation: handle.raw().addr(), offset: 0 });
        Self { handle, id, bytes, is_aligned: true, location, live_bytes: Some(live_bytes) }
    }

    /// Its size.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn is_aligned(&self) -> bool {
        self.is_aligned
    }

    /// Whether it is a caller's.
    #[inline]
    pub(crate) fn is_borrowed(&self) -> bool {
        self.id.is_none()
    }

    /// The `cl_mem`, for other OpenCL libraries.
    #[inline]
    pub fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.raw()
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(live_bytes) = &self.live_bytes {
            live_bytes.fetch_sub(self.bytes as u64, Relaxed);
        }
    }
}
