//! Devices to plan for, where the real one is absent.

use crate::store::db::Swept;
use crate::types::{Description, DeviceKind};

/// What every GPU with OpenCL can do.
pub fn any_gpu() -> Description {
    Description {
        platform: String::new(),
        vendor: String::new(),
        name: "any GPU".to_owned(),
        compute_units: 32,
        kind: DeviceKind::Gpu,
        driver: String::new(),
        max_group_size: 256,
        local_memory: 32 << 10,
        memory: 64 << 30,
        max_buffer: 16 << 30,
        vector_width: 4,
        architecture: String::new(),
        has_double: true,
        cache: 0,
        can: Default::default(),
        costs: Default::default(),
    }
    .identified()
}

/// A typical device of an architecture. It names the platform whose shipped winners suit it.
pub fn typical(architecture: &str) -> Option<Description> {
    let named = |platform: &str, vendor: &str| Description {
        platform: platform.to_owned(),
        vendor: vendor.to_owned(),
        name: architecture.to_owned(),
        architecture: architecture.to_owned(),
        ..any_gpu()
    };
    let is_model = |model: &str| (3..=4).contains(&model.len()) && model.bytes().all(|byte| byte.is_ascii_hexdigit());
    if let Some(generation) = architecture.strip_prefix("sm_") {
        let compute_units = match generation.parse().ok().filter(|generation: &u32| (50..1000).contains(generation))? {
            80 => 108,
            90 => 132,
            _ => 64,
        };
        let (driver, device) = ("580".to_owned(), named("NVIDIA CUDA", "NVIDIA Corporation"));
        Some(
            Description {
                compute_units,
                driver,
                max_group_size: 1024,
                local_memory: 48 << 10,
                vector_width: 1,
                ..device
            }
            .identified(),
        )
    } else if architecture.strip_prefix("gfx").is_some_and(is_model) {
        Some(Description { compute_units: 64, local_memory: 64 << 10, ..named("", "AMD") }.identified())
    } else {
        let bits = ["x86_64-", "aarch64-"].iter().find_map(|family| architecture.strip_prefix(family))?;
        let vector_width = bits.parse::<u32>().ok().filter(|bits| [128, 256, 512].contains(bits))? / 32;
        let device = named("Portable Computing Language", "");
        Some(Description { kind: DeviceKind::Cpu, compute_units: 8, vector_width, ..device }.identified())
    }
}

/// A database stores no limits, so these are those of the architecture.
impl From<Swept> for Description {
    fn from(Swept { platform, vendor, name, compute_units, is_cpu, architecture, driver }: Swept) -> Self {
        let (kind, limits) = (if is_cpu { DeviceKind::Cpu } else { DeviceKind::Gpu }, typical(&architecture));
        Self { platform, vendor, name, compute_units, kind, architecture, driver, ..limits.unwrap_or_else(any_gpu) }
            .identified()
    }
}
