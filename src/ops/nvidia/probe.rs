//! Measures the peak of the tensor cores. The host side of `kernels/nvidia/probe.cl`.

use super::wgmma::wgmma_instruction;
use super::{AMPERE, HOPPER, WARP};
use crate::ops::probe::REPEATS;
use crate::ops::program::program;
use crate::ops::{Probe, Unit};
use crate::types::source::constants;
use crate::types::{Description, Dtype};

const THREADS: u32 = 256;

/// The width of a `wgmma`, and the independent chains of `mma`.
const COLUMNS: u32 = 256;
const CHAINS: u32 = 8;

pub fn probe(unit: Unit, device: &Description) -> Option<Probe> {
    let capability = device.compute_capability().filter(|capability| *capability >= AMPERE)?;
    let (mma_type, mma_k, accumulator) = match unit {
        Unit::MatrixF16 => ("f16", 16, Dtype::F32),
        Unit::MatrixTf32 => ("tf32", 8, Dtype::F32),
        _ => ("f64", 8, Dtype::F64),
    };
    let macros = [("THREADS", THREADS), ("REPEATS", REPEATS), ("CHAINS", CHAINS), ("COMPUTE_CAPABILITY", capability)];
    let mut source = program("nvidia/probe.cl", accumulator, constants("", macros), device);
    source.definitions.push(("MMA_TYPE", mma_type.to_owned()));
    if capability != HOPPER || accumulator == Dtype::F64 {
        return Some(Probe::arithmetic(source, THREADS, CHAINS * 16 * 8 * mma_k / WARP));
    }
    let input = if unit == Unit::MatrixF16 { Dtype::F16 } else { Dtype::F32 };
    source.constants.push(("WGMMA_COLUMNS".to_owned(), COLUMNS));
    source.definitions.extend(wgmma_instruction(COLUMNS, [input; 2], false));
    source.retargeted = true;
    Some(Probe::arithmetic(source, THREADS, 64 * COLUMNS * mma_k / (4 * WARP)))
}
