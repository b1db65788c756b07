//! Finds the kernel for a problem, and remembers it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::Choice;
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
}

#[derive(Debug)]
pub struct Dispatcher {
    selector: Selector,
    pinned: Option<Config>,
    routes: Mutex<LruCache<Op, Arc<Route>>>,
    /// By fingerprint, so that each new shape does not build them again.
    rejected: Mutex<LruCache<String, Error>>,
}

impl Dispatcher {
    pub fn new(selector: Selector, pinned: Option<Config>) -> Self {
        let (routes, rejected) = (Mutex::new(LruCache::new(MAX_ROUTES)), Mutex::new(LruCache::new(MAX_REJECTED)));
        Self { selector, pinned, routes, rejected }
    }

    #[inline]
    pub fn route(&self, context: &Context, op: &Op) -> Result<Arc<Route>> {
        // Loops repeat one problem, and then there is no need to hash it.
        if let Some((latest, route)) = self.routes.lock().peek_mru()
            && latest == op
        {
            return Ok(Arc::clone(route));
        }
        self.look_up(context, op)
    }

    /// The lock is not held during a build, so other threads' known problems go on running.
    fn look_up(&self, context: &Context, op: &Op) -> Result<Arc<Route>> {
        if let Some(route) = self.routes.lock().get(op) {
            return Ok(Arc::clone(route));
        }
        let route = Arc::new(self.choose(context, op)?);
        self.routes.lock().put(*op, Arc::clone(&route));
        Ok(route)
    }

    /// The first choice that plans, builds and passes its test.
    fn choose(&self, context: &Context, op: &Op) -> Result<Route> {
        let device = context.description();
        if let Some(config) = self.pinned.clone() {
            let (plan, reason) = (op.plan(&config, device)?, "the caller named it".to_owned());
            return self.load(context, op, Candidate { config, plan, origin: Origin::Pinned, reason });
        }
        let mut first_error = None;
        for candidate in self.selector.rank(op, device) {
            let config = candidate.config.to_string();
            match self.load(context, op, candidate) {
                Ok(route) => return Ok(route),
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
            if matches!(error, Error::Build { .. } | Error::WrongResult { .. }) {
                self.rejected.lock().put(fingerprint, error.clone());
            }
        })?;
        Ok(Route { choice: Choice::new(*op, candidate), executable })
    }
}
