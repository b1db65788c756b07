//! The kernels that cuBLASLt's heuristics propose for a GEMM.

use std::ptr;
use std::rc::Rc;

use num_integer::gcd;

use super::{Arguments, WORKSPACE_BYTES};
use crate::cli::bench::nvidia::{Call, Operands};
use crate::cli::cuda::{Address, Buffer, Stream};
use crate::cli::library::{Handle, Library, Opaque, check, functions};
use crate::error::Result;

/// The number of kernels to ask for.
const HEURISTICS: usize = 8;

/// No kernel needs an alignment of more bytes.
const MAX_ALIGNMENT: u64 = 256;

// cuBLASLt's constants, without the prefix `CUBLASLT_`. An array has one for each matrix, from A on.
const MATMUL_DESC_TRANS: [i32; 2] = [3, 4];
const MATRIX_LAYOUT_BATCH_COUNT: i32 = 5;
const MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: i32 = 6;
const MATMUL_PREF_MAX_WORKSPACE_BYTES: i32 = 1;
const MATMUL_PREF_REDUCTION_SCHEME_MASK: i32 = 3;
const MATMUL_PREF_MIN_ALIGNMENT_BYTES: [i32; 4] = [5, 6, 7, 8];
const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;

/// `cublasLtMatmulAlgo_t`
type Algorithm = [u64; 8];

/// `cublasLtMatmulHeuristicResult_t`
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Heuristic {
    algorithm: Algorithm,
    workspace_bytes: usize,
    status: i32,
    waves: f32,
    reserved: [i32; 4],
}

functions!(Api {
    cublasLtCreate(*mut Opaque) -> i32;
    cublasLtDestroy(Opaque) -> i32;
    cublasLtMatmulDescCreate(*mut Opaque, i32, i32) -> i32;
    cublasLtMatmulDescSetAttribute(Opaque, i32, *const u8, usize) -> i32;
    cublasLtMatmulDescDestroy(Opaque) -> i32;
    cublasLtMatrixLayoutCreate(*mut Opaque, i32, u64, u64, i64) -> i32;
    cublasLtMatrixLayoutSetAttribute(Opaque, i32, *const u8, usize) -> i32;
    cublasLtMatrixLayoutDestroy(Opaque) -> i32;
    cublasLtMatmulPreferenceCreate(*mut Opaque) -> i32;
    cublasLtMatmulPreferenceSetAttribute(Opaque, i32, *const u8, usize) -> i32;
    cublasLtMatmulPreferenceDestroy(Opaque) -> i32;
    cublasLtMatmulAlgoGetHeuristic(
        Opaque, Opaque, Opaque, Opaque, Opaque, Opaque, Opaque, i32, *mut Heuristic, *mut i32
    ) -> i32;
    cublasLtMatmul(
        Opaque, Opaque, *const u8, Address, Opaque, Address, Opaque, *const u8, Address, Opaque, Address, Opaque,
        *const Algorithm, Address, usize, Opaque
    ) -> i32;
});

pub struct CuBlasLt {
    api: Api,
    handle: Handle,
}

impl CuBlasLt {
    pub fn new(library: Library) -> Result<Self> {
        let api = Api::load(library)?;
        // SAFETY: the first function writes a handle, which the second frees.
        let handle = unsafe { Handle::new("cublasLtCreate", |new| (api.cublasLtCreate)(new), api.cublasLtDestroy)? };
        Ok(Self { api, handle })
    }

    /// A call of each proposed kernel, best guess first. `workspace` holds [`WORKSPACE_BYTES`].
    pub fn calls<'a>(
        &'a self,
        args: Arguments,
        operands: &Rc<Operands>,
        workspace: &'a Buffer,
        stream: &'a Stream,
    ) -> Result<Vec<Call<'a>>> {
        let descriptors = [self.matmul(&args)?, self.layout(&args, 0)?, self.layout(&args, 1)?, self.layout(&args, 2)?];
        let heuristics = self.heuristics(&descriptors, &self.preference(&args, operands)?)?;
        let descriptors = Rc::new(descriptors);
        let call = |Heuristic { algorithm, .. }| -> Call<'a> {
            let (descriptors, operands) = (descriptors.clone(), operands.clone());
            Rc::new(move |set| {
                let [matmul, of_a, of_b, of_c] = descriptors.each_ref().map(Handle::raw);
                let ([a, b, c], [one, zero]) = (Arguments::swapped(operands.addresses(set)), args.scalars());
                #[rustfmt::skip]
                // SAFETY: the descriptors are of the problem whose buffers these are, the workspace has the stated
                // size, and the scalars have the type of the accumulators.
                let status = unsafe {
                    (self.api.cublasLtMatmul)(self.handle.raw(), matmul, one, a, of_a, b, of_b, zero, c, of_c, c, of_c,
                                              &algorithm, workspace.at(0), WORKSPACE_BYTES, stream.raw())
                };
                check("cublasLtMatmul", status)
            })
        };
        Ok(heuristics.into_iter().map(call).collect())
    }

    fn heuristics(&self, descriptors: &[Handle; 4], preference: &Handle) -> Result<Vec<Heuristic>> {
        let ([matmul, a, b, c], handle) = (descriptors.each_ref().map(Handle::raw), self.handle.raw());
        let (mut found, mut count) = ([Heuristic::default(); HEURISTICS], 0);
        // SAFETY: the descriptors are live, and the array has the stated length.
        let status = unsafe {
            let query = self.api.cublasLtMatmulAlgoGetHeuristic;
            query(handle, matmul, a, b, c, c, preference.raw(), HEURISTICS as i32, found.as_mut_ptr(), &mut count)
        };
        check("cublasLtMatmulAlgoGetHeuristic", status)?;
        Ok(found.into_iter().take(count as usize).filter(|heuristic| heuristic.status == 0).collect())
    }

    fn matmul(&self, args: &Arguments) -> Result<Handle> {
        let api = &self.api;
        // SAFETY: the three functions are of one kind of descriptor.
        unsafe {
            let create = |new| (api.cublasLtMatmulDescCreate)(new, args.compute_type, args.scalar_type);
            let matmul = Handle::new("cublasLtMatmulDescCreate", create, api.cublasLtMatmulDescDestroy)?;
            for (attribute, transpose) in MATMUL_DESC_TRANS.into_iter().zip(args.transposes) {
                let status = set(api.cublasLtMatmulDescSetAttribute, &matmul, attribute, transpose as i32);
                check("cublasLtMatmulDescSetAttribute", status)?;
            }
            Ok(matmul)
        }
    }

    /// The layout of A, B or C.
    fn layout(&self, args: &Arguments, matrix: usize) -> Result<Handle> {
        let (api, [rows, columns]) = (&self.api, args.stored_shapes()[matrix].map(|size| size as u64));
        let (data_type, leading) = (args.data_types[matrix], args.leading[matrix].into());
        // SAFETY: the three functions are of one kind of descriptor.
        unsafe {
            let create = |new| (api.cublasLtMatrixLayoutCreate)(new, data_type, rows, columns, leading);
            let layout = Handle::new("cublasLtMatrixLayoutCreate", create, api.cublasLtMatrixLayoutDestroy)?;
            let (setter, name) = (api.cublasLtMatrixLayoutSetAttribute, "cublasLtMatrixLayoutSetAttribute");
            check(name, set(setter, &layout, MATRIX_LAYOUT_BATCH_COUNT, args.batch))?;
            check(name, set(setter, &layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, args.batch_strides[matrix]))?;
            Ok(layout)
        }
    }

    /// Limits the heuristics to kernels that suit the workspace and the operands, and that keep partials unrounded.
    fn preference(&self, args: &Arguments, operands: &Operands) -> Result<Handle> {
        let (api, alignments) = (&self.api, Arguments::swapped(operands.alignments(MAX_ALIGNMENT)));
        let [input, output] = operands.layout.op.dtypes().map(|dtype| dtype.size() as u64);
        let batch_bytes = |matrix: usize| args.batch_strides[matrix].unsigned_abs() * [input, input, output][matrix];
        let [a, b, c] = [0, 1, 2].map(|matrix| gcd(alignments[matrix], batch_bytes(matrix)) as u32);
        // SAFETY: the three functions are of one kind of descriptor.
        unsafe {
            let (create, destroy) = (api.cublasLtMatmulPreferenceCreate, api.cublasLtMatmulPreferenceDestroy);
            let preference = Handle::new("cublasLtMatmulPreferenceCreate", |new| create(new), destroy)?;
            let (setter, name) = (api.cublasLtMatmulPreferenceSetAttribute, "cublasLtMatmulPreferenceSetAttribute");
            check(name, set(setter, &preference, MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64))?;
            for (attribute, bytes) in MATMUL_PREF_MIN_ALIGNMENT_BYTES.into_iter().zip([a, b, c, c]) {
                check(name, set(setter, &preference, attribute, bytes))?;
            }
            // The other split-K reductions store their partials in the type of C.
            if args.data_types[2] != args.scalar_type {
                let scheme = REDUCTION_SCHEME_COMPUTE_TYPE;
                check(name, set(setter, &preference, MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme))?;
            }
            Ok(preference)
        }
    }
}

/// Sets an attribute, and returns the status. cuBLASLt refuses a value of the wrong size.
///
/// # Safety
/// `setter` must be for this kind of descriptor.
unsafe fn set<T>(
    setter: unsafe extern "C" fn(Opaque, i32, *const u8, usize) -> i32,
    descriptor: &Handle,
    attribute: i32,
    value: T,
) -> i32 {
    // SAFETY: the caller guarantees the kind, and the value has the stated size.
    unsafe { setter(descriptor.raw(), attribute, ptr::from_ref(&value).cast(), size_of::<T>()) }
}
