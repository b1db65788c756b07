//! `gemm-tune kernel`

mod generate;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use serde::Serialize;

use super::Launcher;
use super::output::{note, note_waiting, print, print_json, table};
use super::problems::Problems;
use super::sweep::parse_budget;
use super::target::Target;
use crate::cli::kernel::check::{Checker, Report};
use crate::cli::kernel::{read_text, template};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::user::{self, Operation, UserKernel};
use crate::os::settings;
use crate::store::kernels::{self, failed};
use crate::store::select::Selector;
use crate::store::{db, shipped};
use crate::tune::{DATA_SETS, DeviceLock};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a correct, commented kernel to start from
    New {
        /// The name of its family
        name: String,
        /// What it computes
        #[arg(long, default_value = "gemm")]
        #[arg(value_parser = PossibleValuesParser::new(Operation::ALL.map(Operation::name)))]
        operation: String,
    },
    /// Test a kernel, tune it briefly, and time it beside the built-in winner
    Check(FileArgs),
    /// Check a kernel, and if it passes, let it compete in every sweep
    Add(FileArgs),
    /// List the kernels that have been added
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete the copy of a kernel that was added. Its results stay in the database, and are skipped
    Remove {
        /// The name of its family
        name: String,
    },
    /// Have a command of yours, such as a language model, write kernels, and add the fastest that passes
    Generate(generate::Args),
}

#[derive(clap::Args)]
pub struct FileArgs {
    /// The kernel, in OpenCL C
    file: PathBuf,
    #[command(flatten)]
    checks: Checks,
}

/// How a kernel is checked and timed.
#[derive(clap::Args)]
#[command(mut_arg("shapes", |shapes| shapes.help(SHAPES)))]
struct Checks {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// The configs to check and time on each problem
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_configs: usize,
    /// The time after which one build or test of the kernel counts as hung
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_budget)]
    timeout: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const SHAPES: &str = "The problems to time it on, written as for `sweep` [default: one that suits the kernel]";

impl Command {
    pub fn check_flags(&self) -> Result<()> {
        match self {
            Self::Check(args) | Self::Add(args) => args.checks.problems.check_flags(),
            Self::Generate(args) => args.check_flags(),
            _ => Ok(()),
        }
    }
}

pub fn run(command: &Command, launcher: &Launcher) -> Result<()> {
    match command {
        Command::New { name, operation } => {
            user::check_name(name).map_err(|cause| Error::invalid("name", name, cause))?;
            let operation = Operation::ALL.into_iter().find(|own| own.name() == operation).unwrap_or_default();
            print(template(operation, name).trim_end())
        }
        Command::Check(args) => check(args, launcher).map(drop),
        Command::Add(args) => {
            let path = add(&check(args, launcher)?)?;
            note(format!(
                "Added as {}. `gemm-tune sweep` now tries it, and calls use it where it wins",
                path.display()
            ));
            Ok(())
        }
        Command::List { json } => list(*json),
        Command::Remove { name } => kernels::remove(name).map(|path| note(format!("Removed {}", path.display()))),
        Command::Generate(args) => generate::run(args, launcher),
    }
}

/// Returns the text that has passed.
fn check(FileArgs { file, checks }: &FileArgs, launcher: &Launcher) -> Result<String> {
    let text = File::open(file).and_then(read_text).map_err(|cause| failed(file, cause))?;
    // A fault of the header shows even on a machine with no device.
    let report = match user::register(&text) {
        Ok(_) => checks.checker(launcher)?.check(&text, note_waiting)?,
        Err(error) => Report::refusal("header", error),
    };
    match (checks.json, report.passed) {
        (true, _) => print_json(&[&report])?,
        (false, true) => print(&report)?,
        (false, false) => {}
    }
    if report.passed { Ok(text) } else { Err(failed(file, report)) }
}

fn add(text: &str) -> Result<PathBuf> {
    kernels::add(user::register(text).map_err(|cause| Error::Environment(cause.to_string()))?)
}

impl Checks {
    fn checker<'a>(&self, launcher: &'a Launcher) -> Result<Checker<'a>> {
        let (Self { target, problems, .. }, device) = (self, self.target.device()?);
        let fits = |op: &Op| op.check_fits(device.description(), DATA_SETS + 1);
        let problems = if problems.are_given() { problems.passing(target, Some(device), fits)? } else { Vec::new() };
        let read =
            |path: &Path| db::stored_results(path, device.description()).map(|it| Selector::from_database(it, path));
        let stored = target.database.existing()?.as_deref().map(read).transpose()?.unwrap_or_default();
        note(format!("Checking on {}", device.name()));
        Ok(Checker {
            device: device.description(),
            lock: DeviceLock::new(device),
            worker: Box::new(move || launcher.worker(device)),
            selector: stored.with_shipped(shipped::winners_for(device.description())),
            problems,
            max_configs: self.max_configs,
            timeout: self.timeout,
        })
    }
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    operation: &'static str,
    types: Vec<String>,
    layouts: Vec<&'static str>,
    /// Its default config.
    config: String,
    file: String,
}

fn list(json: bool) -> Result<()> {
    let folder = settings::kernels()?;
    kernels::load();
    let row = |kernel: &'static UserKernel| Row {
        name: kernel.name(),
        operation: kernel.operation.name(),
        types: kernel.types.iter().map(ToString::to_string).collect(),
        layouts: kernel.layouts.clone(),
        config: kernel.default_config().to_string(),
        file: kernels::file(&folder, kernel.name()).display().to_string(),
    };
    let rows = Vec::from_iter(user::offered().map(row));
    if json {
        return print_json(&rows);
    }
    if rows.is_empty() {
        note(format!("There is no kernel in {}. `gemm-tune kernel add FILE` adds one.", folder.display()));
        return Ok(());
    }
    let cells =
        |row: Row| vec![row.name.into(), row.operation.into(), row.types.join(" "), row.layouts.join(" "), row.file];
    print(table(&["name", "operation", "types", "layouts", "file"], rows.into_iter().map(cells)))
}
