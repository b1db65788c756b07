//! NVIDIA's GPUs.

use super::{Capabilities, Description, Fence, FittedCosts, RegisterTiles};

pub const WARP: u32 = 32;
pub const REGISTERS: u32 = 1 << 16;
pub const THREAD_REGISTERS: u32 = 255;

/// Fitted to the trials of Hopper's grid, whose times they give to about 5%. `scattered_write` is not fitted: it is the
/// time that `swap=1` costs one config when k is 64.
pub const HOPPER_COSTS: FittedCosts = FittedCosts {
    local_read: 0.85,
    cached_read: 3.5,
    global_read: 10.0,
    im2col_address: 6.0,
    iteration: 58e3,
    accumulator: 38.0,
    scattered_write: 130.0,
    reduction_level: 950e3,
    reduction_launch: 2e6,
    partial: 16.5,
    copy_launch: 600e3,
    copied_byte: 11.5,
};

impl Description {
    /// An NVIDIA GPU's compute capability, such as 90 for Hopper.
    pub fn compute_capability(&self) -> Option<u32> {
        self.architecture.strip_prefix("sm_")?.parse().ok()
    }
}

/// Adds what an NVIDIA GPU can do.
pub fn refine(device: &Description, can: &mut Capabilities) {
    if device.is_made_by("nvidia") {
        (can.register_tiles, can.fast_fma, can.conservative_gflops_per_unit) =
            (RegisterTiles::WideDoubleBuffered, true, 50.0);
        can.understates_group_limit = true;
    }
    let Some(capability) = device.compute_capability() else { return };
    (can.native_f16, can.native_bf16, can.native_wide_access) = (true, capability >= 80, true);
    (can.native_permute, can.native_dot) = (true, capability >= 61);
    can.f64_slowdown = match capability {
        ..=60 | 70 | 80 | 90 | 100 => None,
        61..=79 => Some(32.0),
        _ => Some(64.0),
    };
    can.packs_scalars = device.platform == "NVIDIA CUDA";
    can.fence = (capability >= 70).then_some(Fence::Native);
    // From Ampere on, the driver reports only what a kernel's argument may have.
    can.static_local_memory = match capability {
        80 | 87 => Some(163 << 10),
        90 | 100 | 103 => Some(227 << 10),
        86.. => Some(99 << 10),
        _ => None,
    };
}
