//! A sweep's connection to the database.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Row, params};
use serde::de::DeserializeOwned;

use super::write::insert_device;
use super::{DAMAGED, Database, Failure, Findings, Measurement, Stage, Trial, explain, unusable};
use crate::device::Description;
use crate::error::Result;
use crate::ops::Op;
use crate::stats::median;

/// How long a sweep waits for another writer: briefly before it has measured anything, and long once it has a result.
const STARTING_PATIENCE: Duration = Duration::from_secs(8);
const RUNNING_PATIENCE: Duration = Duration::from_secs(60);

/// One sweep of one device.
#[derive(Debug)]
pub struct Run {
    database: Database,
    id: i64,
    device_id: i64,
    driver: String,
    cold: bool,
}

impl Run {
    /// Opens or creates the database, and records that a sweep has begun. So a file that could not take the results is
    /// refused before anything is measured, and is left as it was.
    ///
    /// Trials with `cold` operands are never compared with others.
    pub fn begin(path: &Path, device: &Description, cold: bool) -> Result<Self> {
        Self::begin_in(Database::create(path, STARTING_PATIENCE)?, device, cold)
    }

    /// A run that stores nothing beyond its own life.
    pub fn in_memory(device: &Description) -> Result<Self> {
        let connection = Connection::open_in_memory().map_err(|cause| explain(Path::new(""), cause))?;
        Self::begin_in(Database { connection, path: PathBuf::new() }, device, false)
    }

    fn begin_in(database: Database, device: &Description, cold: bool) -> Result<Self> {
        let failed = |cause| explain(&database.path, cause);
        let (id, device_id) = database.write(|connection| {
            database.prepare_schema()?;
            let verdicts: Vec<String> = database.query("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdicts != ["ok"] {
                return Err(unusable(&database.path, DAMAGED));
            }
            insert_run(connection, device, cold).map_err(failed)
        })?;
        database.connection.busy_timeout(RUNNING_PATIENCE).map_err(failed)?;
        Ok(Self { database, id, device_id, driver: device.driver.clone(), cold })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.database.path
    }

    /// Commits trials of one problem, all or none.
    pub fn record(&self, op: &Op, trials: &[Trial]) -> Result<()> {
        self.database.write(|connection| {
            let insert = |trial: &Trial| insert_trial(connection, self.id, op, trial);
            trials.iter().try_for_each(insert).map_err(|cause| explain(self.path(), cause))?;
            if trials.iter().any(|trial| trial.stage == Stage::Winner) {
                let sql = "DELETE FROM wanted WHERE device_id = ?1 AND problem = ?2";
                connection
                    .execute(sql, (self.device_id, op.to_string()))
                    .map_err(|cause| explain(self.path(), cause))?;
            }
            Ok(())
        })
    }

    /// This device's trials of a problem under the present driver, as warm or cold as this run, oldest first. Rows that
    /// cannot be read are skipped.
    pub fn trials(&self, op: &Op) -> Result<Vec<Trial>> {
        let sql = "SELECT config, fingerprint, stage, allowance, status, detail, samples, error
                   FROM trial JOIN run ON run.id = run_id JOIN problem ON problem.id = problem_id
                   WHERE problem.text = ?1 AND device_id = ?2 AND driver = ?3 AND cold = ?4 ORDER BY trial.id";
        let params = params![op.to_string(), self.device_id, self.driver, self.cold];
        Ok(self.database.query(sql, params, |row| Ok(read_trial(op, row)))?.into_iter().flatten().collect())
    }

    /// What is known of this device.
    pub fn findings(&self) -> Result<Findings> {
        self.database.findings(self.device_id, &self.driver)
    }

    /// [`Findings::wrong`] alone.
    pub fn wrong_programs(&self) -> Result<Vec<String>> {
        self.database.wrong_programs(self.device_id, &self.driver)
    }

    /// The winners of other devices of the same type.
    pub fn findings_elsewhere(&self) -> Result<Findings> {
        let others = "IN (SELECT id FROM device WHERE id != ?1 AND type = (SELECT type FROM device WHERE id = ?1))";
        Ok(Findings { winners: self.database.winners(others, [self.device_id])?, wrong: Vec::new() })
    }
}

/// Returns the ids of the run and of its device.
fn insert_run(connection: &Connection, device: &Description, cold: bool) -> rusqlite::Result<(i64, i64)> {
    let device_id = insert_device(connection, device)?;
    connection.execute(
        "INSERT INTO run (device_id, driver, version, cold) VALUES (?1, ?2, ?3, ?4)",
        params![device_id, device.driver, env!("CARGO_PKG_VERSION"), cold],
    )?;
    Ok((connection.last_insert_rowid(), device_id))
}

fn insert_trial(connection: &Connection, run_id: i64, op: &Op, trial: &Trial) -> rusqlite::Result<()> {
    let (measured, failed) = (trial.outcome.as_ref().ok(), trial.outcome.as_ref().err());
    connection
        .execute("INSERT OR IGNORE INTO problem (text, flops) VALUES (?1, ?2)", params![op.to_string(), op.flops()])?;
    connection.execute(
        "INSERT INTO trial
             (run_id, problem_id, config, fingerprint, stage, status, detail, allowance, gflops, samples, error)
         VALUES (?1, (SELECT id FROM problem WHERE text = ?2), ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
        params![
            run_id,
            op.to_string(),
            trial.config.to_string(),
            trial.fingerprint,
            trial.stage.to_string(),
            failed.map_or("ok".to_owned(), |failure| failure.fault.to_string()),
            failed.map(|failure| &failure.detail),
            trial.allowance,
            measured.map(|measured| op.flops() / median(&measured.samples) / 1e9),
            measured.map(|measured| serde_json::json!(measured.samples).to_string()),
            measured.map(|measured| measured.error),
        ],
    )?;
    Ok(())
}

fn read_trial(op: &Op, row: &Row<'_>) -> Option<Trial> {
    let text = |column: &str| row.get::<_, String>(column).ok();
    let outcome = match text("status")?.as_str() {
        "ok" => {
            Ok(Measurement { samples: serde_json::from_str(&text("samples")?).ok()?, error: row.get("error").ok()? })
        }
        status => Err(Failure { fault: variant(status)?, detail: text("detail").unwrap_or_default() }),
    };
    Some(Trial {
        config: op.parse_config(&text("config")?).ok()?,
        fingerprint: text("fingerprint")?,
        stage: variant(&text("stage")?)?,
        allowance: row.get("allowance").ok()?,
        outcome,
    })
}

fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}
