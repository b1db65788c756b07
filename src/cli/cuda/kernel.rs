//! A compiled kernel, loaded on the GPU.

use std::ffi::{CString, c_void};
use std::ptr;

use super::{Cuda, Driver};
use crate::cli::library::check;
use crate::error::Result;

/// One entry point, with the module that holds it.
pub struct Kernel<'a> {
    driver: &'a Driver,
    module: *mut c_void,
    function: *mut c_void,
    dynamic_local_bytes: u32,
}

impl Cuda {
    /// Loads an entry point whose launches ask for so much local memory.
    ///
    /// # Safety
    /// `cubin` must be a compiler's whole output, since the driver is not told its length.
    pub unsafe fn load(&self, cubin: &[u8], entry: &str, dynamic_local_bytes: u32) -> Result<Kernel<'_>> {
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        let (driver, mut module, name) = (&self.driver, ptr::null_mut(), CString::new(entry).unwrap_or_default());
        // SAFETY: the caller vouches for the image, and every other pointer is to a live local.
        unsafe {
            check("cuModuleLoadData", (driver.cuModuleLoadData)(&mut module, cubin.as_ptr()))?;
            let mut kernel = Kernel { driver, module, function: ptr::null_mut(), dynamic_local_bytes };
            check("cuModuleGetFunction", (driver.cuModuleGetFunction)(&mut kernel.function, module, name.as_ptr()))?;
            let status =
                (driver.cuFuncSetAttribute)(kernel.function, MAX_DYNAMIC_SHARED_BYTES, dynamic_local_bytes as i32);
            check("cuFuncSetAttribute", status).map(|()| kernel)
        }
    }
}

impl Kernel<'_> {
    /// Starts a launch of one dimension.
    ///
    /// # Safety
    /// `args` must hold the bytes of each of the kernel's parameters.
    pub unsafe fn launch(&self, groups: u32, group_size: u32, args: &[Vec<u8>]) -> Result<()> {
        let (&Self { driver, function, dynamic_local_bytes: local, .. }, none) = (self, ptr::null_mut());
        let args: Vec<*const u8> = args.iter().map(|bytes| bytes.as_ptr()).collect();
        // SAFETY: the function's module is loaded, and the caller vouches for the arguments, which are copied at once.
        let status = unsafe {
            (driver.cuLaunchKernel)(function, groups, 1, 1, group_size, 1, 1, local, none, args.as_ptr(), none)
        };
        check("cuLaunchKernel", status)
    }
}

impl Drop for Kernel<'_> {
    fn drop(&mut self) {
        // SAFETY: this value loaded it, and unloads it once.
        unsafe { (self.driver.cuModuleUnload)(self.module) };
    }
}
