//! `gemm-tune db check`

use crate::cli::commands::output::{print, print_json};
use crate::cli::commands::target::Database;
use crate::cli::format::count;
use crate::error::{Error, Result};
use crate::store::db::Finding;
use crate::types::device::tidy;

/// The most faults that are listed, and the most other findings.
const LISTED: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: Database,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut listed, mut faults, mut others) = (Vec::new(), 0, 0);
    let rows = args.database.open()?.check(|finding| {
        let seen = if finding.is_fault { &mut faults } else { &mut others };
        *seen += 1;
        listed.extend((*seen <= LISTED).then_some(finding));
    })?;
    let path = args.database.path()?;
    match args.json {
        true => print_json(&listed)?,
        false => listed.iter().try_for_each(|finding| print(describe(finding)))?,
    }
    let remedy = match listed.iter().find(|finding| finding.is_fault) {
        None if args.json => return Ok(()),
        None => return print(format!("{} is sound: {}", path.display(), count(rows, "row"))),
        Some(Finding { table: Some(_), .. }) => {
            "Calls skip what they cannot read. Correct such rows with SQL, by their rowid, or delete them"
        }
        Some(_) => "Import it into a new file. If that fails too, import a backup, or what sqlite3's .recover saves",
    };
    Err(Error::Environment(format!("{} has {}. {remedy}", path.display(), count(faults, "fault"))))
}

fn describe(Finding { is_fault, table, rowid, detail }: &Finding) -> String {
    let place = table.zip(*rowid).map(|(table, rowid)| format!("row {rowid} of {table}: ")).unwrap_or_default();
    format!("{}: {place}{}", if *is_fault { "fault" } else { "skipped" }, tidy(detail))
}
