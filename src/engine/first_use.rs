//! Tunes a problem inside the caller's process, when a call first meets it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::Context;
use crate::db::Run;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::select::{Candidate, Origin};
use crate::tune::{DATA_SETS, DeviceLock, InProcess, Options, Sweep};
use crate::warning::warn_once;

#[derive(Debug)]
pub struct FirstUse {
    budget: Duration,
    database: Option<PathBuf>,
    /// Begun by the first problem. Its lock lets one thread tune at a time.
    run: Mutex<Option<Run>>,
}

impl FirstUse {
    pub fn new(budget: Duration, database: Option<PathBuf>) -> Self {
        Self { budget, database, run: Mutex::default() }
    }

    /// There is no worker to lose here, so there is no search: only known configs compete, on buffers of their own.
    pub fn tune(&self, context: &Context, op: &Op) -> Result<Candidate> {
        let device = context.description();
        op.check_fits(device, DATA_SETS)?;
        let mut slot = self.run.lock();
        let run = match slot.take() {
            Some(run) => slot.insert(run),
            None => slot.insert(self.begin(context)?),
        };
        let options = Options { strategy: None, presets: false, ..Options::new(Instant::now(), self.budget) };
        let (bench, lock) = (&mut InProcess::new(context)?, &DeviceLock::new(context.device()));
        let results = Sweep::new(device, run, bench, lock, options).tune(&[(*op, 1)])?;
        let standing = results.into_iter().next().unwrap_or_else(|| Err::<_, Error>(op.no_kernel_fits(device)))?;
        let reason = format!("it won on first use, at {:.1} GFLOPS", standing.speed.median);
        Ok(Candidate {
            plan: op.plan(&standing.config, device)?,
            config: standing.config,
            origin: Origin::Tuned,
            reason,
        })
    }

    /// With no database to keep them, the winners last as long as the engine.
    fn begin(&self, context: &Context) -> Result<Run> {
        let stored = self.database.as_ref().map(|path| Run::begin(path, context.description(), false));
        let warn = |error: &Error| warn_once(&error.to_string(), format!("{error}. Winners will not be kept"));
        stored.and_then(|run| run.inspect_err(warn).ok()).map_or_else(|| Run::in_memory(context.description()), Ok)
    }
}
