//! Explains where a call's time goes. It makes the call as a new program would, and times each step.

use std::collections::btree_map::Entry;
use std::time::Instant;

use ndarray::{Array3, Ix3};
use serde::Serialize;

use super::Args;
use crate::cli::bench::{gemm_options, uniform, view};
use crate::cli::commands::Launcher;
use crate::cli::commands::baseline::Baseline;
use crate::cli::commands::output::{note, note_waiting, print, print_json, table};
use crate::cli::format::{bytes, gflops, percent, seconds};
use crate::cli::significance::Change;
use crate::engine::{OptimizedKernelEngine, OutputType};
use crate::error::{Error, Result};
use crate::ops::gemm::Math;
use crate::ops::roofline::{self, Peaks};
use crate::ops::{Op, Unit};
use crate::runtime::{Device, host};
use crate::store::db::Archive;
use crate::store::select::Origin;
use crate::tune::{DeviceLock, Effort, Workers, sample, time_burst};
use crate::types::Element;
use crate::types::element::for_dtypes;
use crate::types::stats::{Speed, median};

/// Below this fraction of its roofline, an untuned kernel is likely to gain from a sweep.
const WORTH_TUNING: f64 = 0.8;

/// If a dispatch takes more seconds than this, the driver runs the kernel before it returns.
const LONGEST_LAUNCH: f64 = 2e-4;

const EFFORT: Effort =
    Effort { warmup_calls: 1, warmup_time: 0.1, burst_time: 0.01, samples: 15, allowance: 3.0, ..Effort::LEAST };

/// A step that can be repeated is timed this many times, or until this many seconds have passed.
const REPEATS: usize = 15;
const REPEAT_TIME: f64 = 0.5;

/// One problem's result. The steps are in the order in which a program meets them.
#[derive(Default, Serialize)]
struct Row {
    problem: String,
    config: String,
    source: String,
    /// Loading the drivers, which a process does once.
    driver_seconds: f64,
    /// Creating the engine's context and queue, and reading the database.
    context_seconds: f64,
    /// Choosing the kernel, and building or loading it.
    compile_seconds: f64,
    /// The first call on device tensors, and waiting for it.
    cold_seconds: f64,
    /// A later call, and waiting for it.
    warm_seconds: f64,
    /// The part of a warm call before it returns.
    dispatch_seconds: f64,
    /// One of many back-to-back calls.
    kernel_seconds: f64,
    /// Copying A and B to the device, and C back.
    upload_seconds: f64,
    download_seconds: f64,
    from_cache: bool,
    /// What `compile_seconds` is with an empty cache.
    build_seconds: f64,
    upload_bytes: u64,
    download_bytes: u64,
    gflops: f64,
    stored_seconds: Option<f64>,
    change: Option<Change>,
    roof_gflops: Option<f64>,
    roof_unit: Option<Unit>,
    roof_share: Option<f64>,
    memory_bytes: u64,
    peak_memory_bytes: u64,
    advice: Vec<String>,
}

pub fn run(args: &Args, launcher: &Launcher) -> Result<()> {
    let (device, driver_seconds) = timed(|| args.target.device())?;
    let can_time = |op: &Op| math(op).and_then(|_| op.check_fits(device.description(), 1));
    let ops = args.problems.passing(&args.target, Some(device), can_time)?;
    // The engine warns of a database that cannot be used.
    let archive = args.target.database.path().and_then(|path| Archive::open(&path)).ok();
    let lock = DeviceLock::new(device);
    let _guard = lock.acquire(DeviceLock::TIMEOUT, note_waiting)?;

    let (description, mut rows) = (device.description(), Vec::new());
    let stored_peaks = |archive: &Archive| archive.peaks(archive.device_id(description).ok()??).ok();
    let mut peaks = archive.as_ref().and_then(stored_peaks).unwrap_or_default();
    for op in &ops {
        let (builder, mut row) = (args.target.engine(op.precision()).device(device.index()), Row::default());
        let (engine, context_seconds) = timed(|| builder.clone().build())?;
        let (choice, compile_seconds) = timed(|| engine.explain_op(op))?;
        let speed = for_dtypes!(op.dtypes(), time_calls(&engine, op, &mut row))?;
        drop(engine);
        (row.problem, row.config, row.source) = (choice.problem(), choice.config(), choice.source().to_string());
        (row.driver_seconds, row.context_seconds) = (driver_seconds, context_seconds);
        (row.compile_seconds, row.build_seconds) = (compile_seconds, compile_seconds);
        if row.from_cache
            && let Ok(empty) = tempfile::tempdir()
        {
            let engine = builder.cache(empty.path()).build()?;
            row.build_seconds = timed(|| engine.explain_op(op))?.1;
        }
        measure_missing_peaks(&mut peaks, op, device, launcher);
        if let Some(roof) = peaks.roof(op) {
            (row.roof_gflops, row.roof_unit) = (Some(roof.gflops), Some(roof.unit));
            row.roof_share = Some(speed.median / roof.gflops);
        }
        if let Some(before) = archive.as_ref().and_then(|db| Baseline::find(db, description, op, false, None).ok()?) {
            row.stored_seconds = Some(op.flops() / before.gflops / 1e9);
            row.change = Some(before.compare(op, &speed));
        }
        row.advice = advice(&row, choice.source());
        if !args.json {
            print(describe(&row, device, choice.reason()))?;
        }
        rows.push(row);
    }
    if args.json { print_json(&rows) } else { Ok(()) }
}

fn measure_missing_peaks(peaks: &mut Peaks, op: &Op, device: &Device, launcher: &Launcher) {
    let command = || launcher.worker(device);
    let mut workers = Workers::new(device.description(), false, &command);
    for unit in roofline::units([op], device.description()) {
        if let Entry::Vacant(entry) = peaks.0.entry(unit) {
            match workers.peak(unit, DeviceLock::TIMEOUT) {
                Ok(rate) => drop(entry.insert(rate)),
                Err(error) => note(format!("The peak of the {unit} unit could not be measured: {error}")),
            }
        }
    }
}

/// The arithmetic of a problem that can be timed.
fn math(op: &Op) -> Result<Math> {
    op.as_plain_gemm().map(|gemm| gemm.math()).ok_or_else(|| Error::Environment(format!("{op} is not a plain GEMM")))
}

fn timed<T>(step: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let began = Instant::now();
    Ok((step()?, began.elapsed().as_secs_f64()))
}

/// Repeats `step`, which returns its own time, and gives the median.
fn repeated(mut step: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (began, mut times) = (Instant::now(), vec![step()?]);
    while times.len() < REPEATS && began.elapsed().as_secs_f64() < REPEAT_TIME {
        times.push(step()?);
    }
    Ok(median(&times))
}

/// Fills in what calls and transfers on `engine` measure, and returns the kernel's speed.
fn time_calls<T: Element, U: Element + OutputType<T, Element = U>>(
    engine: &OptimizedKernelEngine,
    op: &Op,
    row: &mut Row,
) -> Result<Speed> {
    let (operands, options) = (op.operands(), gemm_options(math(op)?).output::<U>());
    let [a, b, c] = [0, 1, 2].map(|index| &operands[index]);
    let (a_data, b_data) = (random::<T>(a.end())?, random::<T>(b.end())?);
    let upload = || Ok([engine.upload(&a_data)?, engine.upload(&b_data)?]);
    row.upload_seconds = repeated(|| Ok(timed(upload)?.1))?;
    let ([whole_a, whole_b], whole_c) = (upload()?, engine.zeros::<U, Ix3>((1, 1, c.end()))?);
    let (a, b, mut c) = (view(a, 0, &whole_a), view(b, 0, &whole_b), view(c, 0, &whole_c));

    let mut call = || engine.gemm_with(U::ONE, &a, &b, U::ZERO, &mut c, &options);
    row.cold_seconds = time_burst(1, &mut call, || engine.finish())?;
    let samples = sample(&EFFORT, |calls| time_burst(calls, &mut call, || engine.finish()))?;
    row.warm_seconds = repeated(|| time_burst(1, &mut call, || engine.finish()))?;
    row.dispatch_seconds = repeated(|| timed(&mut call).and_then(|((), seconds)| engine.finish().map(|()| seconds)))?;
    row.download_seconds = repeated(|| Ok(timed(|| whole_c.to_array())?.1))?;
    row.kernel_seconds = median(&samples);
    row.download_bytes = operands[2].bytes() as u64;
    row.upload_bytes = op.bytes() as u64 - row.download_bytes;
    // The engine's memory is read while it still holds the operands.
    let (statistics, speed) = (engine.statistics(), Speed::of(op.flops(), &samples));
    (row.memory_bytes, row.peak_memory_bytes) = (statistics.memory_bytes, statistics.peak_memory_bytes);
    (row.from_cache, row.gflops) = (statistics.builds == 0, speed.median);
    Ok(speed)
}

/// Random values in [−1, 1).
fn random<T: Element>(len: usize) -> Result<Array3<T>> {
    let mut array = host::zeros([1, 1, len])?;
    array.iter_mut().zip(uniform()).for_each(|(element, value)| *element = value);
    Ok(array)
}

/// Advice on the costs that stand out: first those of every call, and then those that are paid once.
fn advice(row: &Row, origin: Origin) -> Vec<String> {
    let Row { compile_seconds, cold_seconds, warm_seconds, dispatch_seconds, kernel_seconds, .. } = *row;
    let transfers = row.upload_seconds + row.download_seconds;
    let start = row.driver_seconds + row.context_seconds + compile_seconds + (cold_seconds - warm_seconds).max(0.0);
    let is_launch = dispatch_seconds > kernel_seconds / 2.0 && dispatch_seconds < LONGEST_LAUNCH;
    let sweep = format!("gemm-tune sweep --shapes '{}'", row.problem.trim_start_matches("gemm "));
    let could_gain = origin != Origin::Tuned && !is_launch && row.roof_share.is_none_or(|share| share < WORTH_TUNING);
    let mut advice = Vec::new();
    if row.change == Some(Change::Slower) {
        advice.push(format!(
            "The kernel is slower than when it was stored. Look for other work on the device, or a limit on its \
             clocks. If the driver has changed, run `{sweep}`."
        ));
    }
    if could_gain || origin == Origin::Stale {
        advice.push(format!("The kernel is not tuned for this problem and driver. Try `{sweep}`."));
    }
    if transfers > kernel_seconds / 2.0 {
        let share = percent(transfers / (transfers + warm_seconds));
        advice.push(format!("With host arrays, copying is {share} of a call. Keep what is reused in a DeviceTensor."));
    }
    if is_launch {
        advice.push("Launch overhead, not arithmetic, limits the speed. Put such GEMMs in one batch.".to_owned());
    }
    if warm_seconds > 1.5 * kernel_seconds {
        let factor = warm_seconds / kernel_seconds;
        advice.push(format!("A wait after each call makes it {factor:.1} times as slow. Enqueue many, and wait once."));
    }
    if start > 10.0 * kernel_seconds {
        let (time, calls) = (seconds(start), start / kernel_seconds);
        advice.push(format!("Starting takes {time}, as long as {calls:.0} calls. Make one engine, and keep it."));
    }
    advice
}

fn describe(row: &Row, device: &Device, reason: &str) -> String {
    let Row { problem, config, source, .. } = row;
    let copy = |size: u64, time: f64| {
        format!("{} at {} GB/s, only for host arrays", bytes(size), gflops(size as f64 / time / 1e9))
    };
    let compiled = match row.from_cache {
        true => format!("loaded from the cache; building and testing it takes {}", seconds(row.build_seconds)),
        false => "built from source and tested; later processes load it from the cache".to_owned(),
    };
    let stored =
        row.stored_seconds.map_or("no time is stored".to_owned(), |time| format!("{} is stored", seconds(time)));
    let lines = [
        ("driver start", row.driver_seconds, "once per process".to_owned()),
        ("context start", row.context_seconds, "once per engine, including reading the database".to_owned()),
        ("compilation", row.compile_seconds, compiled),
        ("cold call", row.cold_seconds, "the first call on device tensors, until it completes".to_owned()),
        ("warm call", row.warm_seconds, "a later call, until it completes".to_owned()),
        ("dispatch", row.dispatch_seconds, "the host's part of a warm call".to_owned()),
        ("kernel", row.kernel_seconds, format!("back to back, {} GFLOPS; {stored}", gflops(row.gflops))),
        ("transfer in", row.upload_seconds, copy(row.upload_bytes, row.upload_seconds)),
        ("transfer out", row.download_seconds, copy(row.download_bytes, row.download_seconds)),
    ];
    let timed = lines.into_iter().map(|(step, time, detail)| vec![step.to_owned(), seconds(time), detail]);
    let roof = row.roof_share.zip(row.roof_gflops).zip(row.roof_unit).map(|((share, roof), unit)| {
        let cached = if share > 1.0 && unit == Unit::Memory { "; these operands stay in a cache" } else { "" };
        let detail = format!("of {} GFLOPS, which the {unit} unit allows{cached}", gflops(roof));
        vec!["roofline".to_owned(), percent(share), detail]
    });
    let peak =
        format!("now, and {} at its peak, of {}", bytes(row.peak_memory_bytes), bytes(device.description().memory));
    let memory = vec!["device memory".to_owned(), bytes(row.memory_bytes), peak];
    let advice: String = row.advice.iter().map(|text| format!("\n- {text}")).collect();
    let steps = table(&["step", ">", ""], timed.chain(roof).chain([memory]));
    format!("{problem} on {}\n{source}: {reason}\n{config}\n\n{steps}\n{advice}\n", device.name())
}
