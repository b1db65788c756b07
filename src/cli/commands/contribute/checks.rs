//! Gives each kernel family the checks of a sweep, in each kind of problem that it takes.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use crate::cli::commands::Launcher;
use crate::cli::commands::output::{note_waiting, print};
use crate::error::Result;
use crate::ops::Op;
use crate::runtime::Device;
use crate::store::db::{Failure, Fault, Run, Stage, Trial};
use crate::tune::{Bench, DeviceLock, Effort, Workers};
use crate::types::device::tidy;
use crate::types::{Config, Description};

/// Their sizes leave partial tiles.
const PROBLEMS: &[&str] = &[
    "gemm 203x131x517",
    "gemm 200x136x520:nt dtype=f16 bias=n expr=relu(x)",
    "gemm 200x136x520:tn dtype=bf16 out=f32",
    "gemm 200x136x528:nt dtype=i8",
    "gemm 200x136x528:nt dtype=e4m3",
    "gemm 99x67x130 dtype=c32",
    "gemm 99x67x130:nt dtype=f64",
    "gemm 2x520x1024:nt dtype=f16 b=q4_k",
    "gemm 200x136x520:nt groups=6 dtype=f16",
    "conv2d 2x4x19x19:4x3x3 pad=1 winograd",
    "conv3d 2x8x5x9x9:4x3x3x3 pad=1 channels_last dtype=f16",
    "map 100003 gelu(x)",
    "reduce 130x1001 sum",
    "rows 37x1000 rms_norm weight",
    "attention 70x301x64 heads=4/2 mask dtype=f16",
    "sort 1x1000 groups=60",
];

/// A driver that is silent for this long counts as hung.
const LIMIT: Duration = Duration::from_secs(120);

/// Stores a trial for each check, prints its outcome, and returns the number that failed.
pub fn run(device: &Device, database: &Path, launcher: &Launcher) -> Result<usize> {
    let (description, command, lock) = (device.description(), || launcher.worker(device), DeviceLock::new(device));
    let (run, mut workers) = (Run::begin(database, description, false)?, Workers::new(description, false, &command));
    let (effort, mut failures) = (Effort { check: true, ..Effort::LEAST }, 0);
    for text in PROBLEMS {
        let op: Op = text.parse()?;
        for (config, fingerprint) in first_of_each_family(&op, description) {
            let _guard = lock.acquire(DeviceLock::TIMEOUT, note_waiting)?;
            // A device that cannot even hold the test data is a result too.
            let outcome = workers
                .measure(&op, &config, &effort, LIMIT)
                .unwrap_or_else(|error| Err(Failure::new(Fault::Launch, error)));
            let cause = outcome.as_ref().err().map(|failure| format!(": {:.200}", tidy(&failure.detail)));
            let status = if cause.is_some() { "FAILED" } else { "ok" };
            failures += usize::from(cause.is_some());
            print(format!("{status:8}{:17}{op}{}", config.family().name, cause.unwrap_or_default()))?;
            let (stage, allowance) = (Stage::Search, LIMIT.as_secs_f64());
            run.record(&op, &[Trial { config, is_default: false, fingerprint, stage, allowance, outcome }])?;
        }
    }
    Ok(failures)
}

/// The most promising config of each family that fits, with its source's fingerprint.
fn first_of_each_family(op: &Op, device: &Description) -> Vec<(Config, String)> {
    let (configs, mut families) = (op.defaults(device).into_iter().chain(op.unproven(device)), HashSet::new());
    let mut fitting = Vec::from_iter(configs.filter_map(|config| Some((op.plan(&config, device).ok()?, config))));
    // A mobile GPU may refuse a larger work-group, which is no fault.
    fitting.sort_by_key(|(plan, _)| plan.launches.iter().any(|launch| launch.group_size > device.safe_group_size()));
    let firsts = fitting.into_iter().filter(|(_, config)| families.insert(config.family().name));
    firsts.map(|(plan, config)| (config, plan.source.fingerprint())).collect()
}
