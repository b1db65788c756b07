//! `gemm-tune kernel generate`

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Checks, add};
use crate::cli::commands::Launcher;
use crate::cli::commands::output::{note, note_waiting, print, print_json};
use crate::cli::commands::sweep::parse_budget;
use crate::cli::format::count;
use crate::cli::kernel::check::{Checker, Report};
use crate::cli::kernel::prompt::{Attempt, best, kernel_in, prompt};
use crate::cli::kernel::{template, writer};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::user::Operation;
use crate::os::digest::digest;
use crate::os::settings;
use crate::store::kernels::{self, failed};

#[derive(clap::Args)]
#[command(mut_arg("shapes", |shapes| shapes.help("The problems to write a kernel for, written as for `sweep`")))]
pub struct Args {
    /// A shell command that reads a prompt on standard input, and prints a reply with a kernel in it
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    with: String,
    /// The attempts to make, counting those of earlier runs for the same problems and device
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// No reply is waited for after this time. Run the same command again to resume
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_budget)]
    budget: Duration,
    /// The time for each reply
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_budget)]
    reply_timeout: Duration,
    #[command(flatten)]
    checks: Checks,
}

impl Args {
    pub fn check_flags(&self) -> Result<()> {
        if !self.checks.problems.are_given() {
            return Err(Error::invalid("--shapes", "", "name the problems that the kernel is for"));
        }
        self.checks.problems.check_flags()
    }
}

#[derive(Serialize)]
struct Row<'a> {
    round: usize,
    /// Whether this is the kernel that was added.
    best: bool,
    #[serde(flatten)]
    report: &'a Report,
}

/// The folder that keeps each round's prompt, reply, kernel and verdict.
struct Journal(PathBuf);

impl Journal {
    fn path(&self, round: usize, extension: &str) -> PathBuf {
        self.0.join(format!("{round:03}.{extension}"))
    }

    fn read(&self, round: usize, extension: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path(round, extension)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|cause| failed(&self.path(round, extension), cause)),
        }
    }

    fn write(&self, round: usize, extension: &str, text: &str) -> Result<()> {
        kernels::write(&self.path(round, extension), text)
    }

    /// The rounds that have their verdict. Those at the end in which the command failed do not count, since it may
    /// have been mended.
    fn attempts(&self) -> Result<Vec<Attempt>> {
        let mut attempts = Vec::new();
        while let Some(verdict) = self.read(attempts.len() + 1, "json")? {
            let round = attempts.len() + 1;
            let report = serde_json::from_str(&verdict).map_err(|cause| failed(&self.path(round, "json"), cause))?;
            attempts.push(Attempt { kernel: self.read(round, "cl")?, report });
        }
        while !attempts.is_empty() && !self.path(attempts.len(), "reply.txt").exists() {
            let verdict = self.path(attempts.len(), "json");
            fs::remove_file(&verdict).map_err(|cause| failed(&verdict, cause))?;
            attempts.pop();
        }
        Ok(attempts)
    }
}

pub fn run(args: &Args, launcher: &Launcher) -> Result<()> {
    let (began, checker) = (Instant::now(), args.checks.checker(launcher)?);
    let (problems, device) = (&checker.problems, checker.device);
    let covers_all = |operation: &Operation| !problems.is_empty() && problems.iter().all(|op| operation.covers(op));
    let operation = Operation::ALL.into_iter().find(covers_all);
    let operation = operation.ok_or_else(|| Error::Shape("the problems must be all gemm or all conv2d".to_owned()))?;
    problems.iter().try_for_each(|op| operation.check_admits(op, device))?;
    let mut texts = Vec::from_iter(problems.iter().map(Op::to_string));
    texts.sort();
    let name = format!("generated-{}", &digest(texts.iter().chain([&device.platform, &device.name]))[..8]);
    let journal = Journal(settings::kernels()?.join("attempts").join(&name));
    note(format!("Writing {name}. Its attempts are kept in {}", journal.0.display()));

    let mut attempts = journal.attempts()?;
    while attempts.len() < args.rounds.into() && began.elapsed() < args.budget {
        let (round, prompt) = (attempts.len() + 1, prompt(problems, device, &template(operation, &name), &attempts));
        journal.write(round, "prompt.txt", &prompt)?;
        // A reply may have cost money, so one that came just before an interruption is not asked for again.
        let limit = args.reply_timeout.min(args.budget.saturating_sub(began.elapsed()));
        let reply = journal
            .read(round, "reply.txt")?
            .map_or_else(|| writer::ask(&args.with, &prompt, limit), |it| Ok(Ok(it)))?;
        reply.iter().try_for_each(|reply| journal.write(round, "reply.txt", reply))?;
        let kernel = reply.and_then(|it| kernel_in(&it, &prompt, &name).ok_or("the reply holds no kernel".to_owned()));
        kernel.iter().try_for_each(|kernel| journal.write(round, "cl", kernel))?;
        let report = kernel
            .as_ref()
            .map_or_else(|cause| Ok(Report::refusal("reply", cause)), |it| checker.check(it, note_waiting))?;
        journal.write(round, "json", &serde_json::json!(report).to_string())?;
        note(format!("Round {round}: {report}"));
        attempts.push(Attempt { kernel: kernel.ok(), report });
    }
    conclude(args, &checker, &attempts)
}

/// Adds the best kernel. Its file may have been edited since its verdict, so it is checked once more.
fn conclude(args: &Args, checker: &Checker<'_>, attempts: &[Attempt]) -> Result<()> {
    let best = best(attempts);
    if args.checks.json {
        let is_best = |attempt: &Attempt| best.is_some_and(|best| std::ptr::eq(best, attempt));
        print_json(&Vec::from_iter((1..).zip(attempts).map(|(round, it)| Row {
            round,
            best: is_best(it),
            report: &it.report,
        })))?;
    }
    let Some(kernel) = best.and_then(|best| best.kernel.as_ref()) else {
        let attempts = count(attempts.len(), "attempt");
        return Err(Error::Environment(format!(
            "no kernel passed in {attempts}, so none was added. More --rounds go on"
        )));
    };
    let report = checker.check(kernel, note_waiting)?;
    if !report.passed {
        return Err(Error::Environment(format!("the best kernel failed a second check, and was not added: {report}")));
    }
    note(format!("Added as {}", add(kernel)?.display()));
    if args.checks.json { Ok(()) } else { print(report) }
}
