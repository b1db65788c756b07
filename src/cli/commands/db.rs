//! `gemm-tune db`

mod check;
mod export;
mod import;
mod prune;
mod show;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the devices in the database, and their winners
    Show(show::Args),
    /// Print the database's rows
    Export(export::Args),
    /// Add the rows of exports or of other databases: all of them, or none
    Import(import::Args),
    /// Remove trials that lost, and shrink the file. Calls get the same kernels as before
    Prune(prune::Args),
    /// Check the file and every row
    Check(check::Args),
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Show(args) => show::run(args),
        Command::Export(args) => export::run(args),
        Command::Import(args) => import::run(args),
        Command::Prune(args) => prune::run(args),
        Command::Check(args) => check::run(args),
    }
}
