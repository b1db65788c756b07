//! The flags that choose a command's device and database.

use std::path::PathBuf;

use super::output::note;
use crate::engine::{EngineBuilder, OptimizedKernelEngine};
use crate::error::{Error, Result};
use crate::os::settings;
use crate::runtime::{self, Device};
use crate::store::db::{Archive, StoredDevice};
use crate::types::Precision;
use crate::types::device::tidy;

#[derive(Clone, clap::Args)]
pub struct Database {
    /// The tuning database [default: GEMM_TUNE_DB, or a file in your data folder]
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
}

impl Database {
    pub fn path(&self) -> Result<PathBuf> {
        self.db.clone().map_or_else(settings::database, Ok)
    }

    /// The path, or `None` if the default database is absent, as it is until the first sweep. An absent file that
    /// `--db` names is an error.
    pub fn existing(&self) -> Result<Option<PathBuf>> {
        match self.path()? {
            path if !path.try_exists().is_ok_and(|exists| !exists) => Ok(Some(path)),
            path if self.db.is_some() => Err(Error::Database { path, cause: "there is no such file".to_owned() }),
            _ => Ok(None),
        }
    }

    pub fn open(&self) -> Result<Archive> {
        let path = self.path()?;
        if self.existing()?.is_none() {
            note(format!("There is no database at {} yet. `gemm-tune sweep` makes it.", path.display()));
        }
        Archive::open(&path)
    }
}

/// A device of this machine, and a database.
#[derive(clap::Args)]
pub struct Target {
    /// The device's index in `gemm-tune devices` [default: GEMM_TUNE_DEVICE, or 0]
    #[arg(long, value_name = "INDEX")]
    pub device: Option<usize>,
    #[command(flatten)]
    pub database: Database,
}

impl Target {
    /// The index that the flag or the environment gives.
    pub fn named(&self) -> Result<Option<usize>> {
        named(self.device)
    }

    pub fn device(&self) -> Result<&'static Device> {
        chosen_device(self.device)
    }

    /// The engine that a program would get. Its calls are only measurements, so they are not recorded for `--wanted`.
    pub fn engine(&self, precision: Precision) -> EngineBuilder {
        let builder = OptimizedKernelEngine::builder().precision(precision).note_wanted(false);
        let builder = self.device.into_iter().fold(builder, EngineBuilder::device);
        self.database.db.iter().fold(builder, EngineBuilder::database)
    }
}

fn named(flag: Option<usize>) -> Result<Option<usize>> {
    flag.map_or_else(settings::device, |index| Ok(Some(index)))
}

/// The device that a flag or the environment names, or else the best.
pub fn chosen_device(flag: Option<usize>) -> Result<&'static Device> {
    runtime::device(named(flag)?.unwrap_or(0))
}

/// Parses a device's index, of one or two digits. A longer number is part of a name, as in 590 or 4090.
pub fn as_index(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| text.len() <= 2)
}

/// A database and some of its devices, which need not be this machine's.
#[derive(clap::Args)]
pub struct Stored {
    /// Only the device with this index in `gemm-tune devices`, or those with this text in their name [default: all]
    #[arg(long, value_name = "INDEX|NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    device: Option<String>,
    #[command(flatten)]
    pub database: Database,
}

impl Stored {
    pub fn is_narrowed(&self) -> bool {
        self.device.as_ref().is_some_and(|text| text != "all")
    }

    pub fn open(&self) -> Result<(Archive, Vec<StoredDevice>)> {
        let archive = self.database.open()?;
        let all = archive.devices()?;
        let Some(text) = self.device.as_ref().filter(|_| self.is_narrowed()) else { return Ok((archive, all)) };
        let matching =
            |matches: &dyn Fn(&StoredDevice) -> bool| all.iter().filter(|device| matches(device)).cloned().collect();
        let chosen: Vec<StoredDevice> = match as_index(text) {
            Some(index) => {
                let id = archive.device_id(runtime::device(index)?.description())?;
                matching(&|device| Some(device.id) == id)
            }
            _ if all.iter().any(|device| device.name == *text) => matching(&|device| device.name == *text),
            _ => matching(&|device| device.name.to_lowercase().contains(&text.to_lowercase())),
        };
        if chosen.is_empty() {
            let names: Vec<String> = all.iter().map(|device| tidy(&device.name)).collect();
            let held =
                if names.is_empty() { "none at all".to_owned() } else { format!("only for {}", names.join("; ")) };
            return Err(Error::Environment(format!("the database has no results for device {text:?}: it has {held}")));
        }
        Ok((archive, chosen))
    }
}
