//! `gemm-tune sweep`

mod job;
mod progress;
mod results;

use std::thread;
use std::time::{Duration, Instant};

use clap::builder::RangedU64ValueParser;
use indicatif::MultiProgress;
use job::{Job, Results, Shift};
use progress::Display;

use super::launcher::Launcher;
use super::output::{note, print, print_json};
use super::problems::Problems;
use super::target::{Database, Target};
use crate::cli::format::count;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::{self, Device};
use crate::store::db::Run;
use crate::tune::{DATA_SETS, MORE_TIME, Options, Shard, Standing, Strategy, shifts};

const MAX_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

const HOW_TO_RESUME: &str = "The trials that were stored are kept: mend that, and run the same command again";

#[derive(clap::Args)]
pub struct Args {
    /// The device's index in `gemm-tune devices`, or all [default: GEMM_TUNE_DEVICE, or 0]
    #[arg(long, value_name = "INDEX|all", value_parser = parse_devices)]
    device: Option<Devices>,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    problems: Problems,
    /// Tune only part I of N of the problems. I counts from 0 to N-1, or from 1 to N
    #[arg(long, value_name = "I/N", conflicts_with = "wanted")]
    shard: Option<Shard>,
    /// The time for the whole command, such as 45s or 10m. The same command again goes on where it stopped
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = parse_budget)]
    budget: Duration,
    /// End each problem's search after this many configs, even if the budget has time left
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_configs: Option<usize>,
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Devices {
    One(usize),
    All,
}

fn parse_devices(text: &str) -> Result<Devices, &'static str> {
    if text == "all" { Ok(Devices::All) } else { text.parse().map(Devices::One).or(Err("it must be an index, or all")) }
}

fn parse_budget(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds: f64| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(budget) if !budget.is_zero() && budget <= MAX_BUDGET => Ok(budget),
        _ => Err("it must be a time above 0 and up to a week, such as 90s or 5m".to_owned()),
    }
}

pub fn run(args: &Args, start: Instant, launcher: &Launcher) -> Result<()> {
    let (shifts, mut done) = (plan(args)?, Vec::new());
    let &Args { budget, max_configs, warmup, samples, strategy, .. } = args;
    let (strategy, presets) = (Some(strategy), !args.problems.are_a_workload());
    let mut options = Options { start, budget, max_configs, warmup, samples, strategy, presets, advice: MORE_TIME };
    let total = shifts.len() as u32;
    for (left, mut jobs) in (1..=total).rev().zip(shifts) {
        // What a shift leaves goes to those after it, and one that runs over takes at most half of another's time.
        let unspent = budget.saturating_sub(options.start - start);
        options.budget = (unspent / left).max(budget / total / 2);
        let results = work(args, &mut jobs, launcher, options)?;
        done.extend(jobs.into_iter().zip(results));
        options.start = Instant::now();
    }
    conclude(args, &done)
}

/// The jobs, shift by shift. The database has taken a run for each, so it will take their results.
fn plan(args: &Args) -> Result<Vec<Vec<Job>>> {
    let target = |device: Option<usize>| Target { device, database: args.database.clone() };
    let devices: Vec<&Device> = match args.device {
        Some(Devices::All) => runtime::devices()?.iter().collect(),
        Some(Devices::One(index)) => vec![runtime::device(index)?],
        None => vec![target(None).device()?],
    };
    let (list, copies, shard) =
        (args.problems.read()?, DATA_SETS + u32::from(args.cold), args.shard.unwrap_or(Shard::WHOLE));
    let lists: Vec<_> =
        devices.iter().map(|device| list.on(&target(Some(device.index())), Some(device), copies, shard)).collect();
    if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let mut planned = Vec::new();
    for shift in shifts(&devices.iter().map(|device| device.description()).collect::<Vec<_>>()) {
        let mut jobs = Vec::new();
        for (position, part) in shift {
            let device = devices[position];
            let skip = |error: &Error| note(format!("Skipping {}: {error}", device.name()));
            let problems = part.of(lists[position].clone().inspect_err(skip).unwrap_or_default());
            // Even a shard with nothing to do leaves a file, for the job that imports them all.
            if !problems.is_empty() || args.shard.is_some() {
                let run = Run::begin(&args.database.path()?, device.description(), args.cold)?;
                jobs.extend((!problems.is_empty()).then_some(Job { device, problems, run }));
            }
        }
        planned.extend((!jobs.is_empty()).then_some(jobs));
    }
    if let Some(shard) = args.shard {
        let problems: usize = planned.iter().flatten().map(|job| job.problems.len()).sum();
        note(format!("Shard {shard} has {}", count(problems, "problem")));
    }
    Ok(planned)
}

/// Runs one shift's jobs side by side.
fn work(args: &Args, jobs: &mut [Job], launcher: &Launcher, options: Options) -> Result<Vec<Results>> {
    let (shift, bars) = (
        &Shift { launcher, options, cold: args.cold, are_wanted: args.problems.are_wanted(), size: jobs.len() },
        &MultiProgress::new(),
    );
    let budget = humantime::format_duration(Duration::from_millis(options.budget.as_millis() as u64 / 100 * 100));
    jobs.iter()
        .for_each(|job| note(format!("Tuning {} for {budget}, into {}", job.device.name(), job.run.path().display())));
    thread::scope(|scope| {
        let start = |job: &mut Job| {
            let prefix = if shift.size > 1 { format!("device {}: ", job.device.index()) } else { String::new() };
            job.work(shift, &Display::new(bars, options.budget, prefix))
        };
        let threads: Vec<_> =
            jobs.iter_mut().map(|job| thread::Builder::new().spawn_scoped(scope, move || start(job))).collect();
        let lost = || Error::Environment("cannot run a thread for a device".to_owned());
        threads.into_iter().map(|thread| thread.ok().and_then(|thread| thread.join().ok()).ok_or_else(lost)).collect()
    })
}

/// Prints the winners, and fails if a problem that was tuned has none or the database gave out.
fn conclude(args: &Args, done: &[(Job, Results)]) -> Result<()> {
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (Job { device, problems, .. }, Results { standings: results, database_error }) in done {
        let name = format!("{} (device {})", device.name(), device.index());
        let tuned: Vec<(&Op, &Standing)> =
            results.iter().filter_map(|(at, result)| Some((&problems[*at].0, result.as_ref().ok()?))).collect();
        rows.extend(tuned.iter().map(|(op, standing)| results::row(device, op, standing)));
        if !args.json && !tuned.is_empty() {
            let heading = if done.len() > 1 { format!("\n{name}\n") } else { String::new() };
            let total = args.problems.are_a_workload().then(|| results::total(problems, &tuned)).flatten();
            print(heading + &results::tables(device, &tuned) + &total.unwrap_or_default())?;
        }
        let place = if done.len() > 1 { format!(" on {name}") } else { String::new() };
        let remaining = problems.len() - tuned.iter().filter(|(_, standing)| standing.is_searched).count();
        if args.problems.are_wanted() && remaining > 0 {
            let (verb, more) = (if remaining == 1 { "remains" } else { "remain" }, "or give it a longer --budget");
            note(format!(
                "{} {verb} wanted{place}. To go on, run the same command again, {more}.",
                count(remaining, "problem")
            ));
        }
        let mut failures = results.iter().filter_map(|(_, result)| result.as_ref().err());
        if let Some(error) = failures.find(|error| !error.is_the_databases_fault()) {
            errors.push(format!(
                "{} of {} problems got no winner{place}: {error}",
                results.len() - tuned.len(),
                results.len()
            ));
        }
        errors.extend(database_error.iter().map(|error| format!("{error}. {HOW_TO_RESUME}")));
    }
    if args.json {
        print_json(&rows)?;
    }
    if errors.is_empty() { Ok(()) } else { Err(Error::Environment(errors.join("\nerror: "))) }
}
