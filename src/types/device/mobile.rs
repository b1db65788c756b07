//! The GPUs of phones and small boards: Qualcomm's Adreno and Arm's Mali.

use super::name::words;
use super::{Capabilities, Description, RegisterTiles};

/// The seconds after which Panfrost resets a Mali, and Linux's own driver an Adreno.
const WATCHDOG: f64 = 0.5;

/// The architecture that a device's name or version gives, such as `adreno-740` or `mali-g78`.
pub fn architecture(text: &str) -> Option<String> {
    let words = words(text);
    let is_model = |word: &&String| word.contains(|c: char| c.is_ascii_digit());
    let after = |brand: &str| words.iter().skip_while(|word| *word != brand).find(is_model).map(String::as_str);
    // Mesa calls an Adreno 740 FD740.
    let freedreno = || words.first()?.strip_prefix("fd").filter(|model| model.parse::<u32>().is_ok());
    let adreno = after("adreno").or_else(freedreno).map(|model| format!("adreno-{model}"));
    adreno.or_else(|| after("mali").or_else(|| after("immortalis")).map(|model| format!("mali-{model}")))
}

impl Description {
    /// Whether it is an Adreno or a Mali.
    pub fn is_mobile_gpu(&self) -> bool {
        ["adreno-", "mali-"].iter().any(|brand| self.architecture.starts_with(brand))
    }
}

/// Adds what a mobile GPU can do.
pub fn refine(device: &Description, can: &mut Capabilities) {
    if device.is_mobile_gpu() {
        (can.is_mobile, can.maps_in_place, can.half_loads) = (true, true, true);
        can.watchdog = can.watchdog.map(|_| WATCHDOG);
        // A Mali has only half of these.
        can.thread_registers = 128;
        let is_adreno = device.architecture.starts_with("adreno");
        can.register_tiles = if is_adreno { RegisterTiles::Medium } else { RegisterTiles::Small };
    }
}
