//! The names that drivers give a device, and what stays the same in them from one update to the next.

use super::{Description, amd};

/// Mesa's two platforms. Mesa 25.2 removed Clover.
pub const RUSTICL: &str = "rusticl";
const CLOVER: &str = "Clover";

impl Description {
    /// Whether its driver is Mesa's, whose compilers have none of the vendors' own built-in functions.
    pub fn is_on_mesa(&self) -> bool {
        [RUSTICL, CLOVER].contains(&self.platform.as_str())
    }

    /// Whether Mesa has replaced its platform.
    pub fn is_on_clover(&self) -> bool {
        self.platform == CLOVER
    }
}

/// The platform that `platform` has replaced, if any.
pub fn former_platform(platform: &str) -> Option<&'static str> {
    match platform {
        RUSTICL => Some(CLOVER),
        "Intel(R) OpenCL Graphics" => Some("Intel(R) OpenCL HD Graphics"),
        _ => None,
    }
}

/// Trims a driver's text, and leaves one space for each run of blanks or control characters.
pub fn tidy(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Splits a reported name into what names the hardware, and the compiler if the name held one.
///
/// Mesa reports `Radeon RX 590 (radeonsi, polaris10, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)`, which changes with every
/// update.
pub fn split_name(reported: &str) -> (String, Option<String>) {
    let name = tidy(reported);
    let Some((model, notes)) = model_and_notes(&name) else { return (name, None) };
    let is_compiler = |note: &&str| note.starts_with("LLVM ") || *note == "ACO";
    let is_software = |note: &&str| {
        let is_release = note.split_once('.').is_some_and(|(major, _)| major.parse::<u32>().is_ok());
        is_compiler(note) || note.starts_with("DRM ") || is_release || *note == "radeonsi"
    };
    let (software, hardware): (Vec<&str>, Vec<&str>) = notes.split(", ").partition(is_software);
    let compiler = software.into_iter().find(is_compiler).map(str::to_owned);
    (if hardware.is_empty() { model.to_owned() } else { format!("{model} ({})", hardware.join(", ")) }, compiler)
}

/// Whether two names, of this release or an earlier one, are spellings of one model. Mesa has put the vendor before
/// the model and renamed chips, and ROCm appends settings, as in `gfx90c:xnack-`.
pub fn is_same_model(one: &str, other: &str) -> bool {
    one == other || model_key(one) == model_key(other)
}

fn model_key(name: &str) -> String {
    let (name, _) = split_name(name);
    let Some(architecture) = amd::architecture(&name) else { return name };
    match model_and_notes(&name) {
        Some((model, _)) => format!("{} ({architecture})", model.trim_start_matches("AMD ")),
        None => name.split(':').next().unwrap_or_default().to_owned(),
    }
}

fn model_and_notes(name: &str) -> Option<(&str, &str)> {
    name.strip_suffix(')')?.rsplit_once(" (")
}

/// The words of a name, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase).collect()
}
