//! Adds records to a database: all of them or none, and none twice.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use rusqlite::types::Value as Sql;
use rusqlite::{OptionalExtension, params_from_iter};
use serde::Serialize;
use serde_json::Value;

use super::record::Support;
use super::table::{DEVICE, TABLES, Table, WANTED, to_sql};
use super::{Archive, Record, Selection};
use crate::error::{Error, Result};
use crate::store::db::{Database, Identity, MIN_SEARCHED_CONFIGS, RUNNING_TIMEOUT, STARTING_TIMEOUT, unusable};

/// SQL for whether a row of `wanted` is older than its problem's winner, and the problem counts as searched.
fn is_fulfilled() -> String {
    format!(
        "EXISTS (SELECT 1 FROM best WHERE best.device_id = wanted.device_id AND best.problem = wanted.problem
                 AND tuned_at >= noted_at AND {MIN_SEARCHED_CONFIGS} <= (
                     SELECT count(DISTINCT config) FROM trial JOIN run ON run.id = run_id
                     WHERE trial.problem_id = best.problem_id AND run.device_id = best.device_id))"
    )
}

/// The numbers of records from one source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Imported {
    pub rows: u64,
    /// Those that the database did not have.
    pub added: u64,
    /// Those of a later release's operation or kernel family, which are kept and skipped.
    pub unknown: u64,
}

/// An open transaction.
pub struct Import<'a> {
    database: &'a Database,
    /// For each table, the statements that find a row and add one.
    statements: HashMap<&'static str, [String; 2]>,
    counts: Imported,
}

impl Import<'_> {
    /// Opens or creates the database, and commits what `fill` adds unless it fails.
    pub fn run<T>(path: &Path, fill: impl FnOnce(&mut Import<'_>) -> Result<T>) -> Result<T> {
        let database = &Database::create(path, STARTING_TIMEOUT)?;
        database.check_structure()?;
        database.write(|_| database.prepare_schema())?;
        // While changes fit in this many KiB, the file is not touched, and programs can go on reading it.
        database.connection.pragma_update(None, "cache_size", -(128 << 10)).map_err(database.failed())?;
        database.connection.busy_timeout(RUNNING_TIMEOUT).map_err(database.failed())?;
        database.write(|connection| {
            let statements = TABLES.iter().map(|table| (table.name, statements(table))).collect();
            let value = fill(&mut Import { database, statements, counts: Imported::default() })?;
            let sql = format!("DELETE FROM wanted WHERE {}", is_fulfilled());
            connection.execute(&sql, []).map_err(database.failed())?;
            Ok(value)
        })
    }

    /// Checks a record, and adds it unless it is there. `locate` adds a bad record's place to the cause.
    pub fn add(&mut self, mut record: Record, locate: impl FnOnce(String) -> Error) -> Result<()> {
        let support = record.check().map_err(locate)?;
        let mut values = record.fields.iter().map(|(_, value)| value);
        let (_, is_new) = self.store(record.table, &mut values).map_err(self.database.failed())?;
        self.counts.rows += 1;
        self.counts.added += u64::from(is_new);
        self.counts.unknown += u64::from(support == Support::Unknown);
        Ok(())
    }

    /// Adds every row of another database. The target itself, which a wildcard may well name, adds nothing.
    pub fn add_database(&mut self, path: &Path) -> Result<()> {
        if path.canonicalize().is_ok_and(|path| self.database.path.canonicalize().is_ok_and(|own| own == path)) {
            return Ok(());
        }
        let source = Archive::open(path)?;
        source.0.check_structure()?;
        let end = source.each_record(&Selection::default(), |id, record| {
            let table = record.table();
            let added = self.add(record, |cause| unusable(path, format!("row {id} of {table}: {cause}")));
            added.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        })?;
        end.break_value().map_or(Ok(()), Err)
    }

    /// The counts since the last call.
    pub fn take_counts(&mut self) -> Imported {
        std::mem::take(&mut self.counts)
    }

    /// Takes the values of a table's parents and then its own. Returns the row's id, and whether it is new.
    fn store(&self, table: &Table, values: &mut dyn Iterator<Item = &Value>) -> rusqlite::Result<(i64, bool)> {
        let mut row = Vec::new();
        for parent in table.parents {
            row.push(Sql::Integer(self.store(parent, values)?.0));
        }
        row.extend(values.take(table.columns.len()).map(to_sql));
        let (connection, [find, insert]) = (&self.database.connection, &self.statements[table.name]);
        if !table.is(&WANTED) {
            let key = params_from_iter(&row[..table.parents.len() + table.key]);
            if let Some(id) = connection.prepare_cached(find)?.query_row(key, |row| row.get(0)).optional()? {
                return Ok((id, false));
            }
        }
        // The device may be here under another spelling of its name.
        if table.is(&DEVICE)
            && let [Sql::Text(name), Sql::Text(platform), Sql::Text(vendor), Sql::Integer(units), ..] = &row[..]
            && let Some(&id) = (Identity { platform, vendor, name, reported_units: *units }).rows(connection)?.first()
        {
            return Ok((id, false));
        }
        let changed = connection.prepare_cached(insert)?.execute(params_from_iter(row))?;
        Ok((connection.last_insert_rowid(), changed > 0))
    }
}

fn statements(table: &Table) -> [String; 2] {
    let parents = table.parents.iter().map(|parent| format!("{}_id", parent.name));
    let columns: Vec<String> = parents.chain(table.columns.iter().map(|column| column.name.to_owned())).collect();
    let join = |part: fn(&String) -> String, count: usize, separator: &str| {
        columns[..count].iter().map(part).collect::<Vec<_>>().join(separator)
    };
    let key = join(|column| format!("{column} IS ?"), table.parents.len() + table.key, " AND ");
    let (name, values) = (table.name, join(|column| format!("? AS {column}"), columns.len(), ", "));
    let mut insert = format!("INSERT INTO {name} ({}) SELECT * FROM (SELECT {values}) AS {name}", columns.join(", "));
    if table.is(&WANTED) {
        // Two counts may be of the same calls, so the larger stands for both.
        insert += &format!(
            " WHERE NOT {} ON CONFLICT DO UPDATE
              SET calls = max(calls, excluded.calls), noted_at = max(noted_at, excluded.noted_at)
              WHERE excluded.calls > calls OR excluded.noted_at > noted_at",
            is_fulfilled()
        );
    }
    [format!("SELECT rowid FROM {name} WHERE {key}"), insert]
}
