//! `gemm-tune contribute`: checks, tunes and times a device, and writes one file for its owner to send us.
//!
//! It works in a database of its own, so the file holds nothing of what the owner's programs have run. Each step runs
//! in other processes, so a driver that crashes costs only that step.

mod checks;
mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Launcher;
use super::output::{note, print};
use super::sweep::parse_budget;
use super::target::Target;
use crate::cli::bench::ClBlast;
use crate::cli::format::count;
use crate::error::{Error, Result};
use crate::runtime::Device;
use crate::store::db::Import;
use crate::types::Dtype;

/// What is tuned after the default shapes: the types of matrix cores, and a language model's GEMV.
const OTHER_TYPES: &str = "2048:nt dtype=f16,2048:nt dtype=bf16,2048:nt dtype=i8,1x4096x4096:nt b=q4_k";

/// The sides of the squares that are timed. CLBlast does not cut its launches, so a slow device gets only a few.
const SQUARES: [u32; 5] = [256, 512, 1024, 2048, 4096];
const LONGEST_CALL: f64 = 0.25;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "gemm-tune-device.jsonl")]
    out: PathBuf,
    /// The time for tuning. The checks and the benchmark take a few minutes more
    #[arg(long, value_name = "TIME", default_value = "3m", value_parser = parse_budget)]
    budget: Duration,
}

pub fn run(args: &Args, launcher: &Launcher) -> Result<()> {
    let device = args.target.device()?;
    file::check_target(&args.out)?;
    let folder = tempfile::tempdir().map_err(|cause| Error::Environment(format!("cannot make a folder: {cause}")))?;
    let database = folder.path().join("tuning.db");

    note(format!("Checking every kernel family on {}", device.name()));
    let failures = checks::run(device, &database, launcher)?;
    let steps = steps(args, device).map(|words| (run_step(launcher, device, &database, &words), words.join(" ")));
    file::write(&args.out, device, &steps, &database)?;
    if let Err(error) = args.target.database.path().and_then(|own| Import::run(&own, |it| it.add_database(&database))) {
        note(format!("Your own database did not get the winners: {error}"));
    }
    print(format!(
        "\nWrote {}. Please attach it to an issue of gemm-tune. It names no file or user.",
        args.out.display()
    ))?;
    match failures {
        0 => Ok(()),
        _ => Err(Error::Environment(format!("{} failed, and the file says how", count(failures, "check")))),
    }
}

/// The command lines that tune and time the device.
fn steps(args: &Args, device: &'static Device) -> [Vec<String>; 3] {
    let seconds = |size: u32| device.description().conservative_seconds(2.0 * f64::from(size).powi(3), Dtype::F32);
    let squares = SQUARES.into_iter().filter(|&size| size == SQUARES[0] || seconds(size) < LONGEST_CALL);
    let shapes = squares.map(|size| size.to_string()).collect::<Vec<_>>().join(",");
    let (budget, against) = ((args.budget / 2).as_secs_f64().to_string(), ["--against", "clblast"]);
    let peer = ClBlast::load(device).inspect_err(|error| note(format!("CLBlast is not timed: {error}")));
    let steps = [
        vec!["sweep", "--budget", &budget],
        vec!["sweep", "--budget", &budget, "--shapes", OTHER_TYPES],
        [&["bench", "--shapes", &shapes][..], if peer.is_ok() { &against } else { &[] }].concat(),
    ];
    steps.map(|words| words.into_iter().map(str::to_owned).collect())
}

/// Returns whether the command succeeded. It prints its own results and errors.
fn run_step(launcher: &Launcher, device: &Device, database: &Path, words: &[String]) -> bool {
    let mut command = launcher.command();
    command.args(words).args(["--precision", "ieee", "--device", &device.index().to_string(), "--db"]).arg(database);
    // The results are for others, who do not have this user's kernels.
    command.env("GEMM_TUNE_KERNELS", database.with_file_name("no-kernels"));
    command.status().is_ok_and(|status| status.success())
}
