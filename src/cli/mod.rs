//! The `gemm-tune` command. Results go to standard output, and all else to standard error.

mod args;
mod bench;
mod devices;
mod output;
mod progress;
mod select;
mod standings;
mod sweep;

use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, Subcommand};

use crate::ops::Op;

/// Tunes OpenCL matrix multiplication for your device, and keeps the winners for the gemm_tune library.
#[derive(Parser)]
#[command(name = "gemm-tune", version)]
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
    /// Serve a sweep, which starts this itself
    #[command(hide = true)]
    Worker { device: usize },
}

/// Runs the command line. It must be called before the process starts a thread.
pub fn main() -> ExitCode {
    let start = Instant::now();
    let result = match Cli::parse().command {
        Command::Devices(args) => devices::run(&args),
        Command::Sweep(args) => sweep::run(&args, start),
        Command::Select(args) => select::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Worker { device } => crate::tune::serve(device, Op::plan),
    };
    result.map_or_else(
        |error| {
            output::note(format!("error: {error}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
