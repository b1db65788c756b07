//! Checks the installation. Drivers are tried in worker processes, since a broken one may crash or hang.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Args;
use crate::cli::commands::Launcher;
use crate::cli::commands::output::{print, print_json};
use crate::cli::format::{count, seconds};
use crate::error::{ENABLE_RUSTICL, Error, INSTALL_A_DRIVER, Result};
use crate::ops::Op;
use crate::os::settings;
use crate::runtime::{self, Device};
use crate::store::db::{self, Archive};
use crate::store::select::Selector;
use crate::store::shipped;
use crate::tune::{Clocks, DeviceLock, Workers};
use crate::types::{DeviceKind, Precision};

/// A driver that is silent for this long counts as hung.
const LIMIT: Duration = Duration::from_secs(60);

/// The accepted ratio of a launch's event time to its time on the host, which includes enqueuing and waking up.
const AGREEMENT: std::ops::Range<f64> = 0.5..1.1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Answers are right and tuning works, but something is not as it should be.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Row {
    check: &'static str,
    device_index: Option<usize>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

#[derive(Serialize)]
struct Diagnosis {
    status: Status,
    detail: String,
    remedy: Option<String>,
}

fn ok(detail: impl ToString) -> Diagnosis {
    Diagnosis { status: Status::Ok, detail: detail.to_string(), remedy: None }
}

fn warning(detail: impl ToString, remedy: &str) -> Diagnosis {
    Diagnosis { status: Status::Warning, ..failed(detail, remedy) }
}

fn failed(detail: impl ToString, remedy: &str) -> Diagnosis {
    Diagnosis { status: Status::Failed, detail: detail.to_string(), remedy: Some(remedy.to_owned()) }
}

pub fn run(args: &Args, launcher: &Launcher) -> Result<()> {
    let mut rows = Vec::new();
    let mut report = |check: &'static str, device: Option<&Device>, diagnosis: Diagnosis| {
        rows.push(Row { check, device_index: device.map(Device::index), diagnosis });
        rows.last().filter(|_| !args.json).map_or(Ok(()), |row| print(describe(row)))
    };
    let chosen = Precision::from_environment().and_then(|_| args.target.named());
    let [loader, found] = loader_and_devices();
    report("loader", None, loader)?;
    report("devices", None, found)?;
    let all = runtime::devices().unwrap_or_default();
    let chosen = chosen.and_then(|index| index.filter(|_| !all.is_empty()).map(runtime::device).transpose());
    let devices: Vec<&Device> = match chosen {
        Ok(Some(device)) => vec![device],
        Ok(None) => all.iter().collect(),
        Err(error) => {
            report("settings", None, failed(error, "Correct the flag or the GEMM_TUNE_ variable, or leave it out"))?;
            Vec::new()
        }
    };
    for device in &devices {
        let [build, events] = try_driver(device, launcher);
        report("build", Some(device), build)?;
        report("events", Some(device), events)?;
    }
    report("database", None, database(args, devices.first().copied()))?;
    report("cache", None, cache())?;
    if args.json {
        print_json(&rows)?;
    }
    match rows.iter().filter(|row| row.diagnosis.status == Status::Failed).count() {
        0 => Ok(()),
        failures => Err(Error::Environment(format!("{} failed", count(failures, "check")))),
    }
}

fn describe(Row { check, device_index, diagnosis: Diagnosis { status, detail, remedy } }: &Row) -> String {
    let status = match status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Failed => "FAILED",
    };
    let check = device_index.map_or_else(|| (*check).to_owned(), |index| format!("{check} on {index}"));
    let remedy = remedy.as_ref().map(|remedy| format!("\n{:22}Remedy: {remedy}.", "")).unwrap_or_default();
    format!("{status:9}{check:13}{detail}{remedy}")
}

fn loader_and_devices() -> [Diagnosis; 2] {
    const LOADER: &str = "Install it (Debian and Ubuntu: ocl-icd-libopencl1), or name it in OPENCL_DYLIB_PATH";
    let loader = match runtime::has_loader() {
        true => ok("the OpenCL loader is there"),
        false => failed("no OpenCL loader was found", LOADER),
    };
    let devices = match runtime::devices() {
        Ok(all) => {
            let list = all.iter().map(|device| format!("{} = {} ({})", device.index(), device.name(), device.kind()));
            let has_gpu = all[0].kind() != DeviceKind::Cpu;
            let hint = if has_gpu { "" } else { ". A GPU would be listed if its OpenCL driver were installed" };
            let mesa = runtime::hidden_gpu_hint().map(|hint| format!(". {hint}")).unwrap_or_default();
            ok(list.collect::<Vec<_>>().join("; ") + hint + &mesa)
        }
        Err(Error::NoOpenCl { cause }) => failed(cause, &format!("{INSTALL_A_DRIVER}. {ENABLE_RUSTICL}")),
        Err(other) => failed(other, INSTALL_A_DRIVER),
    };
    [loader, devices]
}

/// Builds and tests the kernel that an untuned call would use, and then compares event times with the host's clock.
fn try_driver(device: &Device, launcher: &Launcher) -> [Diagnosis; 2] {
    const BUILD: &str = "Update or reinstall the driver, and unset any variable that adds to its compiler's flags. \
                         Until then, choose another device with GEMM_TUNE_DEVICE";
    const EVENTS: &str = "None is needed for gemm-tune, which times with the host's clock. Do not trust a profiler's \
                          times on this driver, or update it";
    // These builds are not worth keeping in the user's cache.
    let no_cache = tempfile::tempdir();
    let command = || {
        let mut command = launcher.worker(device);
        command.envs(no_cache.iter().map(|folder| ("GEMM_TUNE_CACHE", folder.path())));
        command
    };
    let mut workers = Workers::new(device.description(), false, &command);
    let built = test_build(device, &mut workers);
    let lock = DeviceLock::new(device);
    let events = match lock.acquire(DeviceLock::TIMEOUT, || {}).and_then(|_guard| workers.clocks(LIMIT)) {
        Ok(clocks) => compare_clocks(clocks, EVENTS),
        Err(error) => warning(format!("they could not be read: {error}"), if built.is_ok() { EVENTS } else { BUILD }),
    };
    [built.map_or_else(|error| failed(error, BUILD), ok), events]
}

fn test_build(device: &Device, workers: &mut Workers<'_>) -> Result<String> {
    let (op, description, began): (Op, _, _) = ("gemm 256".parse()?, device.description(), Instant::now());
    let selector = Selector::default().with_shipped(shipped::winners_for(description));
    let config = selector.rank(&op, description).next().ok_or_else(|| op.no_kernel_fits(description))?.config;
    let family = config.family().name;
    let built = workers.build_uncached(&op, &config, LIMIT);
    built.map_err(|error| Error::Environment(format!("a {family} kernel failed: {error}")))?;
    Ok(format!("a {family} kernel was built and gave exact answers, in {}", seconds(began.elapsed().as_secs_f64())))
}

fn compare_clocks(Clocks { host, event }: Clocks, remedy: &str) -> Diagnosis {
    let both = format!("a launch took {} by its event, and {} by the host's clock", seconds(event), seconds(host));
    if AGREEMENT.contains(&(event / host)) { ok(both) } else { warning(format!("they disagree: {both}"), remedy) }
}

fn database(args: &Args, device: Option<&Device>) -> Diagnosis {
    const WRITABLE: &str = "Change its permissions, or set GEMM_TUNE_DB to a file that you can write";
    const DAMAGED: &str = "Move the file away, or set GEMM_TUNE_DB to another. `gemm-tune db check` says more";
    let path = match args.target.database.path() {
        Ok(path) => path,
        Err(error) => return failed(error, "Set HOME or GEMM_TUNE_DB, or pass --db"),
    };
    let read = || {
        Archive::open(&path)?.check_structure()?;
        device.map(|device| db::stored_results(&path, device.description())).transpose()
    };
    let (place, stored) = match read() {
        Ok(stored) => (path.display(), stored),
        Err(error) => return failed(error, DAMAGED),
    };
    if let Err(cause) = check_writable(&path, path.parent().unwrap_or(&path)) {
        let diagnosis = if path.exists() { warning } else { failed };
        return diagnosis(format!("{place} cannot store a sweep's results: {cause}"), WRITABLE);
    }
    let Some((device, stored)) = device.zip(stored).filter(|_| path.exists()) else {
        return ok(format!("{place} {}", if path.exists() { "is sound" } else { "will be made by the first sweep" }));
    };
    let stale = stored.winners.iter().filter(|winner| *winner.driver != *device.description().driver).count();
    let holds = format!("{place} holds {} for device {}", count(stored.winners.len(), "winner"), device.index());
    match Selector::new(stored).1.first() {
        Some(error) => warning(format!("{holds}, but not all can be read: {error}"), "Run `gemm-tune db check`"),
        None if stale > 0 => {
            warning(format!("{holds}, {stale} of them from another driver"), "Run `gemm-tune sweep` again")
        }
        None => ok(holds),
    }
}

fn cache() -> Diagnosis {
    const REMEDY: &str = "Set GEMM_TUNE_CACHE to a folder that you can write, or every process builds its kernels anew";
    let Some(folder) = settings::cache() else { return failed("there is no place for compiled kernels", REMEDY) };
    match check_writable(&folder, &folder) {
        Ok(()) => ok(format!("{} can take compiled kernels", folder.display())),
        Err(cause) => failed(format!("{} cannot take compiled kernels: {cause}", folder.display()), REMEDY),
    }
}

/// Whether `path` could be written, and a file be made in `folder`. It leaves nothing behind.
fn check_writable(path: &Path, folder: &Path) -> std::io::Result<()> {
    if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(std::io::Error::other("it is read-only"));
    }
    if path.is_file() {
        std::fs::File::options().append(true).open(path)?;
    }
    let folder = std::path::absolute(folder.join("."))?;
    tempfile::tempfile_in(folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wrong_event_times_of_apple_and_rusticl_are_detected() {
        let agrees = |event: f64| compare_clocks(Clocks { host: 0.02, event }, "").status == Status::Ok;
        assert_eq!([0.0198, 0.02 / 42.0, 1e-9, 0.0, 0.8].map(agrees), [true, false, false, false, false]);
    }
}
