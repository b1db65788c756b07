//! `gemm-tune db`

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::output::{note, print, print_json, printed, table};
use super::target::{Database, Stored};
use crate::cli::exchange::{Source, Spreadsheet, shipped};
use crate::cli::format::{count, date, gflops};
use crate::error::{Error, Result};
use crate::store::db::{Archive, Best, Counts, Finding, Import, Imported, Pruned, Record, Selection, StoredDevice};
use crate::types::device::tidy;

/// `db check` lists at most this many faults, and as many skipped rows.
const MAX_LISTED: usize = 100;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the devices in the database, and their winners
    Show {
        #[command(flatten)]
        stored: Stored,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the database's rows
    Export {
        #[command(flatten)]
        stored: Stored,
        /// Only the current winners
        #[arg(long)]
        best: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Add the rows of exports or of other databases. If any file fails, nothing is added
    Import {
        /// Other databases, the JSON lines of `db export`, or files of tuning_db/. `-` is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        database: Database,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove trials that lost, and shrink the file. Calls get the same kernels as before
    Prune {
        #[command(flatten)]
        stored: Stored,
        /// Remove losers older than this, such as 90d, not only those of a replaced driver. Reports lose them too
        #[arg(long, value_name = "TIME", value_parser = parse_age)]
        older_than: Option<Duration>,
        /// Only count the trials that would be removed
        #[arg(long)]
        dry_run: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check the file and every row
    Check {
        #[command(flatten)]
        database: Database,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Show { stored, json } => show(&stored, json),
        Command::Export { stored, best, format } => export(&stored, best, format),
        Command::Import { files, database, json } => import(&files, &database, json),
        Command::Prune { stored, older_than, dry_run, json } => prune(&stored, older_than, dry_run, json),
        Command::Check { database, json } => check(&database, json),
    }
}

#[derive(Serialize)]
struct DeviceRow {
    #[serde(flatten)]
    device: StoredDevice,
    #[serde(flatten)]
    counts: Counts,
    best: Vec<Best>,
}

fn show(stored: &Stored, json: bool) -> Result<()> {
    let (archive, devices) = stored.open()?;
    let row = |device: StoredDevice| {
        Ok(DeviceRow { counts: archive.counts(device.id)?, best: archive.best(device.id)?, device })
    };
    let rows = devices.into_iter().map(row).collect::<Result<Vec<_>>>()?;
    if json {
        return print_json(&rows);
    }
    print(format!("{}: {}", stored.database.path()?.display(), count(rows.len(), "device")))?;
    rows.iter().try_for_each(|row| print(describe_device(row)))
}

fn describe_device(DeviceRow { device, counts, best }: &DeviceRow) -> String {
    let Counts { runs, trials, failures, winners, benchmarks, wanted } = *counts;
    let driver = device.driver.as_ref().map(|driver| format!(", driver {driver}")).unwrap_or_default();
    let about = format!("{}, {}{driver}", device.platform, count(device.compute_units, "compute unit"));
    let (runs, trials, winners) = (count(runs, "run"), count(trials, "trial"), count(winners, "winner"));
    let (benchmarks, wanted) = (count(benchmarks, "benchmark"), count(wanted, "wanted problem"));
    let cells = best.iter().map(|Best { problem, config, gflops: speed, cold, tuned_at, .. }| {
        vec![tidy(problem) + if *cold { " (cold)" } else { "" }, gflops(*speed), tidy(date(tuned_at)), tidy(config)]
    });
    let list = (!best.is_empty()).then(|| format!("\n\n{}", table(&["problem", ">GFLOPS", "tuned", "winner"], cells)));
    let totals = format!("{runs}, {trials} ({failures} failed), {winners}, {benchmarks}, {wanted}");
    format!("\n{}\n{}\n{totals}{}", tidy(&device.name), tidy(&about), list.unwrap_or_default())
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// A JSON object on each line, which `db import` reads
    #[default]
    Jsonl,
    /// One table, which is safe to open in a spreadsheet
    Csv,
    /// One device's winners, as a file for tuning_db/
    Shipped,
}

fn export(stored: &Stored, best: bool, format: Format) -> Result<()> {
    let (archive, devices) = stored.open()?;
    let ids = stored.is_narrowed().then(|| devices.iter().map(|device| device.id).collect());
    let (selection, mut output) = (Selection { devices: ids, best }, BufWriter::new(io::stdout().lock()));
    let write_all = |write: &mut dyn FnMut(&Record) -> io::Result<()>| {
        let step = |_, record| write(&record).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        archive.each_record(&selection, step).map(|end| end.break_value().map_or(Ok(()), Err))
    };
    printed(match format {
        Format::Jsonl => write_all(&mut |record| writeln!(output, "{}", serde_json::to_string(record)?))?
            .and_then(|()| output.flush()),
        Format::Csv => match Spreadsheet::new(output, best) {
            Ok(mut sheet) => write_all(&mut |record| sheet.write(record))?.and_then(|()| sheet.finish()),
            Err(cause) => Err(cause),
        },
        Format::Shipped => return export_shipped(&archive, &devices),
    })
}

fn export_shipped(archive: &Archive, devices: &[StoredDevice]) -> Result<()> {
    let mut tuned =
        devices.iter().map(|device| Ok((device, archive.best_built_in(device.id)?))).collect::<Result<Vec<_>>>()?;
    tuned.retain(|(_, winners)| !winners.is_empty());
    let [(device, winners)] = <[_; 1]>::try_from(tuned).map_err(|tuned| {
        let advice = if tuned.is_empty() { "Run `gemm-tune sweep` first" } else { "Choose one with --device" };
        Error::Environment(format!("a shipped file is for one device, but {} have winners. {advice}", tuned.len()))
    })?;
    print(shipped::lines(device, winners).map_err(|cause| Error::Environment(cause.to_string()))?.join("\n"))
}

#[derive(Serialize)]
struct ImportRow {
    file: String,
    #[serde(flatten)]
    counts: Imported,
}

fn import(files: &[PathBuf], database: &Database, json: bool) -> Result<()> {
    let rows = import_all(files, &database.path()?)
        .map_err(|error| Error::Environment(format!("{error}\nNothing was imported.")))?;
    if json {
        return print_json(&rows);
    }
    rows.iter().try_for_each(|ImportRow { file, counts: Imported { rows, added, unknown } }| {
        let skipped = format!(", {unknown} of a kind that this release keeps but cannot use");
        print(format!("{file}: {}, {added} new{}", count(*rows, "row"), if *unknown > 0 { &skipped } else { "" }))
    })
}

fn import_all(files: &[PathBuf], database: &Path) -> Result<Vec<ImportRow>> {
    let sources = files.iter().map(|file| Source::open(file)).collect::<Result<Vec<Source<'_>>>>()?;
    Import::run(database, |import| {
        let add = |(source, file): (Source<'_>, &PathBuf)| {
            source.add_to(import)?;
            Ok(ImportRow { file: file.display().to_string(), counts: import.take_counts() })
        };
        sources.into_iter().zip(files).map(add).collect()
    })
}

/// Refuses "3m": a user who means months would lose all but the last three minutes.
fn parse_age(text: &str) -> Result<Duration, String> {
    match text.trim().strip_suffix('m') {
        Some(number) => Err(format!("write {number}min or {number}months")),
        None => humantime::parse_duration(text).map_err(|_| "it must be a time such as 12h or 90d".to_owned()),
    }
}

fn prune(stored: &Stored, older_than: Option<Duration>, dry_run: bool, json: bool) -> Result<()> {
    let (archive, devices) = stored.open()?;
    let ids: Vec<i64> = devices.iter().map(|device| device.id).collect();
    let pruned @ Pruned { removed, kept } = archive.prune(&ids, older_than, dry_run)?;
    if json {
        return print_json(&[pruned]);
    }
    let (remove, keep) = if dry_run { ("Would remove", "keep") } else { ("Removed", "kept") };
    print(format!("{remove} {}, and {keep} {kept}", count(removed, "trial")))?;
    if removed == 0 && kept > 0 && older_than.is_none() {
        note("No problem has been tuned again under another driver. --older-than removes more.");
    }
    Ok(())
}

fn check(database: &Database, json: bool) -> Result<()> {
    let (mut listed, mut faults, mut others) = (Vec::new(), 0, 0);
    let rows = database.open()?.check(|finding| {
        let seen = if finding.is_fault { &mut faults } else { &mut others };
        *seen += 1;
        listed.extend((*seen <= MAX_LISTED).then_some(finding));
    })?;
    let path = database.path()?;
    match json {
        true => print_json(&listed)?,
        false => listed.iter().try_for_each(|finding| print(describe_finding(finding)))?,
    }
    let remedy = match listed.iter().find(|finding| finding.is_fault) {
        None if json => return Ok(()),
        None => return print(format!("{} is sound: {}", path.display(), count(rows, "row"))),
        Some(Finding { table: Some(_), .. }) => {
            "Calls skip what they cannot read. Correct such rows with SQL, by their rowid, or delete them"
        }
        Some(_) => "Import it into a new file. If that fails too, import a backup, or what sqlite3's .recover saves",
    };
    Err(Error::Environment(format!("{} has {}. {remedy}", path.display(), count(faults, "fault"))))
}

fn describe_finding(Finding { is_fault, table, rowid, detail }: &Finding) -> String {
    let place = table.zip(*rowid).map(|(table, rowid)| format!("row {rowid} of {table}: ")).unwrap_or_default();
    format!("{}: {place}{}", if *is_fault { "fault" } else { "skipped" }, tidy(detail))
}
