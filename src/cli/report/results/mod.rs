//! Sums up a database, in one pass over its trials. What it keeps grows with the problems, and not with the trials.

mod effects;
mod entry;
mod trials;

use std::collections::BTreeMap;

pub use effects::Effects;
pub use entry::{Entry, HISTORY};
use trials::Tally;

use crate::cli::significance::Noise;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::roofline::Peaks;
use crate::store::db::{Archive, Fault, StoredDevice};
use crate::types::DeviceKind;
use crate::types::device::tidy;

/// All that is known of one device.
pub struct Survey {
    pub device: StoredDevice,
    /// Its name, with as much more as tells it from the others.
    pub name: String,
    /// The same for files and links.
    pub slug: String,
    pub peaks: Peaks,
    /// By kind, and then from the least work up.
    pub entries: Vec<Entry>,
    /// By family.
    pub effects: BTreeMap<&'static str, Effects>,
    pub trials: usize,
    pub failures: BTreeMap<Fault, usize>,
}

/// Leaves out devices with no results, and problems that this release cannot read.
pub fn gather(archive: &Archive, devices: Vec<StoredDevice>) -> Result<Vec<Survey>> {
    let mut surveys =
        devices.into_iter().map(|device| Survey::new(archive, device)).collect::<Result<Vec<Survey>>>()?;
    for text in archive.problems()? {
        let Ok(op) = text.parse::<Op>() else { continue };
        let mut tallies: BTreeMap<(i64, bool), Tally> = BTreeMap::new();
        archive.each_attempt(&text, |attempt| {
            tallies.entry((attempt.device_id, attempt.cold)).or_default().add(&op, attempt)
        })?;
        for setting in archive.raced(&text)? {
            tallies.entry(setting).or_default();
        }
        for ((id, cold), tally) in tallies {
            let Some(survey) = surveys.iter_mut().find(|survey| survey.device.id == id) else { continue };
            let entry = Entry::new(
                op.clone(),
                cold,
                archive.wins(id, &text, cold, HISTORY as u32)?,
                archive.races(id, &text, cold)?,
            );
            tally.close(entry, survey);
        }
    }
    surveys.retain(|survey| survey.trials > 0 || !survey.entries.is_empty());
    surveys.iter_mut().for_each(|survey| survey.entries.sort_by_cached_key(Entry::order));
    tell_apart(&mut surveys);
    Ok(surveys)
}

impl Survey {
    fn new(archive: &Archive, device: StoredDevice) -> Result<Self> {
        let (peaks, name, slug) = (archive.peaks(device.id)?, tidy(&device.name), String::new());
        Ok(Self {
            device,
            name,
            slug,
            peaks,
            entries: Vec::new(),
            effects: BTreeMap::new(),
            trials: 0,
            failures: BTreeMap::new(),
        })
    }

    /// The entries that have a speed, kind by kind, with the kind's name.
    pub fn kinds(&self) -> Vec<(String, Vec<&Entry>)> {
        let measured: Vec<&Entry> = self.entries.iter().filter(|entry| entry.speed().is_some()).collect();
        measured
            .chunk_by(|one, other| one.kind == other.kind)
            .map(|kind| (kind[0].kind.clone(), kind.to_vec()))
            .collect()
    }

    pub fn noise(&self) -> Noise {
        Noise::of(self.device.r#type == DeviceKind::Cpu.to_string())
    }
}

/// One model can be several devices, under other platforms or with other numbers of units.
fn tell_apart(surveys: &mut [Survey]) {
    let names: Vec<String> = surveys.iter().map(|survey| survey.name.clone()).collect();
    let mut slugs = Vec::new();
    for survey in surveys {
        if names.iter().filter(|name| **name == survey.name).count() > 1 {
            survey.name += &format!(" ({}, {} units)", tidy(&survey.device.platform), survey.device.compute_units);
        }
        let plain = slug(&survey.name);
        let numbered = (2..).map(|number| format!("{plain}-{number}"));
        survey.slug =
            [plain.clone()].into_iter().chain(numbered).find(|slug| !slugs.contains(slug)).unwrap_or_default();
        slugs.push(survey.slug.clone());
    }
}

/// A text's first words, in letters and digits that any file system takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if joined.is_empty() { "device".to_owned() } else { format!("{joined:.48}").trim_end_matches('-').to_owned() }
}
