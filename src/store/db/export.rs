//! The queries of an export, which uses results where the device, or the winner's family, is unavailable.

use std::path::Path;

use super::{Database, ProcessLock, READER_TIMEOUT, unusable};
use crate::error::Result;
use crate::types::Description;
use crate::types::source::USER_MARK;

/// A device that has winners, as far as the database describes it.
#[derive(Clone, Debug)]
pub struct SweptDevice {
    pub platform: String,
    pub vendor: String,
    pub name: String,
    pub reported_units: u32,
    pub is_cpu: bool,
    pub architecture: String,
    /// The driver of its latest run.
    pub driver: String,
}

/// The devices that have winners, sorted by name. The database must exist.
pub fn swept_devices(path: &Path) -> Result<Vec<SweptDevice>> {
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(unusable(path, "there is no such file"));
    }
    let _lock = ProcessLock::acquire();
    let Some(database) = Database::existing(path, READER_TIMEOUT)? else { return Ok(Vec::new()) };
    let sql = "SELECT platform, vendor, name, compute_units, type = 'cpu', architecture, driver, max(started_at)
               FROM device JOIN run ON device.id = device_id WHERE device.id IN (SELECT device_id FROM best)
               GROUP BY device.id ORDER BY name, platform, compute_units";
    database.query(sql, [], |row| {
        let (platform, vendor, name, reported_units, is_cpu, architecture, driver) = row.try_into()?;
        Ok(SweptDevice { platform, vendor, name, reported_units, is_cpu, architecture, driver })
    })
}

/// Each built-in config that a sweep has timed for a problem, with its best speed and that trial's driver, fastest
/// first.
pub fn runners_up(path: &Path, device: &Description, problem: &str) -> Result<Vec<(String, f64, String)>> {
    let _lock = ProcessLock::acquire();
    let Some(database) = Database::existing(path, READER_TIMEOUT)? else { return Ok(Vec::new()) };
    let sql = "SELECT CAST(config AS TEXT), CAST(max(gflops) AS REAL), driver
               FROM trial JOIN run ON run.id = run_id JOIN problem ON problem.id = problem_id
               WHERE device_id = ?1 AND problem.text = ?2 AND command = 'sweep' AND status = 'ok' AND gflops > 0
                     AND fingerprint NOT LIKE ?3 || '%'
               GROUP BY config ORDER BY 2 DESC, 1";
    database.query(sql, (database.device_id(device)?, problem, USER_MARK), |row| row.try_into())
}
