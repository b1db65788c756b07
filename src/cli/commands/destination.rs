//! The arguments that say which device source is written for. It need not be one of this machine's.

use super::problems::{Problems, read_wanted};
use super::target::{Database, as_index, chosen_device};
use crate::error::Result;
use crate::export::{Exporter, Target};
use crate::ops::Op;
use crate::os::settings;
use crate::runtime::{self, Device};

#[derive(clap::Args)]
pub struct Destination {
    /// Whose winners: the device with this index in `gemm-tune devices`, or the database's with this text in its name
    /// [default: GEMM_TUNE_DEVICE or 0 if it suits the target, or else the database's one that does]
    #[arg(long, value_name = "INDEX|NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    device: Option<String>,
    /// The architecture to plan for, such as sm_90, gfx90a or x86_64-256 [default: the device's]
    #[arg(long)]
    arch: Option<String>,
    #[command(flatten)]
    database: Database,
}

impl Destination {
    /// The device of this machine that is meant, if one is.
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

    /// They need not fit in the memory of any device here. The wanted ones are the named device's, or else the usual
    /// one's.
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

/// The device with this index, or else the usual one, if there is one that suits the target and the architecture.
pub fn present(index: Option<usize>, target: Target, architecture: Option<&str>) -> Result<Option<&'static Device>> {
    if let Some(index) = index {
        return runtime::device(index).map(Some);
    }
    let usual = settings::device()?.map_or_else(|| Ok(runtime::device(0).ok()), |at| runtime::device(at).map(Some))?;
    Ok(usual.filter(|device| {
        let description = device.description();
        target.suits(description, architecture)
    }))
}
