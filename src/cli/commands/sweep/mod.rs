//! `gemm-tune sweep`

mod job;
mod progress;
mod results;

use std::thread;
use std::time::{Duration, Instant};

use clap::builder::RangedU64ValueParser;
use indicatif::MultiProgress;
use job::{Group, Job, Results};
use progress::Display;

use super::Launcher;
use super::output::{note, print, print_json};
use super::problems::Problems;
use super::target::{Database, Target};
use crate::cli::format::count;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::{self, Device};
use crate::store::db::Run;
use crate::tune::{DATA_SETS, MORE_TIME, Options, Shard, Strategy, TuningResult, concurrent_groups};

const MAX_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

const HOW_TO_RESUME: &str = "The trials that were stored are kept: fix the error, and run the same command again";

#[derive(clap::Args)]
pub struct Args {
    /// The device's index in `gemm-tune devices`, or all [default: GEMM_TUNE_DEVICE, or 0]
    #[arg(long, value_name = "INDEX|all", value_parser = parse_devices)]
    device: Option<Devices>,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    pub problems: Problems,
    /// Tune only part I of N of the problems. I counts from 0 to N-1, or from 1 to N
    #[arg(long, value_name = "I/N", conflicts_with = "wanted")]
    shard: Option<Shard>,
    /// The time for the whole command, such as 45s or 10m. Run the same command again to resume
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = parse_budget)]
    budget: Duration,
    /// End each problem's search after this many configs, even if the budget has time left
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_configs: Option<usize>,
    /// The minimum number of calls to a kernel before it is timed
    #[arg(long, value_name = "N", default_value_t = Options::WARMUP)]
    warmup: u32,
    /// The number of samples of each kernel in the final round, as far as the budget allows
    #[arg(long, value_name = "N", default_value_t = Options::SAMPLES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: u32,
    /// The search strategy, which takes over after the defaults and the winners of similar problems are tried
    #[arg(long, value_enum, default_value_t)]
    strategy: Strategy,
    /// Time with cold caches, as when a model streams its weights during decoding. --wanted implies it for
    /// quantized weights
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

pub fn parse_budget(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds: f64| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(budget) if !budget.is_zero() && budget <= MAX_BUDGET => Ok(budget),
        _ => Err("it must be a time above 0 and up to a week, such as 90s or 5m".to_owned()),
    }
}

pub fn run(args: &Args, start: Instant, launcher: &Launcher) -> Result<()> {
    let (groups, mut done) = (plan(args)?, Vec::new());
    let &Args { budget, max_configs, warmup, samples, strategy, .. } = args;
    let (strategy, presets) = (Some(strategy), !args.problems.are_a_workload());
    let mut options =
        Options { start, budget, max_configs, warmup, samples, strategy, presets, unproven: true, advice: MORE_TIME };
    let total = groups.len() as u32;
    for (left, mut jobs) in (1..=total).rev().zip(groups) {
        // Unused time goes to the later groups. A group that overruns costs each of them at most half of its share.
        let unspent = budget.saturating_sub(options.start - start);
        options.budget = (unspent / left).max(budget / total / 2);
        let results = work(args, &mut jobs, launcher, options)?;
        done.extend(jobs.into_iter().zip(results));
        options.start = Instant::now();
    }
    conclude(args, &done)
}

/// The jobs, in groups that run one after another. Each begins its run here, which shows that the database is writable.
fn plan(args: &Args) -> Result<Vec<Vec<Job>>> {
    let target = |device: Option<usize>| Target { device, database: args.database.clone() };
    let devices: Vec<&Device> = match args.device {
        Some(Devices::All) => runtime::devices()?.iter().filter(|device| is_first_listing(device)).collect(),
        Some(Devices::One(index)) => vec![runtime::device(index)?],
        None => vec![target(None).device()?],
    };
    let (list, shard) = (args.problems.read()?.with_all_classes(), args.shard.unwrap_or(Shard::WHOLE));
    let copies = DATA_SETS + u32::from(args.cold);
    let lists: Vec<_> =
        devices.iter().map(|device| list.on(&target(Some(device.index())), Some(device), copies, shard)).collect();
    if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let mut planned = Vec::new();
    for group in concurrent_groups(&devices.iter().map(|device| device.description()).collect::<Vec<_>>()) {
        let mut jobs = Vec::new();
        for (position, part) in group {
            let device = devices[position];
            let skip = |error: &Error| note(format!("Skipping {}: {error}", device.name()));
            let problems = part.of(lists[position].clone().inspect_err(skip).unwrap_or_default());
            // Even a shard with nothing to do leaves a file, for the job that imports them all.
            if !problems.is_empty() || args.shard.is_some() {
                let cold = args.cold || (args.problems.wanted && streams_weights(&problems, device));
                let run = Run::begin(&args.database.path()?, device.description(), cold)?;
                jobs.extend((!problems.is_empty()).then_some(Job { device, problems, run, cold }));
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

/// A card that two platforms list is swept under the better one. Two sweeps at once would spoil each other's times.
fn is_first_listing(device: &Device) -> bool {
    let (index, first) = (device.index(), device.first_listing().index());
    if first != index {
        note(format!("Skipping device {index}, which is the same card as device {first}. --device {index} tunes it"));
    }
    first == index
}

/// Whether a program's problems have quantized weights, which never stay in a cache, and can all be timed cold.
fn streams_weights(problems: &[(Op, u64)], device: &Device) -> bool {
    problems.iter().any(|(op, _)| op.b_dtype().block_format().is_some())
        && problems.iter().all(|(op, _)| op.check_fits(device.description(), DATA_SETS + 1).is_ok())
}

/// Runs one group's jobs in parallel.
fn work(args: &Args, jobs: &mut [Job], launcher: &Launcher, options: Options) -> Result<Vec<Results>> {
    let group = &Group { launcher, options, are_wanted: args.problems.wanted, size: jobs.len() };
    let bars = &MultiProgress::new();
    let budget = humantime::format_duration(Duration::from_millis(options.budget.as_millis() as u64 / 100 * 100));
    jobs.iter()
        .for_each(|job| note(format!("Tuning {} for {budget}, into {}", job.device.name(), job.run.path().display())));
    thread::scope(|scope| {
        let start = |job: &mut Job| {
            let prefix = if group.size > 1 { format!("device {}: ", job.device.index()) } else { String::new() };
            job.work(group, &Display::new(bars, options.budget, prefix))
        };
        let threads: Vec<_> =
            jobs.iter_mut().map(|job| thread::Builder::new().spawn_scoped(scope, move || start(job))).collect();
        let lost = || Error::Environment("cannot run a thread for a device".to_owned());
        threads.into_iter().map(|thread| thread.ok().and_then(|thread| thread.join().ok()).ok_or_else(lost)).collect()
    })
}

/// Prints the winners, and fails if a problem that was tuned has none or the database failed.
fn conclude(args: &Args, done: &[(Job, Results)]) -> Result<()> {
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (Job { device, problems, .. }, Results { outcomes, database_error }) in done {
        let name = format!("{} (device {})", device.name(), device.index());
        let tuned: Vec<(&Op, &TuningResult)> =
            outcomes.iter().filter_map(|(at, result)| Some((&problems[*at].0, result.as_ref().ok()?))).collect();
        rows.extend(tuned.iter().map(|(op, outcome)| results::row(device, op, outcome)));
        if !args.json && !tuned.is_empty() {
            let heading = if done.len() > 1 { format!("\n{name}\n") } else { String::new() };
            let total = args.problems.are_a_workload().then(|| results::total(problems, &tuned)).flatten();
            print(heading + &results::tables(device, &tuned) + &total.unwrap_or_default())?;
        }
        let place = if done.len() > 1 { format!(" on {name}") } else { String::new() };
        let remaining = problems.len() - tuned.iter().filter(|(_, outcome)| outcome.is_searched).count();
        if args.problems.wanted && remaining > 0 {
            let (left, verb) = (count(remaining, "problem"), if remaining == 1 { "remains" } else { "remain" });
            let advice = "To go on, run the same command again, or give it a longer --budget";
            note(format!("{left} {verb} wanted{place}. {advice}."));
        }
        let mut failures = outcomes.iter().filter_map(|(_, result)| result.as_ref().err());
        if let Some(error) = failures.find(|error| !error.is_the_databases_fault()) {
            let (all, failed) = (outcomes.len(), outcomes.len() - tuned.len());
            errors.push(format!("{failed} of {all} problems got no winner{place}: {error}"));
        }
        errors.extend(database_error.iter().map(|error| format!("{error}. {HOW_TO_RESUME}")));
    }
    if args.json {
        print_json(&rows)?;
    }
    if errors.is_empty() { Ok(()) } else { Err(Error::Environment(errors.join("\nerror: "))) }
}
