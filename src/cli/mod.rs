//! The `gemm-tune` command. Results go to standard output, and all else to standard error.

mod baseline;
mod bench;
mod db;
mod devices;
mod diagnose;
mod launcher;
mod output;
mod problems;
mod report;
mod select;
mod sweep;
mod target;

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
    /// Write a page of the stored results, and its charts as PNG files
    Report(report::Args),
    /// Check the installation, or explain where a call's time goes
    Diagnose(diagnose::Args),
    /// Show, export, import, prune or check the tuning database
    #[command(subcommand)]
    Db(db::Command),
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
        Command::Report(args) => report::run(&args),
        Command::Diagnose(args) => diagnose::run(&args),
        Command::Db(command) => db::run(&command),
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
