//! `gemm-tune bench`

mod rows;

use std::path::PathBuf;

use rows::Row;

use super::baseline::Baseline;
use super::output::{note, print, print_json};
use super::problems::Problems;
use super::target::Target;
use crate::cli::bench::{ClBlast, CuBlas, CuDnn, OpenBlas, Peer, check_can_race, race};
use crate::cli::format::{count, gflops};
use crate::cli::significance::Change;
use crate::engine::{EngineBuilder, OptimizedKernelEngine};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::runtime::Device;
use crate::store::db::{Entrant, Run};
use crate::tune::DeviceLock;
use crate::types::Dtype;

/// The times that a problem is raced again before its regression counts. Another program may have been in the way.
const RETRIES: usize = 2;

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
    /// Compare with the stored results and store nothing. Exit with 1 if any problem is slower by more than the noise
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Rival {
    Cublas,
    Cudnn,
    Clblast,
    Openblas,
}

pub fn run(args: &Args) -> Result<()> {
    let wants = |rival: Rival| args.against.contains(&rival);
    if let Some(path) = args.clblast_params.as_ref().filter(|_| !wants(Rival::Clblast)) {
        return Err(Error::invalid("--clblast-params", &path.to_string_lossy(), "it needs --against clblast"));
    }
    // SAFETY: no driver has been loaded yet, so this is still the only thread.
    let openblas = wants(Rival::Openblas).then(|| unsafe { OpenBlas::load() }).transpose()?;
    let device = args.target.device()?;
    let can_race = |op: &Op| op.check_fits(device.description(), 1).and_then(|()| check_can_race(op));
    let ops = args.problems.passing(&args.target, Some(device), can_race)?;
    let tuned_clblast = args.clblast_params.as_deref().map(ClBlast::read_parameters).transpose()?;
    let builder = args.target.engine(args.problems.precision()?).device(device.index());
    let engine = args.config.iter().fold(builder, EngineBuilder::pin).build()?;
    let cublas = wants(Rival::Cublas).then(|| CuBlas::load(device)).transpose()?;
    let cudnn = wants(Rival::Cudnn).then(|| CuDnn::load(device)).transpose()?;
    let clblast = wants(Rival::Clblast).then(|| ClBlast::load(device)).transpose()?;
    let baselines = if args.check { baselines(args, device, &ops)? } else { vec![None; ops.len()] };
    let core = openblas.as_ref().map(|library| format!(", and OpenBLAS with its {} kernels", library.core()));
    note(format!("Timing {}{}", device.name(), core.unwrap_or_default()));

    let mut peers: Vec<&dyn Peer> = vec![&engine];
    peers.extend(cublas.iter().map(|peer| peer as &dyn Peer));
    peers.extend(cudnn.iter().map(|peer| peer as &dyn Peer));
    peers.extend(clblast.iter().map(|peer| peer as &dyn Peer));
    peers.extend(openblas.iter().map(|peer| peer as &dyn Peer));
    peers.iter().try_for_each(|peer| check_takes_any(*peer, &ops))?;
    let mut track = Track { args, device, engine: &engine, peers, lock: DeviceLock::new(device), run: None };
    let mut rows = Vec::new();
    for (op, baseline) in ops.iter().zip(&baselines) {
        let (row, entrants) = track.measure(op, baseline.as_ref())?;
        track.store(op, &entrants);
        rows.push(row);
    }
    // CLBlast cannot forget parameters, so the tuned ones get a race of their own. The one in which it did better
    // counts.
    if let Some((clblast, parameters)) = clblast.as_ref().zip(tuned_clblast) {
        clblast.set_parameters(Dtype::F32, &parameters)?;
        let applies = |op: &Op| op.dtype() == Dtype::F32 && clblast.check_takes(op).is_ok();
        for ((op, baseline), first) in ops.iter().zip(&baselines).zip(&mut rows).filter(|((op, _), _)| applies(op)) {
            let (second, entrants) = track.measure(op, baseline.as_ref())?;
            if second.peers.get(clblast.name()) < first.peers.get(clblast.name()) {
                track.store(op, &entrants);
                *first = second;
            }
        }
    }
    let crate::Statistics { builds, cache_loads, .. } = engine.statistics();
    note(format!("Kernels: {builds} built from source, {cache_loads} loaded from the cache"));
    if args.json { print_json(&rows) } else { print(rows::report(&rows, args.check)) }?;
    match &rows.iter().filter(|row| row.change == Some(Change::Slower)).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        all @ [first, ..] => Err(Error::Environment(format!(
            "{} against the stored results, the first on {}. `gemm-tune diagnose` shows where a product's time goes",
            count(all.len(), "regression"),
            first.problem
        ))),
    }
}

/// Notes the problems that a library sits out. It is an error if those are all of them.
fn check_takes_any(peer: &dyn Peer, ops: &[Op]) -> Result<()> {
    let refusals: Vec<_> = ops.iter().filter_map(|op| Some((op, peer.check_takes(op).err()?))).collect();
    let (Some((op, cause)), name) = (refusals.first(), peer.name()) else { return Ok(()) };
    if refusals.len() == ops.len() {
        return Err(Error::Environment(format!("{name} takes none of the problems. The first is {op}: {cause}")));
    }
    note(format!("{name} sits out {} of the problems. The first is {op}: {cause}", refusals.len()));
    Ok(())
}

/// A check with nothing to compare must not pass.
fn baselines(args: &Args, device: &Device, ops: &[Op]) -> Result<Vec<Option<Baseline>>> {
    let archive = args.target.database.open()?;
    let find = |op: &Op| {
        let pinned =
            args.config.as_ref().map(|text| op.parse_config(text)).transpose()?.map(|config| config.to_string());
        Baseline::find(&archive, device.description(), op, args.cold, pinned.as_deref())
    };
    let baselines = ops.iter().map(find).collect::<Result<Vec<_>>>()?;
    if baselines.iter().all(Option::is_none) {
        let kind = if args.cold { "cold" } else { "warm" };
        let (name, advice) = (device.name(), "Run the same command without --check first");
        return Err(Error::Environment(format!("no {kind} result is stored for these problems on {name}. {advice}")));
    }
    Ok(baselines)
}

/// Where the races are run.
struct Track<'a> {
    args: &'a Args,
    device: &'a Device,
    engine: &'a OptimizedKernelEngine,
    /// The engine is first.
    peers: Vec<&'a dyn Peer>,
    lock: DeviceLock,
    /// Begun by the first result.
    run: Option<Result<Run>>,
}

impl Track<'_> {
    fn measure(&self, op: &Op, baseline: Option<&Baseline>) -> Result<(Row, Vec<Entrant>)> {
        let mut result = self.race(op, baseline)?;
        for _ in 0..RETRIES {
            if result.0.change == Some(Change::Slower) {
                result = self.race(op, baseline)?;
            }
        }
        if self.args.problems.are_a_workload() {
            note(format!("{op}: {} GFLOPS", gflops(result.0.gflops)));
        }
        Ok(result)
    }

    fn race(&self, op: &Op, baseline: Option<&Baseline>) -> Result<(Row, Vec<Entrant>)> {
        let _turn = self.lock.turn(DeviceLock::PATIENCE, || note("waiting for another process on this device"))?;
        let choice = self.engine.explain_op(op)?;
        let peers: Vec<&dyn Peer> = self.peers.iter().copied().filter(|peer| peer.check_takes(op).is_ok()).collect();
        let times = race(op, &peers, self.device.description(), self.args.rounds, self.args.cold)?;
        let mut kernel = Some((choice.config(), choice.source().to_string()));
        let entrant =
            |(peer, samples): (&&dyn Peer, _)| Entrant { library: peer.name(), kernel: kernel.take(), samples };
        let entrants: Vec<Entrant> = peers.iter().zip(times).map(entrant).collect();
        Ok((Row::new(&choice, op, &entrants, baseline), entrants))
    }

    /// The results are printed whatever becomes of this, so trouble with the database is a warning.
    fn store(&mut self, op: &Op, entrants: &[Entrant]) {
        if self.args.check {
            return;
        }
        let begin = || Run::begin_bench(&self.args.target.database.path()?, self.device.description(), self.args.cold);
        let run = self.run.get_or_insert_with(begin).as_ref().map_err(Error::clone);
        if let Err(error) = run.and_then(|run| run.record_race(op, entrants)) {
            warn_once("bench", format!("{error}. These results will not be kept"));
        }
    }
}
