//! What a database of a million trials costs `gemm-tune report` and `OptimizedKernelEngine::new()`.
//!
//! Run it with `cargo bench --bench database [-- PROBLEMS...]`. The trials are invented: random configs and times, on
//! the best device, shared among so many problems. It needs 600 MB in the temporary folder, and GNU `time`.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use gemm_tune::OptimizedKernelEngine;
use gemm_tune::internals::{Failure, Fault, Measurement, Op, Run, Stage, Trial, Unit, describe, median};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TRIALS: usize = 1_000_000;
const PROBLEMS: [usize; 4] = [100, 1000, 10_000, 20_000];

/// The trials in one tuning of a problem. The last `FINALISTS` of them are its final round.
const TRIALS_PER_TUNING: usize = 50;
const FINALISTS: usize = 5;

fn main() -> Result<()> {
    let named: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    println!("problems  file, MB  report, s  report, MB  new(), ms more");
    for &problems in if named.is_empty() { &PROBLEMS } else { &named[..] } {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("million.db");
        fill(&path, problems)?;
        let (seconds, megabytes) = report(&path, &folder.path().join("report"))?;
        let more = (start(&path)? - start(&folder.path().join("absent.db"))?) * 1e3;
        println!(
            "{problems:8}  {:8}  {seconds:9.2}  {megabytes:10.0}  {more:14.1}",
            path.metadata()?.len() / 1_000_000
        );
    }
    Ok(())
}

fn fill(path: &Path, problems: usize) -> Result<()> {
    let (device, mut rng) = (describe(&gemm_tune::devices()?[0]), SmallRng::seed_from_u64(0));
    let mut problem = |number: usize| {
        let [m, k] = [(); 2].map(|()| 2_f64.powf(rng.random_range(0.0..13.0)) as usize);
        format!("gemm {m}x{}x{k} dtype={}", 64 + number, ["f32", "f16", "f64"][number % 3]).parse()
    };
    let ops = (0..problems).map(&mut problem).collect::<gemm_tune::Result<Vec<Op>>>()?;
    let run = Run::begin(path, device, false)?;
    for (unit, rate) in [(Unit::Memory, 3e3), (Unit::F32, 6e4), (Unit::F64, 3e4)] {
        run.record_peak(unit, rate)?;
    }
    for op in ops.iter().cycle().take(TRIALS / TRIALS_PER_TUNING) {
        let trials = (0..TRIALS_PER_TUNING).rev().map(|left| trial(op, left, &mut rng));
        run.record(op, &trials.collect::<Result<Vec<Trial>>>()?)?;
    }
    Ok(())
}

/// A trial that is followed by `left` more in the same tuning.
fn trial(op: &Op, left: usize, rng: &mut SmallRng) -> Result<Trial> {
    let family = op.families().choose(rng).ok_or("there is no family")?;
    let mut config = family.config("")?;
    for (index, knob) in family.knobs.iter().enumerate() {
        config = config.with(index, *knob.values.choose(rng).ok_or("a knob has no values")?);
    }
    let (stage, samples) = match left {
        0 => (Stage::Winner, 15),
        1..FINALISTS => (Stage::Final, 15),
        _ => (Stage::Search, 5),
    };
    let seconds = 5e-6 + op.flops() / rng.random_range(1e12..3e13);
    let samples = (0..samples).map(|_| seconds * rng.random_range(1.0..1.05)).collect();
    let outcome = match rng.random_range(0..1000) {
        0 if left > 0 => Err(Failure::new(Fault::Wrong, "C[3, 5] is NaN")),
        1..30 if left > 0 => Err(Failure::new(Fault::Slow, "one call would take about 2 s")),
        _ => Ok(Measurement { samples, error: 1e-7, ..Measurement::default() }),
    };
    let fingerprint = format!("{:032x}", rng.random::<u128>());
    Ok(Trial { config, is_default: left == 1, fingerprint, stage, allowance: 0.25, outcome })
}

/// The command's seconds, and the most megabytes that it held.
fn report(database: &Path, folder: &Path) -> Result<(f64, f64)> {
    let mut command = Command::new("time");
    command
        .args(["-f", "%e %M", env!("CARGO_BIN_EXE_gemm-tune"), "report", "--db"])
        .arg(database)
        .arg("--out")
        .arg(folder);
    let printed = String::from_utf8(command.output()?.stderr)?;
    let figures =
        printed.trim().split_once(' ').and_then(|(seconds, kib)| seconds.parse().ok().zip(kib.parse::<f64>().ok()));
    figures.map(|(seconds, kib)| (seconds, kib * 1024.0 / 1e6)).ok_or_else(|| printed.into())
}

/// The median seconds of making an engine.
fn start(database: &Path) -> Result<f64> {
    let once = |_| {
        let began = Instant::now();
        let engine = OptimizedKernelEngine::builder().database(database).build();
        engine.map(|_engine| began.elapsed().as_secs_f64())
    };
    Ok(median(&(0..15).map(once).collect::<gemm_tune::Result<Vec<f64>>>()?))
}
