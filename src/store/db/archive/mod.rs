//! A whole database, with all its devices, for the commands that report on it and maintain it.
//!
//! A reader blocks every writer's commit, so no query here stays open while its caller waits for anything.

mod check;
mod import;
mod prune;
mod record;
mod results;
mod table;

use std::collections::HashMap;
use std::path::Path;

pub use check::Finding;
pub use import::{Import, Imported};
pub use prune::Pruned;
pub use record::{Record, Selection};
pub use results::{Benchmark, Timing, TrialRow, Win};
use serde::Serialize;

use super::{Database, RUNNING_TIMEOUT, STARTING_TIMEOUT, variant};
use crate::error::Result;
use crate::ops::roofline::Peaks;
use crate::types::Description;

#[derive(Debug)]
pub struct Archive(Database);

/// A row of `device`, with the driver and the time of its latest run.
#[derive(Clone, Debug, Serialize)]
pub struct StoredDevice {
    #[serde(skip)]
    pub id: i64,
    pub name: String,
    pub r#type: String,
    pub platform: String,
    pub vendor: String,
    pub compute_units: i64,
    pub architecture: String,
    pub driver: Option<String>,
    pub last_run: Option<String>,
}

/// The numbers of one device's rows.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Counts {
    pub runs: i64,
    pub trials: i64,
    pub failures: i64,
    pub winners: i64,
    pub benchmarks: i64,
    pub wanted: i64,
}

/// A row of `best`.
#[derive(Clone, Debug, Serialize)]
pub struct Best {
    pub problem: String,
    pub config: String,
    pub gflops: f64,
    pub cold: bool,
    pub driver: String,
    pub tuned_at: String,
}

impl Archive {
    /// A file that does not exist yet is an empty database, and is not created.
    pub fn open(path: &Path) -> Result<Self> {
        let Some(database) = Database::existing(path, STARTING_TIMEOUT)? else { return Self::empty() };
        database.connection.busy_timeout(RUNNING_TIMEOUT).map_err(database.failed())?;
        Ok(Self(database))
    }

    fn empty() -> Result<Self> {
        let database = Database::in_memory()?;
        database.prepare_schema().map(|()| Self(database))
    }

    /// The devices, most recently used first.
    pub fn devices(&self) -> Result<Vec<StoredDevice>> {
        let sql = "SELECT device.id, name, type, platform, vendor, CAST(compute_units AS INTEGER), architecture,
                          driver, max(started_at)
                   FROM device LEFT JOIN run ON device_id = device.id GROUP BY device.id ORDER BY 9 DESC, name";
        self.0.query(sql, [], |row| {
            let (id, name, r#type, platform, vendor, compute_units, architecture, driver, last_run) = row.try_into()?;
            Ok(StoredDevice { id, name, r#type, platform, vendor, compute_units, architecture, driver, last_run })
        })
    }

    /// The id of a device of this machine, if it has any rows.
    pub fn device_id(&self, device: &Description) -> Result<Option<i64>> {
        self.0.device_id(device)
    }

    pub fn problems(&self) -> Result<Vec<String>> {
        self.0.query("SELECT CAST(text AS TEXT) FROM problem", [], |row| row.get(0))
    }

    pub fn counts(&self, device_id: i64) -> Result<Counts> {
        let sql = "WITH own AS (SELECT id FROM run WHERE device_id = ?1)
                   SELECT (SELECT count(*) FROM own), count(*), count(*) FILTER (WHERE status NOT IN ('ok', 'slow')),
                          (SELECT count(*) FROM best WHERE device_id = ?1),
                          (SELECT count(*) FROM benchmark WHERE run_id IN own),
                          (SELECT count(*) FROM wanted WHERE device_id = ?1)
                   FROM trial WHERE run_id IN own";
        let counts = self.0.connection.query_row(sql, [device_id], |row| row.try_into());
        let (runs, trials, failures, winners, benchmarks, wanted) = counts.map_err(self.0.failed())?;
        Ok(Counts { runs, trials, failures, winners, benchmarks, wanted })
    }

    /// A device's winners, in the order of their problems' texts.
    pub fn best(&self, device_id: i64) -> Result<Vec<Best>> {
        let sql = "SELECT problem, CAST(config AS TEXT), CAST(ifnull(gflops, 0) AS REAL), cold != 0, driver, tuned_at
                   FROM best WHERE device_id = ?1 ORDER BY problem";
        self.0.query(sql, [device_id], |row| {
            let (problem, config, gflops, cold, driver, tuned_at) = row.try_into()?;
            Ok(Best { problem, config, gflops, cold, driver, tuned_at })
        })
    }

    /// The same, with the best built-in config in place of each user's kernel.
    pub fn best_built_in(&self, device_id: i64) -> Result<Vec<Best>> {
        let winners = self.0.stored_results(device_id, "")?.winners;
        let winners = winners.iter().filter(|winner| !winner.is_users());
        let by_problem: HashMap<&str, _> = winners.map(|winner| (winner.problem.as_str(), winner)).collect();
        let built_in = |best: Best| {
            let winner = by_problem.get(best.problem.as_str())?;
            Some(Best { config: winner.config.clone(), gflops: winner.gflops, ..best })
        };
        Ok(self.best(device_id)?.into_iter().filter_map(built_in).collect())
    }

    /// The highest peak of each of a device's units, under the latest driver that has any.
    pub fn peaks(&self, device_id: i64) -> Result<Peaks> {
        let sql = "SELECT unit, CAST(rate AS REAL) FROM peak JOIN run ON run.id = run_id WHERE device_id = ?1
                   ORDER BY max(started_at) OVER (PARTITION BY unit, driver), rate";
        let rows: Vec<(String, f64)> = self.0.query(sql, [device_id], |row| row.try_into())?;
        let sound = rows.into_iter().filter(|(_, rate)| (1e-12..1e12).contains(rate));
        Ok(Peaks(sound.filter_map(|(unit, rate)| Some((variant(&unit)?, rate))).collect()))
    }
}
