//! `gemm-tune diagnose`

mod call;
mod installation;

use super::Launcher;
use super::problems::Problems;
use super::target::Target;
use crate::error::Result;

#[derive(clap::Args)]
#[command(mut_arg("shapes", |arg| arg.help(
    "The calls to explain, as for `sweep`, such as 1024 or 8x11008x4096:nt [default: check the installation]"
)))]
#[command(group(clap::ArgGroup::new("settings").args(Problems::SETTINGS).multiple(true).requires("source")))]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    pub problems: Problems,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, launcher: &Launcher) -> Result<()> {
    match args.problems.are_given() {
        true => call::run(args, launcher),
        false => installation::run(args, launcher),
    }
}
