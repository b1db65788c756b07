//! Finds the kernel for a problem, and remembers it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::Choice;
use super::first_use::FirstUse;
use super::wanted::{Tally, Wanted};
use crate::backend::{Context, Executable};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::select::{Candidate, Origin, Selector};
use crate::verify;
use crate::warning::warn_once;

/// Problems remembered. One that was forgotten is ranked again, and needs no new build.
const MAX_ROUTES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Programs remembered to be faulty.
const MAX_REJECTED: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// A choice that is ready to run.
#[derive(Debug)]
pub struct Route {
    pub choice: Choice,
    pub executable: Executable,
    /// For a problem that a sweep could speed up.
    tally: Option<Tally>,
}

impl Route {
    #[inline]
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

    /// The lock is not held during a build, so other threads' known problems go on running.
    #[cold]
    fn add_route(&self, context: &Context, op: &Op) -> Result<Arc<Route>> {
        let route = Arc::new(self.choose(context, op)?);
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
                    Candidate { config: config.clone(), plan, origin: Origin::Pinned, reason, measurer: None },
                );
            }
        };
        let could_gain = |candidate: &Candidate| candidate.origin != Origin::Tuned && op.flops() > 0.0;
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
        Ok(Route { choice: Choice::new(op.clone(), candidate), executable, tally: None })
    }
}
