//! The CUDA driver API, for timing NVIDIA's libraries and checking CUDA source. The gemm-tune library never uses it.

pub mod nvrtc;
mod stream;

use std::ffi::{CStr, CString, c_char};
use std::ptr;

pub use stream::{Graph, Stream};

use super::library::{Library, Opaque, check, functions};
use crate::error::{Error, Result};
use crate::runtime::Device;
use crate::types::device::tidy;

/// An address on the GPU.
pub type Address = u64;

functions!(Driver {
    cuInit(u32) -> i32;
    cuDeviceGet(*mut i32, i32) -> i32;
    cuDeviceGetName(*mut u8, i32, i32) -> i32;
    cuDeviceGetAttribute(*mut i32, i32, i32) -> i32;
    cuDevicePrimaryCtxRetain(*mut Opaque, i32) -> i32;
    cuCtxSetCurrent(Opaque) -> i32;
    cuCtxSynchronize() -> i32;
    cuMemAlloc_v2(*mut Address, usize) -> i32;
    cuMemFree_v2(Address) -> i32;
    cuMemsetD8_v2(Address, u8, usize) -> i32;
    cuMemcpyHtoD_v2(Address, *const u8, usize) -> i32;
    cuMemcpyDtoH_v2(*mut u8, Address, usize) -> i32;
    cuModuleLoadData(*mut Opaque, *const u8) -> i32;
    cuModuleUnload(Opaque) -> i32;
    cuModuleGetFunction(*mut Opaque, Opaque, *const c_char) -> i32;
    cuFuncSetAttribute(Opaque, i32, i32) -> i32;
    cuLaunchKernel(Opaque, u32, u32, u32, u32, u32, u32, u32, Opaque, *const *const u8, Opaque) -> i32;
    cuStreamCreate(*mut Opaque, u32) -> i32;
    cuStreamDestroy_v2(Opaque) -> i32;
    cuStreamBeginCapture_v2(Opaque, i32) -> i32;
    cuStreamEndCapture(Opaque, *mut Opaque) -> i32;
    cuGraphDestroy(Opaque) -> i32;
    cuGraphInstantiateWithFlags(*mut Opaque, Opaque, u64) -> i32;
    cuGraphLaunch(Opaque, Opaque) -> i32;
    cuGraphExecDestroy(Opaque) -> i32;
});

/// The driver, with one GPU's context current on this thread. The context lasts as long as the process.
pub struct Cuda {
    driver: Driver,
    device: i32,
}

impl Cuda {
    /// Opens the GPU behind an OpenCL device. `user` says in error messages what needs it, such as "cuBLAS".
    pub fn open(device: &Device, user: &str) -> Result<Self> {
        let (name, index_among_identical) = (device.name(), device.index_among_identical());
        let remedy = format!("Install NVIDIA's driver, which {user} needs");
        let driver = Driver::load(Library::open(&["libcuda.so.1", "nvcuda.dll"], &remedy)?)?;
        let refusal = || Error::Environment(format!("{user} cannot run on {name}. Choose an NVIDIA --device"));
        let mut context = ptr::null_mut();
        // SAFETY: the one pointer is to a live local of the type that the function writes.
        let device = unsafe {
            check("cuInit", (driver.cuInit)(0))?;
            let device = find_card(cards(&driver), name, index_among_identical).ok_or_else(refusal)?;
            check("cuDevicePrimaryCtxRetain", (driver.cuDevicePrimaryCtxRetain)(&mut context, device))?;
            check("cuCtxSetCurrent", (driver.cuCtxSetCurrent)(context))?;
            device
        };
        Ok(Self { driver, device })
    }

    /// The GPU's architecture, such as `sm_90`.
    pub fn architecture(&self) -> Result<String> {
        const COMPUTE_CAPABILITY: [i32; 2] = [75, 76];
        let [major, minor] = COMPUTE_CAPABILITY.map(|attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a live local.
            let status = unsafe { (self.driver.cuDeviceGetAttribute)(&mut value, attribute, self.device) };
            check("cuDeviceGetAttribute", status).map(|()| value)
        });
        Ok(format!("sm_{}{}", major?, minor?))
    }

    /// A buffer with undefined contents.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer<'_>> {
        let mut address = 0;
        // SAFETY: the pointer is to a live address.
        check("cuMemAlloc", unsafe { (self.driver.cuMemAlloc_v2)(&mut address, bytes.max(1)) })?;
        Ok(Buffer { driver: &self.driver, address })
    }

    /// A buffer of zeros.
    pub fn zeros(&self, bytes: usize) -> Result<Buffer<'_>> {
        let buffer = self.allocate(bytes)?;
        // SAFETY: the buffer has this many bytes.
        check("cuMemsetD8", unsafe { (self.driver.cuMemsetD8_v2)(buffer.address, 0, bytes) }).map(|()| buffer)
    }

    /// Loads an entry point whose launches ask for `dynamic_local_bytes` of dynamic shared memory.
    ///
    /// # Safety
    /// `cubin` must be a compiler's whole output, since the driver is not told its length.
    pub unsafe fn load(&self, cubin: &[u8], entry: &str, dynamic_local_bytes: u32) -> Result<Kernel<'_>> {
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        let (driver, mut module, name) = (&self.driver, ptr::null_mut(), CString::new(entry).unwrap_or_default());
        // SAFETY: the caller guarantees that the image is whole, and every other pointer is to a live local.
        unsafe {
            check("cuModuleLoadData", (driver.cuModuleLoadData)(&mut module, cubin.as_ptr()))?;
            let mut kernel = Kernel { driver, module, function: ptr::null_mut(), dynamic_local_bytes };
            check("cuModuleGetFunction", (driver.cuModuleGetFunction)(&mut kernel.function, module, name.as_ptr()))?;
            let status =
                (driver.cuFuncSetAttribute)(kernel.function, MAX_DYNAMIC_SHARED_BYTES, dynamic_local_bytes as i32);
            check("cuFuncSetAttribute", status).map(|()| kernel)
        }
    }

    /// Waits for all the work that has been started.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: it has no arguments.
        check("cuCtxSynchronize", unsafe { (self.driver.cuCtxSynchronize)() })
    }
}

/// Each GPU, with its name.
fn cards(driver: &Driver) -> impl Iterator<Item = (i32, String)> {
    let describe = |ordinal: i32| {
        let (mut device, mut name) = (0, [0_u8; 256]);
        // SAFETY: both pointers are to live locals, and the name's length is given.
        let found = unsafe {
            (driver.cuDeviceGet)(&mut device, ordinal) == 0
                && (driver.cuDeviceGetName)(name.as_mut_ptr(), 255, device) == 0
        };
        found.then_some((device, tidy(&CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy())))
    };
    (0..).map_while(describe)
}

/// NVIDIA's driver lists identical cards in the same order to CUDA and to OpenCL.
fn find_card(cards: impl Iterator<Item = (i32, String)>, wanted: &str, index_among_identical: usize) -> Option<i32> {
    cards.filter(|(_, name)| name == wanted).nth(index_among_identical).map(|(card, _)| card)
}

/// Memory on the GPU.
pub struct Buffer<'a> {
    driver: &'a Driver,
    address: Address,
}

impl Buffer<'_> {
    /// The address at an offset in bytes.
    pub fn at(&self, byte: usize) -> Address {
        self.address + byte as Address
    }

    /// Copies `bytes` to the start of the buffer.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice has the bytes that are read, and the driver checks the range on the GPU.
        check("cuMemcpyHtoD", unsafe { (self.driver.cuMemcpyHtoD_v2)(self.address, bytes.as_ptr(), bytes.len()) })
    }

    /// Copies the start of the buffer into `bytes`.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the slice has room for the bytes that are written.
        check("cuMemcpyDtoH", unsafe { (self.driver.cuMemcpyDtoH_v2)(bytes.as_mut_ptr(), self.address, bytes.len()) })
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: this value allocated it, and frees it once.
        unsafe { (self.driver.cuMemFree_v2)(self.address) };
    }
}

/// One entry point, with the module that holds it.
pub struct Kernel<'a> {
    driver: &'a Driver,
    module: Opaque,
    function: Opaque,
    dynamic_local_bytes: u32,
}

impl Kernel<'_> {
    /// Starts a one-dimensional launch.
    ///
    /// # Safety
    /// `args` must hold the bytes of each of the kernel's parameters.
    pub unsafe fn launch(&self, groups: u32, group_size: u32, args: &[Vec<u8>]) -> Result<()> {
        let (&Self { driver, function, dynamic_local_bytes: local, .. }, none) = (self, ptr::null_mut());
        let args: Vec<*const u8> = args.iter().map(|bytes| bytes.as_ptr()).collect();
        // SAFETY: the function's module is loaded, and the caller guarantees the arguments, which are copied at once.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identical_cards_are_told_apart_by_their_order() {
        let find = |name, twins| find_card((0..).zip(["H100", "A10", "H100"].map(str::to_owned)), name, twins);
        assert_eq!([find("H100", 0), find("H100", 1)], [Some(0), Some(2)]);
        assert_eq!([find("A10", 0), find("A10", 1)], [Some(1), None]);
    }
}
