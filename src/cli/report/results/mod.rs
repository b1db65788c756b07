//! Summarizes a database in one pass over its trials. Its memory grows with the problems, not with the trials.

mod effects;
mod entry;
mod trials;

use std::collections::BTreeMap;

pub use effects::Effects;
pub use entry::{Entry, HISTORY, Headline, Ratios};
use trials::TrialStats;

use crate::cli::significance::Noise;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::roofline::Peaks;
use crate::store::db::{Archive, Fault, StoredDevice};
use crate::types::DeviceKind;
use crate::types::device::tidy;

/// All that is known of one device.
pub struct DeviceResults {
    pub device: StoredDevice,
    /// The device's name, with its platform and compute units if another device has the same name.
    pub name: String,
    /// The name as used in file names and links.
    pub slug: String,
    pub peaks: Peaks,
    /// Sorted by kind, and then by the amount of work.
    pub entries: Vec<Entry>,
    /// By family.
    pub effects: BTreeMap<&'static str, Effects>,
    pub trials: usize,
    pub failures: BTreeMap<Fault, usize>,
}

/// Leaves out devices with no results, and problems that this release cannot read.
pub fn gather(archive: &Archive, stored: Vec<StoredDevice>) -> Result<Vec<DeviceResults>> {
    let mut devices =
        stored.into_iter().map(|device| DeviceResults::new(archive, device)).collect::<Result<Vec<DeviceResults>>>()?;
    for text in archive.problems()? {
        let Ok(op) = text.parse::<Op>() else { continue };
        let mut all_stats: BTreeMap<(i64, bool), TrialStats> = BTreeMap::new();
        archive.each_trial(&text, |attempt| {
            all_stats.entry((attempt.device_id, attempt.cold)).or_default().add(&op, attempt)
        })?;
        for key in archive.benchmarked_devices(&text)? {
            all_stats.entry(key).or_default();
        }
        for ((id, cold), stats) in all_stats {
            let Some(results) = devices.iter_mut().find(|results| results.device.id == id) else { continue };
            let (wins, benchmarks) =
                (archive.wins(id, &text, cold, HISTORY as u32)?, archive.benchmarks(id, &text, cold)?);
            stats.close(Entry::new(op.clone(), cold, wins, benchmarks), results);
        }
    }
    devices.retain(|results| results.trials > 0 || !results.entries.is_empty());
    devices.iter_mut().for_each(|results| results.entries.sort_by_cached_key(Entry::order));
    tell_apart(&mut devices);
    Ok(devices)
}

impl DeviceResults {
    fn new(archive: &Archive, device: StoredDevice) -> Result<Self> {
        let (peaks, name) = (archive.peaks(device.id)?, tidy(&device.name));
        let (slug, entries, effects, trials, failures) = Default::default();
        Ok(Self { device, name, slug, peaks, entries, effects, trials, failures })
    }

    /// The entries that have a speed, grouped by kind, with the kind's name.
    pub fn kinds(&self) -> Vec<(String, Vec<&Entry>)> {
        let measured: Vec<&Entry> = self.entries.iter().filter(|entry| entry.speed().is_some()).collect();
        let kinds = measured.chunk_by(|one, other| one.kind == other.kind);
        kinds.map(|kind| (kind[0].kind.clone(), kind.to_vec())).collect()
    }

    pub fn noise(&self) -> Noise {
        Noise::of(self.device.r#type == DeviceKind::Cpu.to_string())
    }
}

/// Gives each device a unique name and slug. One model can appear under several platforms, or in several sizes.
fn tell_apart(devices: &mut [DeviceResults]) {
    let names: Vec<String> = devices.iter().map(|results| results.name.clone()).collect();
    let mut slugs = Vec::new();
    for results in devices {
        if names.iter().filter(|name| **name == results.name).count() > 1 {
            results.name += &format!(" ({}, {} units)", tidy(&results.device.platform), results.device.compute_units);
        }
        let plain = slug(&results.name);
        let numbered = (2..).map(|number| format!("{plain}-{number}"));
        results.slug =
            [plain.clone()].into_iter().chain(numbered).find(|slug| !slugs.contains(slug)).unwrap_or_default();
        slugs.push(results.slug.clone());
    }
}

/// A text's first words, in letters and digits that any file system takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if joined.is_empty() { "device".to_owned() } else { format!("{joined:.48}").trim_end_matches('-').to_owned() }
}
