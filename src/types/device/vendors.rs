//! Works out a device's architecture, capabilities and cost constants from its vendor, its driver and its name.

use super::{Capabilities, Description, DeviceKind, Fence, LoopLimit, RegisterTiles, amd, intel, mobile, nvidia};

/// The platform of the device that WGSL is planned for. It may be lavapipe, which is llvmpipe under Vulkan.
pub const WEBGPU: &str = "WebGPU";

/// The seconds after which Windows resets a GPU. Most other systems wait at least as long.
const COMMON_WATCHDOG: f64 = 2.0;

impl Description {
    /// Fills in the capabilities and the cost constants that the device's identity implies.
    #[must_use]
    pub fn identified(self) -> Self {
        // Only Hopper has been fitted, so its registers and its costs stand in for those that are not known.
        let is_card = self.kind == DeviceKind::Gpu && !self.shares_host_memory;
        let mut can = Capabilities {
            compute_units_per_reported: 1.0,
            warp_size: nvidia::WARP,
            registers: nvidia::REGISTERS,
            thread_registers: nvidia::THREAD_REGISTERS,
            register_tiles: if is_card { RegisterTiles::LargeDoubleBuffered } else { RegisterTiles::Small },
            is_serial: self.kind == DeviceKind::Cpu,
            watchdog: (self.may_have_watchdog && self.kind == DeviceKind::Gpu).then_some(COMMON_WATCHDOG),
            borrows_costs: self.kind == DeviceKind::Gpu && self.compute_capability().is_none(),
            // An unknown driver may count units of as few as 8 lanes.
            conservative_gflops_per_unit: 8.0,
            ..Capabilities::default()
        };
        for refine in [amd::refine, intel::refine, mobile::refine, nvidia::refine] {
            refine(&self, &mut can);
        }
        if self.kind == DeviceKind::Cpu && self.platform == "Portable Computing Language" {
            (can.builds_loops_slowly, can.runs_a_linker) = (true, true);
            can.fence = self.architecture.starts_with("x86").then_some(Fence::Atomics);
        }
        if self.is_llvmpipe() {
            // llvmpipe is a CPU device, but runs work-items side by side, as a GPU does.
            (can.is_serial, can.loop_limit) = (false, Some(LoopLimit::OpenCl));
        } else if self.platform == WEBGPU {
            can.loop_limit = Some(LoopLimit::Wgsl);
        }
        Self { can, costs: nvidia::HOPPER_COSTS, ..self }
    }

    /// Whether this is Mesa's software device.
    pub fn is_llvmpipe(&self) -> bool {
        self.name.starts_with("llvmpipe")
    }

    /// Whether the vendor's name contains `maker`, which is in lower case.
    pub(super) fn is_made_by(&self, maker: &str) -> bool {
        self.vendor.to_lowercase().contains(maker)
    }
}

/// The architecture of a GPU of AMD, Intel, Qualcomm or Arm. `version` and `ip_version` are the driver's answers to
/// `CL_DEVICE_VERSION` and `CL_DEVICE_IP_VERSION_INTEL`.
pub fn gpu_architecture(device: &Description, version: &str, ip_version: Option<u32>) -> Option<String> {
    if device.is_amd() {
        amd::architecture(&device.name)
    } else if device.is_intel_gpu() {
        intel::architecture(&device.name, ip_version).map(str::to_owned)
    } else {
        mobile::architecture(&device.name).or_else(|| mobile::architecture(version))
    }
}
