//! The families for AMD's matrix cores, `wmma` and `mfma`. Their kernels are in `kernels/amd/`.

use super::gemm::GemmFamily;
use super::matrix_cores::{Instruction, KNOBS, MatrixCores, gemm_family};
use super::program::OPTIONS;
use crate::types::{Description, Dtype, Family};

pub static WMMA: GemmFamily = gemm_family::<Wmma>();
pub static MFMA: GemmFamily = gemm_family::<Mfma>();

/// The bytes of the widest read of local memory.
const SLAB_BYTES: u32 = 16;

/// The architecture, unless the driver is Mesa's, whose compiler lacks the built-in functions.
fn gfx_version(device: &Description) -> Option<u32> {
    device.gfx_version().filter(|_| !device.is_on_mesa())
}

struct Wmma;

impl MatrixCores for Wmma {
    const FAMILY: &'static Family = &Family { name: "wmma", knobs: KNOBS, presets: &[] };

    fn instruction(dtype: Dtype, device: &Description) -> Result<Instruction, String> {
        let (generation, fragment_registers, speedup) = match gfx_version(device) {
            Some(0x1100..=0x115F) => (11, 16, 4.0),
            Some(0x1200..=0x120F) => (12, 8, if dtype == Dtype::I8 { 16.0 } else { 8.0 }),
            _ => return Err("it is for gfx11 and gfx12, with AMD's own driver".to_owned()),
        };
        Ok(Instruction {
            file: "amd/wmma.cl",
            lanes: 32,
            fragment: [16, 16],
            slab_bytes: SLAB_BYTES,
            step_bytes: 2 * SLAB_BYTES,
            fragment_registers,
            register_modes: &[(256, OPTIONS)],
            speedup,
            generation,
        })
    }
}

struct Mfma;

impl MatrixCores for Mfma {
    const FAMILY: &'static Family = &Family { name: "mfma", knobs: KNOBS, presets: &[] };

    fn instruction(dtype: Dtype, device: &Description) -> Result<Instruction, String> {
        let (generation, speedup) = match gfx_version(device) {
            Some(0x90A) => (2, if dtype == Dtype::F16 { 2.0 } else { 8.0 }),
            Some(0x942) => (3, if dtype == Dtype::I8 { 32.0 } else { 16.0 }),
            _ => return Err("it is for gfx90a and gfx942, with AMD's own driver".to_owned()),
        };
        Ok(Instruction {
            file: "amd/mfma.cl",
            lanes: 64,
            fragment: [16, 16],
            slab_bytes: SLAB_BYTES,
            step_bytes: 4 * SLAB_BYTES,
            fragment_registers: 8,
            register_modes: &[(256, OPTIONS)],
            speedup,
            generation,
        })
    }
}
