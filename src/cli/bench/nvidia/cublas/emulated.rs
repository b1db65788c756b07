//! cuBLAS's own emulation, as the peer of the precision `split`: `f64` in fixed point on int8 tensor cores, and `f32`
//! as nine products of `bf16`. On a GPU for which it has no such kernel, cuBLAS runs its plain one.

use super::arguments::Arguments;
use super::{CuBlas, open};
use crate::cli::bench::nvidia::CudaVariant;
use crate::cli::bench::{BufferLayout, Peer, Variant};
use crate::cli::library::{Opaque, check, functions};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::Device;
use crate::types::Precision;

/// The most that its emulation asks for. With less, it would allocate the rest in every call.
const WORKSPACE_BYTES: u64 = 8 << 30;

/// The strategy that emulates wherever it can, and not only where it expects to gain.
const EAGER: i32 = 2;

/// The values of `cublasComputeType_t`.
const EMULATED_F32: i32 = 78;
const EMULATED_F64: i32 = 79;

functions!(Api {
    cublasSetEmulationStrategy(Opaque, i32) -> i32;
});

/// cuBLAS with its emulation turned on, on one GPU.
pub struct CuBlasEmulated(CuBlas);

impl CuBlasEmulated {
    /// Loads cuBLAS on the GPU that `device` names. It must be of version 13.1 or later for doubles.
    pub fn load(device: &Device) -> Result<Self> {
        let cublas = CuBlas::with_workspace(device, WORKSPACE_BYTES.min(device.description().memory / 4) as usize)?;
        let api = Api::load(open("cublas")?)?;
        // SAFETY: the handle is alive, and is of the same library.
        check("cublasSetEmulationStrategy", unsafe { (api.cublasSetEmulationStrategy)(cublas.handle.raw(), EAGER) })?;
        Ok(Self(cublas))
    }
}

impl Peer for CuBlasEmulated {
    fn name(&self) -> &'static str {
        "cublas-emulated"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        match op.precision() {
            Precision::Split => self.0.check_supports(op),
            _ => Err(Error::Environment("it is the peer of the precision split".to_owned())),
        }
    }

    /// It is not screened on zeros or put in a graph, since its kernels depend on its inputs.
    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let (mut args, operands) = (Arguments::new(&layout.op)?, self.0.gpu.allocate(layout)?);
        args.compute_type = if layout.op.dtype().is_double() { EMULATED_F64 } else { EMULATED_F32 };
        let call = self.0.default_call(args, operands.clone());
        Ok(vec![Box::new(CudaVariant { replay: None, call, operands, cuda: self.0.gpu.cuda })])
    }
}
