//! A [`Bench`] made of child processes, so that a kernel which crashes or hangs costs one trial.

mod child;
mod process;
mod protocol;

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

pub use child::serve;
use serde::de::DeserializeOwned;

use super::budget::MORE_TIME;
use super::{Bench, Clocks, Effort};
use crate::error::{Error, Result};
use crate::ops::{Op, Unit};
use crate::os::threads::cores;
use crate::store::costs::Costs;
use crate::store::db::{Failure, Fault, Outcome};
use crate::types::{Config, Description, DeviceKind};
use process::Process;
use protocol::Request;

/// A search gains little from wider steps.
const MAX_BUILDERS: usize = 32;

/// The device memory that there must be for each builder. Its context takes about half of this on Hopper.
const BUILDER_MEMORY: u64 = 1 << 30;

/// NVIDIA's driver opens one context at a time. With one channel to the device in place of eight, that takes under half
/// as long. The timer keeps the settings that a caller would have.
const BUILDER_ENVIRONMENT: &[(&str, &str)] = &[("CUDA_DEVICE_MAX_CONNECTIONS", "1")];

/// Drivers keep some memory for every program they have seen, so a process is replaced after this many tasks.
const BUILDER_LIFE: usize = 32;
const TIMER_LIFE: usize = 512;

/// Tries at starting a worker, in case something outside killed it.
const START_ATTEMPTS: usize = 3;

/// The passes in a fresh process that clear a candidate of a wrong answer in a used one.
const ACQUITTALS: usize = 5;

/// The time in which a worker must start, when its task gives it less.
const START_LIMIT: Duration = Duration::from_secs(10);

/// How workers are started.
#[derive(Clone, Copy)]
struct Launcher<'a> {
    command: &'a (dyn Fn() -> Command + Sync),
    device: &'a Description,
    cold: bool,
}

/// One process that measures, and one that builds for each core. They share binaries through the disk cache.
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

    /// Leaves the host's cores to `sweeps` in all, and one of its own part to its timer.
    #[must_use]
    pub fn one_of(mut self, sweeps: usize) -> Self {
        if sweeps > 1 {
            self.builders.truncate((cores() / sweeps).max(2) - 1);
        }
        self
    }

    /// The peak of a unit, in billions a second.
    pub fn peak(&mut self, unit: Unit, limit: Duration) -> Result<f64> {
        let began = Instant::now();
        self.build_probe(unit, limit);
        self.probe(&Request::Peak(unit), limit.saturating_sub(began.elapsed()))
    }

    /// The speeds of the host and of the transfers.
    pub fn costs(&mut self, limit: Duration) -> Result<Costs> {
        let began = Instant::now();
        self.build_probe(Unit::F32, limit);
        self.probe(&Request::Costs, limit.saturating_sub(began.elapsed()))
    }

    /// On a CPU, a probe's buffer is the timer's own memory, and a compiler would add two thirds as much again.
    fn build_probe(&mut self, unit: Unit, limit: Duration) {
        if self.launcher.device.kind == DeviceKind::Cpu {
            // If this fails, the timer tries too, and says why.
            let _ = self.builders[0].run::<()>(self.launcher, None, &Request::BuildProbe(unit), limit);
        }
    }

    /// Times a launch by its event and by the host.
    pub fn clocks(&mut self, limit: Duration) -> Result<Clocks> {
        self.probe(&Request::Clocks, limit)
    }

    /// Builds and tests a config's kernel, with a compiler that really has to run.
    pub fn build_anew(&mut self, op: &Op, config: &Config, limit: Duration) -> Result<()> {
        self.probe(&Request::BuildAnew { op: op.to_string(), config: config.to_string() }, limit)
    }

    /// A compiler may go on for pages, so the error is its first line.
    fn probe<T: DeserializeOwned>(&mut self, request: &Request, limit: Duration) -> Result<T> {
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
        self.timer.retire_after(TIMER_LIFE);
        let (launcher, is_new) = (self.launcher, self.timer.prepared.as_ref() != Some(op));
        // Builders start while the test data are made, unless those may need the time or the memory.
        let is_roomy = limit >= START_LIMIT && 8 * op.bytes() <= launcher.device.memory.into();
        thread::scope(|scope| {
            for builder in self.builders.iter_mut().filter(|builder| is_new && is_roomy && builder.process.is_none()) {
                // One that cannot start is tried again by its first build.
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
                builder.retire_after(BUILDER_LIFE);
                let request = Request::Build { op: op.to_string(), config: config.to_string() };
                thread::Builder::new().spawn_scoped(scope, move || builder.run(launcher, None, &request, limit))
            });
            let lost = || Error::Environment("cannot run a thread for a build".to_owned());
            let started: Vec<_> = builds.collect();
            started.into_iter().map(|build| build.ok().and_then(|build| build.join().ok()).ok_or_else(lost)?).collect()
        })
    }

    fn measure(&mut self, op: &Op, config: &Config, effort: &Effort, limit: Duration) -> Result<Outcome> {
        self.timer.run(
            self.launcher,
            Some(op),
            &Request::Measure { op: op.to_string(), config: config.to_string(), effort: *effort },
            limit,
        )
    }
}

impl Drop for Workers<'_> {
    /// A GPU driver takes a while to clear up after each process, so all are killed before any is waited for.
    fn drop(&mut self) {
        let workers = self.builders.iter_mut().chain([&mut self.timer]);
        workers.filter_map(|worker| worker.process.as_mut()).for_each(Process::kill);
    }
}

/// A place for a process, which is replaced whenever it may be damaged.
#[derive(Default)]
struct Worker {
    process: Option<Process>,
    /// The variables that it gets besides the sweep's.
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

    /// A process that is ready, and holds the test data of `op`.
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
                    Process::spawn(command)?
                }
            };
            attempts += 1;
            let request = Request::Prepare {
                device: launcher.device.fingerprint(),
                op: op.map(Op::to_string),
                cold: launcher.cold,
            };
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

    /// A failure is tried again in a fresh process, so that a candidate is blamed neither for the one before it, nor
    /// for a kill from outside. A hang is not, since each costs so much time.
    ///
    /// A wrong answer has no cause outside. In a fresh process it counts at once, and otherwise one pass is not enough
    /// to clear a candidate that may be wrong only now and then. It stands unless every pass is made in time.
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
                let passes: Vec<T> = (0..ACQUITTALS).map_while(|_| ask(self).ok()?.ok()).collect();
                Ok(passes.into_iter().nth(ACQUITTALS - 1).map_or(reply, Ok))
            }
            Err(Fault::Crash | Fault::Launch) => ask(self),
            _ => Ok(reply),
        }
    }
}
