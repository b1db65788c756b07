//! The tuning database, and the only user of `rusqlite`.
//!
//! It keeps SQLite's rollback journal, because a write-ahead log fails on network disks and in read-only folders.

#[cfg(feature = "cli")]
mod archive;
mod device;
#[cfg(feature = "export")]
mod export;
mod lock;
mod run;
#[cfg(test)]
mod tests;
mod trial;
mod wanted;
mod write;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "cli")]
pub use archive::*;
use device::Identity;
#[cfg(feature = "export")]
pub use export::{SweptDevice, runners_up, swept_devices};
use lock::ProcessLock;
#[cfg(feature = "cli")]
pub use run::LibraryTimes;
pub use run::Run;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Result as SqlResult, Row, ffi};
pub use trial::{Failure, Fault, Measurement, Outcome, Stage, Trial, variant};
#[cfg(feature = "cli")]
pub use wanted::wanted;
pub use wanted::{MIN_SEARCHED_CONFIGS, note_wanted};

use super::costs::{Costs, Host};
use crate::error::{Error, Result};
use crate::types::Description;
use crate::types::source::USER_MARK;

/// What each version adds to the one before it.
const SCHEMAS: [&str; 3] = [include_str!("schema.sql"), include_str!("schema_2.sql"), include_str!("schema_3.sql")];

/// The `user_version` of a database that has them all.
const VERSION: i32 = SCHEMAS.len() as i32;

/// "GEMT", which tells our files from other SQLite databases.
const APPLICATION_ID: i32 = 0x4745_4D54;

/// The `source` of a benchmark whose config the caller named.
pub const PINNED: &str = "pinned";

const SMALLEST_PAGE: u64 = 512;
const DAMAGED: &str = "it is damaged or cut short";

/// A library call's busy timeout. A sweep holds its lock for one commit, so a longer wait would most likely be in vain.
const READER_TIMEOUT: Duration = Duration::from_secs(2);

/// A command's busy timeouts: short before it has done any work, and long once it has.
const STARTING_TIMEOUT: Duration = Duration::from_secs(8);
const RUNNING_TIMEOUT: Duration = Duration::from_secs(120);

/// The format of times, for `strftime`.
const TIME: &str = "'%Y-%m-%dT%H:%M:%fZ'";

/// A row of the view `best`. Its texts may be from a later release, or nonsense.
#[derive(Clone, Debug, PartialEq)]
pub struct Winner {
    pub problem: String,
    pub config: String,
    /// Its speed in the final round.
    pub gflops: f64,
    /// The driver that it was measured under. Thousands of winners share one.
    pub driver: Arc<str>,
    /// The fingerprint of the source that was measured.
    pub fingerprint: String,
}

impl Winner {
    /// Whether a user's kernel won.
    pub fn is_users(&self) -> bool {
        self.fingerprint.starts_with(USER_MARK)
    }
}

/// The stored results for one device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredResults {
    /// Where a user's kernel has won, the best built-in config follows it.
    pub winners: Vec<Winner>,
    /// The fingerprints of programs that gave a wrong answer under the present driver, on any problem.
    pub wrong: Vec<String>,
    /// What sweeps have measured of their hosts and of the transfers, oldest first.
    pub costs: Vec<Costs>,
    /// The cost constants that sweeps have fitted, by name, latest first.
    pub cost_constants: Vec<(String, f64)>,
}

/// Reads a device's results. A file that does not exist yet has none, and is not created.
///
/// A problem with no winner under the device's latest name gets that of an earlier name or platform. The folder of
/// users' kernels is read only if one of them has won.
pub fn stored_results(path: &Path, device: &Description) -> Result<StoredResults> {
    let _lock = ProcessLock::acquire();
    let Some(database) = Database::existing(path, READER_TIMEOUT)? else { return Ok(StoredResults::default()) };
    let (identity, connection) = (Identity::from(device), &database.connection);
    let ids = identity.rows(connection).and_then(|own| Ok([own, identity.former_rows(connection)?].concat()));
    let mut each = ids.map_err(database.failed())?.into_iter().map(|id| database.stored_results(id, &device.driver));
    let latest = each.next().transpose()?.unwrap_or_default();
    let results = each.try_fold(latest, |all, earlier| earlier.map(|earlier| all.completed_by(earlier)))?;
    if results.winners.iter().any(Winner::is_users) {
        super::kernels::load();
    }
    Ok(results)
}

impl StoredResults {
    fn completed_by(mut self, mut earlier: Self) -> Self {
        let tuned: HashSet<&str> = self.winners.iter().map(|winner| winner.problem.as_str()).collect();
        earlier.winners.retain(|winner| !tuned.contains(winner.problem.as_str()));
        self.winners.append(&mut earlier.winners);
        Self {
            winners: self.winners,
            wrong: [earlier.wrong, self.wrong].concat(),
            costs: [earlier.costs, self.costs].concat(),
            cost_constants: [self.cost_constants, earlier.cost_constants].concat(),
        }
    }
}

/// A query for the ids of the trials that would have won in place of users' kernels. Each serves the similar problems,
/// and its own once the user's file has changed. A final round has more samples than a search, and so counts first.
fn fallback_trials() -> String {
    format!(
        "SELECT (SELECT other.id FROM trial AS other JOIN run AS its ON its.id = other.run_id
                 WHERE other.problem_id = won.problem_id AND its.device_id = won.device_id AND its.driver = won.driver
                       AND other.status = 'ok' AND other.gflops > 0 AND other.fingerprint NOT LIKE '{USER_MARK}%'
                 ORDER BY other.stage = 'search', other.gflops DESC LIMIT 1) AS fallback
         FROM best AS won WHERE won.fingerprint LIKE '{USER_MARK}%' AND fallback IS NOT NULL"
    )
}

#[derive(Debug)]
struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    /// Opens a database for reading, unless it does not exist yet.
    fn existing(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        if path.try_exists().is_ok_and(|exists| !exists) {
            return Ok(None);
        }
        // Opened for writing where that is allowed, so that SQLite can roll back after a sweep that was killed.
        let database = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE, timeout)?;
        let version = database.version()?;
        // A reader changes nothing, and the file may be read-only. So temporary tables stand in for the missing ones.
        if (1..VERSION).contains(&version) {
            let tables = SCHEMAS[version as usize..].concat().replace("CREATE TABLE", "CREATE TEMP TABLE");
            let sql = format!("PRAGMA temp_store = MEMORY; {tables}");
            database.connection.execute_batch(&sql).map_err(database.failed())?;
        }
        Ok((version > 0).then_some(database))
    }

    fn open(path: &Path, flags: OpenFlags, timeout: Duration) -> Result<Self> {
        // An absolute path is never read as `:memory:` or as a URI.
        let absolute = std::path::absolute(path).map_err(|cause| unusable(path, cause))?;
        // One thread uses a connection at a time, so SQLite need not lock it for every column that is read.
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(absolute, flags).map_err(|cause| to_error(path, cause))?;
        connection.busy_timeout(timeout).map_err(|cause| to_error(path, cause))?;
        Ok(Self { connection, path: path.to_owned() })
    }

    /// The version of its tables, or 0 if it has none yet. It fails for a file that this release cannot read.
    fn version(&self) -> Result<i32> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        let header: Vec<(i32, i32, u32)> = self.query(sql, [], |row| row.try_into())?;
        // SQLite takes a one-byte file for an empty one, and reads the missing end of a last page as zeros.
        if self.path.metadata().is_ok_and(|metadata| !metadata.len().is_multiple_of(SMALLEST_PAGE)) {
            return Err(unusable(&self.path, DAMAGED));
        }
        match header[..] {
            [(0, 0, 0)] => Ok(0),
            [(APPLICATION_ID, version @ 1..=VERSION, _)] => Ok(version),
            [(APPLICATION_ID, version, _)] if version > VERSION => {
                let cause = format!("it has version {version}, which is newer than this release's {VERSION}");
                Err(unusable(&self.path, format!("{cause}. Upgrade gemm-tune")))
            }
            _ => Err(unusable(&self.path, "it is a SQLite database, but not one of gemm-tune's")),
        }
    }

    /// Reads the whole file, and fails unless its structure is sound.
    fn check_structure(&self) -> Result<()> {
        let report: Vec<String> = self.query("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if report == ["ok"] { Ok(()) } else { Err(unusable(&self.path, DAMAGED)) }
    }

    fn device_id(&self, device: &Description) -> Result<Option<i64>> {
        Ok(Identity::from(device).rows(&self.connection).map_err(self.failed())?.first().copied())
    }

    fn costs(&self, device_id: i64) -> Result<Vec<Costs>> {
        let sql = "SELECT CAST(host_architecture AS TEXT), min(max(CAST(host_threads AS INTEGER), 1), 1 << 20),
                          CAST(host_f32 AS REAL), CAST(host_f64 AS REAL), CAST(transfer AS REAL), CAST(launch AS REAL)
                   FROM cost JOIN run ON run.id = run_id WHERE device_id = ?1 ORDER BY started_at";
        self.query(sql, [device_id], |row| {
            let (architecture, threads, host_f32, host_f64, transfer, launch) = row.try_into()?;
            Ok(Costs { host: Host { architecture, threads }, host_f32, host_f64, transfer, launch })
        })
    }

    fn stored_results(&self, device_id: i64, driver: &str) -> Result<StoredResults> {
        let (mut winners, wrong) = (self.winners("= ?1", [device_id])?, self.wrong_programs(device_id, driver)?);
        if winners.iter().any(Winner::is_users) {
            winners.extend(self.fallbacks(device_id)?);
        }
        let sql = "SELECT CAST(constant AS TEXT), CAST(value AS REAL) FROM cost_constant JOIN run ON run.id = run_id
                   WHERE device_id = ?1 ORDER BY started_at DESC";
        let cost_constants = self.query(sql, [device_id], |row| row.try_into())?;
        Ok(StoredResults { winners, wrong, costs: self.costs(device_id)?, cost_constants })
    }

    fn fallbacks(&self, device_id: i64) -> Result<Vec<Winner>> {
        let sql = format!(
            "SELECT problem.text, CAST(config AS TEXT), CAST(gflops AS REAL), driver, fingerprint
             FROM trial JOIN run ON run.id = run_id JOIN problem ON problem.id = problem_id
             WHERE device_id = ?1 AND trial.id IN ({})",
            fallback_trials()
        );
        self.read_winners(&sql, [device_id])
    }

    fn wrong_programs(&self, device_id: i64, driver: &str) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT fingerprint FROM trial JOIN run ON run.id = run_id
                   WHERE status = 'wrong' AND device_id = ?1 AND driver = ?2";
        self.query(sql, (device_id, driver), |row| row.get(0))
    }

    /// The winners of the devices whose id meets `condition`.
    fn winners(&self, condition: &str, params: impl Params) -> Result<Vec<Winner>> {
        let sql = format!(
            "SELECT problem, CAST(config AS TEXT), CAST(ifnull(gflops, 0) AS REAL), driver, fingerprint
             FROM best WHERE device_id {condition} ORDER BY problem_id"
        );
        self.read_winners(&sql, params)
    }

    /// The rows of a query whose columns are the fields of a [`Winner`].
    fn read_winners(&self, sql: &str, params: impl Params) -> Result<Vec<Winner>> {
        let mut driver = Arc::<str>::default();
        self.query(sql, params, |row| {
            let own = row.get_ref(3)?.as_str()?;
            if *own != *driver {
                driver = own.into();
            }
            let (problem, config, gflops, fingerprint) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(4)?);
            Ok(Winner { problem, config, gflops, driver: Arc::clone(&driver), fingerprint })
        })
    }

    fn query<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> SqlResult<T>) -> Result<Vec<T>> {
        let rows = self.connection.prepare_cached(sql).and_then(|mut query| query.query_map(params, read)?.collect());
        rows.map_err(self.failed())
    }

    fn failed(&self) -> impl Fn(rusqlite::Error) -> Error {
        |cause| to_error(&self.path, cause)
    }
}

fn to_error(path: &Path, cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => unusable(path, "it is not a SQLite database"),
        Some(ErrorCode::DatabaseCorrupt) => unusable(path, DAMAGED),
        Some(ErrorCode::DatabaseBusy) => unusable(path, "another process keeps it locked"),
        Some(ErrorCode::ReadOnly) => unusable(path, "it or its folder is read-only"),
        Some(ErrorCode::DiskFull) => unusable(path, "its disk is full"),
        // SQLite reports a quota, or a limit on a file's size, as it does a fault of the disk.
        Some(ErrorCode::SystemIoFailure) => unusable(path, "its disk is full, over a quota, or failing"),
        Some(ErrorCode::CannotOpen) => unusable(path, "it cannot be opened as a file"),
        _ => match cause {
            // Every statement is a constant of this crate, so SQLite's generic error means that the tables differ.
            rusqlite::Error::SqlInputError { msg, .. }
            | rusqlite::Error::SqliteFailure(ffi::Error { code: ErrorCode::Unknown, .. }, Some(msg)) => {
                unusable(path, format!("its tables are not those of its version ({msg}). Move it away"))
            }
            cause => unusable(path, cause),
        },
    }
}

fn unusable(path: &Path, cause: impl ToString) -> Error {
    Error::Database { path: path.to_owned(), cause: cause.to_string() }
}
