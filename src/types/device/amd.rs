//! AMD's GPUs.

use super::name::words;
use super::{Capabilities, Description, DeviceKind, RegisterTiles};

/// Each architecture, with the names that Mesa and AMD's older drivers give its chips.
const CHIPS: &[(&str, &[&str])] = &[
    ("gfx600", &["tahiti"]),
    ("gfx601", &["pitcairn", "verde", "capeverde"]),
    ("gfx602", &["oland", "hainan"]),
    ("gfx700", &["kaveri", "spectre", "spooky"]),
    ("gfx701", &["hawaii"]),
    ("gfx703", &["kabini", "kalindi", "mullins"]),
    ("gfx704", &["bonaire"]),
    ("gfx801", &["carrizo"]),
    ("gfx802", &["iceland", "tonga"]),
    ("gfx803", &["fiji", "polaris10", "polaris11", "polaris12", "vegam", "ellesmere", "baffin"]),
    ("gfx810", &["stoney"]),
    ("gfx900", &["vega10"]),
    ("gfx902", &["raven"]),
    ("gfx904", &["vega12"]),
    ("gfx906", &["vega20"]),
    ("gfx908", &["arcturus", "mi100"]),
    ("gfx909", &["raven2"]),
    ("gfx90a", &["aldebaran", "mi200"]),
    ("gfx90c", &["renoir"]),
    ("gfx1010", &["navi10"]),
    ("gfx1011", &["navi12"]),
    ("gfx1012", &["navi14"]),
    ("gfx1030", &["navi21", "sienna_cichlid"]),
    ("gfx1031", &["navi22", "navy_flounder"]),
    ("gfx1032", &["navi23", "dimgrey_cavefish"]),
    ("gfx1033", &["vangogh"]),
    ("gfx1034", &["navi24", "beige_goby"]),
    ("gfx1035", &["rembrandt", "yellow_carp"]),
    ("gfx1036", &["raphael_mendocino"]),
    ("gfx1100", &["navi31"]),
    ("gfx1101", &["navi32"]),
    ("gfx1102", &["navi33"]),
    ("gfx1103", &["phoenix", "phoenix2", "gfx1103_r1", "gfx1103_r2"]),
    ("gfx1150", &["strix1"]),
    ("gfx1151", &["strix_halo"]),
    ("gfx1152", &["krackan1"]),
    ("gfx1200", &["navi44"]),
    ("gfx1201", &["navi48"]),
];

/// The first architecture whose compute units come in pairs, as work-group processors.
const RDNA: u32 = 0x1000;

impl Description {
    /// Whether AMD made it. Its drivers spell the name in two ways.
    pub fn is_amd(&self) -> bool {
        self.is_made_by("amd") || self.is_made_by("advanced micro")
    }

    /// An AMD GPU's architecture as a hexadecimal number, such as `0x90a` or `0x1100`.
    pub fn gfx_version(&self) -> Option<u32> {
        gfx_version(&self.architecture)
    }
}

fn gfx_version(architecture: &str) -> Option<u32> {
    u32::from_str_radix(architecture.strip_prefix("gfx").filter(|digits| (3..=4).contains(&digits.len()))?, 16).ok()
}

/// The architecture of the chip that a device's name ends in.
pub fn architecture(name: &str) -> Option<String> {
    words(name).into_iter().rev().find_map(|word| {
        let listed = CHIPS.iter().find(|(_, chips)| chips.contains(&word.as_str()));
        listed.map(|(architecture, _)| (*architecture).to_owned()).or(gfx_version(&word).map(|_| word))
    })
}

/// Adds what an AMD GPU can do.
pub fn refine(device: &Description, can: &mut Capabilities) {
    if !device.is_amd() {
        return;
    }
    can.conservative_gflops_per_unit = 50.0;
    if device.kind == DeviceKind::Gpu {
        (can.register_tiles, can.half_loads) = (RegisterTiles::Large, device.gfx_version().is_some());
    }
    // WMMA is off by an ulp where the signs are mixed.
    can.rounds_exact_sums = matches!(device.gfx_version(), Some(0x1100..=0x11FF)) && !device.is_on_mesa();
    // On RDNA, AMD's own drivers count work-group processors.
    if device.gfx_version() >= Some(RDNA) && !device.is_on_mesa() {
        can.compute_units_per_reported = 2.0;
    }
}
