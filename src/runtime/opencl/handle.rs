//! Ownership of OpenCL objects.
//!
//! `opencl3`'s own wrappers panic when a release fails, which it does once a kernel has broken the context.

use std::ffi::c_void;

use opencl3::types::cl_int;

use crate::os::fork;

/// A `clRetain` or `clRelease` function.
type Count = unsafe fn(*mut c_void) -> Result<(), cl_int>;

/// One reference to an OpenCL object.
#[derive(Debug)]
pub struct Handle {
    raw: *mut c_void,
    release: Count,
}

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Handle {}
// SAFETY: since OpenCL 1.1, every call but `clSetKernelArg` is thread-safe, and `Executable` locks around that one.
unsafe impl Sync for Handle {}

impl Handle {
    /// Takes over a reference.
    ///
    /// # Safety
    /// The caller must own one reference to `raw`, and `release` must be the function for its type.
    #[inline]
    pub unsafe fn adopt(raw: *mut c_void, release: Count) -> Self {
        Self { raw, release }
    }

    /// Takes a new reference.
    ///
    /// # Safety
    /// `raw` must be alive, and the functions must be those for its type.
    pub unsafe fn share(raw: *mut c_void, retain: Count, release: Count) -> Result<Self, cl_int> {
        // SAFETY: the caller guarantees the object and the functions.
        unsafe { retain(raw) }.map(|()| Self { raw, release })
    }

    /// The object, which lives at least as long as `self`.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if !fork::DRIVERS.are_lost() {
            // SAFETY: this reference is ours, and it is released once.
            let _ = unsafe { (self.release)(self.raw) };
        }
    }
}
