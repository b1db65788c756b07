//! The flags that name the device for which source is generated. That device need not be in this machine.

use super::problems::{Problems, read_wanted};
use super::target::{Database, as_index, chosen_device};
use crate::error::Result;
use crate::export::{Exporter, Target};
use crate::ops::Op;
use crate::os::settings;
use crate::runtime::{self, Device};

#[derive(clap::Args)]
pub struct Destination {
    /// The device whose winners to use: its index in `gemm-tune devices`, or part of its name in the database
    /// [default: GEMM_TUNE_DEVICE or 0 if it suits the target, or else the stored device that does]
    #[arg(long, value_name = "INDEX|NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    device: Option<String>,
    /// The architecture to plan for, such as sm_90, gfx90a or x86_64-256 [default: the device's]
    #[arg(long)]
    arch: Option<String>,
    #[command(flatten)]
    database: Database,
}

impl Destination {
    /// The device that the flags name, if it is in this machine.
    pub fn present(&self, target: Target) -> Result<Option<&'static Device>> {
        match self.device.as_deref().map(as_index) {
            Some(None) => Ok(None),
            index => present(index.flatten(), target, self.arch.as_deref()),
        }
    }

    pub fn exporter(&self, target: Target) -> Result<Exporter> {
        let exporter = self.arch.iter().fold(Exporter::new(target), Exporter::architecture);
        let exporter = self.database.existing()?.into_iter().fold(exporter, Exporter::database);
        Ok(match self.present(target)? {
            Some(device) => exporter.on(device.description()),
            None => self.device.iter().fold(exporter, Exporter::device),
        })
    }

    /// The problems need not fit in any device here. `--wanted` reads those of the named device, or else the default.
    pub fn problems(&self, problems: &Problems, target: Target) -> Result<Vec<Op>> {
        let wanted = || {
            let device = match self.device.as_deref().map(as_index) {
                Some(None) => self.exporter(target)?.chooser()?.tuned,
                index => chosen_device(index.flatten())?.description().clone(),
            };
            read_wanted(&self.database.path()?, &device)
        };
        Ok(problems.read()?.all(None, wanted)?.into_iter().map(|(op, _)| op).collect())
    }
}

/// The device with this index, or else the default device if it suits the target and the architecture.
pub fn present(index: Option<usize>, target: Target, architecture: Option<&str>) -> Result<Option<&'static Device>> {
    if let Some(index) = index {
        return runtime::device(index).map(Some);
    }
    let named = settings::device()?.map(runtime::device).transpose()?;
    Ok(named.or_else(|| runtime::device(0).ok()).filter(|device| target.suits(device.description(), architecture)))
}
