//! A [`Bench`] made of child processes, so that a kernel which crashes or hangs costs one trial.

mod child;
mod process;

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

pub use child::serve;
use serde::de::DeserializeOwned;

use super::budget::MORE_TIME;
use super::{Bench, Clocks, Effort};
use crate::error::{Error, Result};
use crate::ops::{Op, Unit, user};
use crate::os::threads::cores;
use crate::store::costs::Costs;
use crate::store::db::{Failure, Fault, Outcome};
use crate::types::{Config, Description, DeviceKind};
use child::Request;
use process::Process;

/// A search gains little from larger batches.
const MAX_BUILDERS: usize = 32;

/// The device memory required for each builder. Its context takes about half of this on Hopper.
const BUILDER_MEMORY: u64 = 1 << 30;

/// NVIDIA's driver opens one context at a time. With one connection to the device in place of eight, that takes under
/// half as long. The timing worker keeps the settings that a caller would have.
const BUILDER_ENVIRONMENT: &[(&str, &str)] = &[("CUDA_DEVICE_MAX_CONNECTIONS", "1")];

/// Drivers keep some memory for every program they have seen, so a process is replaced after this many tasks.
const BUILDER_TASKS: usize = 32;
const TIMER_TASKS: usize = 512;

/// The attempts to start a worker, in case something external killed it.
const START_ATTEMPTS: usize = 3;

/// A config that gave a wrong answer in a used process is cleared only if it passes this many times in a fresh one.
const RECHECKS: usize = 5;

/// The time in which a worker must start, when its task gives it less.
const START_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Launcher<'a> {
    command: &'a (dyn Fn() -> Command + Sync),
    device: &'a Description,
    cold: bool,
}

/// One process that times kernels, and one for each core that builds them. They share binaries through the disk cache.
pub struct Workers<'a> {
    launcher: Launcher<'a>,
    timer: Worker,
    builders: Vec<Worker>,
}

impl<'a> Workers<'a> {
    /// `command` starts a process that calls [`serve`] on `device`. Processes start as they are needed, and are
    /// killed when this is dropped. With `cold`, they time calls whose operands are in no cache.
    pub fn new(device: &'a Description, cold: bool, command: &'a (dyn Fn() -> Command + Sync)) -> Self {
        let launcher = Launcher { command, device, cold };
        let count = cores().min((device.memory / BUILDER_MEMORY) as usize).clamp(1, MAX_BUILDERS);
        let builders = (0..count).map(|_| Worker { environment: BUILDER_ENVIRONMENT, ..Worker::default() }).collect();
        Self { launcher, timer: Worker::default(), builders }
    }

    /// Shares the host's cores among `sweeps` concurrent sweeps, and leaves one of this sweep's cores to its timer.
    #[must_use]
    pub fn sharing_cores(mut self, sweeps: usize) -> Self {
        if sweeps > 1 {
            self.builders.truncate((cores() / sweeps).max(2) - 1);
        }
        self
    }

    /// A unit's peak rate, in GFLOPS or GB/s.
    pub fn peak(&mut self, unit: Unit, limit: Duration) -> Result<f64> {
        self.run_probe(unit, &Request::Peak(unit), limit)
    }

    /// The speeds of the host and of the transfers.
    pub fn costs(&mut self, limit: Duration) -> Result<Costs> {
        self.run_probe(Unit::F32, &Request::Costs, limit)
    }

    /// On a CPU a builder compiles the probe. Its buffer is the timer's own memory, and a compiler in the same process
    /// would add two thirds to that.
    fn run_probe<T: DeserializeOwned>(&mut self, unit: Unit, request: &Request, limit: Duration) -> Result<T> {
        let began = Instant::now();
        if self.launcher.device.kind == DeviceKind::Cpu {
            // If this fails, the timer tries too, and says why.
            let _ = self.builders[0].run::<()>(self.launcher, None, &Request::BuildProbe(unit), limit);
        }
        self.ask_timer(request, limit.saturating_sub(began.elapsed()))
    }

    /// Times a launch by its event and by the host.
    pub fn clocks(&mut self, limit: Duration) -> Result<Clocks> {
        self.ask_timer(&Request::Clocks, limit)
    }

    /// Builds a config's kernel with no help from any cache, and runs its smoke test.
    pub fn build_uncached(&mut self, op: &Op, config: &Config, limit: Duration) -> Result<()> {
        self.ask_timer(&Request::BuildUncached { op: op.to_string(), config: config.to_string() }, limit)
    }

    /// Checks a config of a user's kernel on one problem.
    pub fn check(&mut self, op: &Op, config: &Config, limit: Duration) -> Result<Result<(), Failure>> {
        self.timer.run(self.launcher, None, &Request::Check { op: op.to_string(), config: config.to_string() }, limit)
    }

    /// Sends a request to the timer. An error keeps only its first line, since a compiler's log may run to pages.
    fn ask_timer<T: DeserializeOwned>(&mut self, request: &Request, limit: Duration) -> Result<T> {
        let first_line =
            |Failure { detail, .. }| Error::Environment(detail.lines().next().unwrap_or_default().to_owned());
        self.timer.run(self.launcher, None, request, limit)?.map_err(first_line)
    }
}

impl Bench for Workers<'_> {
    fn width(&self) -> usize {
        self.builders.len()
    }

    fn prepare(&mut self, op: &Op, limit: Duration) -> Result<()> {
        self.timer.retire_after(TIMER_TASKS);
        let (launcher, is_new) = (self.launcher, self.timer.prepared.as_ref() != Some(op));
        // Builders start while the test data are made, unless those may need the time or the memory.
        let has_room = limit >= START_LIMIT && 8 * op.bytes() <= launcher.device.memory.into();
        thread::scope(|scope| {
            for builder in self.builders.iter_mut().filter(|builder| is_new && has_room && builder.process.is_none()) {
                // A builder that cannot start is tried again by its first build.
                let start = move || builder.start(launcher, None, START_LIMIT).is_ok();
                let _ = thread::Builder::new().spawn_scoped(scope, start);
            }
            self.timer.start(launcher, Some(op), limit).map(drop)
        })
    }

    fn build(&mut self, op: &Op, configs: &[Config], limit: Duration) -> Result<Vec<Result<(), Failure>>> {
        let launcher = self.launcher;
        thread::scope(|scope| {
            let builds = self.builders.iter_mut().zip(configs).map(|(builder, config)| {
                builder.retire_after(BUILDER_TASKS);
                let request = Request::Build { op: op.to_string(), config: config.to_string() };
                thread::Builder::new().spawn_scoped(scope, move || builder.run(launcher, None, &request, limit))
            });
            let lost = || Error::Environment("cannot run a thread for a build".to_owned());
            let started: Vec<_> = builds.collect();
            started.into_iter().map(|build| build.ok().and_then(|build| build.join().ok()).ok_or_else(lost)?).collect()
        })
    }

    fn measure(&mut self, op: &Op, config: &Config, effort: &Effort, limit: Duration) -> Result<Outcome> {
        let request = Request::Measure { op: op.to_string(), config: config.to_string(), effort: *effort };
        self.timer.run(self.launcher, Some(op), &request, limit)
    }
}

impl Drop for Workers<'_> {
    /// A GPU driver takes a while to clear up after each process, so all are killed before any is waited for.
    fn drop(&mut self) {
        let workers = self.builders.iter_mut().chain([&mut self.timer]);
        workers.filter_map(|worker| worker.process.as_mut()).for_each(Process::kill);
    }
}

/// A slot for a process, which is replaced whenever it may be damaged.
#[derive(Default)]
struct Worker {
    process: Option<Process>,
    /// The environment variables that it gets besides the sweep's.
    environment: &'static [(&'static str, &'static str)],
    /// The problem whose test data the process holds.
    prepared: Option<Op>,
    /// The builds and measurements that the process has made.
    tasks: usize,
}

impl Worker {
    fn retire_after(&mut self, tasks: usize) {
        if self.tasks >= tasks {
            self.process = None;
        }
    }

    /// Returns a running process that holds the test data of `op`.
    fn start(&mut self, launcher: Launcher<'_>, op: Option<&Op>, limit: Duration) -> Result<&mut Process> {
        let mut attempts = 0;
        loop {
            let mut process = match self.process.take() {
                Some(process) if self.prepared.as_ref() == op => return Ok(self.process.insert(process)),
                Some(process) => process,
                None => {
                    self.tasks = 0;
                    let mut command = (launcher.command)();
                    command.envs(self.environment.iter().copied());
                    let failed = |cause| Error::Environment(format!("cannot start a worker process: {cause}"));
                    Process::spawn(command).map_err(failed)?
                }
            };
            attempts += 1;
            let (device, cold) = (launcher.device.fingerprint(), launcher.cold);
            let kernels = user::offered().map(|kernel| kernel.text.to_owned()).collect();
            let request = Request::Prepare { device, op: op.map(Op::to_string), cold, kernels };
            match process.ask(&request, limit) {
                Ok(()) => (self.process, self.prepared) = (Some(process), op.cloned()),
                Err(Failure { fault: Fault::Timeout, .. }) => {
                    return Err(Error::Environment(format!("time ran out while a worker was preparing. {MORE_TIME}")));
                }
                Err(_) if attempts < START_ATTEMPTS => {}
                Err(Failure { detail, .. }) => {
                    return Err(Error::Environment(format!("a worker could not prepare: {detail}")));
                }
            }
        }
    }

    /// Runs a request. A crash or a failed launch is retried in a fresh process, so that a config is blamed neither for
    /// the one before it, nor for an external kill. A timeout is not retried, since each costs so much time.
    ///
    /// A wrong answer in a fresh process counts at once. In a used one, it counts unless all `RECHECKS` pass in time,
    /// since a kernel may be wrong only now and then.
    fn run<T: DeserializeOwned>(
        &mut self,
        launcher: Launcher<'_>,
        op: Option<&Op>,
        request: &Request,
        limit: Duration,
    ) -> Result<Result<T, Failure>> {
        let began = Instant::now();
        let ask = |worker: &mut Self| -> Result<Result<T, Failure>> {
            let process = worker.start(launcher, op, limit.max(START_LIMIT))?;
            let reply = process.ask(request, limit.saturating_sub(began.elapsed()));
            worker.tasks += 1;
            if reply.as_ref().is_err_and(|failure| !matches!(failure.fault, Fault::Build | Fault::Slow)) {
                worker.process = None;
            }
            Ok(reply)
        };
        let reply = ask(self)?;
        match reply.as_ref().map_err(|failure| failure.fault) {
            Err(Fault::Wrong) if self.tasks > 1 => {
                let passes: Vec<T> = (0..RECHECKS).map_while(|_| ask(self).ok()?.ok()).collect();
                Ok(passes.into_iter().nth(RECHECKS - 1).map_or(reply, Ok))
            }
            Err(Fault::Crash | Fault::Launch) => ask(self),
            _ => Ok(reply),
        }
    }
}
