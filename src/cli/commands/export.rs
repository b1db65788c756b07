//! `gemm-tune export`

use std::path::PathBuf;

use super::destination::Destination;
use super::output::{note, print, print_json, table};
use super::problems::{Problems, check_each};
use crate::error::{Error, Result};
use crate::export::Target;

#[derive(clap::Args)]
#[command(mut_arg("shapes", |arg| arg.help(
    "The problems, as for `gemm-tune sweep` [default: squares from 128 to 2048]"
)))]
pub struct Args {
    /// The language: opencl, cuda, hip or wgsl
    #[arg(long)]
    target: Target,
    /// The folder for the sources and manifest.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    pub problems: Problems,
    /// Also export each problem's gradients
    #[arg(long)]
    backward: bool,
    /// A config, a preset or `winner`, for forward passes [default: winner]
    #[arg(long)]
    config: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let exporter = args.destination.exporter(args.target)?.backward(args.backward);
    let exporter = args.config.iter().fold(exporter, |exporter, config| exporter.config(config));
    let (problems, mut export) = (args.destination.problems(&args.problems, args.target)?, exporter.begin()?);
    if problems.is_empty() {
        return Err(Error::Environment("there is no problem to export, so nothing was written".to_owned()));
    }
    check_each(problems.iter().map(|op| export.add(op)), !args.problems.are_a_workload())?;
    let (files, manifest) = (export.write(&args.out)?, &export.manifest);
    note(format!("Wrote {}, planned for {}.", files[0].display(), manifest.planned_for.device));
    if args.json {
        return print_json(&manifest.sources);
    }
    let rows =
        manifest.sources.iter().map(|entry| vec![entry.file.clone(), entry.source.clone(), entry.reason.clone()]);
    print(table(&["file", "source", "reason"], rows))
}
