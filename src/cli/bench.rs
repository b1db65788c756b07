//! `gemm-tune bench`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use statrs::statistics::Statistics;

use super::args::{Problems, Target};
use super::output::{gflops, note, print, print_json, table};
use crate::dtype::Dtype;
use crate::engine::{Choice, EngineBuilder};
use crate::error::Result;
use crate::ops::Op;
use crate::peers::{ClBlast, CuBlas, OpenBlas, Peer, Times, race};
use crate::stats::{Speed, median};
use crate::tune::DeviceLock;

/// How long to wait for a sweep to free the device.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// Libraries to time in the same run
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    against: Vec<Rival>,
    /// Time this preset or config, and not the kernel that a call would choose
    #[arg(long, value_name = "PRESET|CONFIG")]
    config: Option<String>,
    /// Tuned CLBlast parameters for f32, as JSON. CLBlast is timed with and without them, and the better counts
    #[arg(long, value_name = "FILE")]
    clblast_params: Option<PathBuf>,
    /// The turns that each library gets
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Time calls whose operands have left the caches, as a model's weights have when it decodes
    #[arg(long)]
    cold: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Rival {
    Cublas,
    Clblast,
    Openblas,
}

#[derive(Serialize)]
struct Row {
    problem: String,
    config: String,
    source: String,
    seconds: f64,
    gflops: f64,
    gflops_interval: Option<[f64; 2]>,
    peers: BTreeMap<&'static str, f64>,
}

pub fn run(args: &Args) -> Result<()> {
    let wants = |rival: Rival| args.against.contains(&rival);
    // SAFETY: no driver has been loaded yet, so this is still the only thread.
    let openblas = wants(Rival::Openblas).then(|| unsafe { OpenBlas::load() }).transpose()?;
    let device = args.target.device()?;
    let ops: Vec<Op> = args.problems.list(&args.target, Some(device), 1)?.into_iter().map(|(op, _)| op).collect();
    let tuned_clblast = args.clblast_params.as_deref().map(ClBlast::read_parameters).transpose()?;
    let builder = args.target.engine(args.problems.precision()?).device(device.index());
    let engine = args.config.iter().fold(builder, EngineBuilder::pin).build()?;
    let cublas = wants(Rival::Cublas).then(|| CuBlas::load(device.name())).transpose()?;
    let clblast = wants(Rival::Clblast).then(|| ClBlast::load(device)).transpose()?;
    let core = openblas.as_ref().map(|library| format!(", and OpenBLAS with its {} kernels", library.core()));
    note(format!("Timing {}{}", device.name(), core.unwrap_or_default()));

    let mut peers: Vec<&dyn Peer> = vec![&engine];
    peers.extend(cublas.iter().map(|peer| peer as &dyn Peer));
    peers.extend(clblast.iter().map(|peer| peer as &dyn Peer));
    peers.extend(openblas.iter().map(|peer| peer as &dyn Peer));
    let lock = DeviceLock::new(device);
    let measure = |op: &Op| -> Result<Row> {
        let _turn = lock.turn(PATIENCE, || note("waiting for another process on this device"))?;
        let choice = engine.explain_op(op)?;
        let row = row(&choice, op, &peers, &race(op, &peers, device.description(), args.rounds, args.cold)?);
        if args.problems.are_a_workload() {
            note(format!("{op}: {} GFLOPS", gflops(row.gflops)));
        }
        Ok(row)
    };
    let mut rows = ops.iter().map(measure).collect::<Result<Vec<Row>>>()?;
    // CLBlast cannot forget parameters, so the tuned ones get a race of their own. The one in which it did better
    // counts.
    if let Some((clblast, parameters)) = clblast.as_ref().zip(tuned_clblast) {
        clblast.set_parameters(Dtype::F32, &parameters)?;
        for (op, first) in ops.iter().zip(&mut rows).filter(|(op, _)| op.dtype() == Dtype::F32) {
            let second = measure(op)?;
            if second.peers.get(clblast.name()) < first.peers.get(clblast.name()) {
                *first = second;
            }
        }
    }
    let crate::Statistics { builds, cache_loads, .. } = engine.statistics();
    note(format!("Kernels: {builds} built from source, {cache_loads} loaded from the cache"));
    if args.json { print_json(&rows) } else { print(report(&rows)) }
}

/// The first of `peers` is the engine.
fn row(choice: &Choice, op: &Op, peers: &[&dyn Peer], times: &Times) -> Row {
    let speed = Speed::of(op.flops(), &times[0]);
    Row {
        problem: choice.problem(),
        config: choice.config(),
        source: choice.source().to_string(),
        seconds: median(&times[0]),
        gflops: speed.median,
        gflops_interval: speed.interval,
        peers: peers.iter().zip(times).skip(1).map(|(peer, times)| (peer.name(), median(times))).collect(),
    }
}

fn report(rows: &[Row]) -> String {
    let peers: Vec<&str> = rows.iter().take(1).flat_map(|row| row.peers.keys().copied()).collect();
    let ratio = |row: &Row, peer: &str| row.peers[peer] / row.seconds;
    let mut headings = ["problem", "kernel", ">ms", ">GFLOPS"].map(str::to_owned).to_vec();
    headings.extend(peers.iter().flat_map(|peer| [format!(">{peer}"), format!(">vs {peer}")]));
    let cells = rows.iter().map(|row| {
        let own = [row.problem.clone(), row.source.clone(), format!("{:.4}", row.seconds * 1e3), gflops(row.gflops)];
        let theirs =
            peers.iter().flat_map(|peer| [gflops(row.gflops / ratio(row, peer)), format!("{:.3}x", ratio(row, peer))]);
        own.into_iter().chain(theirs).collect()
    });
    let summaries = peers.iter().filter(|_| rows.len() > 1).filter_map(|peer| {
        let mean = rows.iter().map(|row| ratio(row, peer)).geometric_mean();
        let worst = rows.iter().min_by(|one, other| ratio(one, peer).total_cmp(&ratio(other, peer)))?;
        Some(format!("\nvs {peer}: geometric mean {mean:.3}x, worst {:.3}x on {}", ratio(worst, peer), worst.problem))
    });
    table(&headings, cells) + &summaries.collect::<String>()
}
