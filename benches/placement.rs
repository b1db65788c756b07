//! What `gemm()` on host arrays loses to the better backend, when it has to choose between them.
//!
//! Run it with `cargo bench --bench placement`, and with `GEMM_TUNE_DEVICE` unset. `GEMM_TUNE_DB` applies.

use gemm_tune::internals::{median, time_burst};
use gemm_tune::ndarray::Array2;
use gemm_tune::{Backend, OptimizedKernelEngine, Result};
use rand::RngExt;

const SIDES: [usize; 15] = [16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048];
const ROUNDS: usize = 30;

/// Two rounds, in which each engine follows each other one once. A turn's speed depends on the turn before it.
const TURNS: [usize; 6] = [0, 1, 2, 0, 2, 1];

/// The seconds of a burst. One as long goes before it, in which the last side's threads fall asleep.
const BURST: f64 = 0.01;

fn main() -> Result<()> {
    let builder = || OptimizedKernelEngine::builder().note_wanted(false);
    let engines = [builder().build()?, builder().pin("host").build()?, builder().device(0).build()?];
    println!("{}", engines[2].device().map_or("", |device| device.name()));
    println!("{:>5} {:>7} {:>12} {:>12} {:>12} {:>8}", "side", "chosen", "gemm() µs", "host µs", "device µs", "loss");
    for side in SIDES {
        let a = Array2::from_shape_simple_fn((side, side), || rand::rng().random_range(-1.0..1.0_f32));
        let b = a.t().as_standard_layout().into_owned();
        let burst = |engine: &OptimizedKernelEngine, calls: u32| {
            time_burst(calls, || engine.gemm(&a, &b).map(drop), || Ok(())).map(|seconds| seconds / f64::from(calls))
        };
        let mut calls = [1; 3];
        for (engine, calls) in engines.iter().zip(&mut calls) {
            burst(engine, 1)?;
            *calls = (BURST / burst(engine, 1)?).ceil() as u32;
        }
        let mut times = [(); 3].map(|()| Vec::new());
        for turn in TURNS.repeat(ROUNDS / 2) {
            burst(&engines[turn], calls[turn])?;
            times[turn].push(burst(&engines[turn], calls[turn])? * 1e6);
        }
        let [chosen, host, device] = times.each_ref().map(|times| median(times));
        // Round by round, which cancels a drift of the machine's speed.
        let better = &times[if host < device { 1 } else { 2 }];
        let losses: Vec<f64> = times[0].iter().zip(better).map(|(ours, its)| (ours / its - 1.0) * 100.0).collect();
        let backend = if engines[0].explain(&a, &b)?.backend() == Backend::Host { "host" } else { "device" };
        println!("{side:>5} {backend:>7} {chosen:>12.2} {host:>12.2} {device:>12.2} {:>+7.1}%", median(&losses));
    }
    Ok(())
}
