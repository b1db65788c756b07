//! Tunes a problem inside the caller's process, when a call first meets it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::runtime::Context;
use crate::store::db::Run;
use crate::store::select::{Candidate, Origin, Selector};
use crate::tune::{DATA_SETS, DeviceLock, InProcess, Options, Sweep};

#[derive(Debug)]
pub struct FirstUse {
    budget: Duration,
    database: Option<PathBuf>,
    /// The database's record of this tuning, begun by the first problem. Its lock lets one thread tune at a time.
    run: Mutex<Option<Run>>,
}

impl FirstUse {
    pub fn new(budget: Duration, database: Option<PathBuf>) -> Self {
        Self { budget, database, run: Mutex::new(None) }
    }

    /// A kernel that crashed here would end the caller's process, so there is no search. Only known configs are timed,
    /// on separate buffers.
    pub fn tune(&self, context: &Context, op: &Op) -> Result<Candidate> {
        let device = context.description();
        op.check_fits(device, DATA_SETS)?;
        let mut slot = self.run.lock();
        let run = match slot.take() {
            Some(run) => slot.insert(run),
            None => slot.insert(self.begin(context)?),
        };
        // The problem may have been tuned since the engine read the database: by another thread or process, or by a
        // call whose kernel has since been evicted.
        let stored = Selector::new(run.results_for(op)?).0;
        if let Some(winner) = stored.rank(op, device).next().filter(|choice| choice.origin == Origin::Tuned) {
            return Ok(winner);
        }
        let options =
            Options { strategy: None, presets: false, unproven: false, ..Options::new(Instant::now(), self.budget) };
        let (bench, lock) = (&mut InProcess::new(context)?, &DeviceLock::new(context.device()));
        let winner = Sweep::new(device, run, bench, lock, options).tune(&[(op.clone(), 1)])?.remove(0)?;
        let (config, gflops) = (winner.config, winner.speed.median);
        let (plan, reason) = (op.plan(&config, device)?, format!("it won on first use, at {gflops:.1} GFLOPS"));
        Ok(Candidate { config, plan, origin: Origin::Tuned, reason, measured_on: None, gflops: Some(gflops) })
    }

    /// With no database to keep them, the winners last as long as the engine.
    fn begin(&self, context: &Context) -> Result<Run> {
        let stored = self.database.as_ref().map(|path| Run::begin(path, context.description(), false));
        let warn = |error: &Error| warn_once(&error.to_string(), format!("{error}. Winners will not be kept"));
        stored.and_then(|run| run.inspect_err(warn).ok()).map_or_else(|| Run::in_memory(context.description()), Ok)
    }
}
