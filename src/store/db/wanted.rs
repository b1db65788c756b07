//! The wanted list: problems that were called with no tuned kernel. One row stands for a whole group of similar sizes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use rusqlite::{Connection, params};

use super::device::insert_device;
use super::{Database, ProcessLock, READER_TIMEOUT};
use crate::error::Result;
use crate::ops::{Group, Op};
use crate::types::Description;

/// A program whose shapes never repeat must not fill the disk, so only the most called are kept for each device.
const MAX_WANTED: u32 = 10_000;

/// A problem counts as searched, and leaves the list, once this many configs have been tried on it.
pub const MIN_SEARCHED_CONFIGS: usize = 16;

/// Adds to the call counts of problems. It creates the database if need be, but never upgrades an older one.
pub fn note_wanted(path: &Path, device: &Description, notes: &[(Op, u64)]) -> Result<()> {
    let _lock = ProcessLock::acquire();
    let database = Database::create(path, READER_TIMEOUT)?;
    database.write(|connection| {
        if database.version()? == 0 {
            database.prepare_schema()?;
        }
        insert_notes(connection, device, notes).map_err(database.failed())
    })
}

/// One problem of each group that was noted and has not been searched since, with the calls of the whole group. Rows
/// that a later release has written, and this one cannot read, are left out.
pub fn wanted(path: &Path, device: &Description) -> Result<Vec<(Op, u64)>> {
    let _lock = ProcessLock::acquire();
    let Some(database) = Database::existing(path, READER_TIMEOUT)? else { return Ok(Vec::new()) };
    let Some(id) = database.device_id(device)? else { return Ok(Vec::new()) };
    let rows = rows(&database.connection, id).map_err(database.failed())?;
    let mut problems = by_group(rows.into_iter().map(|(_, op, calls)| (op, calls)));
    problems.sort_by_cached_key(|(op, calls)| (Reverse(*calls), op.to_string()));
    Ok(problems)
}

pub fn remove_group(connection: &Connection, device_id: i64, op: &Op) -> rusqlite::Result<()> {
    let group = op.group();
    for (id, ..) in rows(connection, device_id)?.into_iter().filter(|(_, op, _)| op.group() == group) {
        connection.execute("DELETE FROM wanted WHERE rowid = ?1", [id])?;
    }
    Ok(())
}

/// A device's rows, each as its `rowid`, its problem and its calls.
fn rows(connection: &Connection, device_id: i64) -> rusqlite::Result<Vec<(i64, Op, u64)>> {
    let sql = "SELECT rowid, CAST(problem AS TEXT), CAST(calls AS INTEGER) FROM wanted WHERE device_id = ?1 ORDER BY 3";
    let rows: Vec<(i64, String, i64)> =
        connection.prepare_cached(sql)?.query_map([device_id], |row| row.try_into())?.collect::<Result<_, _>>()?;
    Ok(rows.into_iter().filter_map(|(id, text, calls)| Some((id, text.parse().ok()?, calls.max(1) as u64))).collect())
}

/// The most called problem of each group, with the calls of the whole group. A tie goes to the least aligned, since a
/// growing size is mostly unaligned, and then to the largest.
fn by_group(problems: impl Iterator<Item = (Op, u64)>) -> Vec<(Op, u64)> {
    let mut groups: HashMap<Group, Vec<(Op, u64)>> = HashMap::new();
    problems.for_each(|problem| groups.entry(problem.0.group()).or_default().push(problem));
    let rank = |(op, calls): &(Op, u64)| {
        let operands = op.operands();
        let alignment: u32 = operands.iter().map(|it| it.layout.row_alignment(it.dtype.widest_load())).sum();
        (*calls, Reverse(alignment), op.bytes(), op.to_string())
    };
    let merge = |members: Vec<(Op, u64)>| {
        let calls = members.iter().fold(0_u64, |all, (_, calls)| all.saturating_add(*calls));
        members.into_iter().max_by_key(rank).map(|(op, _)| (op, calls))
    };
    groups.into_values().filter_map(merge).collect()
}

/// A group's row keeps its problem, and so the trials of an unfinished search, until a single commit notes more calls
/// of another problem than the row has.
fn insert_notes(connection: &Connection, device: &Description, notes: &[(Op, u64)]) -> rusqlite::Result<()> {
    let device_id = insert_device(connection, device)?;
    let mut listed: HashMap<Group, _> = rows(connection, device_id)?.into_iter().map(|it| (it.1.group(), it)).collect();
    let own_calls: HashMap<&Op, u64> = notes.iter().map(|(op, calls)| (op, *calls)).collect();
    for (mut op, mut calls) in by_group(notes.iter().cloned()) {
        if let Some((id, listed_op, listed_calls)) = listed.remove(&op.group()) {
            connection.execute("DELETE FROM wanted WHERE rowid = ?1", [id])?;
            calls = calls.saturating_add(listed_calls);
            if own_calls[&op] <= listed_calls {
                op = listed_op;
            }
        }
        connection.execute(
            "INSERT INTO wanted (device_id, problem, calls) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, noted_at = excluded.noted_at",
            params![device_id, op.to_string(), i64::try_from(calls).unwrap_or(i64::MAX)],
        )?;
    }
    connection.execute(
        "DELETE FROM wanted WHERE rowid IN
             (SELECT rowid FROM wanted WHERE device_id = ?1 ORDER BY calls DESC, rowid DESC LIMIT -1 OFFSET ?2)",
        params![device_id, MAX_WANTED],
    )?;
    Ok(())
}
