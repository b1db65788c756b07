//! Exported CUDA, built by nvcc, against the same plan under OpenCL. They are timed interleaved, on the same data.
//!
//! `cargo bench --bench export -- [PROBLEM]...`, on the NVIDIA GPU that `GEMM_TUNE_DEVICE` names.

#[path = "../tests/suite/export/cuda.rs"]
mod cuda;
#[allow(dead_code, reason = "the tests read all of it")]
#[path = "../tests/suite/export/manifest.rs"]
mod manifest;
#[path = "../tests/suite/export/operands.rs"]
mod operands;

use cuda::Nvcc;
use gemm_tune::export::{Exporter, Target};
use gemm_tune::internals::{
    Context, Cuda, Data, DeviceLock, Op, Queue, TestOperands, describe, load, median, time_burst, time_interleaved,
};
use gemm_tune::{Device, Result};
use manifest::Export;

const PROBLEMS: &[&str] = &[
    "gemm 4096x4096x4096",
    "gemm 4096x4096x4096 precision=split",
    "gemm 4096x4096x4096 dtype=f16",
    "gemm 4096x4096x4096 dtype=f64",
    "conv2d 32x128x28x28:128x3x3 pad=1 bias expr=relu(x)",
    "map 67108864 gelu(x)",
    "reduce 16384x4096 sum axes=1",
];
const ROUNDS: usize = 21;

fn main() -> Result<()> {
    let index = std::env::var("GEMM_TUNE_DEVICE").ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    let device = gemm_tune::devices()?.get(index).expect("there is no such device");
    let given: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let problems = if given.is_empty() { PROBLEMS.to_vec() } else { given.iter().map(String::as_str).collect() };
    println!(
        "{}\n\n| Problem | Family | OpenCL, µs | CUDA, µs | Speed of CUDA |\n|---|---|---|---|---|",
        describe(device).name
    );
    problems.into_iter().try_for_each(|problem| compare(device, problem))
}

fn compare(device: &'static Device, problem: &str) -> Result<()> {
    let (op, description): (Op, _) = (problem.parse()?, describe(device));
    let export = Export::new(&Exporter::new(Target::Cuda).architecture(&description.architecture), problem);
    let (routine, config) = (&export.manifest.routines[0], op.parse_config(&export.manifest.sources[0].config)?);
    let (context, cuda) = (Context::new(device, None)?, Cuda::open(device, "this benchmark")?);
    let (queue, executable) = (Queue::new(&context)?, load(&context, &op, &config, &op.plan(&config, description)?)?);
    let (nvcc, lock) = (Nvcc::build(&cuda, &export), DeviceLock::new(device));
    let _guard = lock.acquire(DeviceLock::TIMEOUT, || {})?;
    TestOperands::new(&context, &queue, &op, Data::Random)?.call(|call| {
        let exported = nvcc.load(routine, &operands::read(&op, routine, &queue, call)?);
        let burst = |index: usize, calls: u32| match index {
            0 => time_burst(calls, || executable.submit(&context, &queue, call), || queue.finish()),
            _ => time_burst(calls, || exported.start(), || cuda.wait()),
        };
        let times = time_interleaved(device.kind(), 2, ROUNDS, burst)?;
        let ([opencl, cuda], family) = ([0, 1].map(|index| 1e6 * median(&times[index])), config.family().name);
        println!("| `{problem}` | {family} | {opencl:.1} | {cuda:.1} | {:.3} |", opencl / cuda);
        Ok(())
    })
}
