//! `gemm-tune db prune`

use std::time::Duration;

use crate::cli::commands::output::{note, print, print_json};
use crate::cli::commands::target::Stored;
use crate::cli::format::count;
use crate::error::Result;
use crate::store::db::Pruned;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// Remove those older than this, such as 90d, and not only those of a replaced driver. Reports lose them too
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Only count them
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Someone who means months must not lose all but the last minutes.
fn parse_age(text: &str) -> Result<Duration, String> {
    match text.trim().strip_suffix('m') {
        Some(number) => Err(format!("write {number}min or {number}months")),
        None => humantime::parse_duration(text).map_err(|_| "it must be a time such as 12h or 90d".to_owned()),
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (archive, devices) = args.stored.open()?;
    let ids: Vec<i64> = devices.iter().map(|device| device.id).collect();
    let pruned @ Pruned { removed, kept } = archive.prune(&ids, args.older_than, args.dry_run)?;
    if args.json {
        return print_json(&[pruned]);
    }
    let (remove, keep) = if args.dry_run { ("Would remove", "keep") } else { ("Removed", "kept") };
    print(format!("{remove} {}, and {keep} {kept}", count(removed, "trial")))?;
    if removed == 0 && kept > 0 && args.older_than.is_none() {
        note("No problem has been won again under another driver. --older-than removes more.");
    }
    Ok(())
}
