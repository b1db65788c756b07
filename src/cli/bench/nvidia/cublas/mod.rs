//! cuBLAS's default GEMM and cuBLASLt's heuristics, like for like: the 16-bit types accumulate in `f32` throughout,
//! and tf32 is used only for a problem that permits it. Its own emulation is a peer of its own.

mod arguments;
mod emulated;
mod lt;

use std::iter;
use std::rc::Rc;

use arguments::Arguments;
pub use emulated::CuBlasEmulated;
use lt::CuBlasLt;

use super::{Call, Gpu, Operands};
use crate::cli::bench::{BufferLayout, Peer, Variant};
use crate::cli::cuda::{Address, Buffer};
use crate::cli::library::{Handle, Library, Opaque, check, functions};
use crate::error::Result;
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::runtime::Device;

const WORKSPACE_BYTES: usize = 64 << 20;

/// Without this math mode, split-K partials may be rounded to 16 bits.
const DISALLOW_REDUCED_PRECISION_REDUCTION: i32 = 16;

/// The algorithm that leaves the choice of kernel to cuBLAS.
const GEMM_DEFAULT: i32 = -1;

functions!(Api {
    cublasCreate_v2(*mut Opaque) -> i32;
    cublasDestroy_v2(Opaque) -> i32;
    cublasSetMathMode(Opaque, i32) -> i32;
    cublasSetStream_v2(Opaque, Opaque) -> i32;
    cublasSetWorkspace_v2(Opaque, Address, usize) -> i32;
    cublasGemmEx(
        Opaque, i32, i32, i32, i32, i32, *const u8, Address, i32, i32, Address, i32, i32, *const u8, Address, i32, i32,
        i32, i32
    ) -> i32;
    cublasGemmStridedBatchedEx(
        Opaque, i32, i32, i32, i32, i32, *const u8, Address, i32, i32, i64, Address, i32, i32, i64, *const u8, Address,
        i32, i32, i64, i32, i32, i32
    ) -> i32;
});

/// cuBLAS, on one GPU.
pub struct CuBlas {
    api: Api,
    handle: Handle,
    lt: Option<CuBlasLt>,
    workspace: Buffer<'static>,
    gpu: Gpu,
}

impl CuBlas {
    /// Loads cuBLAS and cuBLASLt on the GPU that `device` names.
    pub fn load(device: &Device) -> Result<Self> {
        Self::with_workspace(device, WORKSPACE_BYTES)
    }

    fn with_workspace(device: &Device, bytes: usize) -> Result<Self> {
        let gpu = Gpu::open(device, "cuBLAS")?;
        let (api, lt) = (Api::load(open("cublas")?)?, Some(CuBlasLt::new(open("cublasLt")?)?));
        let workspace = gpu.cuda.allocate(bytes)?;
        // SAFETY: the handle is paired with its own destructor, and is dropped before its stream and workspace.
        unsafe {
            let handle = Handle::new("cublasCreate", |new| (api.cublasCreate_v2)(new), api.cublasDestroy_v2)?;
            check("cublasSetMathMode", (api.cublasSetMathMode)(handle.raw(), DISALLOW_REDUCED_PRECISION_REDUCTION))?;
            // Setting the stream resets the workspace, so it comes first.
            check("cublasSetStream", (api.cublasSetStream_v2)(handle.raw(), gpu.stream.raw()))?;
            check("cublasSetWorkspace", (api.cublasSetWorkspace_v2)(handle.raw(), workspace.at(0), bytes))?;
            Ok(Self { api, handle, lt, workspace, gpu })
        }
    }

    /// Leaves out cuBLASLt's heuristics, so that rounding errors do not depend on which kernel is fastest.
    #[cfg(feature = "internals")]
    pub fn default_only(self) -> Self {
        Self { lt: None, ..self }
    }

    fn default_call(&self, args: Arguments, operands: Rc<Operands>) -> Call<'_> {
        let Arguments { sizes: [m, n, k], leading: [lda, ldb, ldc], batch, compute_type, .. } = args;
        let ([trans_a, trans_b], [type_a, type_b, type_c]) = (args.transposes.map(|it| it as i32), args.data_types);
        let (api, handle, [step_a, step_b, step_c]) = (&self.api, self.handle.raw(), args.batch_strides);
        Rc::new(move |set| {
            let ([a, b, c], [one, zero]) = (Arguments::swapped(operands.addresses(set)), args.scalars());
            #[rustfmt::skip]
            // SAFETY: each buffer has the length that `BufferLayout` computed from these sizes, and the scalars have
            // the type of the accumulators.
            let (function, status) = unsafe {
                match batch {
                    1 => ("cublasGemmEx", (api.cublasGemmEx)(
                        handle, trans_a, trans_b, m, n, k, one, a, type_a, lda, b, type_b, ldb, zero, c, type_c, ldc,
                        compute_type, GEMM_DEFAULT,
                    )),
                    _ => ("cublasGemmStridedBatchedEx", (api.cublasGemmStridedBatchedEx)(
                        handle, trans_a, trans_b, m, n, k, one, a, type_a, lda, step_a, b, type_b, ldb, step_b, zero,
                        c, type_c, ldc, step_c, batch, compute_type, GEMM_DEFAULT,
                    )),
                }
            };
            check(function, status)
        })
    }
}

/// Opens the newest version of one of the toolkit's libraries.
fn open(name: &str) -> Result<Library> {
    let files = [13, 12, 11].map(|version| match cfg!(windows) {
        true => format!("{name}64_{version}.dll"),
        false => format!("lib{name}.so.{version}"),
    });
    let remedy = "Install the CUDA toolkit, or add its folder to LD_LIBRARY_PATH";
    Library::open(&files.each_ref().map(String::as_str), remedy)
}

impl Peer for CuBlas {
    fn name(&self) -> &'static str {
        "cublas"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        Arguments::new(op).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let (args, operands) = (Arguments::new(&layout.op)?, self.gpu.allocate(layout)?);
        let heuristics = self.lt.iter().flat_map(|lt| {
            lt.calls(args, &operands, &self.workspace, &self.gpu.stream).unwrap_or_else(|error| {
                warn_once("cublasLt", format!("Only cuBLAS's default is timed on {}: {error}", layout.op));
                Vec::new()
            })
        });
        let calls = iter::once(self.default_call(args, operands.clone())).chain(heuristics);
        self.gpu.finalists("cublas-graph", &operands, calls.map(Ok))
    }

    fn shares_buffers(&self) -> bool {
        true
    }
}
