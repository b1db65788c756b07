//! Works out a device's capabilities and cost constants from its vendor, its driver and its name.

use super::{Capabilities, Description, DeviceKind, Fence, LoopLimit, RegisterTiles, nvidia, tidy};

/// The platform of the device that WGSL is planned for. It may be lavapipe, which is llvmpipe under Vulkan.
pub const WEBGPU: &str = "WebGPU";

impl Description {
    /// Fills in the capabilities and the cost constants that the device's identity implies.
    #[must_use]
    pub fn identified(self) -> Self {
        // Only Hopper has been fitted, so its registers and its costs stand in for those of every other device.
        let mut can = Capabilities {
            warp_size: nvidia::WARP,
            registers: nvidia::REGISTERS,
            thread_registers: nvidia::THREAD_REGISTERS,
            is_serial: self.kind == DeviceKind::Cpu,
            // Intel counts execution units, which have 8 lanes. Other compute units have at least 64.
            conservative_gflops_per_unit: 8.0,
            ..Capabilities::default()
        };
        if self.is_amd() {
            (can.register_tiles, can.conservative_gflops_per_unit) = (RegisterTiles::Medium, 50.0);
        }
        nvidia::refine(&self, &mut can);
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

    /// Whether AMD made it. Its drivers spell the name in two ways.
    pub fn is_amd(&self) -> bool {
        self.is_made_by("amd") || self.is_made_by("advanced micro")
    }

    /// Whether the vendor's name contains `maker`, which is in lower case.
    pub(super) fn is_made_by(&self, maker: &str) -> bool {
        self.vendor.to_lowercase().contains(maker)
    }
}

/// Splits a reported name into what names the hardware, and the compiler's version if the name held one.
///
/// Mesa reports `Radeon RX 590 (polaris10, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)`, which changes with every update.
pub fn split_name(reported: &str) -> (String, Option<String>) {
    let name = tidy(reported);
    let Some((model, notes)) = name.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")) else {
        return (name, None);
    };
    let is_version = |note: &&str| {
        let is_release = note.split_once('.').is_some_and(|(major, _)| major.parse::<u32>().is_ok());
        note.starts_with("LLVM ") || note.starts_with("DRM ") || is_release
    };
    let (versions, hardware): (Vec<&str>, Vec<&str>) = notes.split(", ").partition(is_version);
    let compiler = versions.into_iter().find(|note| note.starts_with("LLVM ")).map(str::to_owned);
    (if hardware.is_empty() { model.to_owned() } else { format!("{model} ({})", hardware.join(", ")) }, compiler)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mesa_card_keeps_its_name_across_updates() {
        let before = split_name("Radeon RX 590 Series (polaris10, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)");
        let after = split_name("Radeon RX 590 Series (polaris10, LLVM 15.0.6, DRM 3.57, 6.8.12+bpo-amd64)");
        assert_eq!(before, ("Radeon RX 590 Series (polaris10)".to_owned(), Some("LLVM 15.0.6".to_owned())));
        assert_eq!(before, after);
        assert_eq!(split_name("AMD CAICOS (DRM 2.50.0 / 5.4.0, LLVM 12.0.0)").0, "AMD CAICOS");
    }

    #[test]
    fn other_names_lose_only_blanks_and_control_characters() {
        for name in ["gfx90a:sramecc+:xnack-", "a\"b,<i>'", "=1+1", "Intel(R) Arc(TM) A770", "Mali-G78 (r1p1)"] {
            assert_eq!(split_name(&format!(" {name}  \0")), (name.to_owned(), None));
        }
        assert_eq!(tidy("a\x1b[31m\n b"), "a [31m b");
    }
}
