//! cuBLAS's SGEMM, in its default mode, which is plain `f32` with no tf32.

use std::ffi::{CStr, c_void};
use std::ptr;

use super::library::{Library, check, functions};
use super::{Peer, Product, Side};
use crate::device::tidy;
use crate::error::{Error, Result};

/// An address on the GPU.
type Address = u64;

functions!(Cuda {
    cuInit(u32) -> i32;
    cuDeviceGet(*mut i32, i32) -> i32;
    cuDeviceGetName(*mut u8, i32, i32) -> i32;
    cuDevicePrimaryCtxRetain(*mut *mut c_void, i32) -> i32;
    cuCtxSetCurrent(*mut c_void) -> i32;
    cuCtxSynchronize() -> i32;
    cuMemAlloc_v2(*mut Address, usize) -> i32;
    cuMemFree_v2(Address) -> i32;
    cuMemcpyHtoD_v2(Address, *const f32, usize) -> i32;
    cuMemcpyDtoH_v2(*mut f32, Address, usize) -> i32;
});

functions!(Blas {
    cublasCreate_v2(*mut *mut c_void) -> i32;
    cublasSgemm_v2(
        *mut c_void, i32, i32, i32, i32, i32, *const f32, Address, i32, Address, i32, *const f32, Address, i32
    ) -> i32;
});

/// The library, on one GPU. Its context and handle last as long as the process.
pub struct CuBlas {
    cuda: Cuda,
    blas: Blas,
    handle: *mut c_void,
}

impl CuBlas {
    /// Loads it on the GPU with this name.
    pub fn load(device_name: &str) -> Result<Self> {
        let cuda = Cuda::load(Library::open(&["libcuda.so.1", "nvcuda.dll"], "cuBLAS needs NVIDIA's driver")?)?;
        let files = ["libcublas.so.13", "libcublas.so.12", "libcublas.so.11", "cublas64_13.dll", "cublas64_12.dll"];
        let blas =
            Blas::load(Library::open(&files, "Install the CUDA toolkit, or add its folder to LD_LIBRARY_PATH")?)?;
        let (mut context, mut handle) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: every pointer is to a live local of the type that the function writes.
        unsafe {
            check("cuInit", (cuda.cuInit)(0))?;
            let device = find_device(&cuda, device_name)?;
            check("cuDevicePrimaryCtxRetain", (cuda.cuDevicePrimaryCtxRetain)(&mut context, device))?;
            check("cuCtxSetCurrent", (cuda.cuCtxSetCurrent)(context))?;
            check("cublasCreate", (blas.cublasCreate_v2)(&mut handle))?;
        }
        Ok(Self { cuda, blas, handle })
    }
}

fn find_device(cuda: &Cuda, wanted: &str) -> Result<i32> {
    let describe = |ordinal: i32| {
        let (mut device, mut name) = (0, [0_u8; 256]);
        // SAFETY: both pointers are to live locals, and the name's length is given.
        let found = unsafe {
            (cuda.cuDeviceGet)(&mut device, ordinal) == 0 && (cuda.cuDeviceGetName)(name.as_mut_ptr(), 255, device) == 0
        };
        found.then_some((device, tidy(&CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy())))
    };
    let device = (0..).map_while(describe).find(|(_, name)| name == wanted).map(|(device, _)| device);
    device.ok_or_else(|| Error::Environment(format!("cuBLAS cannot run on {wanted}. Choose an NVIDIA --device")))
}

impl Peer for CuBlas {
    fn name(&self) -> &'static str {
        "cublas"
    }

    fn sides(&self, product: &Product) -> Result<Vec<Box<dyn Side + '_>>> {
        let mut side = CudaSide { library: self, product: *product, buffers: [0; 3] };
        for (buffer, len) in side.buffers.iter_mut().zip(product.lens) {
            // SAFETY: the pointer is to a live address.
            check("cuMemAlloc", unsafe { (self.cuda.cuMemAlloc_v2)(buffer, len * size_of::<f32>()) })?;
        }
        Ok(vec![Box::new(side)])
    }
}

struct CudaSide<'a> {
    library: &'a CuBlas,
    product: Product,
    buffers: [Address; 3],
}

impl Side for CudaSide<'_> {
    fn load(&mut self, buffers: &[Vec<f32>; 3]) -> Result<()> {
        self.buffers.iter().zip(buffers).try_for_each(|(&own, given)| {
            // SAFETY: the slice has the bytes that are read, and the driver checks the range on the GPU.
            check("cuMemcpyHtoD", unsafe {
                (self.library.cuda.cuMemcpyHtoD_v2)(own, given.as_ptr(), size_of_val(&given[..]))
            })
        })
    }

    /// cuBLAS is column-major, so it is asked for Cᵀ = Bᵀ · Aᵀ.
    fn call(&mut self) -> Result<()> {
        let Product { sizes, transposes, layouts, leading, .. } = self.product;
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(|size| size as i32), leading.map(|size| size as i32));
        let [trans_a, trans_b] = transposes.map(i32::from);
        let [a, b, c] = [0, 1, 2].map(|i| self.buffers[i] + (layouts[i].offset * size_of::<f32>()) as Address);
        let CuBlas { blas, handle, .. } = self.library;
        // SAFETY: each buffer has the length that `Product` computed from these sizes.
        let status =
            unsafe { (blas.cublasSgemm_v2)(*handle, trans_b, trans_a, n, m, k, &1.0, b, ldb, a, lda, &0.0, c, ldc) };
        check("cublasSgemm", status)
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: it has no arguments.
        check("cuCtxSynchronize", unsafe { (self.library.cuda.cuCtxSynchronize)() })
    }

    fn read(&mut self, c: &mut [f32]) -> Result<()> {
        // SAFETY: the slice has room for the bytes that are written.
        check("cuMemcpyDtoH", unsafe {
            (self.library.cuda.cuMemcpyDtoH_v2)(c.as_mut_ptr(), self.buffers[2], size_of_val(c))
        })
    }
}

impl Drop for CudaSide<'_> {
    fn drop(&mut self) {
        for buffer in self.buffers.into_iter().filter(|&buffer| buffer != 0) {
            // SAFETY: this side allocated it, and frees it once.
            unsafe { (self.library.cuda.cuMemFree_v2)(buffer) };
        }
    }
}
