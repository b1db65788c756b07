//! Selects and loads the kernel for a problem, and caches it.

mod choice;
mod executor;
mod first_use;
pub mod placement;
pub mod recent;
mod tensors;
pub mod wanted;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lru::LruCache;
use parking_lot::Mutex;

use super::memory::Memory;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::{self, warn_once};
use crate::os::{driver, float_mode};
use crate::runtime::{Call, Context, EventOut, Executable, verify};
use crate::store::select::{Candidate, Origin, Selector};
use crate::types::{Config, Description, Source};
pub use choice::{Backend, Choice};
pub use executor::{BoundEpilogue, Executor, GemmParams};
pub use first_use::FirstUse;
use wanted::{CallCounter, Wanted};

/// Problems whose kernel is cached. An evicted problem is ranked again, but needs no new build.
const MAX_KERNELS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Programs that are remembered to have failed their build or their smoke test.
const MAX_REJECTED: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// The share of its speed that a transferred config is expected to keep, in another group or on a sibling device.
const TRANSFERRED_SPEED: f64 = 0.7;

/// A problem's chosen kernel, ready to launch.
#[derive(Debug)]
pub struct LoadedKernel {
    pub choice: Choice,
    pub executable: Executable,
    has_run: AtomicBool,
    /// Counts calls, if a sweep could speed the problem up.
    counter: Option<CallCounter>,
}

impl LoadedKernel {
    /// Enqueues a call, and counts it.
    #[inline]
    pub fn launch(&self, memory: &Memory, call: Call<'_>, end: EventOut<'_>) -> Result<()> {
        self.launch_as(&self.executable, memory, call, end)
    }

    /// The same with a [duplicate](Executable::duplicate) of its executable.
    #[inline]
    pub fn launch_as(&self, executable: &Executable, memory: &Memory, call: Call<'_>, end: EventOut<'_>) -> Result<()> {
        self.counter.iter().for_each(CallCounter::count);
        let launch = || executable.launch(&memory.context, &memory.queue, call, end);
        if self.has_run.load(Relaxed) { launch() } else { self.launch_first(memory, launch) }
    }

    /// PoCL links a kernel again at its first launch on a large grid, and only a wait shows when that is over.
    #[cold]
    fn launch_first(
        &self,
        Memory { context, queue, .. }: &Memory,
        launch: impl FnOnce() -> Result<()> + Send,
    ) -> Result<()> {
        let device = context.description();
        if device.can.runs_a_linker && !queue.is_borrowed() && driver::needs_linker_guard() {
            driver::build(true, || launch().and_then(|()| queue.finish()))?;
        } else {
            launch()?;
        }
        self.has_run.store(true, Relaxed);
        if logging::wants_info() {
            let (op, name, kernel) = (&self.choice.op, &device.name, self.choice.summary());
            logging::info_once((op, Backend::OpenCl, name), format_args!("{op} runs on {name}, with {kernel}"));
        }
        Ok(())
    }
}

/// The speed that a problem's kernel is expected to have, which is found without a build.
#[derive(Debug)]
pub struct ExpectedSpeed {
    pub gflops: f64,
    /// Whether a sweep has measured it on this device, for a problem of the same group.
    pub is_measured: bool,
    /// Counts calls, if a sweep could speed the problem up.
    counter: Option<CallCounter>,
}

/// How a problem's config is chosen.
#[derive(Debug)]
pub enum Policy {
    /// The caller has named a config. It applies to the operations that have its family.
    Pinned(Config),
    /// The selector ranks configs. An untuned problem may be tuned on first use, and is otherwise noted as wanted.
    Ranked { selector: Selector, first_use: Option<Box<FirstUse>>, wanted: Option<Arc<Wanted>> },
}

#[derive(Debug)]
pub struct Dispatcher {
    policy: Policy,
    kernels: Mutex<LruCache<Op, Arc<LoadedKernel>>>,
    /// Faulty programs, so that each new shape does not build them again.
    rejected: Mutex<LruCache<Source, Error>>,
}

impl Dispatcher {
    pub fn new(policy: Policy) -> Self {
        let (kernels, rejected) = (Mutex::new(LruCache::new(MAX_KERNELS)), Mutex::new(LruCache::new(MAX_REJECTED)));
        Self { policy, kernels, rejected }
    }

    pub fn kernel_for(&self, context: &Context, op: &Op) -> Result<Arc<LoadedKernel>> {
        let known = self.kernels.lock().get(op).cloned();
        known.map_or_else(|| self.load_kernel(context, op), Ok)
    }

    /// What is expected of the kernel that [`kernel_for`](Self::kernel_for) would try first.
    pub fn expected_speed(&self, device: &Description, op: &Op) -> Result<ExpectedSpeed> {
        op.check_fits(device, 1)?;
        let cautious = device.conservative_gflops(op.dtype());
        let Policy::Ranked { selector, wanted, .. } = &self.policy else {
            return Ok(ExpectedSpeed { gflops: cautious, is_measured: false, counter: None });
        };
        let first = selector.rank(op, device).next().ok_or_else(|| op.no_kernel_fits(device))?;
        let is_tuned = is_tuned(selector, device, op, &first);
        let gflops = first.gflops.filter(|gflops| *gflops > 0.0);
        let gflops = gflops.map(|gflops| if is_tuned { gflops } else { gflops * TRANSFERRED_SPEED });
        // A precision only permits more kernels, so what is known of plain arithmetic is the least to expect.
        let plain = op.in_plain_arithmetic().filter(|_| gflops.is_none()).map(|op| self.expected_speed(device, &op));
        let (least, is_measured) = plain.transpose()?.map_or((cautious, false), |it| (it.gflops, it.is_measured));
        Ok(ExpectedSpeed {
            is_measured: is_measured || is_tuned && gflops.is_some() && first.origin != Origin::Shipped,
            gflops: gflops.unwrap_or(least),
            counter: wanted.as_ref().filter(|_| !is_tuned).map(|wanted| wanted.counter(op)),
        })
    }

    /// The lock is not held during a build, so other threads' known problems go on running.
    #[cold]
    fn load_kernel(&self, context: &Context, op: &Op) -> Result<Arc<LoadedKernel>> {
        let kernel = Arc::new(float_mode::with_default(|| self.choose(context, op))?);
        self.kernels.lock().put(op.clone(), Arc::clone(&kernel));
        Ok(kernel)
    }

    /// The best-ranked candidate that plans, builds and passes its smoke test.
    fn choose(&self, context: &Context, op: &Op) -> Result<LoadedKernel> {
        let device = context.description();
        let defaults = Selector::default();
        let (selector, first_use, wanted) = match &self.policy {
            Policy::Ranked { selector, first_use, wanted } => (selector, first_use, wanted),
            Policy::Pinned(config) if !op.competitors().iter().any(|family| family.name == config.family().name) => {
                (&defaults, &None, &None)
            }
            Policy::Pinned(config) => {
                let (plan, reason) = (op.plan(config, device)?, "the caller named it".to_owned());
                let (config, origin) = (config.clone(), Origin::Pinned);
                let candidate = Candidate { config, plan, origin, reason, measured_on: None, gflops: None };
                return self.load(context, op, candidate);
            }
        };
        let needs_tuning = |candidate: &Candidate| !is_tuned(selector, device, op, candidate) && op.flops() > 0.0;
        let mut ranked = selector.rank(op, device).peekable();
        let fresh = first_use.as_ref().filter(|_| ranked.peek().is_some_and(needs_tuning)).and_then(|tuner| {
            tuner.tune(context, op).inspect_err(|error| warn_once("tuning", format!("cannot tune {op}: {error}"))).ok()
        });
        let mut first_error = None;
        for candidate in fresh.into_iter().chain(ranked) {
            let (config, wanted) = (candidate.config.to_string(), wanted.as_ref().filter(|_| needs_tuning(&candidate)));
            match self.load(context, op, candidate) {
                Ok(kernel) => return Ok(LoadedKernel { counter: wanted.map(|wanted| wanted.counter(op)), ..kernel }),
                Err(error) => {
                    match error {
                        // It is no fault, and on some devices it is common.
                        Error::GroupLimit { .. } => logging::debug(format_args!("passing over {config}: {error}")),
                        _ => warn_once("kernel", format!("passing over {config}: {error}")),
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        Err(first_error.unwrap_or_else(|| op.no_kernel_fits(device)))
    }

    fn load(&self, context: &Context, op: &Op, candidate: Candidate) -> Result<LoadedKernel> {
        let source = &candidate.plan.source;
        if let Some(error) = self.rejected.lock().get(source) {
            return Err(error.clone());
        }
        let executable = verify::load(context, op, &candidate.config, &candidate.plan).inspect_err(|error| {
            if error.is_the_programs_fault() {
                self.rejected.lock().put(source.clone(), error.clone());
            }
        })?;
        let choice = Choice::new(op.clone(), candidate);
        Ok(LoadedKernel { choice, executable, has_run: AtomicBool::new(false), counter: None })
    }
}

/// Whether a problem that gets `candidate` has no need of a sweep. One winner serves a whole group.
fn is_tuned(selector: &Selector, device: &Description, op: &Op, candidate: &Candidate) -> bool {
    match candidate.origin {
        Origin::Tuned => true,
        Origin::Stale => false,
        _ => selector.has_tuned_group(op, device),
    }
}
