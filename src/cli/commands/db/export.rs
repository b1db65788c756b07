//! `gemm-tune db export`

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use crate::cli::commands::output::{print, printed};
use crate::cli::commands::target::Stored;
use crate::cli::exchange::{Spreadsheet, shipped};
use crate::error::{Error, Result};
use crate::store::db::{Archive, Record, Selection, StoredDevice};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// Only the present winners
    #[arg(long)]
    best: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A JSON object on each line, which `db import` reads
    #[default]
    Jsonl,
    /// One table, which is safe to open in a spreadsheet
    Csv,
    /// One device's winners, as a file for tuning_db/
    Shipped,
}

pub fn run(args: &Args) -> Result<()> {
    let (archive, devices) = args.stored.open()?;
    let ids = args.stored.is_narrowed().then(|| devices.iter().map(|device| device.id).collect());
    let (selection, mut output) = (Selection { devices: ids, best: args.best }, BufWriter::new(io::stdout().lock()));
    let write_all = |write: &mut dyn FnMut(&Record) -> io::Result<()>| {
        let step = |_, record| write(&record).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        archive.each_record(&selection, step).map(|end| end.break_value().map_or(Ok(()), Err))
    };
    printed(match args.format {
        Format::Jsonl => write_all(&mut |record| writeln!(output, "{}", serde_json::to_string(record)?))?
            .and_then(|()| output.flush()),
        Format::Csv => match Spreadsheet::new(output, args.best) {
            Ok(mut sheet) => write_all(&mut |record| sheet.write(record))?.and_then(|()| sheet.finish()),
            Err(cause) => Err(cause),
        },
        Format::Shipped => return ship(&archive, &devices),
    })
}

fn ship(archive: &Archive, devices: &[StoredDevice]) -> Result<()> {
    let mut tuned = devices.iter().map(|device| Ok((device, archive.best(device.id)?))).collect::<Result<Vec<_>>>()?;
    tuned.retain(|(_, winners)| !winners.is_empty());
    let [(device, winners)] = <[_; 1]>::try_from(tuned).map_err(|tuned| {
        let advice = if tuned.is_empty() { "Sweep first" } else { "Choose one with --device" };
        Error::Environment(format!("a shipped file is for one device, but {} have winners. {advice}", tuned.len()))
    })?;
    print(shipped::lines(device, winners).map_err(|cause| Error::Environment(cause.to_string()))?.join("\n"))
}
