//! `gemm-tune inspect`

mod text;

use serde::Serialize;

use super::destination::Destination;
use super::output::{note, note_waiting, print, print_json};
use super::problems::{Problems, check_each};
use crate::cli::inspect::{Assembly, Compiler, Counts, Listing};
use crate::error::{Error, Result};
use crate::export::{Chooser, Program, Target};
use crate::ops::{Data, Op};
use crate::runtime::verify::{TestOperands, load};
use crate::runtime::{Context, Device, Executable, Queue};
use crate::store::select::Candidate;
use crate::tune::{DeviceLock, time_burst, time_interleaved};
use crate::types::stats::{median, median_interval};

/// The m = n = k of the GEMM that is shown when no problem is given.
const DEFAULT_SIZE: usize = 1024;
const ROUNDS: usize = 9;

const NO_OUTPUT: &str = "There is no compiler's output to show or count";

#[derive(clap::Args)]
#[command(mut_arg("shapes", |arg| arg.help("The problems, as for `gemm-tune sweep` [default: 1024]")))]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    problems: Problems,
    /// A config, a preset or `winner`. Give it twice to compare two [default: winner]
    #[arg(long)]
    config: Vec<String>,
    /// The language: opencl, cuda or hip. Only OpenCL is timed
    #[arg(long, default_value = "opencl")]
    target: Target,
    /// What to show [default: all; for two configs without --json, the diff replaces source and output]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    show: Vec<Part>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Source,
    Output,
    Diff,
    Counts,
    Times,
}

impl Args {
    fn shows(&self, part: Part) -> bool {
        let is_replaced = matches!(part, Part::Source | Part::Output) && self.config.len() == 2 && !self.json;
        self.show.contains(&part) || (self.show.is_empty() && !is_replaced)
    }

    /// A part that is unavailable is left out with a note. It is an error only if `--show` names the parts.
    fn if_possible<T>(&self, part: Result<T>, consequence: &str) -> Result<Option<T>> {
        match part {
            Err(error) if self.show.is_empty() => {
                note(format!("{consequence}: {error}"));
                Ok(None)
            }
            part => part.map(Some),
        }
    }
}

/// One config on one problem. What is not shown is `None`.
#[derive(Serialize)]
struct Row {
    problem: String,
    config: String,
    /// Where the config came from, as `select` gives it.
    source: String,
    reason: String,
    lines: usize,
    scratch_bytes: usize,
    compiler: Option<String>,
    assembly: Option<Assembly>,
    launches: Vec<Launch>,
    #[serde(flatten)]
    time: Option<Time>,
    /// The kernel's text.
    code: Option<String>,
    output: Option<String>,
    /// The changes from the source of the problem's first config.
    diff: Option<String>,
}

#[derive(Serialize)]
struct Launch {
    kernel: &'static str,
    groups: usize,
    group_size: usize,
    #[serde(flatten)]
    counts: Option<Counts>,
}

pub fn check_flags(args: &Args) -> Result<()> {
    if args.target == Target::Wgsl {
        return Err(Error::invalid("--target", "wgsl", "it has no compiler to inspect. `gemm-tune export` writes it"));
    }
    if args.config.len() > 2 {
        return Err(Error::invalid("--config", &args.config[2], "at most two can be compared"));
    }
    if args.config.len() < 2 && args.show.contains(&Part::Diff) {
        return Err(Error::invalid("--show", "diff", "it needs --config twice"));
    }
    args.problems.check_flags()
}

pub fn run(args: &Args) -> Result<()> {
    // SAFETY: no driver has been loaded yet, so this is still the only thread. With its cache, NVIDIA's driver would
    // report the registers of a kernel only the first time.
    unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    let chooser = args.destination.exporter(args.target)?.chooser()?.with_every_opencl_family();
    let present = args.destination.present(args.target)?.filter(|device| *device.description() == chooser.device);
    let compiler = match args.shows(Part::Output) || args.shows(Part::Counts) {
        true => args.if_possible(Compiler::new(args.target, &chooser.device, present), NO_OUTPUT)?,
        false => None,
    };
    let inspector = Inspector { args, chooser, compiler, present };
    let problems = match args.problems.are_given() {
        true => args.destination.problems(&args.problems, args.target)?,
        false => vec![args.problems.square(DEFAULT_SIZE)?],
    };
    let choices: Vec<_> = problems.iter().map(|op| inspector.choices(op)).collect();
    check_each(choices.iter().map(|choices| choices.clone().map(drop)), !args.problems.are_a_workload())?;
    let mut all = Vec::new();
    for (op, choices) in problems.iter().zip(&choices).filter_map(|(op, choices)| Some((op, choices.as_ref().ok()?))) {
        let rows = inspector.rows(op, choices)?;
        if args.json { all.extend(rows) } else { print(text::report(&rows, args.shows(Part::Counts)))? }
    }
    if args.json { print_json(&all) } else { Ok(()) }
}

struct Inspector<'a> {
    args: &'a Args,
    chooser: Chooser,
    compiler: Option<Compiler>,
    /// The device that plans are made for, if this machine has it.
    present: Option<&'static Device>,
}

impl Inspector<'_> {
    fn choices(&self, op: &Op) -> Result<Vec<Candidate>> {
        match &self.args.config[..] {
            [] => Ok(vec![self.chooser.choose(op)?]),
            configs => configs.iter().map(|config| self.chooser.pin(op, config)).collect(),
        }
    }

    fn rows(&self, op: &Op, choices: &[Candidate]) -> Result<Vec<Row>> {
        let mut rows = choices.iter().map(|choice| self.row(op, choice)).collect::<Result<Vec<Row>>>()?;
        if let [first, second] = &mut rows[..]
            && self.args.shows(Part::Diff)
        {
            let [old, new] = [&first.code, &second.code].map(|code| code.as_deref().unwrap_or_default());
            if old == new {
                note("A and B have the same source.");
            }
            second.diff = Some(similar::TextDiff::from_lines(old, new).unified_diff().header("A", "B").to_string());
        }
        for (row, time) in rows.iter_mut().zip(self.times(op, choices)?) {
            row.time = Some(time);
        }
        if !self.args.shows(Part::Source) {
            rows.iter_mut().for_each(|row| row.code = None);
        }
        Ok(rows)
    }

    fn row(&self, op: &Op, choice: &Candidate) -> Result<Row> {
        let (programs, plan) = (Program::all(self.args.target, op, choice), &choice.plan);
        let texts = Vec::from_iter(programs.iter().map(Program::text));
        let compile = |compiler: &Compiler| {
            programs
                .iter()
                .zip(&texts)
                .map(|(it, text)| compiler.compile(text, it.source.options, it.source.retargeted))
                .collect()
        };
        let listings: Option<Vec<Listing>> = match &self.compiler {
            Some(compiler) => self.args.if_possible(compile(compiler), NO_OUTPUT)?,
            None => None,
        };
        let launches = plan.launches.iter().map(|launch| {
            let (program, listing) = (&programs[launch.program], listings.as_ref().map(|all| &all[launch.program]));
            let mut counts = listing.and_then(|listing| listing.counts(&program.entry(launch.kernel)));
            counts.iter_mut().for_each(|counts| counts.local_bytes += program.dynamic_local_bytes(launch));
            Launch { kernel: launch.kernel, groups: launch.groups, group_size: launch.group_size, counts }
        });
        let (code, output) = (texts.concat(), |all: Vec<Listing>| all.into_iter().map(|it| it.text).collect());
        Ok(Row {
            problem: op.to_string(),
            config: choice.config.to_string(),
            source: choice.origin.to_string(),
            reason: choice.reason.clone(),
            lines: code.lines().count(),
            scratch_bytes: plan.scratch_bytes,
            compiler: self.compiler.as_ref().filter(|_| listings.is_some()).map(|compiler| compiler.name.clone()),
            assembly: listings.as_ref().map(|all| all[0].assembly),
            launches: launches.collect(),
            time: None,
            code: Some(code),
            output: listings.filter(|_| self.args.shows(Part::Output)).map(output),
            diff: None,
        })
    }

    fn times(&self, op: &Op, choices: &[Candidate]) -> Result<Vec<Time>> {
        if !self.args.shows(Part::Times) {
            return Ok(Vec::new());
        }
        let absent = || Error::Environment("only OpenCL on a device of this machine can be timed".to_owned());
        let device = self.present.filter(|_| self.args.target == Target::OpenCl).ok_or_else(absent);
        let device = device.and_then(|device| op.check_fits(device.description(), 1).map(|()| device));
        let device = self.args.if_possible(device, &format!("{op} is not timed"))?;
        device.map_or(Ok(Vec::new()), |device| time_configs(device, op, choices))
    }
}

#[derive(Serialize)]
struct Time {
    /// The median time of a call.
    seconds: f64,
    /// Its 95% confidence interval.
    seconds_interval: [f64; 2],
    gflops: f64,
}

/// Checks each config's result, and then times the configs interleaved, on the same inputs.
fn time_configs(device: &'static Device, op: &Op, choices: &[Candidate]) -> Result<Vec<Time>> {
    let (context, lock) = (Context::new(device, None)?, DeviceLock::new(device));
    let load = |choice: &Candidate| load(&context, op, &choice.config, &choice.plan);
    let (queue, executables) = (Queue::new(&context)?, choices.iter().map(load).collect::<Result<Vec<Executable>>>()?);
    let _guard = lock.acquire(DeviceLock::TIMEOUT, note_waiting)?;
    let fixture = TestOperands::new(&context, &queue, op, Data::Random)?;
    for executable in &executables {
        fixture.check(&queue, |call| executable.enqueue(&context, &queue, call)?.wait())?;
    }
    let samples = time_interleaved(device.kind(), choices.len(), ROUNDS, |index, calls| {
        fixture.call(|call| time_burst(calls, || executables[index].submit(&context, &queue, call), || queue.finish()))
    })?;
    let time = |samples: &Vec<f64>| {
        let seconds = median(samples);
        Time { seconds, seconds_interval: median_interval(samples), gflops: op.flops() / seconds / 1e9 }
    };
    Ok(samples.iter().map(time).collect())
}
