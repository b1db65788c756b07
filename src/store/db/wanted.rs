//! The problems that calls have met untuned. One row stands for a whole group of near sizes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use rusqlite::{Connection, params};

use super::write::insert_device;
use super::{Database, READER_PATIENCE, THIS_DEVICE, Turn, identity};
use crate::error::Result;
use crate::ops::{Group, Op};
use crate::types::Description;

/// A program whose shapes never repeat must not fill the disk, so only the most called are kept for each device.
const MAX_WANTED: u32 = 10_000;

/// A problem has had a real search once this many configs have been tried on it.
pub const REAL_SEARCH: usize = 16;

/// Adds to the calls of problems. It creates the database if need be.
pub fn note_wanted(path: &Path, device: &Description, notes: &[(Op, u64)]) -> Result<()> {
    let _turn = Turn::take();
    let database = Database::create(path, READER_PATIENCE)?;
    database.write(|connection| {
        database.create_schema()?;
        insert_notes(connection, device, notes).map_err(database.failed())
    })
}

/// One problem of each group that was noted and has not been searched since, with the calls of the whole group. Rows
/// that a later release has written, and this one cannot read, are left out.
pub fn wanted(path: &Path, device: &Description) -> Result<Vec<(Op, u64)>> {
    let _turn = Turn::take();
    let Some(database) = Database::existing(path, READER_PATIENCE)? else { return Ok(Vec::new()) };
    let Some(id) = database.query(THIS_DEVICE, identity(device), |row| row.get(0))?.pop() else {
        return Ok(Vec::new());
    };
    let rows = rows(&database.connection, id).map_err(database.failed())?;
    let mut problems = by_group(rows.into_iter().map(|row| (row.op, row.calls)));
    problems.sort_by_cached_key(|(op, calls)| (Reverse(*calls), op.to_string()));
    Ok(problems)
}

/// Takes the group of `op` off the list.
pub fn remove_group(connection: &Connection, device_id: i64, op: &Op) -> rusqlite::Result<()> {
    let group = op.group();
    for Row { id, .. } in rows(connection, device_id)?.into_iter().filter(|row| row.op.group() == group) {
        connection.execute("DELETE FROM wanted WHERE rowid = ?1", [id])?;
    }
    Ok(())
}

struct Row {
    id: i64,
    op: Op,
    calls: u64,
}

fn rows(connection: &Connection, device_id: i64) -> rusqlite::Result<Vec<Row>> {
    let sql = "SELECT rowid, CAST(problem AS TEXT), CAST(calls AS INTEGER) FROM wanted WHERE device_id = ?1 ORDER BY 3";
    let rows: Vec<(i64, String, i64)> =
        connection.prepare_cached(sql)?.query_map([device_id], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let read =
        |(id, text, calls): (i64, String, i64)| Some(Row { id, op: text.parse().ok()?, calls: calls.max(1) as u64 });
    Ok(rows.into_iter().filter_map(read).collect())
}

/// The most called problem of each group, with the calls of all. Of equals it is the least aligned, since a growing
/// size is mostly unaligned, and then the largest.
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

/// A group keeps its problem, and so the trials of an unfinished search, until another outweighs it in one commit.
fn insert_notes(connection: &Connection, device: &Description, notes: &[(Op, u64)]) -> rusqlite::Result<()> {
    let device_id = insert_device(connection, device)?;
    let mut listed: HashMap<Group, Row> = HashMap::new();
    listed.extend(rows(connection, device_id)?.into_iter().map(|row| (row.op.group(), row)));
    let own_calls: HashMap<&Op, u64> = notes.iter().map(|(op, calls)| (op, *calls)).collect();
    for (mut op, mut calls) in by_group(notes.iter().cloned()) {
        if let Some(row) = listed.remove(&op.group()) {
            connection.execute("DELETE FROM wanted WHERE rowid = ?1", [row.id])?;
            calls = calls.saturating_add(row.calls);
            if own_calls[&op] <= row.calls {
                op = row.op;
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
