//! cuBLAS's GEMM, like for like: the 16-bit types accumulate in `f32` throughout, and tf32 is used only for a problem
//! that permits it.

use std::ffi::c_void;
use std::ptr;

use super::blas::BlasGemm;
use super::{BufferLayout, Peer, Variant};
use crate::cli::cuda::{Address, Buffer, Cuda};
use crate::cli::library::{Library, check, functions};
use crate::error::Result;
use crate::ops::Op;
use crate::runtime::{Device, Scalar};
use crate::types::element::for_dtype;
use crate::types::{Dtype, Element, Precision};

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

/// cuBLAS, on one GPU. Its context and handle last as long as the process.
pub struct CuBlas {
    cuda: Cuda,
    blas: Blas,
    handle: *mut c_void,
}

impl CuBlas {
    /// Loads cuBLAS on the GPU that `device` names.
    pub fn load(device: &Device) -> Result<Self> {
        let cuda = Cuda::open(device, "cuBLAS")?;
        let files = ["libcublas.so.13", "libcublas.so.12", "libcublas.so.11", "cublas64_13.dll", "cublas64_12.dll"];
        let library = Library::open(&files, "Install the CUDA toolkit, or add its folder to LD_LIBRARY_PATH")?;
        let (blas, mut handle) = (Blas::load(library)?, ptr::null_mut());
        // SAFETY: the handle is written by the first call, before the second uses it.
        unsafe {
            check("cublasCreate", (blas.cublasCreate_v2)(&mut handle))?;
            check("cublasSetMathMode", (blas.cublasSetMathMode)(handle, DISALLOW_REDUCED_PRECISION_REDUCTION))?;
        }
        Ok(Self { cuda, blas, handle })
    }
}

impl Peer for CuBlas {
    fn name(&self) -> &'static str {
        "cublas"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        BlasGemm::new(op).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let (args, scalars) = (BlasGemm::new(&layout.op)?, for_dtype!(layout.op.dtype(), one_and_zero()));
        let (types, compute) = (layout.op.dtypes().map(data_type), compute_type(&layout.op));
        let [a, b, c] = [0, 1, 2].map(|i| self.cuda.allocate(layout.len(i) * layout.operands[i].dtype.size()));
        let (layout, buffers) = (layout.clone(), [a?, b?, c?]);
        Ok(vec![Box::new(CublasVariant { library: self, layout, args, types, compute, scalars, buffers })])
    }
}

fn one_and_zero<T: Element>() -> [Scalar; 2] {
    [T::ONE, T::ZERO].map(Scalar::new)
}

/// The value of `cudaDataType_t`.
fn data_type(dtype: Dtype) -> i32 {
    match dtype {
        Dtype::F32 => 0,
        Dtype::F64 => 1,
        Dtype::F16 => 2,
        Dtype::C32 => 4,
        Dtype::C64 => 5,
        Dtype::Bf16 => 14,
        Dtype::I8 => 3,
        Dtype::E4m3 => 28,
        Dtype::E5m2 => 29,
        Dtype::Bool | Dtype::Quantized(_) => 8,
        Dtype::I32 => 10,
        Dtype::U32 => 12,
    }
}

/// The value of `cublasComputeType_t`.
fn compute_type(op: &Op) -> i32 {
    match op.precision() {
        Precision::Tf32 => 77,
        _ if op.dtype().is_double() => 70,
        _ => 68,
    }
}

/// Without this math mode, split-K partials may be rounded to 16 bits.
const DISALLOW_REDUCED_PRECISION_REDUCTION: i32 = 16;

/// The algorithm that leaves the choice of kernel to cuBLAS.
const GEMM_DEFAULT: i32 = -1;

struct CublasVariant<'a> {
    library: &'a CuBlas,
    layout: BufferLayout,
    args: BlasGemm,
    /// The data types of the inputs and of C.
    types: [i32; 2],
    compute: i32,
    scalars: [Scalar; 2],
    buffers: [Buffer<'a>; 3],
}

impl Variant for CublasVariant<'_> {
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[operand].write(bytes)
    }

    /// cuBLAS is column-major, so it is asked for Cᵀ = Bᵀ · Aᵀ.
    fn call(&mut self, set: usize) -> Result<()> {
        let BlasGemm { sizes, leading, batch, transposes, batch_strides } = self.args;
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(|size| size as i32), leading.map(|size| size as i32));
        let [trans_a, trans_b] = transposes.map(|transpose| transpose as i32);
        let ([data, output], compute) = (self.types, self.compute);
        let [a, b, c] =
            [0, 1, 2].map(|i| self.buffers[i].at(self.layout.offset(i, set) * self.layout.operands[i].dtype.size()));
        let [step_a, step_b, step_c] = batch_strides.map(|stride| stride as i64);
        let [one, zero] = self.scalars.each_ref().map(|scalar| scalar.bytes().as_ptr());
        let CuBlas { blas, handle, .. } = self.library;
        #[rustfmt::skip]
        // SAFETY: each buffer has the length that `BufferLayout` computed from these sizes, and the scalars have the
        // type of the accumulators.
        let status = unsafe {
            match batch {
                1 => (blas.cublasGemmEx)(*handle, trans_b, trans_a, n, m, k, one, b, data, ldb, a, data, lda, zero,
                                         c, output, ldc, compute, GEMM_DEFAULT),
                _ => (blas.cublasGemmStridedBatchedEx)(*handle, trans_b, trans_a, n, m, k, one, b, data, ldb, step_b,
                                                       a, data, lda, step_a, zero, c, output, ldc, step_c,
                                                       batch as i32, compute, GEMM_DEFAULT),
            }
        };
        check("cublasGemmEx", status)
    }

    fn wait(&mut self) -> Result<()> {
        self.library.cuda.wait()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        self.buffers[2].read(c)
    }
}
