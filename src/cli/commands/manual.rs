//! `gemm-tune completions` and `gemm-tune man`, which are both made from the definitions of the flags.

use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;
use super::output::printed;
use crate::error::{Error, Result};

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut for_users(), "gemm-tune", &mut script);
    // For bash the generator spells the hyphen in our name in two ways, so no subcommand's case would ever match.
    let script = String::from_utf8_lossy(&script).replace("gemm__subcmd__tune", "gemm__tune");
    printed(io::stdout().write_all(script.as_bytes()))
}

pub fn pages(folder: Option<&Path>) -> Result<()> {
    let Some(folder) = folder else { return printed(Man::new(for_users()).render(&mut io::stdout())) };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(for_users(), folder));
    written.map_err(|cause| Error::Environment(format!("cannot write to {}: {cause}", folder.display())))
}

/// The command without its hidden subcommands, which completions would otherwise offer.
fn for_users() -> clap::Command {
    let whole = Cli::command();
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let command = clap::Command::new("gemm-tune").version(env!("CARGO_PKG_VERSION")).disable_help_subcommand(true);
    let command = command.about(whole.get_about().cloned().unwrap_or_default()).subcommands(shown);
    command.after_long_help(whole.get_after_long_help().cloned().unwrap_or_default())
}
