//! The `qdots` family: a GEMV or a few rows by quantized weights, on a CPU. Its kernel is `kernels/quantized/dots.cl`.

use super::args::{gemm_args, gemm_program, int};
use super::{Gemm, GemmFamily, MAX_SIZE, quantized, require};
use crate::types::config::knobs;
use crate::types::quantized::SUPER_BLOCK;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Family, Launch, Plan};

knobs! {
    /// Quantized weights are never swapped.
    #[expect(dead_code, reason = "every GEMM family has this knob")]
    swap: [0], absent 0;
    /// The rows of A that each decoded weight is used for.
    micro_m: [1, 2, 3, 4, 6, 8], absent 1;
    /// The rows of weights that are streamed together.
    micro_n: [1, 2, 4], absent 1;
    /// The unroll factor of the loop over blocks of 32 weights.
    unroll: [1, 2, 4], absent 1;
    /// Of every four codes, how many become floats by a conversion instruction. The others are masked into a mantissa.
    convert: [0, 1, 2, 4], absent 4;
    /// Work-items for each compute unit. More of them balance the load better, but each copies A.
    tasks: [1, 2, 4, 8], absent 1;
}

static FAMILY: Family = Family { name: "qdots", knobs: KNOBS, presets: &[] };

pub static GEMM_FAMILY: GemmFamily = GemmFamily {
    supports_quantized: true,
    supports_groups: true,
    is_portable: true,
    ..GemmFamily::new(&FAMILY, plan, smoke_test_size, time, defaults)
};

/// With more rows than these, it is faster to decode the weights into panels that all rows share.
const MAX_ROWS: usize = 32;

/// The vector registers that can hold accumulators.
const MAX_ACCUMULATORS: u32 = 16;

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let Knobs { micro_m, micro_n, unroll, convert, tasks, .. } = checked(gemm, config, device)?;
    let (workers, tiles) = ((device.compute_units() * tasks) as usize, gemm.tiles([micro_m as usize, gemm.n]));
    // The columns are cut so that the tasks are a multiple of the workers. Groups may leave some of the tiles unused.
    let cuts = if gemm.groups.is_some() { workers } else { workers / num_integer::gcd(workers, tiles) };
    let task_n = gemm.n.div_ceil(cuts).next_multiple_of(micro_n as usize);
    let tasks = tiles.saturating_mul(gemm.n.div_ceil(task_n));
    require(tasks <= MAX_SIZE, || "it needs too many tasks".to_owned())?;
    let groups = tasks.min(workers);
    let scratch_bytes = groups * micro_m as usize * gemm.k * size_of::<f32>();
    require(scratch_bytes as u64 <= device.max_buffer, || format!("it needs {scratch_bytes} bytes of scratch"))?;

    let width = quantized::activation_width(gemm);
    let macros =
        [("TILE_M", micro_m), ("ROWS", micro_n), ("UNROLL", unroll), ("CONVERTED", convert), ("A_WIDTH", width)];
    let source = gemm_program("quantized/dots.cl", gemm, constants("", macros), device);
    let args = [gemm_args(gemm), vec![int(tasks), int(task_n), Arg::Scratch]].concat();
    Ok(Plan { source, launches: vec![Launch::new("gemm", groups, 1, args)], scratch_bytes, counters: 0 })
}

fn checked(gemm: &Gemm, config: &Config, device: &Description) -> Result<Knobs, String> {
    let knobs = Knobs::from(config);
    require(gemm.is_quantized() && device.can.is_serial, || "it is for quantized weights on a CPU".to_owned())?;
    require(knobs.micro_m * knobs.micro_n <= MAX_ACCUMULATORS, || {
        "its accumulators do not fit in registers".to_owned()
    })?;
    Ok(knobs)
}

/// A full micro-tile each way, and a full run of blocks.
fn smoke_test_size(_: &Gemm, config: &Config, _: &Description) -> Result<[u32; 3], String> {
    let knobs = Knobs::from(config);
    Ok([knobs.micro_m, knobs.micro_n, SUPER_BLOCK as u32])
}

/// The vector instructions that each core runs, as multiply-adds.
fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    // Decoding a weight takes four instructions, on twice as many units as an FMA has.
    const DECODE: f64 = 2.0;
    let rows = checked(gemm, config, device).ok()?.micro_m;
    let weights = gemm.m.div_ceil(rows as usize) as f64 * gemm.n as f64 * gemm.k as f64 * gemm.batch as f64;
    Some(weights * (DECODE + f64::from(rows)) / f64::from(device.compute_units()))
}

fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let settings = match gemm.m {
        1 => "micro_m=1,micro_n=4,tasks=4",
        2 => "micro_m=2,micro_n=1,tasks=4",
        3 => "micro_m=3,micro_n=2,tasks=2",
        4 => "micro_m=4,micro_n=2,tasks=2",
        _ => "micro_m=8,micro_n=1",
    };
    let config =
        FAMILY.config(settings).ok().filter(|config| gemm.m <= MAX_ROWS && checked(gemm, config, device).is_ok());
    config.into_iter().collect()
}
