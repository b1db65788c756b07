//! `gemm-tune bench`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use statrs::statistics::Statistics;

use super::baseline::Baseline;
use super::output::{note, note_waiting, print, print_json, table};
use super::problems::Problems;
use super::target::Target;
use crate::cli::bench::{ClBlast, CuBlas, CuBlasEmulated, CuDnn, OpenBlas, Peer, check_can_bench, time_peers};
use crate::cli::format::{count, gflops, percent};
use crate::cli::significance::Change;
use crate::engine::{Choice, EngineBuilder, OptimizedKernelEngine};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::runtime::Device;
use crate::store::db::{LibraryTimes, Run};
use crate::tune::DeviceLock;
use crate::types::Dtype;
use crate::types::stats::{Speed, median};

/// How often a slower problem is timed again before it counts as a regression. Another program may have interfered.
const RETRIES: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// Libraries to time in the same run
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    against: Vec<PeerName>,
    /// Time this preset or config instead of the kernel that a call would choose
    #[arg(long, value_name = "PRESET|CONFIG")]
    config: Option<String>,
    /// Tuned CLBlast parameters for f32, as JSON. CLBlast is timed with and without them, and the better counts
    #[arg(long, value_name = "FILE")]
    clblast_params: Option<PathBuf>,
    /// The number of timing rounds. In each, the libraries are timed one after another
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Time with cold caches, as when a model streams its weights during decoding
    #[arg(long)]
    cold: bool,
    /// Compare with the stored results and store nothing. Exit with 1 if any problem is slower by more than the noise
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PeerName {
    Cublas,
    CublasEmulated,
    Cudnn,
    Clblast,
    Openblas,
}

pub fn check_flags(args: &Args) -> Result<()> {
    if let Some(path) = args.clblast_params.as_ref().filter(|_| !args.against.contains(&PeerName::Clblast)) {
        return Err(Error::invalid("--clblast-params", &path.to_string_lossy(), "it needs --against clblast"));
    }
    args.problems.check_flags()
}

pub fn run(args: &Args) -> Result<()> {
    let wants = |peer: PeerName| args.against.contains(&peer);
    // SAFETY: no driver has been loaded yet, so this is still the only thread.
    let openblas = wants(PeerName::Openblas).then(|| unsafe { OpenBlas::load() }).transpose()?;
    let device = args.target.device()?;
    let can_bench = |op: &Op| op.check_fits(device.description(), 1).and_then(|()| check_can_bench(op));
    let ops = args.problems.passing(&args.target, Some(device), can_bench)?;
    let tuned_clblast = args.clblast_params.as_deref().map(ClBlast::read_parameters).transpose()?;
    let builder = args.target.engine(args.problems.precision()?).device(device.index());
    let engine = args.config.iter().fold(builder, EngineBuilder::pin).build()?;
    let cublas = wants(PeerName::Cublas).then(|| CuBlas::load(device)).transpose()?;
    let emulated = wants(PeerName::CublasEmulated).then(|| CuBlasEmulated::load(device)).transpose()?;
    let cudnn = wants(PeerName::Cudnn).then(|| CuDnn::load(device)).transpose()?;
    let clblast = wants(PeerName::Clblast).then(|| ClBlast::load(device)).transpose()?;
    let baselines = if args.check { baselines(args, device, &ops)? } else { vec![None; ops.len()] };
    let core = openblas.as_ref().map(|library| format!(", and OpenBLAS with its {} kernels", library.core()));
    note(format!("Timing {}{}", device.name(), core.unwrap_or_default()));

    let mut peers: Vec<&dyn Peer> = vec![&engine];
    peers.extend(cublas.iter().map(|peer| peer as &dyn Peer));
    peers.extend(emulated.iter().map(|peer| peer as &dyn Peer));
    peers.extend(cudnn.iter().map(|peer| peer as &dyn Peer));
    peers.extend(clblast.iter().map(|peer| peer as &dyn Peer));
    peers.extend(openblas.iter().map(|peer| peer as &dyn Peer));
    peers.iter().try_for_each(|peer| check_supports_any(*peer, &ops))?;
    let mut session = Session { args, device, engine: &engine, peers, lock: DeviceLock::new(device), run: None };
    let mut rows = Vec::new();
    for (op, baseline) in ops.iter().zip(&baselines) {
        let (row, timings) = session.measure(op, baseline.as_ref())?;
        session.store(op, &timings);
        rows.push(row);
    }
    // CLBlast cannot return to its default parameters, so the tuned ones get a second pass. For each problem, the pass
    // in which CLBlast did better counts.
    if let Some((clblast, parameters)) = clblast.as_ref().zip(tuned_clblast) {
        clblast.set_parameters(Dtype::F32, &parameters)?;
        let applies = |op: &Op| op.dtype() == Dtype::F32 && clblast.check_supports(op).is_ok();
        for ((op, baseline), first) in ops.iter().zip(&baselines).zip(&mut rows).filter(|((op, _), _)| applies(op)) {
            let (second, timings) = session.measure(op, baseline.as_ref())?;
            if second.peers.get(clblast.name()) < first.peers.get(clblast.name()) {
                session.store(op, &timings);
                *first = second;
            }
        }
    }
    let crate::Statistics { builds, cache_loads, .. } = engine.statistics();
    note(format!("Kernels: {builds} built from source, {cache_loads} loaded from the cache"));
    if args.json { print_json(&rows) } else { print(report(&rows, args.check)) }?;
    let mut slower = rows.iter().filter(|row| row.change == Some(Change::Slower));
    let Some(Row { problem, .. }) = slower.next() else { return Ok(()) };
    let (found, advice) = (count(1 + slower.count(), "regression"), "`gemm-tune diagnose` shows where the time goes");
    Err(Error::Environment(format!("{found} against the stored results, the first on {problem}. {advice}")))
}

/// Tells the user about the problems that a library does not support. It is an error if it supports none.
fn check_supports_any(peer: &dyn Peer, ops: &[Op]) -> Result<()> {
    let refusals: Vec<_> = ops.iter().filter_map(|op| Some((op, peer.check_supports(op).err()?))).collect();
    let (Some((op, cause)), name) = (refusals.first(), peer.name()) else { return Ok(()) };
    if refusals.len() == ops.len() {
        return Err(Error::Environment(format!("{name} supports none of the problems. The first is {op}: {cause}")));
    }
    note(format!("{name} does not support {} of the problems. The first is {op}: {cause}", refusals.len()));
    Ok(())
}

/// A check with nothing to compare must not pass.
fn baselines(args: &Args, device: &Device, ops: &[Op]) -> Result<Vec<Option<Baseline>>> {
    let archive = args.target.database.open()?;
    let find = |op: &Op| {
        let pinned = args.config.as_ref().map(|text| op.parse_config(text)).transpose()?;
        Baseline::find(&archive, device.description(), op, args.cold, pinned.map(|it| it.to_string()).as_deref())
    };
    let baselines = ops.iter().map(find).collect::<Result<Vec<_>>>()?;
    if baselines.iter().all(Option::is_none) {
        let kind = if args.cold { "cold" } else { "warm" };
        let (name, advice) = (device.name(), "Run the same command without --check first");
        return Err(Error::Environment(format!("no {kind} result is stored for these problems on {name}. {advice}")));
    }
    Ok(baselines)
}

/// Times problems and stores their results.
struct Session<'a> {
    args: &'a Args,
    device: &'a Device,
    engine: &'a OptimizedKernelEngine,
    /// The engine is first.
    peers: Vec<&'a dyn Peer>,
    lock: DeviceLock,
    /// The run in the database, which begins when the first result is stored.
    run: Option<Result<Run>>,
}

impl Session<'_> {
    fn measure(&self, op: &Op, baseline: Option<&Baseline>) -> Result<(Row, Vec<LibraryTimes>)> {
        let mut result = self.measure_once(op, baseline)?;
        for _ in 0..RETRIES {
            if result.0.change == Some(Change::Slower) {
                result = self.measure_once(op, baseline)?;
            }
        }
        if self.args.problems.are_a_workload() {
            note(format!("{op}: {} GFLOPS", gflops(result.0.gflops)));
        }
        Ok(result)
    }

    fn measure_once(&self, op: &Op, baseline: Option<&Baseline>) -> Result<(Row, Vec<LibraryTimes>)> {
        let _guard = self.lock.acquire(DeviceLock::TIMEOUT, note_waiting)?;
        let choice = self.engine.explain_op(op)?;
        let peers: Vec<&dyn Peer> = self.peers.iter().copied().filter(|peer| peer.check_supports(op).is_ok()).collect();
        let times = time_peers(op, &peers, self.device.description(), self.args.rounds, self.args.cold)?;
        let mut kernel = Some((choice.config(), choice.source().to_string()));
        let timing = |(library, samples)| LibraryTimes { library, kernel: kernel.take(), samples };
        let timings: Vec<LibraryTimes> = times.into_iter().map(timing).collect();
        Ok((Row::new(&choice, op, &timings, baseline), timings))
    }

    /// The results are printed even if they cannot be stored, so a database error is only a warning.
    fn store(&mut self, op: &Op, timings: &[LibraryTimes]) {
        if self.args.check {
            return;
        }
        let begin = || Run::begin_bench(&self.args.target.database.path()?, self.device.description(), self.args.cold);
        let run = self.run.get_or_insert_with(begin).as_ref().map_err(Error::clone);
        if let Err(error) = run.and_then(|run| run.record_benchmark(op, timings)) {
            warn_once("bench", format!("{error}. These results will not be kept"));
        }
    }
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
    baseline: Option<Baseline>,
    change: Option<Change>,
    #[serde(skip)]
    seems_slower: bool,
}

impl Row {
    /// The first of `timings` is the engine.
    fn new(choice: &Choice, op: &Op, timings: &[LibraryTimes], baseline: Option<&Baseline>) -> Self {
        let speed = Speed::of(op.flops(), &timings[0].samples);
        Self {
            problem: choice.problem(),
            config: choice.config(),
            source: choice.source().to_string(),
            seconds: median(&timings[0].samples),
            gflops: speed.median,
            gflops_interval: speed.interval,
            peers: timings[1..].iter().map(|peer| (peer.library, median(&peer.samples))).collect(),
            baseline: baseline.cloned(),
            change: baseline.map(|baseline| baseline.compare(op, &speed)),
            seems_slower: baseline.is_some_and(|baseline| baseline.seems_slower(op, &speed)),
        }
    }

    fn against_baseline(&self) -> [String; 3] {
        let Some((baseline, change)) = self.baseline.as_ref().zip(self.change) else {
            return ["-", "-", "no stored result"].map(str::to_owned);
        };
        let summary = match change {
            Change::Slower => "REGRESSION",
            Change::Same if self.seems_slower => "too noisy to tell",
            Change::Same => "within the noise",
            Change::Faster => "faster",
        };
        [gflops(baseline.gflops), percent(self.gflops / baseline.gflops - 1.0), summary.to_owned()]
    }
}

fn report(rows: &[Row], checked: bool) -> String {
    let peers: BTreeSet<&str> = rows.iter().flat_map(|row| row.peers.keys().copied()).collect();
    let ratio = |row: &Row, peer: &str| row.peers.get(peer).map(|seconds| seconds / row.seconds);
    let mut headings = ["problem", "kernel", ">ms", ">GFLOPS"].map(str::to_owned).to_vec();
    headings.extend(peers.iter().flat_map(|peer| [format!(">{peer}"), format!(">vs {peer}")]));
    headings.extend([">stored", ">change", "check"].map(str::to_owned).into_iter().filter(|_| checked));
    let cells = rows.iter().map(|row| {
        let own = [row.problem.clone(), row.source.clone(), format!("{:.4}", row.seconds * 1e3), gflops(row.gflops)];
        let theirs = peers.iter().flat_map(|peer| match ratio(row, peer) {
            Some(ratio) => [gflops(row.gflops / ratio), format!("{ratio:.3}x")],
            None => ["-", "-"].map(str::to_owned),
        });
        own.into_iter().chain(theirs).chain(row.against_baseline().into_iter().filter(|_| checked)).collect()
    });
    let summaries = peers.iter().filter_map(|peer| {
        let ratios: Vec<(f64, &Row)> = rows.iter().filter_map(|row| Some((ratio(row, peer)?, row))).collect();
        let mean = ratios.iter().map(|(ratio, _)| ratio).geometric_mean();
        let (least, worst) =
            ratios.iter().min_by(|one, other| one.0.total_cmp(&other.0)).filter(|_| ratios.len() > 1)?;
        Some(format!("\nvs {peer}: geometric mean {mean:.3}x, worst {least:.3}x on {}", worst.problem))
    });
    table(&headings, cells) + &summaries.collect::<String>()
}
