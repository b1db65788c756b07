//! An engine's settings.

use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::engine::dispatch::placement::Placement;
use crate::engine::dispatch::wanted::Wanted;
use crate::engine::dispatch::{Dispatcher, Executor, FirstUse, Policy};
use crate::engine::memory::Memory;
use crate::engine::{Backend, OptimizedKernelEngine, Started};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::os::{float_mode, fork, settings};
use crate::runtime::{self, Context, Device, Queue};
use crate::store::costs::Costs;
use crate::store::select::Selector;
use crate::store::{db, kernels, shipped};
use crate::types::{Config, Description, DeviceKind, Precision};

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
    /// Whether a CPU's driver counts as no device, unless it is named.
    skips_cpus: bool,
    /// The memory on a caller's queue, or that of an earlier engine, so that its tensors stay usable.
    memory: Option<Arc<Memory>>,
}

impl EngineBuilder {
    /// Runs every call on the device at this index in [`devices`](crate::devices). The default is `GEMM_TUNE_DEVICE`.
    /// If neither is set, the engine uses the best device, and the host for GEMMs that are faster there.
    pub fn device(self, index: usize) -> Self {
        Self { device: Some(index), ..self }
    }

    /// The tuning database. The default is `GEMM_TUNE_DB`, or else a file in the user's data folder.
    pub fn database(self, path: impl Into<PathBuf>) -> Self {
        Self { database: Some(path.into()), ..self }
    }

    /// The folder of compiled kernels. The default is `GEMM_TUNE_CACHE`, or else one in the user's cache folder.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// The arithmetic that calls may use. The default is `GEMM_TUNE_PRECISION`, or else [`Precision::Ieee`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Runs every call with one kernel: a preset such as `gcn4-ultra`, or a config as [`Choice`](crate::Choice) shows
    /// it. A call that the kernel does not fit is an error. Operations that do not have the kernel's family use their
    /// default kernels. With `host`, the engine never starts OpenCL.
    pub fn pin(self, kernel: impl Into<String>) -> Self {
        Self { pin: Some(kernel.into()), ..self }
    }

    /// Lets the first call of each untuned problem take about `budget` longer, to time the default configs and those
    /// tuned for similar problems on separate buffers. The fastest is used, and stored in the database.
    pub fn tune_on_first_use(self, budget: Duration) -> Self {
        Self { first_use: Some(budget), ..self }
    }

    /// Whether untuned problems are recorded in the database, for `gemm-tune sweep --wanted`. By default they are.
    pub fn note_wanted(self, note: bool) -> Self {
        Self { note_wanted: Some(note), ..self }
    }

    /// Makes the engine.
    ///
    /// # Errors
    /// If a setting cannot be read, or a device or a kernel was named and there is no such device.
    pub fn build(self) -> Result<OptimizedKernelEngine> {
        self.build_with(runtime::device)
    }

    /// # Safety
    /// `queue` must be a live `cl_command_queue`.
    #[doc(hidden)]
    pub unsafe fn build_on_raw(self, queue: *mut c_void) -> Result<OptimizedKernelEngine> {
        fork::claim_drivers()?;
        // SAFETY: the caller guarantees the queue, and the context and the device are its own.
        let (context, queue) = float_mode::with_default(|| unsafe {
            let (queue, device_context) = Queue::borrow(queue)?;
            Ok::<_, Error>((Context::borrow(device_context, self.cache.clone().or_else(settings::cache))?, queue))
        })?;
        let (device, memory) = (context.device(), Memory::new(Arc::new(context), queue));
        Self { device: Some(device.index()), memory: Some(memory), ..self }.build_with(|_| Ok(device))
    }

    /// `find` gives the device at an index.
    pub(crate) fn build_with(self, find: impl Fn(usize) -> Result<&'static Device>) -> Result<OptimizedKernelEngine> {
        let engine = lazy_engine(self)?;
        match engine.started.get_or_init(|| engine.settings.start(find)) {
            Err(error) if !engine.may_use_host() => Err(error.clone()),
            _ => Ok(engine),
        }
    }

    /// Whether a device or a kernel is named.
    #[inline]
    pub(crate) fn names_a_device(&self) -> bool {
        self.device.is_some() || self.pin.is_some()
    }

    /// Opens the device, and reads the database.
    pub(in crate::engine) fn start(&self, find: impl Fn(usize) -> Result<&'static Device>) -> Result<Started> {
        if self.pin.is_some() {
            kernels::load();
        }
        let pinned = self.pin.as_ref().map(|text| Config::parse(text, &Op::all_families())).transpose()?;
        let open = |device| float_mode::with_default(|| self.open(device, pinned));
        let found = find(self.device.unwrap_or(0));
        if self.skips_cpus && !self.names_a_device() && found.as_ref().is_ok_and(|it| it.kind() == DeviceKind::Cpu) {
            return Err(Error::Environment("it is a CPU, and OpenCL has no GPU here".to_owned()));
        }
        found.and_then(open).inspect_err(|error| {
            if !self.names_a_device() {
                warn_once("host", format!("calls will run on the host's processor, because {error}"));
            }
        })
    }

    fn open(&self, device: &'static Device, pinned: Option<Config>) -> Result<Started> {
        let fresh = || {
            let context = Arc::new(Context::new(device, self.cache.clone().or_else(settings::cache))?);
            Queue::new(&context).map(|queue| Memory::new(context, queue))
        };
        let memory = self.memory.clone().map_or_else(fresh, Ok)?;
        let device = memory.context.description();
        let (policy, costs) =
            pinned.map_or_else(|| self.ranked_policy(device), |config| (Policy::Pinned(config), Vec::new()));
        let dispatcher = Arc::new(Dispatcher::new(policy));
        let placement = Placement::new(device, Arc::clone(&dispatcher), &costs);
        Ok(Started { executor: Executor::new(dispatcher, memory), placement })
    }

    /// Reads the database, for a policy that ranks its winners and for the transfer costs that it holds. Results are
    /// right without a database, so a bad one is only a warning, and is then never written to.
    pub(crate) fn ranked_policy(&self, device: &'static Description) -> (Policy, Vec<Costs>) {
        let read = |path: PathBuf| {
            let mut stored_results = db::stored_results(&path, device)?;
            Ok((std::mem::take(&mut stored_results.costs), Selector::from_database(stored_results, &path), Some(path)))
        };
        let (costs, selector, path) =
            self.database.clone().map_or_else(settings::database, Ok).and_then(read).unwrap_or_else(|error: Error| {
                warn_once(&error.to_string(), format!("{error}. Calls will use shipped or default kernels"));
                Default::default()
            });
        let policy = Policy::Ranked {
            selector: selector.with_shipped(shipped::winners_for(device)),
            first_use: self.first_use.map(|budget| Box::new(FirstUse::new(budget, path.clone()))),
            wanted: path.filter(|_| self.note_wanted != Some(false)).map(|path| Wanted::new(path, device)),
        };
        (policy, costs)
    }
}

/// An engine that starts OpenCL only when a call needs it. Making it takes no lock and no time.
pub fn lazy_engine(builder: EngineBuilder) -> Result<OptimizedKernelEngine> {
    let precision = builder.precision.map_or_else(Precision::from_environment, Ok)?;
    if builder.pin.as_ref().is_some_and(|kernel| kernel.trim() == Backend::Host.to_string()) {
        return Ok(host_engine(precision));
    }
    let device = builder.device.map_or_else(settings::device, |index| Ok(Some(index)))?;
    Ok(OptimizedKernelEngine { settings: EngineBuilder { device, ..builder }, started: OnceLock::new(), precision })
}

/// An engine that never starts OpenCL, whatever the environment says.
pub fn host_engine(precision: Precision) -> OptimizedKernelEngine {
    let cause = Error::Environment("the engine is pinned to the host, and has no device".to_owned());
    OptimizedKernelEngine { settings: EngineBuilder::default(), started: Err(cause).into(), precision }
}

/// Settings that use a CPU's OpenCL driver only if it is named, for a caller whose own BLAS is at least as good.
#[cfg(feature = "bindings")]
pub fn skipping_cpus() -> EngineBuilder {
    EngineBuilder { skips_cpus: true, ..Default::default() }
}

/// A new engine that reads the database again, and accepts the tensors of `old`. `builder` must be what built `old`.
#[cfg(feature = "bindings")]
pub fn reloaded(old: &OptimizedKernelEngine, builder: EngineBuilder) -> Result<OptimizedKernelEngine> {
    EngineBuilder { memory: old.executor_if_started().map(|executor| Arc::clone(&executor.memory)), ..builder }.build()
}
