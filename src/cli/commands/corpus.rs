//! `gemm-tune corpus`

use std::io::{self, BufWriter, Write};

use super::destination::present;
use super::output::{note, printed};
use super::target::chosen_device;
use crate::cli::corpus::Corpus;
use crate::cli::inspect::Compiler;
use crate::error::{Error, Result};
use crate::export::Target;
use crate::runtime::Device;

#[derive(clap::Args)]
pub struct Args {
    /// The number of records
    #[arg(long, value_name = "N")]
    count: u64,
    /// The same seed gives the same records
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The language: opencl or cuda
    #[arg(long, default_value = "opencl")]
    target: Target,
    /// Add each kernel's gradient
    #[arg(long)]
    backward: bool,
    /// Add the compiler's assembly
    #[arg(long)]
    ir: bool,
    /// What --ir compiles for, such as sm_90, gfx803 or x86_64-256 [default: the device]
    #[arg(long, requires = "ir")]
    arch: Option<String>,
    /// Run each kernel against the host's reference, and each gradient against finite differences
    #[arg(long)]
    check: bool,
    /// The device's index in `gemm-tune devices`, for --ir and --check [default: GEMM_TUNE_DEVICE, or 0]
    #[arg(long, value_name = "INDEX")]
    device: Option<usize>,
}

pub fn run(args: &Args) -> Result<()> {
    if !matches!(args.target, Target::OpenCl | Target::Cuda) {
        return Err(Error::invalid("target", &args.target.to_string(), "a corpus is written in opencl or cuda"));
    }
    let compiler = args.ir.then(|| compiler(args)).transpose()?;
    let device = args.check.then(|| chosen_device(args.device)).transpose()?;
    let mut corpus = Corpus::new(args.seed, args.target, args.backward, compiler, device)?;
    let (mut out, mut failures) = (BufWriter::new(io::stdout().lock()), 0_u64);
    for _ in 0..args.count {
        let record = corpus.next_record()?;
        if let Some(cause) = record.check.as_ref().and_then(|check| check.cause.as_ref()) {
            note(format!("{}: {cause}", record.definition));
            failures += 1;
        }
        let written = serde_json::to_writer(&mut out, &record).map_err(io::Error::from).and_then(|()| writeln!(out));
        // Records that are slow to make are flushed one by one.
        if let Err(cause) = written.and_then(|()| if args.ir || args.check { out.flush() } else { Ok(()) }) {
            return printed(Err(cause));
        }
    }
    printed(out.flush())?;
    if failures > 0 {
        return Err(Error::Environment(format!("{failures} of {} records failed their check", args.count)));
    }
    device.inspect(|device| note(format!("{0} of {0} records passed on {1}.", args.count, device.name())));
    Ok(())
}

fn compiler(args: &Args) -> Result<Compiler> {
    let (architecture, target) = (args.arch.as_deref(), args.target);
    let here = present(args.device, target, architecture)?;
    let device = target.device(architecture, here.map(Device::description))?;
    Compiler::new(target, &device, here.filter(|here| *here.description() == device))
}
