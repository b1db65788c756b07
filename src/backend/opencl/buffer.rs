//! Device memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::handle::Handle;

/// Device memory. Commands that use it may still be queued when it is dropped.
#[derive(Debug)]
pub struct Buffer {
    handle: Handle,
    /// Unique, unlike the handle's address, which a driver may give to another buffer once this one is released.
    pub(super) id: u64,
    bytes: usize,
    /// Whether it starts where the widest load can. Only one that wraps a caller's host memory may not.
    pub(super) is_aligned: bool,
    /// The total that it is part of.
    held: Option<Arc<AtomicU64>>,
}

impl Buffer {
    /// Its bytes must have been added to `held`.
    #[inline]
    pub(super) fn new(handle: Handle, bytes: usize, held: Option<Arc<AtomicU64>>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self { handle, id: IDS.fetch_add(1, Relaxed), bytes, is_aligned: true, held }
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
