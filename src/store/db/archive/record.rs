//! Records, the form in which rows are exported and imported, and the queries that read them.

use std::ops::ControlFlow;

use rusqlite::Row;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use super::Archive;
use super::table::{DEVICE, PROBLEM, TABLES, TRIAL, Table};
use crate::error::Result;
use crate::ops::Op;
use crate::store::db::{VERSION, fallback_trials};
use crate::types::config::is_word;

/// A row, together with the rows that it refers to. So it means the same in any file, and in any order.
#[derive(Clone, Debug)]
pub struct Record {
    pub(super) table: &'static Table,
    pub(super) fields: Vec<(&'static str, Value)>,
}

/// Whether this release can use a valid record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Known,
    /// Its operation or its kernel family is a later release's. It is kept and skipped.
    Unknown,
}

impl Record {
    /// Whether a JSON object claims to be a record.
    pub fn is_record(object: &Map<String, Value>) -> bool {
        object.contains_key("format") || object.contains_key("table")
    }

    /// Reads the JSON that a record serialises to. Its values are not checked yet.
    pub fn from_json(mut object: Map<String, Value>) -> Result<Self, String> {
        match object.get("format").and_then(Value::as_i64) {
            Some(format) if (1..=VERSION.into()).contains(&format) => {}
            Some(format) if format > VERSION.into() => {
                return Err(format!("it has format {format}, which is newer than this release's. Upgrade gemm-tune"));
            }
            _ => return Err("it is not a row of `gemm-tune db export`, which has a \"format\" such as 1".to_owned()),
        }
        let name = object.get("table").unwrap_or(&Value::Null);
        let Some(table) = TABLES.into_iter().find(|table| name == table.name) else {
            return Err(format!("its table is {name}, and not one of {}", TABLES.map(|table| table.name).join(", ")));
        };
        let fields = table.fields().map(|column| (column.field, object.remove(column.field).unwrap_or_default()));
        let record = Self { table, fields: fields.collect() };
        let unknown = object.keys().find(|field| !["format", "table"].contains(&field.as_str()));
        unknown.map_or(Ok(record), |field| Err(format!("a row of {} has no field {field:?}", table.name)))
    }

    /// The names of a trial's fields, and unless `trials_only`, of those that only other records have.
    pub fn fields(trials_only: bool) -> Vec<&'static str> {
        let mut names: Vec<&str> = TRIAL.fields().map(|column| column.field).collect();
        for column in TABLES.iter().filter(|_| !trials_only).flat_map(|table| table.columns) {
            names.extend(Some(column.field).filter(|field| !names.contains(field)));
        }
        names
    }

    pub fn table(&self) -> &'static str {
        self.table.name
    }

    /// The value of a field, which is null if its table has no such field.
    pub fn get(&self, field: &str) -> &Value {
        self.fields.iter().find(|(name, _)| *name == field).map_or(&Value::Null, |(_, value)| value)
    }

    /// Refuses a record that no release would have written, and gives its problem the canonical text.
    pub(super) fn check(&mut self) -> Result<Support, String> {
        self.table.fields().zip(&self.fields).try_for_each(|(column, (_, value))| column.check(value))?;
        if self.get("status") == "ok" && self.get("gflops").is_null() {
            return Err("it passed, but has no gflops".to_owned());
        }
        if self.get("stage") == "winner" && self.get("status") != "ok" {
            return Err("it is a winner, but did not pass".to_owned());
        }
        let Some(problem) = self.get("problem").as_str() else { return Ok(Support::Known) };
        let config = self.get("config").as_str();
        if let Some(config) = config.filter(|config| !is_config(config)) {
            return Err(format!("invalid config {config:?}: it must be family:knob=number,..."));
        }
        let op: Op = match problem.parse() {
            Ok(op) => op,
            Err(_) if is_of_another_operation(problem) => return Ok(Support::Unknown),
            Err(error) => return Err(error.to_string()),
        };
        if let Some((config, Err(error))) = config.map(|config| (config, op.parse_config(config))) {
            let is_known = op.families().iter().any(|family| config.split(':').next() == Some(family.name));
            return if is_known { Err(format!("{error}. Is it from a later release?")) } else { Ok(Support::Unknown) };
        }
        for (field, value) in &mut self.fields {
            match *field {
                "problem" => *value = op.to_string().into(),
                "flops" => *value = op.flops().into(),
                _ => {}
            }
        }
        Ok(Support::Known)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", &self.table.version())?;
        map.serialize_entry("table", self.table.name)?;
        self.fields.iter().try_for_each(|(field, value)| map.serialize_entry(field, value))?;
        map.end()
    }
}

/// Whether the text has the syntax of a config of any family.
fn is_config(text: &str) -> bool {
    let is_setting = |setting: &str| {
        setting
            .split_once('=')
            .is_some_and(|(knob, value)| is_word(&knob.to_ascii_lowercase()) && value.parse::<u32>().is_ok())
    };
    match text.split_once(':') {
        Some((family, settings)) => is_word(family) && settings.split(',').all(is_setting),
        None => is_word(text),
    }
}

/// Whether a problem's text may be of a later release's operation. It may hold an expression, and so any symbol.
fn is_of_another_operation(problem: &str) -> bool {
    let is_printable = problem.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    is_printable && problem.split_once(' ').is_some_and(|(name, _)| is_word(name) && !Op::NAMES.contains(&name))
}

/// The most rows that one query reads.
const PAGE: usize = 2048;

/// Some of a database's rows. By default, all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only those of the devices with these ids.
    pub devices: Option<Vec<i64>>,
    /// Only the trials that are in `best`.
    pub best: bool,
}

impl Archive {
    /// Visits rows table by table, each with its `rowid`, until `visit` breaks off.
    pub fn each_record<B>(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(i64, Record) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        for table in TABLES {
            let Some(sql) = selection.query(table) else { continue };
            let mut first = Some(i64::MIN);
            while let Some(from) = first {
                let page = self.0.query(&sql, [from], |row| read(table, row))?;
                first = page.get(PAGE - 1).and_then(|(id, _)| id.checked_add(1));
                if let end @ ControlFlow::Break(_) = page.into_iter().try_for_each(|(id, record)| visit(id, record)) {
                    return Ok(end);
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Selection {
    /// SQL for a page of rows from a `rowid` on. Outer joins keep a row whose parent is missing, for a check to find.
    fn query(&self, table: &'static Table) -> Option<String> {
        // Problems belong to no device, and the records of their trials include them anyway.
        if (self.best && !table.is(&TRIAL)) || (self.devices.is_some() && table.is(&PROBLEM)) {
            return None;
        }
        let (name, lineage) = (table.name, table.lineage());
        let qualified = |table: &&'static Table| {
            let name = table.name;
            table.columns.iter().map(move |column| format!("{name}.{}", column.name))
        };
        let columns = lineage.iter().flat_map(qualified).collect::<Vec<_>>().join(", ");
        let links = lineage.iter().rev().flat_map(|child| child.parents.iter().map(|parent| (child.name, parent.name)));
        let joins: String =
            links.map(|(child, parent)| format!(" LEFT JOIN {parent} ON {parent}.id = {child}.{parent}_id")).collect();
        let mut conditions = vec![format!("{name}.rowid >= ?1")];
        conditions
            .extend(self.best.then(|| format!("{name}.id IN (SELECT trial_id FROM best UNION {})", fallback_trials())));
        conditions.extend(self.devices.as_ref().map(|ids| format!("+{}.id IN ({})", DEVICE.name, list(ids))));
        let conditions = conditions.join(" AND ");
        Some(format!("SELECT {name}.rowid, {columns} FROM {name}{joins} WHERE {conditions} ORDER BY 1 LIMIT {PAGE}"))
    }
}

pub(super) fn list(ids: &[i64]) -> String {
    ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")
}

fn read(table: &'static Table, row: &Row<'_>) -> rusqlite::Result<(i64, Record)> {
    let fields = (1..).zip(table.fields()).map(|(index, column)| Ok((column.field, column.read(row.get_ref(index)?))));
    Ok((row.get(0)?, Record { table, fields: fields.collect::<rusqlite::Result<_>>()? }))
}
