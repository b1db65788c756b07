//! What a worker process does. Only workers run candidates.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Instant;

use serde::Serialize;

use super::protocol::{REPLY, Request};
use crate::backend::{self, Call, Context, Executable, Queue};
use crate::config::Config;
use crate::db::{Failure, Fault, Measurement, Outcome};
use crate::device::Description;
use crate::error::{Error, Result};
use crate::ops::{Data, Op};
use crate::plan::Plan;
use crate::settings;
use crate::tune::{Effort, sample};
use crate::verify::{self, Fixture};

/// The calls that check a candidate. They count towards its warm-up.
const CHECKS: u32 = 2;

/// A candidate must fit this many calls in its allowance: the checks, and one sample.
const LEAST_CALLS: f64 = CHECKS as f64 + 1.0;

/// How a config becomes a plan: [`Op::plan`], except in tests that need faulty kernels.
type Planner = fn(&Op, &Config, &Description) -> Result<Plan>;

/// Answers a sweep's requests on standard input, and ends the process when that closes.
pub fn serve(device: usize, planner: Planner) -> ! {
    let (sender, requests) = mpsc::channel();
    // A thread of its own notices the sweep's death even while a kernel hangs.
    std::thread::spawn(move || {
        let _ = io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line));
        exit()
    });
    let mut station = Station::open(device, planner);
    for request in requests.iter().filter_map(|line| serde_json::from_str(&line).ok()) {
        match (&mut station, request) {
            (Err(error), _) => reply::<()>(Err(error.clone().into())),
            (Ok(station), Request::Prepare { device, op }) => {
                reply(station.prepare(&device, op).map_err(Failure::from))
            }
            (Ok(station), Request::Build { op, config }) => reply(station.build(&op, &config).map_err(Failure::from)),
            (Ok(station), Request::Measure { config, effort }) => reply(station.measure(&config, &effort)),
        }
    }
    exit()
}

fn reply<T: Serialize>(reply: Result<T, Failure>) {
    let _ = io::stdout().write_all(format!("{REPLY}{}\n", serde_json::json!(reply)).as_bytes());
}

/// Skips the drivers' exit handlers, which wait for a kernel that may never end.
fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions, and a worker holds nothing that needs to be saved.
    unsafe { libc::_exit(0) }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Build { log } => Self::new(Fault::Build, log),
            Error::WrongResult { detail } => Self::new(Fault::Wrong, detail),
            other => Self::new(Fault::Launch, other),
        }
    }
}

struct Station {
    context: Context,
    queue: Queue,
    planner: Planner,
    prepared: Option<Prepared>,
}

struct Prepared {
    op: Op,
    whole: Fixture,
    random: Fixture,
}

impl Station {
    fn open(device: usize, planner: Planner) -> Result<Self> {
        let context = Context::new(backend::device(device)?, settings::cache())?;
        Ok(Self { queue: Queue::new(&context)?, context, planner, prepared: None })
    }

    fn prepare(&mut self, device: &str, op: Option<String>) -> Result<()> {
        let own = self.context.description();
        if own.fingerprint() != device {
            return Err(Error::Environment(format!("it found {} in place of the sweep's device", own.name)));
        }
        // The last problem's memory is freed before this one's is taken.
        self.prepared = None;
        if let Some(op) = op.map(|text| text.parse::<Op>()).transpose()? {
            let fixture =
                |data: Data| Fixture::new(&self.context, &self.queue, &op, data).map(Fixture::without_input_patterns);
            self.prepared = Some(Prepared { op, whole: fixture(Data::Whole)?, random: fixture(Data::Random)? });
        }
        Ok(())
    }

    fn build(&self, op: &str, config: &str) -> Result<()> {
        self.load(&op.parse()?, config).map(drop)
    }

    fn measure(&self, config: &str, effort: &Effort) -> Outcome {
        let prepared = self.prepared.as_ref().ok_or_else(|| Failure::new(Fault::Launch, "no problem was prepared"))?;
        let executable = self.load(&prepared.op, config)?;
        let (mut effort, mut error) = (*effort, 0.0);
        if effort.check {
            self.refuse_if_slow(prepared, config, effort.allowance)?;
            let run = |call: Call<'_>| executable.enqueue(&self.context, &self.queue, call)?.wait();
            prepared.whole.check(&self.queue, run)?;
            error = prepared.random.check(&self.queue, run)?;
            effort.warmup_calls = effort.warmup_calls.saturating_sub(CHECKS);
        }
        let samples = sample(&effort, |calls| self.burst(&executable, &prepared.random, calls))?;
        if samples.is_empty() {
            return Err(Failure::new(Fault::Launch, "the clock showed no time passing"));
        }
        Ok(Measurement { samples, error })
    }

    /// A running kernel cannot be stopped, so a short excerpt forecasts the whole before that is started.
    fn refuse_if_slow(&self, prepared: &Prepared, config: &str, allowance: f64) -> Result<(), Failure> {
        let Some(excerpt) = prepared.op.excerpt() else { return Ok(()) };
        let executable = self.load(&excerpt, config)?;
        let forecast = || {
            self.burst(&executable, &prepared.random, 1).map(|seconds| seconds * prepared.op.flops() / excerpt.flops())
        };
        // A first launch may include the end of the driver's compilation, so a bad forecast is made again.
        if forecast()? * LEAST_CALLS <= allowance {
            return Ok(());
        }
        match forecast()? {
            seconds if seconds * LEAST_CALLS <= allowance => Ok(()),
            seconds => Err(Failure::new(Fault::Slow, format!("one call would take about {seconds:.2} s"))),
        }
    }

    fn load(&self, op: &Op, config: &str) -> Result<Executable> {
        let config = op.parse_config(config)?;
        verify::load(&self.context, op, &config, &(self.planner)(op, &config, self.context.description())?)
    }

    fn burst(&self, executable: &Executable, fixture: &Fixture, calls: u32) -> Result<f64> {
        fixture.call(|call| {
            let began = Instant::now();
            (0..calls).try_for_each(|_| executable.submit(&self.context, &self.queue, call))?;
            self.queue.finish()?;
            Ok(began.elapsed().as_secs_f64())
        })
    }
}
