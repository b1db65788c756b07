//! `gemm-tune report`

use std::path::PathBuf;

use super::output::{print, print_json};
use super::target::Stored;
use crate::cli::report;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// The folder for index.html and the PNG files
    #[arg(long, value_name = "DIR", default_value = "gemm-tune-report")]
    out: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (archive, devices) = args.stored.open()?;
    let files = report::write(&archive, devices, &args.out)?;
    if args.json { print_json(&files) } else { files.iter().take(1).try_for_each(|page| print(&page.path)) }
}
