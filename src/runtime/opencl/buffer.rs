//! Device memory.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::handle::Handle;

/// Device memory. Commands that use it may still be queued when it is dropped.
#[derive(Debug)]
pub struct Buffer {
    pub(super) handle: Handle,
    /// Unique, unlike the handle's address, which a driver may give to another buffer once this one is released. So a
    /// caller's buffer has none, and is never known to be the same as in the last call.
    pub(super) id: Option<NonZeroU64>,
    pub(super) bytes: usize,
    /// Whether it starts where the widest load can. Only one that wraps a caller's host memory may not.
    pub(super) is_aligned: bool,
    /// Where its first byte lies.
    pub(super) origin: Origin,
    /// The total that it is part of.
    pub(super) held: Option<Arc<AtomicU64>>,
}

/// A place in memory. Sub-buffers, and buffers that wrap the same host memory, share an allocation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    /// The address of the `cl_mem` that owns the memory, or 0 for all of the host's.
    pub allocation: usize,
    /// In bytes.
    pub offset: usize,
}

impl Buffer {
    /// Its bytes must have been added to `held`.
    pub(super) fn new(handle: Handle, bytes: usize, held: Arc<AtomicU64>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (id, origin) =
            (NonZeroU64::new(IDS.fetch_add(1, Relaxed)), Origin { allocation: handle.raw().addr(), offset: 0 });
        Self { handle, id, bytes, is_aligned: true, origin, held: Some(held) }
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

    /// The `cl_mem`, for other OpenCL libraries.
    #[inline]
    pub fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.raw()
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(held) = &self.held {
            held.fetch_sub(self.bytes as u64, Relaxed);
        }
    }
}
