//! cuBLAS's GEMM, like for like: the 16-bit types are summed in `f32` throughout, and tf32 is used only for a problem
//! that permits it.

use std::ffi::{CStr, c_void};
use std::ptr;

use super::library::{Library, check, functions};
use super::product::Transpose;
use super::{Peer, Product, Side};
use crate::backend::Scalar;
use crate::device::tidy;
use crate::dtype::Dtype;
use crate::element::{Element, Precision, for_dtype};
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
    cuMemcpyHtoD_v2(Address, *const u8, usize) -> i32;
    cuMemcpyDtoH_v2(*mut u8, Address, usize) -> i32;
});

functions!(Blas {
    cublasCreate_v2(*mut *mut c_void) -> i32;
    cublasSetMathMode(*mut c_void, i32) -> i32;
    cublasGemmEx(
        *mut c_void, i32, i32, i32, i32, i32, *const u8, Address, i32, i32, Address, i32, i32, *const u8, Address, i32,
        i32, i32, i32
    ) -> i32;
    cublasGemmStridedBatchedEx(
        *mut c_void, i32, i32, i32, i32, i32, *const u8, Address, i32, i32, i64, Address, i32, i32, i64, *const u8,
        Address, i32, i32, i64, i32, i32, i32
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
            check("cublasSetMathMode", (blas.cublasSetMathMode)(handle, NO_NARROW_PARTIAL_SUMS))?;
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
        let (transposes, scalars) = (product.transposes()?, for_dtype!(product.dtype, one_and_zero()));
        let mut side = CudaSide { library: self, product: *product, transposes, scalars, buffers: [0; 3] };
        for ((buffer, len), operand) in side.buffers.iter_mut().zip(product.lens()).zip(product.operands) {
            // SAFETY: the pointer is to a live address.
            check("cuMemAlloc", unsafe { (self.cuda.cuMemAlloc_v2)(buffer, len * operand.dtype.size()) })?;
        }
        Ok(vec![Box::new(side)])
    }
}

fn one_and_zero<T: Element>() -> [Scalar; 2] {
    [T::ONE, T::ZERO].map(Scalar::new)
}

/// Its `cudaDataType_t`.
fn data_type(dtype: Dtype) -> i32 {
    match dtype {
        Dtype::F32 => 0,
        Dtype::F64 => 1,
        Dtype::F16 => 2,
        Dtype::C32 => 4,
        Dtype::C64 => 5,
        Dtype::Bf16 => 14,
        Dtype::Bool => 8,
        Dtype::I32 => 10,
        Dtype::U32 => 12,
    }
}

/// Its `cublasComputeType_t`.
fn compute_type(product: &Product) -> i32 {
    match product {
        Product { precision: Precision::Tf32, .. } => 77,
        Product { dtype, .. } if dtype.is_double() => 70,
        _ => 68,
    }
}

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`. Otherwise the pieces of a split of k may be rounded to 16 bits.
const NO_NARROW_PARTIAL_SUMS: i32 = 16;

/// `CUBLAS_GEMM_DEFAULT`, which leaves the choice of kernel to cuBLAS.
const ANY_ALGORITHM: i32 = -1;

struct CudaSide<'a> {
    library: &'a CuBlas,
    product: Product,
    transposes: [Transpose; 2],
    scalars: [Scalar; 2],
    buffers: [Address; 3],
}

impl Side for CudaSide<'_> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice has the bytes that are read, and the driver checks the range on the GPU.
        check("cuMemcpyHtoD", unsafe {
            (self.library.cuda.cuMemcpyHtoD_v2)(self.buffers[operand], bytes.as_ptr(), bytes.len())
        })
    }

    /// cuBLAS is column-major, so it is asked for Cᵀ = Bᵀ · Aᵀ.
    fn call(&mut self, set: usize) -> Result<()> {
        let Product { sizes, leading, operands, batch, .. } = self.product;
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(|size| size as i32), leading.map(|size| size as i32));
        let [trans_a, trans_b] = self.transposes.map(|transpose| transpose as i32);
        let ([data, output], sums) = (self.product.dtypes().map(data_type), compute_type(&self.product));
        let [a, b, c] =
            [0, 1, 2].map(|i| self.buffers[i] + (self.product.offsets(set)[i] * operands[i].dtype.size()) as Address);
        let [step_a, step_b, step_c] = self.product.item_strides().map(|stride| stride as i64);
        let [one, zero] = self.scalars.each_ref().map(|scalar| scalar.bytes().as_ptr());
        let CuBlas { blas, handle, .. } = self.library;
        #[rustfmt::skip]
        // SAFETY: each buffer has the length that `Product` computed from these sizes, and the scalars have the type
        // of the sums.
        let status = unsafe {
            match batch {
                1 => (blas.cublasGemmEx)(*handle, trans_b, trans_a, n, m, k, one, b, data, ldb, a, data, lda, zero,
                                         c, output, ldc, sums, ANY_ALGORITHM),
                _ => (blas.cublasGemmStridedBatchedEx)(*handle, trans_b, trans_a, n, m, k, one, b, data, ldb, step_b,
                                                       a, data, lda, step_a, zero, c, output, ldc, step_c,
                                                       batch as i32, sums, ANY_ALGORITHM),
            }
        };
        check("cublasGemmEx", status)
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: it has no arguments.
        check("cuCtxSynchronize", unsafe { (self.library.cuda.cuCtxSynchronize)() })
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        // SAFETY: the slice has room for the bytes that are written.
        check("cuMemcpyDtoH", unsafe { (self.library.cuda.cuMemcpyDtoH_v2)(c.as_mut_ptr(), self.buffers[2], c.len()) })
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
