//! `gemm-tune devices`

use serde::Serialize;

use super::output::{note, print, print_json, table};
use crate::error::Result;
use crate::runtime::{Device, devices, hidden_gpu_hint};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    index: usize,
    name: &'a str,
    r#type: String,
    platform: &'a str,
    vendor: &'a str,
    driver: &'a str,
    architecture: &'a str,
    compute_units: u32,
    memory_bytes: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let rows: Vec<Row<'_>> = devices()?.iter().map(row).collect();
    hidden_gpu_hint().into_iter().for_each(|hint| note(format!("No GPU is listed. {hint}.")));
    if args.json {
        return print_json(&rows);
    }
    let cells = rows.into_iter().map(|Row { index, name, r#type, platform, compute_units, memory_bytes, .. }| {
        let memory = format!("{:.1} GiB", memory_bytes as f64 / f64::from(1 << 30));
        vec![index.to_string(), r#type, name.to_owned(), compute_units.to_string(), memory, platform.to_owned()]
    });
    print(table(&[">index", "type", "name", ">units", ">memory", "platform"], cells))
}

fn row(device: &Device) -> Row<'_> {
    let description = device.description();
    Row {
        index: device.index(),
        name: device.name(),
        r#type: device.kind().to_string(),
        platform: &description.platform,
        vendor: &description.vendor,
        driver: &description.driver,
        architecture: &description.architecture,
        compute_units: description.reported_units,
        memory_bytes: description.memory,
    }
}
