//! Checks and times kernels on a device, in a worker process or in an engine that tunes on first use.

use std::time::Duration;

use super::sampling::sample_or_fail;
use super::{Bench, Effort, time_burst};
use crate::error::{Error, Result};
use crate::ops::{Data, Op, user};
use crate::runtime::verify::{self, RotatingOperands, TestOperands};
use crate::runtime::{Call, Context, Executable, Queue};
use crate::store::db::{Failure, Fault, Measurement, Outcome};
use crate::types::{Config, Description, Plan};

/// The sets of operands that a runner holds: small integers, and random numbers.
pub const DATA_SETS: u32 = 2;

/// The calls that check a candidate. They count towards its warm-up.
const CHECKS: u32 = 2;

/// A candidate must fit this many calls in its allowance: the checks, and one sample.
const MIN_CALLS: f64 = CHECKS as f64 + 1.0;

/// A user's kernel makes about this many times as many, because of the checks of its contract.
const CONTRACT_FACTOR: f64 = 3.0;

/// How a config becomes a plan: [`Op::plan`], except in tests that need faulty kernels.
pub type Planner = fn(&Op, &Config, &Description) -> Result<Plan>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Build { log } => Self::new(Fault::Build, log),
            Error::WrongResult { detail } => Self::new(Fault::Wrong, detail),
            refusal @ Error::SelfTest { .. } => Self::new(Fault::Build, refusal),
            failure @ Error::OpenCl { name: "CL_OUT_OF_RESOURCES", .. } => Self::new(
                Fault::Launch,
                format!("{failure}. That is also how a GPU reports a misaligned access, or one outside its buffers"),
            ),
            other => Self::new(Fault::Launch, other),
        }
    }
}

pub struct Runner<'a> {
    context: &'a Context,
    queue: Queue,
    planner: Planner,
    prepared: Option<Prepared>,
}

struct Prepared {
    op: Op,
    integers: TestOperands,
    random: TestOperands,
    /// Copies of the operands that are timed in place of `random`, if operands are to be in no cache.
    rotation: Option<RotatingOperands>,
}

impl<'a> Runner<'a> {
    pub fn new(context: &'a Context, planner: Planner) -> Result<Self> {
        Ok(Self { queue: Queue::new(context)?, context, planner, prepared: None })
    }

    pub fn clear(&mut self) {
        self.prepared = None;
    }

    /// Puts the test data of `op` on the device.
    pub fn prepare(&mut self, op: &Op, cold: bool) -> Result<()> {
        // The last problem's memory is freed before this one's is taken.
        self.clear();
        let fixture = |data: Data| {
            TestOperands::new(self.context, &self.queue, op, data).map(TestOperands::without_input_patterns)
        };
        let (integers, random) = (fixture(Data::Integers)?, fixture(Data::Random)?);
        let rotation = cold.then(|| RotatingOperands::new(self.context, &self.queue, op, &random)).transpose()?;
        self.prepared = Some(Prepared { op: op.clone(), integers, random, rotation });
        Ok(())
    }

    /// Builds a config, unless it is cached, and runs its smoke test.
    pub fn load(&self, op: &Op, config: &Config) -> Result<Executable> {
        verify::load_candidate(self.context, op, config, &(self.planner)(op, config, self.context.description())?)
    }

    /// Checks and times a config on the prepared problem.
    pub fn measure(&self, config: &Config, effort: &Effort) -> Outcome {
        let prepared = self.prepared.as_ref().ok_or_else(|| Failure::new(Fault::Launch, "no problem was prepared"))?;
        let executable = self.load(&prepared.op, config)?;
        let (mut effort, mut error) = (*effort, 0.0);
        if effort.check {
            let kernel = user::of(config);
            self.refuse_if_slow(prepared, config, effort.allowance / kernel.map_or(1.0, |_| CONTRACT_FACTOR))?;
            let run = |call: Call<'_>| executable.enqueue(self.context, &self.queue, call)?.wait();
            prepared.integers.check(&self.queue, run)?;
            error = prepared.random.check(&self.queue, run)?;
            if let Some(kernel) = kernel {
                verify::check_rerun(&self.queue, &prepared.random, run)?;
                verify::check_contract(self.context, &self.queue, &executable, &prepared.op, kernel)?;
            }
            effort.warmup_calls = effort.warmup_calls.saturating_sub(CHECKS);
        }
        let samples = sample_or_fail(&effort, |calls| self.burst(&executable, prepared, calls))?;
        Ok(Measurement { samples, error, resources: executable.resources(self.context) })
    }

    /// A running kernel cannot be stopped, so its time is first extrapolated from a small part of the problem.
    fn refuse_if_slow(&self, prepared: &Prepared, config: &Config, allowance: f64) -> Result<(), Failure> {
        let fits = |excerpt: &Op| excerpt.fits(config, self.context.description());
        let Some(excerpt) = prepared.op.excerpt().filter(fits) else { return Ok(()) };
        let executable = self.load(&excerpt, config)?;
        let estimate =
            || self.burst(&executable, prepared, 1).map(|seconds| seconds * prepared.op.flops() / excerpt.flops());
        // A first launch may include the end of the driver's compilation, so a slow estimate is repeated.
        if estimate()? * MIN_CALLS <= allowance {
            return Ok(());
        }
        match estimate()? {
            seconds if seconds * MIN_CALLS <= allowance => Ok(()),
            seconds => Err(Failure::new(Fault::Slow, format!("one call would take about {seconds:.2} s"))),
        }
    }

    fn burst(&self, executable: &Executable, prepared: &Prepared, calls: u32) -> Result<f64> {
        let submit = |call: Call<'_>| executable.submit(self.context, &self.queue, call);
        match &prepared.rotation {
            Some(rotation) => time_burst(calls, || rotation.call(submit), || self.queue.finish()),
            None => prepared.random.call(|call| time_burst(calls, || submit(call), || self.queue.finish())),
        }
    }
}

/// A [`Bench`] in the caller's own process, with its own queue and buffers. It cannot stop a build or a kernel, so it
/// ignores timeouts.
pub struct InProcess<'a>(Runner<'a>);

impl<'a> InProcess<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Runner::new(context, Op::plan).map(Self)
    }
}

impl Bench for InProcess<'_> {
    fn width(&self) -> usize {
        1
    }

    fn prepare(&mut self, op: &Op, _: Duration) -> Result<()> {
        let is_prepared = self.0.prepared.as_ref().is_some_and(|prepared| prepared.op == *op);
        if is_prepared { Ok(()) } else { self.0.prepare(op, false) }
    }

    fn build(&mut self, op: &Op, configs: &[Config], _: Duration) -> Result<Vec<Result<(), Failure>>> {
        Ok(configs.iter().map(|config| self.0.load(op, config).map(drop).map_err(Failure::from)).collect())
    }

    fn measure(&mut self, _: &Op, config: &Config, effort: &Effort, _: Duration) -> Result<Outcome> {
        Ok(self.0.measure(config, effort))
    }
}
