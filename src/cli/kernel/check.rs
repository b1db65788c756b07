//! Checks a user's kernel in worker processes, tunes it briefly, and times it beside the built-in winner.

use std::fmt;
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cli::format::{count, gflops, times};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::user::{self, UserKernel};
use crate::store::db::{Failure, Fault};
use crate::store::select::Selector;
use crate::tune::{Bench, DeviceLock, Effort, Search, Strategy, Workers};
use crate::types::stats::median;
use crate::types::{Config, Description};

/// The rounds in which the kernel and the winner take turns.
const ROUNDS: usize = 3;

/// The time for our own steps, such as building the winner and making test data.
const OWN_LIMIT: Duration = Duration::from_secs(300);

/// All the small problems together may take as long as this many single steps.
const TIMEOUTS_FOR_TESTS: u32 = 10;

/// The lines that are kept of a compiler's log.
const LOG_LINES: usize = 30;

/// The verdict on one file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub name: Option<String>,
    pub passed: bool,
    /// The small problems that it got right.
    pub tests: usize,
    pub fault: Option<Finding>,
    pub speeds: Vec<Speed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    /// `header`, `unfit`, `reply` or a trial's [`Fault`].
    pub kind: String,
    pub problem: Option<String>,
    pub config: Option<String>,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Speed {
    pub problem: String,
    /// The fastest of the `configs` that were timed.
    pub config: String,
    pub configs: usize,
    pub seconds: f64,
    pub gflops: f64,
    /// The built-in config that a call would use.
    pub winner: String,
    pub winner_gflops: f64,
}

impl Report {
    /// The verdict on a text that never ran.
    pub fn refusal(kind: &str, detail: impl ToString) -> Self {
        let fault = Finding { kind: kind.to_owned(), problem: None, config: None, detail: detail.to_string() };
        Self { fault: Some(fault), ..Self::default() }
    }

    pub fn seconds(&self) -> f64 {
        self.speeds.iter().map(|speed| speed.seconds).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Finding { kind, problem, config, detail }) = &self.fault {
            let Some((problem, config)) = problem.as_ref().zip(config.as_ref()) else { return f.write_str(detail) };
            return write!(f, "{config} failed on {problem} ({kind}): {detail}");
        }
        write!(f, "{} passed on {}", self.name.as_deref().unwrap_or_default(), count(self.tests, "test problem"))?;
        for Speed { problem, config, configs, gflops: own, winner, winner_gflops: other, .. } in &self.speeds {
            let (ratio, family) = (times(own / other), winner.split(':').next().unwrap_or_default());
            write!(f, "\n{problem}: {} GFLOPS, or {ratio} the {} of {family}", gflops(*own), gflops(*other))?;
            write!(f, "\n  with {config}, the best of {}", count(configs, "config"))?;
        }
        Ok(())
    }
}

/// Why a check ends early.
enum Stop {
    Fault(Finding),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Unfit { problem, config, cause } => Self::Fault(Finding {
                kind: "unfit".to_owned(),
                problem: Some(problem),
                config: Some(config),
                detail: cause,
            }),
            other => Self::Error(other),
        }
    }
}

fn fault(op: &Op, config: &Config, Failure { fault, detail }: Failure) -> Stop {
    let misdeclared =
        user::of(config).filter(|it| detail.contains(&format!("conflicting types for '{}'", it.operation)));
    let advice = misdeclared.map(|kernel| format!("It must be declared as {}", kernel.prototype()));
    let detail = Vec::from_iter(detail.lines().take(LOG_LINES).chain(advice.as_deref())).join("\n");
    let (problem, config) = (Some(op.to_string()), Some(config.to_string()));
    Stop::Fault(Finding { kind: fault.to_string(), problem, config, detail })
}

pub struct Checker<'a> {
    pub device: &'static Description,
    pub lock: DeviceLock,
    /// Starts a worker process on the device.
    pub worker: Box<dyn Fn() -> Command + Sync + 'a>,
    pub selector: Selector,
    /// The problems to time it on. If there are none, it gets one that suits it.
    pub problems: Vec<Op>,
    pub max_configs: usize,
    /// A step of the kernel's that takes longer has hung.
    pub timeout: Duration,
}

impl Checker<'_> {
    /// It calls `on_wait` if another process has the device.
    pub fn check(&self, text: &str, on_wait: fn()) -> Result<Report> {
        let kernel = match user::register(text) {
            Ok(kernel) => kernel,
            Err(error) => return Ok(Report::refusal("header", error)),
        };
        let _guard = self.lock.acquire(DeviceLock::TIMEOUT, on_wait)?;
        // A worker is given the users' kernels as it starts, so each kernel gets new ones.
        user::offer(&[kernel]);
        let workers = &mut Workers::new(self.device, false, &self.worker);
        let mut report = Report { name: Some(kernel.name().to_owned()), ..Report::default() };
        match self.fill(&mut report, kernel, workers) {
            Ok(()) => Ok(Report { passed: true, ..report }),
            Err(Stop::Fault(finding)) => Ok(Report { fault: Some(finding), speeds: Vec::new(), ..report }),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    fn fill(&self, report: &mut Report, kernel: &'static UserKernel, workers: &mut Workers<'_>) -> Result<(), Stop> {
        let default = kernel.default_config();
        report.tests = self.run_tests(kernel, &default, workers)?;
        let problems = match self.problems.is_empty() {
            true => Vec::from_iter(kernel.usual_problem(&default, self.device)),
            false => self.problems.clone(),
        };
        if problems.is_empty() {
            self.device.check_dtype(kernel.types[0])?;
            let largest = kernel.test_problems(&default, self.device).pop();
            largest.map(|op| op.plan(&default, self.device)).transpose()?;
            return Err(Error::Environment("no test problem fits the kernel. Name one with --shapes".into()).into());
        }
        for op in &problems {
            let (config, configs) = self.tune(kernel, op, workers)?;
            report.speeds.push(self.race(op, &config, configs, workers)?);
        }
        Ok(())
    }

    /// Runs the small problems that fit, from the smallest, and returns their number.
    fn run_tests(&self, kernel: &UserKernel, config: &Config, workers: &mut Workers<'_>) -> Result<usize, Stop> {
        let mut tests = kernel.test_problems(config, self.device);
        tests.retain(|op| op.fits(config, self.device) && op.check_fits(self.device, 2).is_ok());
        let end = Instant::now() + TIMEOUTS_FOR_TESTS * self.timeout;
        for op in &tests {
            let limit = self.timeout.min(end.saturating_duration_since(Instant::now()));
            workers.check(op, config, limit)?.map_err(|failure| fault(op, config, failure))?;
        }
        Ok(tests.len())
    }

    /// Checks and times each value of each knob, and then the search's proposals. Returns the fastest config, and how
    /// many were timed. One that is too slow, or too large for the device, is no fault as long as another runs.
    fn tune(&self, kernel: &'static UserKernel, op: &Op, workers: &mut Workers<'_>) -> Result<(Config, usize), Stop> {
        let fits = |config: &Config| op.fits(config, self.device);
        let (mut starts, mut tried) = (kernel.starting_configs().into_iter().filter(fits), Vec::new());
        let (families, mut first_refusal) = ([&kernel.family], None);
        let allowance = self.timeout.as_secs_f64() / 2.0;
        let effort = Effort { check: true, allowance, ..Effort::interleaved(self.device.kind) };
        while tried.len() < self.max_configs {
            let (similar_problems, other_devices) = (&[][..], &[][..]);
            let search =
                Search { families: &families, tried: &tried, similar_problems, other_devices, fits: &fits, seed: 0 };
            let Some(config) = starts.next().or_else(|| Strategy::Model.propose(&search).next()) else { break };
            workers.prepare(op, OWN_LIMIT)?;
            let seconds = match workers.measure(op, &config, &effort, self.timeout)? {
                Ok(measurement) => Some(median(&measurement.samples)),
                Err(failure @ Failure { fault: Fault::Slow | Fault::Launch, .. }) => {
                    first_refusal.get_or_insert(fault(op, &config, failure));
                    None
                }
                Err(failure) => {
                    // A small problem shows the fault better, if one has it.
                    self.run_tests(kernel, &config, workers)?;
                    return Err(fault(op, &config, failure));
                }
            };
            tried.push((config, seconds));
        }
        let timed = Vec::from_iter(tried.into_iter().filter_map(|(config, seconds)| Some((config, seconds?))));
        match (timed.iter().min_by(|one, other| one.1.total_cmp(&other.1)), first_refusal) {
            (Some((fastest, _)), _) => Ok((fastest.clone(), timed.len())),
            (None, Some(refusal)) => Err(refusal),
            (None, None) => Err(op
                .plan(&kernel.default_config(), self.device)
                .err()
                .unwrap_or_else(|| op.no_kernel_fits(self.device))
                .into()),
        }
    }

    fn race(&self, op: &Op, config: &Config, configs: usize, workers: &mut Workers<'_>) -> Result<Speed, Stop> {
        let mut ranked = self.selector.rank(op, self.device).map(|candidate| candidate.config);
        let winner = ranked.find(|config| user::of(config).is_none()).ok_or_else(|| op.no_kernel_fits(self.device))?;
        let (effort, mut own, mut other) = (Effort::interleaved(self.device.kind), Vec::new(), Vec::new());
        workers.prepare(op, OWN_LIMIT)?;
        for _ in 0..ROUNDS {
            let failed = |it: Failure| Error::Environment(format!("cannot time {winner} on {op}: {}", it.detail));
            other.extend(workers.measure(op, &winner, &effort, OWN_LIMIT)?.map_err(failed)?.samples);
            own.extend(
                workers.measure(op, config, &effort, self.timeout)?.map_err(|it| fault(op, config, it))?.samples,
            );
        }
        let seconds = median(&own);
        let [gflops, winner_gflops] = [seconds, median(&other)].map(|seconds| op.flops() / seconds / 1e9);
        let (problem, config, winner) = (op.to_string(), config.to_string(), winner.to_string());
        Ok(Speed { problem, config, configs, seconds, gflops, winner, winner_gflops })
    }
}
