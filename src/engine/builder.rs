//! An engine's settings.

use std::path::PathBuf;
use std::sync::Arc;

use super::OptimizedKernelEngine;
use super::dispatch::Dispatcher;
use super::memory::Memory;
use crate::backend::{self, Context};
use crate::config::Config;
use crate::device::Description;
use crate::element::Precision;
use crate::error::Result;
use crate::ops::gemm;
use crate::select::Selector;
use crate::warning::warn_once;
use crate::{db, settings};

/// Settings for an [`OptimizedKernelEngine`]. Each overrides its environment variable.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineBuilder {
    device: Option<usize>,
    database: Option<PathBuf>,
    cache: Option<PathBuf>,
    precision: Option<Precision>,
    pin: Option<String>,
}

impl EngineBuilder {
    /// The device, by its position in [`devices`](crate::devices). Otherwise `GEMM_TUNE_DEVICE`, or the best.
    pub fn device(self, index: usize) -> Self {
        Self { device: Some(index), ..self }
    }

    /// The tuning database. Otherwise `GEMM_TUNE_DB`, or a file in the user's data folder.
    pub fn database(self, path: impl Into<PathBuf>) -> Self {
        Self { database: Some(path.into()), ..self }
    }

    /// The folder of compiled kernels. Otherwise `GEMM_TUNE_CACHE`, or one in the user's cache folder.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// The arithmetic that calls permit. Otherwise `GEMM_TUNE_PRECISION`, or [`Precision::Ieee`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Runs every call with one kernel: a preset such as `gcn4-ultra`, or a config as [`Choice`](crate::Choice) shows
    /// it. A call that the kernel does not fit is an error.
    pub fn pin(self, kernel: impl Into<String>) -> Self {
        Self { pin: Some(kernel.into()), ..self }
    }

    /// Makes the engine.
    ///
    /// # Errors
    /// If a setting cannot be read, or there is no such device.
    pub fn build(self) -> Result<OptimizedKernelEngine> {
        let precision = self.precision.map_or_else(settings::precision, Ok)?;
        let pinned = self.pin.map(|text| Config::parse(&text, &gemm::FAMILIES)).transpose()?;
        let device = backend::device(self.device.map_or_else(settings::device, Ok)?)?;
        let selector =
            if pinned.is_some() { Selector::default() } else { read_winners(self.database, device.description()) };
        let memory = Arc::new(Memory::new(Context::new(device, self.cache.or_else(settings::cache))?)?);
        Ok(OptimizedKernelEngine { dispatcher: Dispatcher::new(selector, pinned), memory, precision })
    }
}

/// Results are right without a database, so trouble with it is a warning.
fn read_winners(path: Option<PathBuf>, device: &Description) -> Selector {
    let read = |path: PathBuf| Ok(Selector::from_database(db::findings(&path, device)?, &path));
    path.map_or_else(settings::database, Ok).and_then(read).unwrap_or_else(|error| {
        warn_once(&error.to_string(), format!("{error}. Calls will use default kernels"));
        Selector::default()
    })
}
