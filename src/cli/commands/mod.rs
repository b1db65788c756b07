//! The `gemm-tune` command. Results go to standard output, and all else to standard error.

mod baseline;
mod bench;
mod contribute;
mod corpus;
mod db;
mod default_shapes;
mod destination;
mod devices;
mod diagnose;
mod export;
mod inspect;
mod kernel;
mod manual;
mod output;
mod problems;
mod report;
mod select;
mod sweep;
mod target;

use std::ffi::OsString;
use std::time::Instant;

use clap::{Parser, Subcommand};

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::Device;
use crate::store::kernels;

const ENVIRONMENT: &str = "\
Environment variables, which the libraries read too:
  GEMM_TUNE_DEVICE     The index of the device for every call
  GEMM_TUNE_DB         The tuning database
  GEMM_TUNE_CACHE      The folder of compiled kernels
  GEMM_TUNE_KERNELS    The folder of users' kernels
  GEMM_TUNE_PRECISION  The arithmetic for f32 and f64: ieee, split or tf32
  GEMM_TUNE_LOG        The messages on standard error: error, warn, info or debug

For `inspect` and `corpus --ir`, GEMM_TUNE_CLANG names the clang to use.";

/// Tunes OpenCL matrix multiplication for your device, and keeps the winners for the gemm_tune library.
#[derive(Parser)]
#[command(name = "gemm-tune", version, after_long_help = ENVIRONMENT)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the OpenCL devices, best first
    Devices(devices::Args),
    /// Measure kernels on a device, and store the winners
    Sweep(sweep::Args),
    /// Show the kernel that a call would use, and why
    Select(select::Args),
    /// Time the library's call, alone or against other libraries
    Bench(bench::Args),
    /// Write an HTML page of the stored results, and its charts as PNG files
    Report(report::Args),
    /// Write the chosen kernels as source for OpenCL, CUDA, HIP or WGSL, with a manifest
    Export(export::Args),
    /// Show a kernel's source, assembly and instruction counts, or compare two configs
    Inspect(inspect::Args),
    /// Print small random kernels, with their definitions and gradients, as JSON lines
    Corpus(corpus::Args),
    /// Check the installation, or explain where a call's time goes
    Diagnose(diagnose::Args),
    /// Check, tune and time a device, and write one file to send to the project
    Contribute(contribute::Args),
    /// Check, add or generate a kernel of your own, written in OpenCL C
    #[command(subcommand)]
    Kernel(kernel::Command),
    /// Show, export, import, prune or check the tuning database
    #[command(subcommand)]
    Db(db::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    Man {
        /// The folder, such as ~/.local/share/man/man1
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
    /// Run trials for a sweep, which starts this process itself
    #[command(hide = true)]
    Worker { device: usize },
}

impl Command {
    /// A worker is given them by its parent, `kernel` reads those that it needs, and a contribution leaves them out.
    fn knows_users_kernels(&self) -> bool {
        !matches!(self, Self::Worker { .. } | Self::Kernel(_) | Self::Contribute(_) | Self::Completions { .. })
    }

    /// Finds the wrong flags that clap cannot, before any work starts.
    fn check_flags(&self) -> Result<()> {
        match self {
            Self::Bench(args) => bench::check_flags(args),
            Self::Inspect(args) => inspect::check_flags(args),
            Self::Kernel(command) => command.check_flags(),
            Self::Sweep(sweep::Args { problems, .. })
            | Self::Select(select::Args { problems, .. })
            | Self::Export(export::Args { problems, .. })
            | Self::Diagnose(diagnose::Args { problems, .. }) => problems.check_flags(),
            _ => Ok(()),
        }
    }
}

/// Runs the command line. It must be called before the process starts a thread.
///
/// If the running program is an interpreter such as Python, `launcher` is the command line that starts this command.
pub fn run(launcher: Option<Vec<OsString>>, arguments: impl IntoIterator<Item = OsString>) -> Outcome {
    let (start, launcher) = (Instant::now(), || Launcher::new(launcher));
    let command = Cli::parse_from(["gemm-tune".into()].into_iter().chain(arguments)).command;
    let print_error = |error: &Error| output::note(format!("error: {error}"));
    if command.check_flags().inspect_err(print_error).is_err() {
        return Outcome::WrongFlag;
    }
    if command.knows_users_kernels() {
        kernels::load();
    }
    let result = match command {
        Command::Devices(args) => devices::run(&args),
        Command::Sweep(args) => launcher().and_then(|launcher| sweep::run(&args, start, &launcher)),
        Command::Select(args) => select::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Corpus(args) => corpus::run(&args),
        Command::Diagnose(args) => launcher().and_then(|launcher| diagnose::run(&args, &launcher)),
        Command::Contribute(args) => launcher().and_then(|launcher| contribute::run(&args, &launcher)),
        Command::Kernel(command) => launcher().and_then(|launcher| kernel::run(&command, &launcher)),
        Command::Db(command) => db::run(command),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { out } => manual::pages(out.as_deref()),
        Command::Worker { device } => crate::tune::serve(device, Op::plan),
    };
    match result.inspect_err(print_error) {
        Ok(()) => Outcome::Done,
        Err(Error::Invalid { .. }) => Outcome::InvalidInput,
        Err(_) => Outcome::Failed,
    }
}

/// How the command ended.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    /// With no error.
    Done,
    /// A flag was wrong.
    WrongFlag,
    /// A shape, a config or a setting could not be read.
    InvalidInput,
    /// With any other error.
    Failed,
}

impl Outcome {
    /// The exit status. That of a wrong flag is clap's.
    pub fn status(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::InvalidInput | Self::Failed => 1,
            Self::WrongFlag => 2,
        }
    }
}

/// The program and the arguments that start this command again, such as for a worker process.
pub struct Launcher(Vec<OsString>);

impl Launcher {
    fn new(command_line: Option<Vec<OsString>>) -> Result<Self> {
        let lost = |cause| Error::Environment(format!("cannot find this program: {cause}"));
        match command_line.filter(|line| !line.is_empty()) {
            Some(line) => Ok(Self(line)),
            None => Ok(Self(vec![std::env::current_exe().map_err(lost)?.into()])),
        }
    }

    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    fn worker(&self, device: &Device) -> std::process::Command {
        let mut command = self.command();
        command.args(["worker", &device.index().to_string()]);
        command
    }
}
