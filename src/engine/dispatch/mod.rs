//! Finds the kernel for a problem, and remembers it.

pub mod choice;
pub mod executor;
pub mod first_use;
pub mod placement;
pub mod wanted;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lru::LruCache;
use parking_lot::Mutex;

use super::memory::Memory;
use super::{Backend, Choice};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::{self, warn_once};
use crate::os::{driver, float_mode};
use crate::runtime::{Call, Context, End, Executable, verify};
use crate::store::select::{Candidate, Origin, Selector};
use crate::types::{Config, Description};
use first_use::FirstUse;
use wanted::{Tally, Wanted};

/// Problems remembered. One that was forgotten is ranked again, and needs no new build.
const MAX_ROUTES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Programs remembered to be faulty.
const MAX_REJECTED: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// The share of its speed that a winner is expected to keep on a problem of another group, or on a sibling device.
const TRANSFERRED_SPEED: f64 = 0.7;

/// A choice that is ready to run.
#[derive(Debug)]
pub struct Route {
    pub choice: Choice,
    executable: Executable,
    has_run: AtomicBool,
    /// For a problem that a sweep could speed up.
    tally: Option<Tally>,
}

impl Route {
    /// Enqueues a call, and counts it.
    #[inline]
    pub fn launch(&self, memory: &Memory, call: Call<'_>, end: End<'_>) -> Result<()> {
        self.tally.iter().for_each(Tally::count);
        if !self.has_run.load(Relaxed) {
            return self.launch_first(memory, call, end);
        }
        self.executable.launch(&memory.context, &memory.queue, call, end)
    }

    /// PoCL links a kernel again at its first launch on a large grid, and only a wait shows when that is over.
    #[cold]
    fn launch_first(&self, Memory { context, queue, .. }: &Memory, call: Call<'_>, end: End<'_>) -> Result<()> {
        let (launch, device) = (|| self.executable.launch(context, queue, call, end), context.description());
        if device.can.runs_a_linker && !queue.is_borrowed() && driver::is_linker_obstructed() {
            driver::build(true, || launch().and_then(|()| queue.finish()))?;
        } else {
            launch()?;
        }
        self.has_run.store(true, Relaxed);
        if logging::wants_info() {
            let (op, name, kernel) = (&self.choice.op, &device.name, self.choice.kernel());
            logging::info_once((op, Backend::OpenCl, name), format_args!("{op} runs on {name}, with {kernel}"));
        }
        Ok(())
    }
}

/// The speed that a problem's kernel is expected to have. It takes no build.
#[derive(Debug)]
pub struct Forecast {
    pub gflops: f64,
    /// Whether a sweep has measured it on this device, for a problem of the same group.
    pub is_measured: bool,
    /// For a problem that a sweep could speed up.
    tally: Option<Tally>,
}

impl Forecast {
    pub fn count_call(&self) {
        self.tally.iter().for_each(Tally::count);
    }
}

/// Where kernels come from.
#[derive(Debug)]
pub enum Policy {
    /// The caller has named one, for the operations that have its family.
    Pinned(Config),
    /// The selector ranks them. A problem that is not tuned may be tuned at once, and is otherwise noted.
    Ranked { selector: Selector, first_use: Option<Box<FirstUse>>, wanted: Option<Arc<Wanted>> },
}

#[derive(Debug)]
pub struct Dispatcher {
    policy: Policy,
    routes: Mutex<LruCache<Op, Arc<Route>>>,
    /// By fingerprint, so that each new shape does not build them again.
    rejected: Mutex<LruCache<String, Error>>,
}

impl Dispatcher {
    pub fn new(policy: Policy) -> Self {
        let (routes, rejected) = (Mutex::new(LruCache::new(MAX_ROUTES)), Mutex::new(LruCache::new(MAX_REJECTED)));
        Self { policy, routes, rejected }
    }

    pub fn route(&self, context: &Context, op: &Op) -> Result<Arc<Route>> {
        let known = self.routes.lock().get(op).cloned();
        known.map_or_else(|| self.add_route(context, op), Ok)
    }

    /// What is expected of the kernel that [`route`](Self::route) would try first.
    pub fn forecast(&self, device: &Description, op: &Op) -> Result<Forecast> {
        op.check_fits(device, 1)?;
        let Policy::Ranked { selector, wanted, .. } = &self.policy else {
            return Ok(Forecast { gflops: device.cautious_gflops(op.dtype()), is_measured: false, tally: None });
        };
        let first = selector.rank(op, device).next().ok_or_else(|| op.no_kernel_fits(device))?;
        let is_tuned = is_tuned(selector, device, op, &first);
        let gflops = first.gflops.filter(|gflops| *gflops > 0.0);
        let gflops = gflops.map(|gflops| if is_tuned { gflops } else { gflops * TRANSFERRED_SPEED });
        Ok(Forecast {
            is_measured: is_tuned && gflops.is_some() && first.origin != Origin::Shipped,
            gflops: gflops.unwrap_or_else(|| device.cautious_gflops(op.dtype())),
            tally: wanted.as_ref().filter(|_| !is_tuned).map(|wanted| wanted.tally(op.clone())),
        })
    }

    /// The lock is not held during a build, so other threads' known problems go on running.
    #[cold]
    fn add_route(&self, context: &Context, op: &Op) -> Result<Arc<Route>> {
        let route = Arc::new(float_mode::with_default(|| self.choose(context, op))?);
        self.routes.lock().put(op.clone(), Arc::clone(&route));
        Ok(route)
    }

    /// The first choice that plans, builds and passes its test.
    fn choose(&self, context: &Context, op: &Op) -> Result<Route> {
        let device = context.description();
        let defaults = Selector::default();
        let (selector, first_use, wanted) = match &self.policy {
            Policy::Ranked { selector, first_use, wanted } => (selector, first_use, wanted),
            Policy::Pinned(config) if !op.families().iter().any(|family| family.name == config.family().name) => {
                (&defaults, &None, &None)
            }
            Policy::Pinned(config) => {
                let (plan, reason) = (op.plan(config, device)?, "the caller named it".to_owned());
                return self.load(
                    context,
                    op,
                    Candidate {
                        config: config.clone(),
                        plan,
                        origin: Origin::Pinned,
                        reason,
                        measurer: None,
                        gflops: None,
                    },
                );
            }
        };
        let could_gain = |candidate: &Candidate| !is_tuned(selector, device, op, candidate) && op.flops() > 0.0;
        let mut ranked = selector.rank(op, device).peekable();
        let fresh = first_use.as_ref().filter(|_| ranked.peek().is_some_and(could_gain)).and_then(|tuner| {
            tuner.tune(context, op).inspect_err(|error| warn_once("tuning", format!("cannot tune {op}: {error}"))).ok()
        });
        let mut first_error = None;
        for candidate in fresh.into_iter().chain(ranked) {
            let (config, wanted) = (candidate.config.to_string(), wanted.as_ref().filter(|_| could_gain(&candidate)));
            match self.load(context, op, candidate) {
                Ok(route) => return Ok(Route { tally: wanted.map(|wanted| wanted.tally(op.clone())), ..route }),
                Err(error) => {
                    warn_once("kernel", format!("passing over {config}: {error}"));
                    first_error.get_or_insert(error);
                }
            }
        }
        Err(first_error.unwrap_or_else(|| op.no_kernel_fits(device)))
    }

    fn load(&self, context: &Context, op: &Op, candidate: Candidate) -> Result<Route> {
        let fingerprint = candidate.plan.source.fingerprint();
        if let Some(error) = self.rejected.lock().get(&fingerprint) {
            return Err(error.clone());
        }
        let executable = verify::load(context, op, &candidate.config, &candidate.plan).inspect_err(|error| {
            if error.is_the_programs_fault() {
                self.rejected.lock().put(fingerprint, error.clone());
            }
        })?;
        Ok(Route {
            choice: Choice::new(op.clone(), candidate),
            executable,
            has_run: AtomicBool::new(false),
            tally: None,
        })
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
