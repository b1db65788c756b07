//! Explains where a call's time goes.

use serde::Serialize;

use super::Args;
use super::stopwatch::{self, Lap, Steps, timed};
use crate::cli::commands::baseline::Baseline;
use crate::cli::commands::launcher::Launcher;
use crate::cli::commands::output::{note, print, print_json, table};
use crate::cli::format::{bytes, gflops, percent, seconds};
use crate::cli::significance::Change;
use crate::error::Result;
use crate::ops::roofline::{self, Peaks};
use crate::ops::{Op, Unit};
use crate::runtime::Device;
use crate::store::db::Archive;
use crate::store::select::Origin;
use crate::tune::{DeviceLock, Workers};

/// Under this share of its roof, a kernel that was not tuned is likely to gain from a sweep.
const WORTH_TUNING: f64 = 0.8;

/// A dispatch of more seconds is that of a driver which runs the kernel before it returns.
const LONGEST_LAUNCH: f64 = 2e-4;

#[derive(Serialize)]
struct Row {
    problem: String,
    config: String,
    source: String,
    /// Loading the drivers, which a process does once.
    driver_seconds: f64,
    #[serde(flatten)]
    steps: Steps,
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
    let can_time = |op: &Op| stopwatch::math(op).and_then(|_| op.check_fits(device.description(), 1));
    let ops = args.problems.passing(&args.target, Some(device), can_time)?;
    // The engine warns of a database that cannot be used.
    let archive = args.target.database.path().and_then(|path| Archive::open(&path)).ok();
    let lock = DeviceLock::new(device);
    let _turn = lock.turn(DeviceLock::PATIENCE, || note("waiting for another process on this device"))?;

    let mut rows = Vec::new();
    let stored_peaks = |archive: &Archive| archive.peaks(archive.device_id(device.description()).ok()??).ok();
    let mut peaks = archive.as_ref().and_then(stored_peaks).unwrap_or_default();
    for op in &ops {
        let builder = args.target.engine(op.precision()).device(device.index());
        let lap = stopwatch::run(builder.clone(), op)?;
        let build_seconds = match tempfile::tempdir() {
            Ok(empty) if lap.statistics.builds == 0 => {
                let engine = builder.cache(empty.path()).build()?;
                timed(|| engine.explain_op(op))?.1
            }
            _ => lap.steps.compile_seconds,
        };
        complete(&mut peaks, op, device, launcher);
        let before =
            archive.as_ref().and_then(|archive| Baseline::find(archive, device.description(), op, false, None).ok()?);
        let mut row = Row { driver_seconds, build_seconds, ..row(op, &lap, before.as_ref(), &peaks) };
        row.advice = advice(&row, lap.choice.source());
        if !args.json {
            print(describe(&row, device, lap.choice.reason()))?;
        }
        rows.push(row);
    }
    if args.json { print_json(&rows) } else { Ok(()) }
}

/// Measures the peaks that no sweep has stored.
fn complete(peaks: &mut Peaks, op: &Op, device: &Device, launcher: &Launcher) {
    let command = || launcher.worker(device);
    let mut workers = Workers::new(device.description(), false, &command);
    for unit in roofline::units([op], device.description()) {
        if let std::collections::btree_map::Entry::Vacant(entry) = peaks.0.entry(unit) {
            match workers.peak(unit, DeviceLock::PATIENCE) {
                Ok(rate) => drop(entry.insert(rate)),
                Err(error) => note(format!("The peak of the {unit} unit could not be measured: {error}")),
            }
        }
    }
}

fn row(op: &Op, lap: &Lap, before: Option<&Baseline>, peaks: &Peaks) -> Row {
    let (Lap { choice, steps, speed, statistics }, roof) = (lap, peaks.roof(op));
    let download_bytes = op.operands().last().map_or(0, |output| output.bytes() as u64);
    Row {
        problem: choice.problem(),
        config: choice.config(),
        source: choice.source().to_string(),
        driver_seconds: 0.0,
        steps: *steps,
        from_cache: statistics.builds == 0,
        build_seconds: 0.0,
        upload_bytes: op.bytes() as u64 - download_bytes,
        download_bytes,
        gflops: speed.median,
        stored_seconds: before.map(|before| op.flops() / before.gflops / 1e9),
        change: before.map(|before| before.judge(op, speed)),
        roof_gflops: roof.map(|roof| roof.gflops),
        roof_unit: roof.map(|roof| roof.unit),
        roof_share: roof.map(|roof| speed.median / roof.gflops),
        memory_bytes: statistics.memory_bytes,
        peak_memory_bytes: statistics.peak_memory_bytes,
        advice: Vec::new(),
    }
}

/// What stands out, from what recurs in every call to what is paid once.
fn advice(row: &Row, origin: Origin) -> Vec<String> {
    let Steps {
        context_seconds, compile_seconds, cold_seconds, warm_seconds, dispatch_seconds, kernel_seconds, ..
    } = row.steps;
    let transfers = row.steps.upload_seconds + row.steps.download_seconds;
    let start = row.driver_seconds + context_seconds + compile_seconds + (cold_seconds - warm_seconds).max(0.0);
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
        advice.push("The launch, and not the arithmetic, sets the speed. Put such products in one batch.".to_owned());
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
    let Row { problem, config, source, steps, .. } = row;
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
        ("driver start", row.driver_seconds, "once in a process".to_owned()),
        ("context start", steps.context_seconds, "once for an engine, with the reading of the database".to_owned()),
        ("compilation", steps.compile_seconds, compiled),
        ("cold call", steps.cold_seconds, "the first on device tensors, and a wait".to_owned()),
        ("warm call", steps.warm_seconds, "a later one, and a wait".to_owned()),
        ("dispatch", steps.dispatch_seconds, "the host's part of that".to_owned()),
        ("kernel", steps.kernel_seconds, format!("back to back, {} GFLOPS; {stored}", gflops(row.gflops))),
        ("transfer in", steps.upload_seconds, copy(row.upload_bytes, steps.upload_seconds)),
        ("transfer out", steps.download_seconds, copy(row.download_bytes, steps.download_seconds)),
    ];
    let timed = lines.into_iter().map(|(step, time, detail)| vec![step.to_owned(), seconds(time), detail]);
    let roof = row.roof_share.zip(row.roof_gflops).zip(row.roof_unit).map(|((share, roof), unit)| {
        let cached = if share > 1.0 && unit == Unit::Memory { "; these operands stay in a cache" } else { "" };
        vec![
            "roofline".to_owned(),
            percent(share),
            format!("of {} GFLOPS, which the {unit} unit allows{cached}", gflops(roof)),
        ]
    });
    let peak =
        format!("now, and {} at its peak, of {}", bytes(row.peak_memory_bytes), bytes(device.description().memory));
    let memory = vec!["device memory".to_owned(), bytes(row.memory_bytes), peak];
    let advice: String = row.advice.iter().map(|text| format!("\n- {text}")).collect();
    let steps = table(&["step", ">", ""], timed.chain(roof).chain([memory]));
    format!("{problem} on {}\n{source}: {reason}\n{config}\n\n{steps}\n{advice}\n", device.name())
}
