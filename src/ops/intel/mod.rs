//! The family for Intel's matrix cores, `dpas`. Its kernel is `kernels/intel/dpas.cl`.

use super::gemm::GemmFamily;
use super::matrix_cores::{Instruction, KNOBS, MatrixCores, gemm_family};
use crate::types::{Description, Dtype, Family};

pub static DPAS: GemmFamily = gemm_family::<Dpas>();

/// Subgroups need a later OpenCL C than the other kernels. The second mode halves the threads of an execution unit.
const REGISTER_MODES: &[(u32, &str)] =
    &[(128, "-cl-std=CL1.2 -w"), (256, "-cl-std=CL1.2 -w -cl-intel-256-GRF-per-thread")];

struct Dpas;

impl MatrixCores for Dpas {
    const FAMILY: &'static Family = &Family { name: "dpas", knobs: KNOBS, presets: &[] };

    fn instruction(dtype: Dtype, device: &Description) -> Result<Instruction, String> {
        let lanes = device.dpas_lanes().filter(|_| !device.is_on_mesa());
        let lanes = lanes.ok_or("it is for Intel's GPUs with matrix cores, with Intel's own driver")?;
        Ok(Instruction {
            file: "intel/dpas.cl",
            lanes,
            fragment: [lanes, 8],
            slab_bytes: 32,
            step_bytes: 32,
            fragment_registers: 8,
            register_modes: REGISTER_MODES,
            speedup: if dtype == Dtype::I8 { 16.0 } else { 8.0 },
            generation: 0,
        })
    }
}
