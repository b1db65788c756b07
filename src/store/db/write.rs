//! What all writers of the database share.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, params};

use super::{APPLICATION_ID, Database, SCHEMAS, VERSION, to_error, unusable};
use crate::error::Result;
use crate::ops::Op;

impl Database {
    /// Opens the file for writing, and makes it and its folder if need be.
    pub(super) fn create(path: &Path, timeout: Duration) -> Result<Self> {
        refuse_read_only(path)?;
        let failed = |cause| unusable(path, format!("its folder cannot be made: {cause}"));
        path.parent().map(fs::create_dir_all).transpose().map_err(failed)?;
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, timeout)
    }

    /// A database with no file, and no tables yet.
    pub(super) fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory().map_err(|cause| to_error(Path::new(""), cause))?;
        Ok(Self { connection, path: PathBuf::new() })
    }

    /// Runs `change` in a transaction, which takes the write lock at once: SQLite does not wait to upgrade a read lock.
    pub(super) fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(self.failed())?;
        let value = change(&transaction)?;
        transaction.commit().map_err(self.failed())?;
        Ok(value)
    }

    /// Creates the tables in a blank file, or upgrades an older file. It refuses any file that is not ours.
    pub(super) fn prepare_schema(&self) -> Result<()> {
        let missing = &SCHEMAS[self.version()? as usize..];
        if missing.is_empty() {
            return Ok(());
        }
        let header = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
        self.connection.execute_batch(&(header + &missing.concat())).map_err(self.failed())
    }
}

/// Root could write a read-only file, but its owner does not want that.
pub fn refuse_read_only(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(unusable(path, "it is read-only"));
    }
    Ok(())
}

/// Returns the id of the problem's row, which it adds if need be.
pub fn insert_problem(connection: &Connection, op: &Op) -> rusqlite::Result<i64> {
    let text = op.to_string();
    connection.execute("INSERT OR IGNORE INTO problem (text, flops) VALUES (?1, ?2)", params![text, op.flops()])?;
    connection.query_row("SELECT id FROM problem WHERE text = ?1", [text], |row| row.get(0))
}
