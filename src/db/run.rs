//! A sweep's connection to the database.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Row, Transaction, TransactionBehavior, params};
use serde::de::DeserializeOwned;

use super::{APPLICATION_ID, DAMAGED, Database, Failure, Findings, Measurement, THIS_DEVICE, Trial, VERSION};
use super::{explain, identity, unusable};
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
}

impl Run {
    /// Opens or creates the database, and records that a sweep has begun. So a file that could not take the results is
    /// refused before anything is measured, and is left as it was.
    pub fn begin(path: &Path, device: &Description) -> Result<Self> {
        if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(unusable(path, "it is read-only"));
        }
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)
                .map_err(|cause| unusable(path, format!("its folder cannot be made: {cause}")))?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let database = Database::open(path, flags, STARTING_PATIENCE)?;
        let (id, device_id) = database.write(|connection| {
            database.prepare_schema()?;
            insert_run(connection, device).map_err(|cause| explain(path, cause))
        })?;
        database.connection.busy_timeout(RUNNING_PATIENCE).map_err(|cause| explain(path, cause))?;
        Ok(Self { database, id, device_id, driver: device.driver.clone() })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.database.path
    }

    /// Commits trials of one problem, all or none.
    pub fn record(&self, op: &Op, trials: &[Trial]) -> Result<()> {
        self.database.write(|connection| {
            let insert = |trial: &Trial| insert_trial(connection, self.id, op, trial);
            trials.iter().try_for_each(insert).map_err(|cause| explain(self.path(), cause))
        })
    }

    /// This device's trials of a problem under the present driver, oldest first. Rows that cannot be read are skipped.
    pub fn trials(&self, op: &Op) -> Result<Vec<Trial>> {
        let sql = "SELECT config, fingerprint, stage, allowance, status, detail, samples, error
                   FROM trial JOIN run ON run.id = run_id JOIN problem ON problem.id = problem_id
                   WHERE problem.text = ?1 AND device_id = ?2 AND driver = ?3 ORDER BY trial.id";
        let params = params![op.to_string(), self.device_id, self.driver];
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

impl Database {
    /// It takes the write lock at the start, because SQLite does not wait to upgrade a read lock.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let failed = |cause| explain(&self.path, cause);
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(failed)?;
        let value = change(&transaction)?;
        transaction.commit().map_err(failed)?;
        Ok(value)
    }

    /// Creates the tables in a blank file, and checks any other for damage.
    fn prepare_schema(&self) -> Result<()> {
        if self.is_blank()? {
            let header = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
            let created = self.connection.execute_batch(&(header + include_str!("schema.sql")));
            return created.map_err(|cause| explain(&self.path, cause));
        }
        let verdicts: Vec<String> = self.query("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdicts == ["ok"] { Ok(()) } else { Err(unusable(&self.path, DAMAGED)) }
    }
}

/// Returns the ids of the run and of its device.
fn insert_run(connection: &Connection, device: &Description) -> rusqlite::Result<(i64, i64)> {
    connection.execute(
        "INSERT OR IGNORE INTO device (platform, vendor, name, compute_units, type) VALUES (?1, ?2, ?3, ?4, ?5)",
        params![device.platform, device.vendor, device.name, device.compute_units, device.kind.to_string()],
    )?;
    let device_id = connection.query_row(THIS_DEVICE, identity(device), |row| row.get(0))?;
    connection.execute(
        "INSERT INTO run (device_id, driver, version) VALUES (?1, ?2, ?3)",
        params![device_id, device.driver, env!("CARGO_PKG_VERSION")],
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
