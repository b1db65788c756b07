//! What all writers of the database share.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, params};

use super::{APPLICATION_ID, Database, THIS_DEVICE, VERSION, explain, identity, unusable};
use crate::device::Description;
use crate::error::Result;

impl Database {
    /// Opens the file for writing, and makes it and its folder if need be.
    pub(super) fn create(path: &Path, patience: Duration) -> Result<Self> {
        if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(unusable(path, "it is read-only"));
        }
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)
                .map_err(|cause| unusable(path, format!("its folder cannot be made: {cause}")))?;
        }
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, patience)
    }

    /// It takes the write lock at the start, because SQLite does not wait to upgrade a read lock.
    pub(super) fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let failed = |cause| explain(&self.path, cause);
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(failed)?;
        let value = change(&transaction)?;
        transaction.commit().map_err(failed)?;
        Ok(value)
    }

    /// Creates the tables in a blank file, and refuses any other that is not ours.
    pub(super) fn prepare_schema(&self) -> Result<()> {
        if self.is_blank()? {
            let header = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
            let created = self.connection.execute_batch(&(header + include_str!("schema.sql")));
            created.map_err(|cause| explain(&self.path, cause))?;
        }
        Ok(())
    }
}

/// Returns the id of the device's row, which it adds if need be.
pub fn insert_device(connection: &Connection, device: &Description) -> rusqlite::Result<i64> {
    let Description { platform, vendor, name, compute_units, kind, architecture, .. } = device;
    connection.execute(
        "INSERT OR IGNORE INTO device (platform, vendor, name, compute_units, type, architecture)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![platform, vendor, name, compute_units, kind.to_string(), architecture],
    )?;
    connection.query_row(THIS_DEVICE, identity(device), |row| row.get(0))
}
