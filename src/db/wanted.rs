//! The problems that calls have met untuned.

use std::path::Path;

use rusqlite::{Connection, params};

use super::write::insert_device;
use super::{Database, READER_PATIENCE, THIS_DEVICE, Turn, identity};
use crate::device::Description;
use crate::error::Result;
use crate::ops::Op;

/// A program whose shapes never repeat must not fill the disk, so only the most called are kept for each device.
const MAX_WANTED: u32 = 10_000;

/// Adds to the calls of problems. It creates the database if need be.
pub fn note_wanted(path: &Path, device: &Description, notes: &[(Op, u64)]) -> Result<()> {
    let _turn = Turn::take();
    let database = Database::create(path, READER_PATIENCE)?;
    database.write(|connection| {
        database.prepare_schema()?;
        insert_notes(connection, device, notes).map_err(database.failed())
    })
}

/// The texts of the problems that were noted and have not been tuned since, with their calls.
pub fn wanted(path: &Path, device: &Description) -> Result<Vec<(String, u64)>> {
    let sql = format!(
        "SELECT problem, CAST(calls AS INTEGER) FROM wanted WHERE device_id = ({THIS_DEVICE})
         ORDER BY calls DESC, problem"
    );
    let read = |database: Database| {
        database.query(&sql, identity(device), |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.max(1).unsigned_abs())))
    };
    let _turn = Turn::take();
    Database::existing(path, READER_PATIENCE)?.map_or(Ok(Vec::new()), read)
}

fn insert_notes(connection: &Connection, device: &Description, notes: &[(Op, u64)]) -> rusqlite::Result<()> {
    let device_id = insert_device(connection, device)?;
    for (op, calls) in notes {
        connection.execute(
            "INSERT INTO wanted (device_id, problem, calls) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, noted_at = excluded.noted_at",
            params![device_id, op.to_string(), i64::try_from(*calls).unwrap_or(i64::MAX)],
        )?;
    }
    connection.execute(
        "DELETE FROM wanted WHERE rowid IN
             (SELECT rowid FROM wanted WHERE device_id = ?1 ORDER BY calls DESC, rowid DESC LIMIT -1 OFFSET ?2)",
        params![device_id, MAX_WANTED],
    )?;
    Ok(())
}
