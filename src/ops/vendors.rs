//! The only entry from portable code into the vendors' folders.

use super::attention::kernel::AttentionFamily;
use super::gemm::Gemm;
use super::gemm::families::GemmFamily;
#[cfg(feature = "cli")]
use super::{Probe, Unit};
use super::{amd, intel, nvidia};
use crate::types::Description;

/// The GEMM families for matrix cores.
pub static GEMM_FAMILIES: [&GemmFamily; 8] = [
    &nvidia::MMA,
    &nvidia::WGMMA,
    &nvidia::F16X3,
    &nvidia::QMMA,
    &nvidia::QWGMMA,
    &amd::WMMA,
    &amd::MFMA,
    &intel::DPAS,
];

/// The attention families for matrix cores.
pub static ATTENTION_FAMILIES: [&AttentionFamily; 1] = [&nvidia::FLASH_MMA];

/// The file of `kernels/` that has the instructions behind the device's `native_` capabilities.
pub fn intrinsics(device: &Description) -> Option<&'static str> {
    device.compute_capability().map(|_| "nvidia/intrinsics.h")
}

/// Whether the device has a family that multiplies weights which are kept split.
pub fn can_use_kept_parts(device: &Description) -> bool {
    nvidia::has_wgmma(device)
}

/// The kernel that measures the peak of the device's matrix cores, if it has such a unit.
#[cfg(feature = "cli")]
pub fn matrix_probe(unit: Unit, device: &Description) -> Option<Probe> {
    nvidia::probe(unit, device)
}

/// A portable family's estimate, made comparable with those of the vendor's families where they compete.
pub fn comparable_time(gemm: &Gemm, time: f64, device: &Description) -> f64 {
    if nvidia::can_compete(gemm, device) { nvidia::with_memory(gemm, time) } else { time }
}
