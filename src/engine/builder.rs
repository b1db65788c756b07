//! An engine's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::dispatch::{Dispatcher, Policy};
use super::first_use::FirstUse;
use super::memory::Memory;
use super::opencl::OpenCl;
use super::placement::Placement;
use super::wanted::Wanted;
use super::{Backend, OptimizedKernelEngine};
use crate::backend::{self, Context, Device, Queue};
use crate::config::Config;
use crate::device::Description;
use crate::element::Precision;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::select::Selector;
use crate::warning::warn_once;
use crate::{db, settings, shipped};

/// Settings for an [`OptimizedKernelEngine`]. Each overrides its environment variable.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineBuilder {
    device: Option<usize>,
    database: Option<PathBuf>,
    cache: Option<PathBuf>,
    precision: Option<Precision>,
    pin: Option<String>,
    first_use: Option<Duration>,
    note_wanted: Option<bool>,
    /// That of another engine, whose tensors this one then takes.
    memory: Option<Arc<Memory>>,
}

impl EngineBuilder {
    /// The device for every call, by its position in [`devices`](crate::devices). Otherwise `GEMM_TUNE_DEVICE`, or else
    /// the best device wherever it is faster than the host.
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
    /// it. A call that the kernel does not fit is an error, but operations that lack its family use their defaults.
    /// With `host`, the engine leaves OpenCL alone.
    pub fn pin(self, kernel: impl Into<String>) -> Self {
        Self { pin: Some(kernel.into()), ..self }
    }

    /// Lets the first call of each untuned problem take about `budget` more, to time the defaults and the winners of
    /// similar problems on buffers of its own. The fastest is used, and stored in the database.
    pub fn tune_on_first_use(self, budget: Duration) -> Self {
        Self { first_use: Some(budget), ..self }
    }

    /// Whether untuned problems are noted in the database, for `gemm-tune sweep --wanted`. By default they are.
    pub fn note_wanted(self, note: bool) -> Self {
        Self { note_wanted: Some(note), ..self }
    }

    /// For an engine that succeeds `other`, which had the same settings.
    #[cfg(feature = "bindings")]
    pub(crate) fn succeeding(self, other: &OptimizedKernelEngine) -> Self {
        Self { memory: other.opencl.as_ref().ok().map(|opencl| Arc::clone(&opencl.memory)), ..self }
    }

    /// Makes the engine.
    ///
    /// # Errors
    /// If a setting cannot be read, or a device or a kernel was named and there is no such device.
    pub fn build(self) -> Result<OptimizedKernelEngine> {
        self.build_with(backend::device)
    }

    /// `find` gives the device at an index.
    pub(crate) fn build_with(self, find: impl Fn(usize) -> Result<&'static Device>) -> Result<OptimizedKernelEngine> {
        let precision = self.precision.map_or_else(settings::precision, Ok)?;
        if self.pin.as_ref().is_some_and(|kernel| kernel.trim() == Backend::Host.to_string()) {
            let cause = Error::Environment("the engine is pinned to the host, and has no device".to_owned());
            return Ok(OptimizedKernelEngine { opencl: Err(cause), placement: None, precision });
        }
        let pinned = self.pin.as_ref().map(|text| Config::parse(text, &Op::all_families())).transpose()?;
        let named = self.device.map_or_else(settings::device, |index| Ok(Some(index)))?;
        if named.is_some() || pinned.is_some() {
            let opencl = self.open(find(named.unwrap_or(0))?, pinned)?;
            return Ok(OptimizedKernelEngine { opencl: Ok(opencl), placement: None, precision });
        }
        let opencl = find(0).and_then(|device| self.open(device, None)).inspect_err(|error| {
            warn_once("host", format!("calls will run on the host's processor, because {error}"));
        });
        Ok(OptimizedKernelEngine { opencl, placement: Some(Placement::new()), precision })
    }

    fn open(&self, device: &'static Device, pinned: Option<Config>) -> Result<OpenCl> {
        let fresh = || {
            let context = Arc::new(Context::new(device, self.cache.clone().or_else(settings::cache))?);
            Queue::new(&context).map(|queue| Memory::new(context, queue))
        };
        let memory = self.memory.clone().map_or_else(fresh, Ok)?;
        let policy = pinned.map_or_else(|| self.ranking(memory.context.description()), Policy::Pinned);
        Ok(OpenCl::new(Arc::new(Dispatcher::new(policy)), memory))
    }

    /// Results are right without a database, so trouble with it is a warning, and the file is then left alone.
    pub(super) fn ranking(&self, device: &'static Description) -> Policy {
        let read = |path: PathBuf| Ok((Selector::from_database(db::findings(&path, device)?, &path), Some(path)));
        let (selector, path) =
            self.database.clone().map_or_else(settings::database, Ok).and_then(read).unwrap_or_else(|error: Error| {
                warn_once(&error.to_string(), format!("{error}. Calls will use shipped or default kernels"));
                (Selector::default(), None)
            });
        Policy::Ranked {
            selector: selector.with_shipped(shipped::winners_for(device)),
            first_use: self.first_use.map(|budget| Box::new(FirstUse::new(budget, path.clone()))),
            wanted: path.filter(|_| self.note_wanted != Some(false)).map(|path| Wanted::new(path, device)),
        }
    }
}
