//! Keeps two processes from timing kernels on one device at once.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::os::digest::digest;
use crate::os::fork::ParentsFile;
use crate::os::logging::warn_once;
use crate::runtime::Device;

const POLL: Duration = Duration::from_millis(5);

/// A pair of lock files in the temporary folder. The system releases them if the process dies.
///
/// Whoever waits for the device holds the gate meanwhile, so the holder cannot take two turns in a row.
#[derive(Debug, Default)]
pub struct DeviceLock {
    gate_and_device: Option<(ParentsFile, ParentsFile)>,
}

/// The right to use the device, until this is dropped.
#[derive(Debug)]
pub struct Turn<'a>(Option<&'a File>);

impl DeviceLock {
    /// How long a command with no budget waits for a sweep to free the device.
    pub const PATIENCE: Duration = Duration::from_secs(120);

    /// The lock of `device`. If there can be none, it warns, and every turn is granted at once.
    pub fn new(device: &Device) -> Self {
        let own = device.description();
        let key = digest([&own.platform, &own.name, &device.earlier_twins().to_string()]);
        Self::at(&std::env::temp_dir().join(format!("gemm-tune-{key}")))
    }

    /// The lock whose files are `stem` with two extensions.
    pub(super) fn at(stem: &Path) -> Self {
        let open_part = |part: &str| open(&stem.with_extension(part));
        let files = open_part("gate").and_then(|gate| Ok((gate, open_part("lock")?)));
        let warn = |cause: &std::io::Error| {
            warn_once("lock", format!("cannot lock the device ({cause}), so other sweeps may disturb these timings"));
        };
        Self { gate_and_device: files.inspect_err(warn).ok() }
    }

    /// Takes a turn. If another process has the device, it calls `on_wait`, and waits up to `patience`.
    pub fn turn<'a>(&'a self, patience: Duration, on_wait: impl FnOnce()) -> Result<Turn<'a>> {
        let Some((gate, device)) = &self.gate_and_device else { return Ok(Turn(None)) };
        let (began, mut on_wait) = (Instant::now(), Some(on_wait));
        let mut take = |file: &'a File| {
            // Any other error is a file system with no locks, where measuring without one beats not measuring.
            while matches!(File::try_lock(file), Err(TryLockError::WouldBlock)) {
                if began.elapsed() >= patience {
                    let advice = "Is another sweep or benchmark stopped, or still running?";
                    return Err(Error::Environment(format!(
                        "another process has kept the device for {patience:.0?}. {advice}"
                    )));
                }
                on_wait.take().into_iter().for_each(|notify| notify());
                std::thread::sleep(POLL);
            }
            Ok(Turn(Some(file)))
        };
        let _gate = take(gate)?;
        take(device)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.0.map(File::unlock);
    }
}

/// The file may be another user's, and reading is enough to lock it.
fn open(path: &Path) -> std::io::Result<ParentsFile> {
    ParentsFile::new(|| File::create_new(path).or_else(|_| File::open(path)))
}
