//! Keeps two processes from timing kernels on one device at once.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::os::digest::digest;
use crate::os::fork::ParentsFile;
use crate::os::logging::warn_once;
use crate::runtime::Device;

const POLL: Duration = Duration::from_millis(5);

/// A pair of lock files in the temporary folder. The system releases them if the process dies.
///
/// A process holds the gate while it waits for the device, so the device's user cannot acquire it twice in a row.
#[derive(Debug, Default)]
pub struct DeviceLock {
    gate_and_device: Option<(ParentsFile, ParentsFile)>,
}

/// Exclusive use of the device, until this is dropped.
#[derive(Debug)]
pub struct DeviceGuard<'a>(Option<&'a File>);

impl DeviceLock {
    /// How long a command with no budget waits for a sweep to free the device.
    pub const TIMEOUT: Duration = Duration::from_secs(120);

    /// The lock of `device`'s card. If its files cannot be opened, this warns, and the lock never blocks.
    pub fn new(device: &Device) -> Self {
        let device = device.first_listing();
        let own = device.description();
        let key = digest([&own.platform, &own.name, &device.index_among_identical().to_string()]);
        Self::at(&std::env::temp_dir().join(format!("gemm-tune-{key}")))
    }

    /// The lock whose files are `stem` with two extensions.
    pub(super) fn at(stem: &Path) -> Self {
        // A file may be another user's, and reading is enough to lock it.
        let open = |path: PathBuf| ParentsFile::new(|| File::create_new(&path).or_else(|_| File::open(&path)));
        let files = open(stem.with_extension("gate")).and_then(|gate| Ok((gate, open(stem.with_extension("lock"))?)));
        let warn = |cause: &std::io::Error| {
            warn_once("lock", format!("cannot lock the device ({cause}), so other sweeps may disturb these timings"));
        };
        Self { gate_and_device: files.inspect_err(warn).ok() }
    }

    /// Acquires the lock. If another process has the device, this calls `on_wait`, and waits up to `timeout`.
    pub fn acquire<'a>(&'a self, timeout: Duration, on_wait: impl FnOnce()) -> Result<DeviceGuard<'a>> {
        let Some((gate, device)) = &self.gate_and_device else { return Ok(DeviceGuard(None)) };
        let (began, mut on_wait) = (Instant::now(), Some(on_wait));
        let mut take = |file: &'a File| {
            // Any other error means a file system with no locks. Measuring unlocked is better than not measuring.
            while matches!(File::try_lock(file), Err(TryLockError::WouldBlock)) {
                if began.elapsed() >= timeout {
                    let advice = "Is another sweep or benchmark stopped, or still running?";
                    let message = format!("another process has kept the device for {timeout:.0?}. {advice}");
                    return Err(Error::Environment(message));
                }
                on_wait.take().into_iter().for_each(|notify| notify());
                std::thread::sleep(POLL);
            }
            Ok(DeviceGuard(Some(file)))
        };
        let _gate = take(gate)?;
        take(device)
    }
}

impl Drop for DeviceGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.map(File::unlock);
    }
}
