//! `gemm-tune db show`

use serde::Serialize;

use crate::cli::commands::output::{print, print_json, table};
use crate::cli::commands::target::Stored;
use crate::cli::format::{count, date, gflops};
use crate::error::Result;
use crate::store::db::{Best, Counts, StoredDevice};
use crate::types::device::tidy;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    device: StoredDevice,
    #[serde(flatten)]
    counts: Counts,
    best: Vec<Best>,
}

pub fn run(args: &Args) -> Result<()> {
    let (archive, devices) = args.stored.open()?;
    let row =
        |device: StoredDevice| Ok(Row { counts: archive.counts(device.id)?, best: archive.best(device.id)?, device });
    let rows = devices.into_iter().map(row).collect::<Result<Vec<Row>>>()?;
    if args.json {
        return print_json(&rows);
    }
    print(format!("{}: {}", args.stored.database.path()?.display(), count(rows.len(), "device")))?;
    rows.iter().try_for_each(|row| print(describe(row)))
}

fn describe(Row { device, counts, best }: &Row) -> String {
    let Counts { runs, trials, failures, winners, benchmarks, wanted } = *counts;
    let driver = device.driver.as_ref().map(|driver| format!(", driver {driver}")).unwrap_or_default();
    let about = format!("{}, {}{driver}", device.platform, count(device.compute_units, "compute unit"));
    let (runs, trials, winners) = (count(runs, "run"), count(trials, "trial"), count(winners, "winner"));
    let (benchmarks, wanted) = (count(benchmarks, "benchmark"), count(wanted, "wanted problem"));
    let cells = best.iter().map(|Best { problem, config, gflops: speed, cold, tuned_at, .. }| {
        vec![tidy(problem) + if *cold { " (cold)" } else { "" }, gflops(*speed), tidy(date(tuned_at)), tidy(config)]
    });
    let list = (!best.is_empty()).then(|| format!("\n\n{}", table(&["problem", ">GFLOPS", "tuned", "winner"], cells)));
    format!(
        "\n{}\n{}\n{runs}, {trials} ({failures} failed), {winners}, {benchmarks}, {wanted}{}",
        tidy(&device.name),
        tidy(&about),
        list.unwrap_or_default()
    )
}
