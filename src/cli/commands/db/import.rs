//! `gemm-tune db import`

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cli::commands::output::{print, print_json};
use crate::cli::commands::target::Database;
use crate::cli::exchange::Source;
use crate::cli::format::count;
use crate::error::{Error, Result};
use crate::store::db::{Import, Imported};

#[derive(clap::Args)]
pub struct Args {
    /// Other databases, the JSON lines of `db export`, or files of tuning_db/. `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    database: Database,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    file: String,
    #[serde(flatten)]
    counts: Imported,
}

pub fn run(args: &Args) -> Result<()> {
    let rows = import(&args.files, &args.database.path()?)
        .map_err(|error| Error::Environment(format!("{error}\nNothing was imported.")))?;
    if args.json {
        return print_json(&rows);
    }
    rows.iter().try_for_each(|Row { file, counts: Imported { rows, added, unknown } }| {
        let skipped = format!(", {unknown} of a kind that this release keeps but cannot use");
        print(format!("{file}: {}, {added} new{}", count(*rows, "row"), if *unknown > 0 { &skipped } else { "" }))
    })
}

fn import(files: &[PathBuf], database: &Path) -> Result<Vec<Row>> {
    let sources = files.iter().map(|file| Source::open(file)).collect::<Result<Vec<Source<'_>>>>()?;
    Import::run(database, |import| {
        let add = |(source, file): (Source<'_>, &PathBuf)| {
            source.add_to(import)?;
            Ok(Row { file: file.display().to_string(), counts: import.take_counts() })
        };
        sources.into_iter().zip(files).map(add).collect()
    })
}
