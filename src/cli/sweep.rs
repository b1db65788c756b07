//! `gemm-tune sweep`

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use super::args::{Problems, Target};
use super::output::{note, print, print_json};
use super::progress::Display;
use super::standings;
use crate::backend::Device;
use crate::db::Run;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::tune::{DATA_SETS, DeviceLock, Options, Progress, Standing, Strategy, Sweep, Workers};

const MAX_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

type Environment = Vec<(OsString, OsString)>;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// The time for the whole command, such as 45s or 10m. The same command again goes on where it stopped
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = parse_budget)]
    budget: Duration,
    /// The least calls of a kernel before it is timed
    #[arg(long, value_name = "N", default_value_t = Options::WARMUP)]
    warmup: u32,
    /// The samples of each kernel in the final round, as far as the budget allows
    #[arg(long, value_name = "N", default_value_t = Options::SAMPLES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: u32,
    /// What proposes configs, after the defaults and the winners of similar problems
    #[arg(long, value_enum, default_value_t)]
    strategy: Strategy,
    /// Time calls whose operands have left the caches, as a model's weights have when it decodes
    #[arg(long)]
    cold: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_budget(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds: f64| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(budget) if !budget.is_zero() && budget <= MAX_BUDGET => Ok(budget),
        _ => Err("it must be a time above 0 and up to a week, such as 90s or 5m".to_owned()),
    }
}

pub fn run(args: &Args, start: Instant) -> Result<()> {
    // Copied before OpenCL starts, because Khronos's loader cuts OCL_ICD_FILENAMES short in place as it reads it.
    let environment: Environment = std::env::vars_os().collect();
    let device = args.target.device()?;
    let problems = args.problems.list(&args.target, Some(device), DATA_SETS + u32::from(args.cold))?;
    if problems.is_empty() {
        return if args.json { print("[]") } else { Ok(()) };
    }
    let run = Run::begin(&args.target.database()?, device.description(), args.cold)?;
    let budget = humantime::format_duration(args.budget);
    note(format!("Tuning {} for {budget}, into {}", device.name(), run.path().display()));

    let (warmup, samples, presets) = (args.warmup, args.samples, !args.problems.are_a_workload());
    let options = Options { start, budget: args.budget, warmup, samples, strategy: Some(args.strategy), presets };
    let results = tune(device, &environment, &run, &problems, options, args.cold)?;
    let tuned: Vec<(&Op, &Standing)> =
        problems.iter().zip(&results).filter_map(|((op, _), result)| Some((op, result.as_ref().ok()?))).collect();
    if args.json {
        print_json(&tuned.iter().map(|(op, standing)| standings::row(op, standing)).collect::<Vec<_>>())?;
    } else if !tuned.is_empty() {
        print(standings::tables(&tuned))?;
    }
    match results.iter().find_map(|result| result.as_ref().err()) {
        Some(error) => Err(Error::Environment(format!(
            "{} of {} problems got no winner: {error}",
            problems.len() - tuned.len(),
            problems.len()
        ))),
        None => Ok(()),
    }
}

fn tune(
    device: &Device,
    environment: &Environment,
    run: &Run,
    problems: &[(Op, u64)],
    options: Options,
    cold: bool,
) -> Result<Vec<Result<Standing>>> {
    let program =
        std::env::current_exe().map_err(|cause| Error::Environment(format!("cannot find this program: {cause}")))?;
    let launcher = || {
        let mut command = Command::new(&program);
        command.args(["worker", &device.index().to_string()]).envs(environment.clone());
        command
    };
    let (display, lock) = (Display::new(options.budget), DeviceLock::new(device));
    let bench = &mut Workers::new(device.description(), cold, &launcher);
    let report = &|progress: Progress<'_>| display.show(progress);
    Sweep::new(device.description(), run, bench, &lock, options).reporting(report).tune(problems)
}
