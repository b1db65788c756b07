//! Intel's GPUs.

use std::ops::RangeInclusive;

use super::name::words;
use super::{Capabilities, Description, DeviceKind, RegisterTiles};

/// One architecture, under the name that Intel's compiler `ocloc` gives it or its first chip.
struct Architecture {
    name: &'static str,
    /// Its IP versions, such as 1255 for 12.55.
    versions: RangeInclusive<u32>,
    /// The execution units in a subslice or an Xe core, which is what runs a work-group.
    execution_units: u32,
    /// The lanes of its matrix cores, if it has any.
    dpas_lanes: Option<u32>,
    /// Words of a device's name that give it away: Mesa's names for its chips, and models.
    words: &'static [&'static str],
}

#[rustfmt::skip]
const ARCHITECTURES: &[Architecture] = &[
    Architecture::new("skl", 900..=999, 8, None, &["skl", "kbl", "cfl", "cml", "whl", "aml", "apl", "glk", "gen9"]),
    Architecture::new("icllp", 1100..=1199, 8, None, &["icl", "ehl", "jsl"]),
    Architecture::new("tgllp", 1200..=1249, 16, None, &["tgl", "rkl", "adl", "rpl", "dg1", "xe"]),
    Architecture::new("dg2", 1255..=1257, 16, Some(8), &["dg2", "flex", "a310", "a380", "a580", "a750", "a770"]),
    Architecture::new("pvc", 1260..=1260, 8, Some(16), &["pvc", "1100", "1550"]),
    Architecture::new("mtl", 1270..=1271, 16, None, &["mtl"]),
    Architecture::new("arl-h", 1274..=1274, 16, Some(8), &["130t", "140t"]),
    Architecture::new("bmg", 2001..=2003, 8, Some(16), &["bmg", "b570", "b580"]),
    Architecture::new("lnl", 2004..=2004, 8, Some(16), &["lnl", "130v", "140v"]),
    Architecture::new("ptl", 3000..=3009, 8, Some(16), &["ptl"]),
];

/// The execution units that a compute unit of an unknown architecture is taken to have.
const EXECUTION_UNITS: u32 = 8;

impl Architecture {
    const fn new(
        name: &'static str,
        versions: RangeInclusive<u32>,
        execution_units: u32,
        dpas_lanes: Option<u32>,
        words: &'static [&'static str],
    ) -> Self {
        Self { name, versions, execution_units, dpas_lanes, words }
    }
}

impl Description {
    /// Whether it is a GPU of Intel's.
    pub fn is_intel_gpu(&self) -> bool {
        self.kind == DeviceKind::Gpu && self.is_made_by("intel")
    }

    /// The execution units in each compute unit, if its architecture is one of Intel's.
    pub fn execution_units(&self) -> Option<u32> {
        self.intel_architecture().map(|architecture| architecture.execution_units)
    }

    /// The subgroup size of an Intel GPU's matrix cores.
    pub fn dpas_lanes(&self) -> Option<u32> {
        self.intel_architecture()?.dpas_lanes
    }

    fn intel_architecture(&self) -> Option<&'static Architecture> {
        ARCHITECTURES.iter().find(|architecture| architecture.name == self.architecture)
    }
}

/// Only Intel's own driver gives an IP version. Before 2023 it had another layout, which matches no architecture.
pub fn architecture(name: &str, ip_version: Option<u32>) -> Option<&'static str> {
    let version = ip_version.map(|bits| 100 * (bits >> 22) + (bits >> 14 & 0xFF));
    let by_version = |version: u32| ARCHITECTURES.iter().find(|known| known.versions.contains(&version));
    let by_word = |word: String| ARCHITECTURES.iter().find(|known| known.words.contains(&word.as_str()));
    version.and_then(by_version).or_else(|| words(name).into_iter().rev().find_map(by_word)).map(|known| known.name)
}

/// Adds what an Intel GPU can do.
pub fn refine(device: &Description, can: &mut Capabilities) {
    if !device.is_intel_gpu() {
        return;
    }
    let execution_units = f64::from(device.execution_units().unwrap_or(EXECUTION_UNITS));
    (can.conservative_gflops_per_unit, can.maps_in_place, can.half_loads) = (8.0 * execution_units, true, true);
    (can.register_tiles, can.thread_registers) = (RegisterTiles::Medium, 128);
    // Intel's own driver counts execution units.
    if !device.is_on_mesa() {
        can.compute_units_per_reported = 1.0 / execution_units;
    }
    // Linux resets an engine that has not yielded after 0.64 s.
    can.watchdog = can.watchdog.map(|_| 0.64);
}
