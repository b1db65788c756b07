//! Tunes a problem inside the caller's process, when a call first meets it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::backend::Context;
use crate::db::Run;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::select::{Candidate, Origin};
use crate::tune::{DATA_SETS, DeviceLock, InProcess, Options, Sweep};
use crate::warning::warn_once;

const RECENT: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Debug)]
pub struct FirstUse {
    budget: Duration,
    database: Option<PathBuf>,
    /// Its lock lets one thread tune at a time.
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Begun by the first problem.
    run: Option<Run>,
    /// For the threads that waited while another tuned their problem.
    recent: LruCache<Op, Candidate>,
}

impl FirstUse {
    pub fn new(budget: Duration, database: Option<PathBuf>) -> Self {
        Self { budget, database, state: Mutex::new(State { run: None, recent: LruCache::new(RECENT) }) }
    }

    /// There is no worker to lose here, so there is no search: only known configs compete, on buffers of their own.
    pub fn tune(&self, context: &Context, op: &Op) -> Result<Candidate> {
        let device = context.description();
        op.check_fits(device, DATA_SETS)?;
        let State { run: slot, recent } = &mut *self.state.lock();
        if let Some(winner) = recent.get(op) {
            return Ok(winner.clone());
        }
        let run = match slot.take() {
            Some(run) => slot.insert(run),
            None => slot.insert(self.begin(context)?),
        };
        let options = Options { strategy: None, presets: false, ..Options::new(Instant::now(), self.budget) };
        let (bench, lock) = (&mut InProcess::new(context)?, &DeviceLock::new(context.device()));
        let standing = Sweep::new(device, run, bench, lock, options).tune(&[(op.clone(), 1)])?.remove(0)?;
        let reason = format!("it won on first use, at {:.1} GFLOPS", standing.speed.median);
        let (plan, config) = (op.plan(&standing.config, device)?, standing.config);
        Ok(recent
            .get_or_insert(op.clone(), || Candidate { config, plan, origin: Origin::Tuned, reason, measurer: None })
            .clone())
    }

    /// With no database to keep them, the winners last as long as the engine.
    fn begin(&self, context: &Context) -> Result<Run> {
        let stored = self.database.as_ref().map(|path| Run::begin(path, context.description(), false));
        let warn = |error: &Error| warn_once(&error.to_string(), format!("{error}. Winners will not be kept"));
        stored.and_then(|run| run.inspect_err(warn).ok()).map_or_else(|| Run::in_memory(context.description()), Ok)
    }
}
