//! A sweep's or a benchmark's connection to the database.

use std::path::Path;

use rusqlite::{Connection, Row, params};
use serde_json::json;

use super::device::insert_device;
use super::wanted::remove_group;
use super::write::insert_problem;
use super::{
    Database, Failure, Measurement, ProcessLock, RUNNING_TIMEOUT, STARTING_TIMEOUT, StoredResults, TIME, Trial, variant,
};
use crate::error::Result;
use crate::ops::{Op, Unit};
use crate::store::costs::Costs;
use crate::types::device::FittedCosts;
use crate::types::stats::median;
use crate::types::{Config, Description};

/// One library's times in a benchmark.
#[derive(Debug)]
pub struct LibraryTimes {
    /// The library's name.
    pub library: &'static str,
    /// The config that gemm-tune ran, and where that came from. Other libraries have none.
    pub kernel: Option<(String, String)>,
    /// Seconds per call.
    pub samples: Vec<f64>,
}

/// A device's search of a problem, which ended with a winner.
#[derive(Debug)]
pub struct PastSearch {
    /// The problem.
    pub op: Op,
    /// Its latest winner.
    pub winner: Config,
    /// Whether the device is that of the present run.
    pub is_on_this_device: bool,
    problem_id: i64,
    /// The run that chose the winner.
    run_id: i64,
}

/// One sweep or benchmark of one device. Tuning on first use runs one in the caller's process, so each use of the file
/// takes the `ProcessLock`.
#[derive(Debug)]
pub struct Run {
    database: Database,
    id: i64,
    device_id: i64,
    driver: String,
    cold: bool,
    /// Acquired as the run is dropped. It is declared after `database`, so that it is held until the file is closed.
    closing_lock: Option<ProcessLock>,
}

impl Run {
    /// Opens or creates the database, and records that a sweep has begun. So a file that could not take the results is
    /// refused before anything is measured, and is left as it was.
    ///
    /// Trials with `cold` operands are never compared with others.
    pub fn begin(path: &Path, device: &Description, cold: bool) -> Result<Self> {
        let _lock = ProcessLock::acquire();
        Self::begin_in(Database::create(path, STARTING_TIMEOUT)?, "sweep", device, cold)
    }

    /// Like [`Self::begin`], for a benchmark.
    pub fn begin_bench(path: &Path, device: &Description, cold: bool) -> Result<Self> {
        let _lock = ProcessLock::acquire();
        Self::begin_in(Database::create(path, STARTING_TIMEOUT)?, "bench", device, cold)
    }

    /// A sweep whose results are kept only in memory.
    pub fn in_memory(device: &Description) -> Result<Self> {
        Self::begin_in(Database::in_memory()?, "sweep", device, false)
    }

    fn begin_in(database: Database, command: &str, device: &Description, cold: bool) -> Result<Self> {
        database.check_structure()?;
        let (id, device_id) = database.write(|connection| {
            database.prepare_schema()?;
            let device_id = insert_device(connection, device).map_err(database.failed())?;
            let now = now_or_after("SELECT max(started_at) FROM run WHERE device_id = ?1");
            let sql = format!(
                "INSERT INTO run (device_id, command, driver, version, cold, started_at)
                 VALUES (?1, ?2, ?3, ?4, ?5, {now})"
            );
            let row = params![device_id, command, device.driver, env!("CARGO_PKG_VERSION"), cold];
            connection.execute(&sql, row).map_err(database.failed())?;
            Ok((connection.last_insert_rowid(), device_id))
        })?;
        database.connection.busy_timeout(RUNNING_TIMEOUT).map_err(database.failed())?;
        Ok(Self { database, id, device_id, driver: device.driver.clone(), cold, closing_lock: None })
    }

    /// The database's path.
    pub fn path(&self) -> &Path {
        &self.database.path
    }

    /// Commits trials of one problem, all or none.
    pub fn record(&self, op: &Op, trials: &[Trial]) -> Result<()> {
        self.commit(|connection| {
            let problem_id = insert_problem(connection, op)?;
            trials.iter().try_for_each(|trial| insert_trial(connection, self.id, problem_id, op, trial))
        })
    }

    /// Commits a benchmark of one problem, in place of any that this run has stored for it.
    pub fn record_benchmark(&self, op: &Op, entries: &[LibraryTimes]) -> Result<()> {
        self.commit(|connection| {
            let problem_id = insert_problem(connection, op)?;
            connection.execute("DELETE FROM benchmark WHERE run_id = ?1 AND problem_id = ?2", [self.id, problem_id])?;
            for LibraryTimes { library, kernel, samples } in entries {
                let (config, source) = kernel.clone().unzip();
                let (gflops, samples) = (gflops(op, samples), json!(samples).to_string());
                connection.execute(
                    "INSERT INTO benchmark (run_id, problem_id, library, config, source, gflops, samples)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                    params![self.id, problem_id, library, config, source, gflops, samples],
                )?;
            }
            Ok(())
        })
    }

    /// Commits the peak of one unit.
    pub fn record_peak(&self, unit: Unit, rate: f64) -> Result<()> {
        let sql = "INSERT INTO peak (run_id, unit, rate) VALUES (?1, ?2, ?3)";
        self.commit(|connection| connection.execute(sql, params![self.id, unit.to_string(), rate]).map(drop))
    }

    /// Commits what was measured of the host and of the transfers.
    pub fn record_costs(&self, costs: &Costs) -> Result<()> {
        let Costs { host, host_f32, host_f64, transfer, launch } = costs;
        let sql = "INSERT INTO cost (run_id, host_architecture, host_threads, host_f32, host_f64, transfer, launch)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        let row = params![self.id, host.architecture, host.threads, host_f32, host_f64, transfer, launch];
        self.commit(|connection| connection.execute(sql, row).map(drop))
    }

    /// Commits the cost constants that were fitted to the device.
    pub fn record_cost_constants(&self, mut costs: FittedCosts) -> Result<()> {
        let sql = "INSERT INTO cost_constant (run_id, constant, value) VALUES (?1, ?2, ?3)";
        self.commit(|connection| {
            costs
                .by_name()
                .into_iter()
                .try_for_each(|(name, value)| connection.execute(sql, params![self.id, name, *value]).map(drop))
        })
    }

    /// Takes a problem's group off the wanted list, now that the problem counts as searched.
    pub fn record_search(&self, op: &Op) -> Result<()> {
        self.commit(|connection| remove_group(connection, self.device_id, op))
    }

    fn commit(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        let _lock = ProcessLock::acquire();
        self.database.write(|connection| change(connection).map_err(self.database.failed()))
    }

    /// Whether the peak of a unit has been measured under the present driver.
    pub fn has_peak(&self, unit: Unit) -> Result<bool> {
        let _lock = ProcessLock::acquire();
        let sql = "SELECT 1 FROM peak JOIN run ON run.id = run_id WHERE device_id = ?1 AND driver = ?2 AND unit = ?3";
        Ok(!self.database.query(sql, params![self.device_id, self.driver, unit.to_string()], |_| Ok(()))?.is_empty())
    }

    /// The costs that sweeps have measured for this device, oldest first.
    pub fn costs(&self) -> Result<Vec<Costs>> {
        let _lock = ProcessLock::acquire();
        self.database.costs(self.device_id)
    }

    /// This device's trials of a problem under the present driver, as warm or cold as this run, oldest first. Rows that
    /// cannot be read are skipped.
    pub fn trials(&self, op: &Op) -> Result<Vec<Trial>> {
        let _lock = ProcessLock::acquire();
        let sql = "SELECT config, is_default, fingerprint, stage, allowance, status, detail, samples, error, resources
                   FROM trial JOIN run ON run.id = run_id JOIN problem ON problem.id = problem_id
                   WHERE problem.text = ?1 AND device_id = ?2 AND driver = ?3 AND cold = ?4 ORDER BY measured_at";
        let params = params![op.to_string(), self.device_id, self.driver, self.cold];
        Ok(self.database.query(sql, params, |row| Ok(read_trial(op, row)))?.into_iter().flatten().collect())
    }

    /// Searches on devices of this type, as warm or cold as this run, latest first: all those of `op`, and those that
    /// have one of the database's `latest` winners. Rows that cannot be read are skipped.
    pub fn past_searches(&self, op: &Op, latest: u32) -> Result<Vec<PastSearch>> {
        let _lock = ProcessLock::acquire();
        // With `max`, SQLite takes a group's other columns from the row that has the maximum.
        let sql = "WITH winner AS (
                       SELECT * FROM (SELECT id FROM trial WHERE stage = 'winner' ORDER BY id DESC LIMIT ?2)
                       UNION SELECT id FROM trial INDEXED BY winner_by_problem
                       WHERE stage = 'winner' AND problem_id = (SELECT id FROM problem WHERE text = ?1)
                   )
                   SELECT text, config, device_id = ?3, problem_id, run_id, max(measured_at) AS won_at
                   FROM winner CROSS JOIN trial USING (id) CROSS JOIN run ON run.id = run_id
                   CROSS JOIN problem ON problem.id = problem_id CROSS JOIN device ON device.id = device_id
                   WHERE cold = ?4 AND type = (SELECT type FROM device WHERE id = ?3)
                   GROUP BY device_id, problem_id ORDER BY won_at DESC, trial.id DESC";
        let params = params![op.to_string(), latest, self.device_id, self.cold];
        Ok(self.database.query(sql, params, |row| Ok(read_past_search(row)))?.into_iter().flatten().collect())
    }

    /// The trials of a past search under its winner's driver, oldest first. Rows that cannot be read are skipped.
    pub fn past_trials(&self, search: &PastSearch) -> Result<Vec<Trial>> {
        let _lock = ProcessLock::acquire();
        let sql = "SELECT config, is_default, fingerprint, stage, allowance, status, detail, samples, error, resources
                   FROM trial CROSS JOIN run ON run.id = run_id WHERE problem_id = ?1
                   AND (device_id, driver, cold) = (SELECT device_id, driver, cold FROM run WHERE id = ?2)
                   ORDER BY measured_at";
        let trials =
            self.database.query(sql, [search.problem_id, search.run_id], |row| Ok(read_trial(&search.op, row)));
        Ok(trials?.into_iter().flatten().collect())
    }

    /// This device's stored results.
    pub fn stored_results(&self) -> Result<StoredResults> {
        let _lock = ProcessLock::acquire();
        self.database.stored_results(self.device_id, &self.driver)
    }

    /// This device's wrong programs, and its winner of `op` alone.
    pub fn results_for(&self, op: &Op) -> Result<StoredResults> {
        let _lock = ProcessLock::acquire();
        let winners = self.database.winners("= ?1 AND problem = ?2", (self.device_id, op.to_string()))?;
        Ok(StoredResults {
            winners,
            wrong: self.database.wrong_programs(self.device_id, &self.driver)?,
            ..StoredResults::default()
        })
    }

    /// `StoredResults::wrong` alone.
    pub fn wrong_programs(&self) -> Result<Vec<String>> {
        let _lock = ProcessLock::acquire();
        self.database.wrong_programs(self.device_id, &self.driver)
    }

    /// The winners of other devices of the same type.
    pub fn winners_elsewhere(&self) -> Result<StoredResults> {
        let _lock = ProcessLock::acquire();
        let others = "IN (SELECT id FROM device WHERE id != ?1 AND type = (SELECT type FROM device WHERE id = ?1))";
        Ok(StoredResults { winners: self.database.winners(others, [self.device_id])?, ..StoredResults::default() })
    }
}

impl Drop for Run {
    /// Closing a file releases all of the process's POSIX locks on it, whichever connection took them.
    fn drop(&mut self) {
        self.closing_lock = Some(ProcessLock::acquire());
    }
}

/// SQL for the present time, or just after the time that `latest` selects if that is later. So rows keep their order,
/// whatever the clock does.
fn now_or_after(latest: &str) -> String {
    format!("max(strftime({TIME}), ifnull(strftime({TIME}, ({latest}), '+0.001 seconds'), ''))")
}

fn gflops(op: &Op, samples: &[f64]) -> f64 {
    op.flops() / median(samples) / 1e9
}

fn insert_trial(connection: &Connection, run_id: i64, problem_id: i64, op: &Op, trial: &Trial) -> rusqlite::Result<()> {
    let (measured, failed) = (trial.outcome.as_ref().ok(), trial.outcome.as_ref().err());
    let now = now_or_after(&format!(
        "SELECT max(measured_at) FROM trial CROSS JOIN run ON run.id = run_id
         WHERE problem_id = ?2 AND measured_at >= strftime({TIME})
         AND device_id = (SELECT device_id FROM run WHERE id = ?1)"
    ));
    let sql = format!(
        "INSERT INTO trial (run_id, problem_id, measured_at, stage, status, config, is_default, fingerprint,
                                allowance, gflops, error, samples, resources, detail)
             VALUES (?1, ?2, {now}, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)"
    );
    connection.prepare_cached(&sql)?.execute(params![
        run_id,
        problem_id,
        trial.stage.to_string(),
        failed.map_or("ok".to_owned(), |failure| failure.fault.to_string()),
        trial.config.to_string(),
        trial.is_default,
        trial.fingerprint,
        trial.allowance,
        measured.map(|measured| gflops(op, &measured.samples)),
        measured.map(|measured| measured.error),
        measured.map(|measured| json!(measured.samples).to_string()),
        measured.map(|measured| json!(measured.resources).to_string()),
        failed.map(|failure| &failure.detail),
    ])?;
    Ok(())
}

fn read_past_search(row: &Row<'_>) -> Option<PastSearch> {
    let op: Op = row.get::<_, String>(0).ok()?.parse().ok()?;
    Some(PastSearch {
        winner: op.parse_config(&row.get::<_, String>(1).ok()?).ok()?,
        op,
        is_on_this_device: row.get(2).ok()?,
        problem_id: row.get(3).ok()?,
        run_id: row.get(4).ok()?,
    })
}

fn read_trial(op: &Op, row: &Row<'_>) -> Option<Trial> {
    let text = |column: &str| row.get::<_, String>(column).ok();
    let outcome = match text("status")?.as_str() {
        "ok" => Ok(Measurement {
            samples: serde_json::from_str(&text("samples")?).ok()?,
            error: row.get("error").ok()?,
            resources: serde_json::from_str(&text("resources")?).ok()?,
        }),
        status => Err(Failure { fault: variant(status)?, detail: text("detail").unwrap_or_default() }),
    };
    Some(Trial {
        config: op.parse_config(&text("config")?).ok()?,
        is_default: row.get("is_default").ok()?,
        fingerprint: text("fingerprint")?,
        stage: variant(&text("stage")?)?,
        allowance: row.get("allowance").ok()?,
        outcome,
    })
}
