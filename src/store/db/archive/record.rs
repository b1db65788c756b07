//! A row as it travels between databases.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use super::column::is_word;
use super::table::{TABLES, TRIAL, Table};
use crate::ops::Op;
use crate::store::db::VERSION;

/// A row, together with the rows that it refers to. So it means the same in any file, and in any order.
#[derive(Clone, Debug)]
pub struct Record {
    pub(super) table: &'static Table,
    /// The table's fields, in order.
    pub(super) fields: Vec<(&'static str, Value)>,
}

/// Whether this release can use a sound record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Known,
    /// Its operation or its kernel family is a later release's. It is kept and skipped.
    Unknown,
}

impl Record {
    /// Whether a JSON object claims to be a record.
    pub fn is_one(object: &Map<String, Value>) -> bool {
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

    /// The name of its table.
    pub fn table(&self) -> &'static str {
        self.table.name
    }

    /// The value of a field, which is null if its table has no such field.
    pub fn get(&self, field: &str) -> &Value {
        self.fields.iter().find(|(name, _)| *name == field).map_or(&Value::Null, |(_, value)| value)
    }

    /// Refuses a record that no release would have written, and gives its problem the canonical text.
    pub(super) fn check(&mut self) -> Result<Use, String> {
        self.table.fields().zip(&self.fields).try_for_each(|(column, (_, value))| column.check(value))?;
        if self.get("status") == "ok" && self.get("gflops").is_null() {
            return Err("it passed, but has no gflops".to_owned());
        }
        if self.get("stage") == "winner" && self.get("status") != "ok" {
            return Err("it is a winner, but did not pass".to_owned());
        }
        let Some(problem) = self.get("problem").as_str() else { return Ok(Use::Known) };
        let config = self.get("config").as_str();
        if let Some(config) = config.filter(|config| !is_config(config)) {
            return Err(format!("invalid config {config:?}: it must be family:knob=number,..."));
        }
        let op: Op = match problem.parse() {
            Ok(op) => op,
            Err(_) if is_of_another_operation(problem) => return Ok(Use::Unknown),
            Err(error) => return Err(error.to_string()),
        };
        if let Some((config, Err(error))) = config.map(|config| (config, op.parse_config(config))) {
            let is_known = op.families().iter().any(|family| config.split(':').next() == Some(family.name));
            return if is_known { Err(format!("{error}. Is it from a later release?")) } else { Ok(Use::Unknown) };
        }
        for (field, value) in &mut self.fields {
            match *field {
                "problem" => *value = op.to_string().into(),
                "flops" => *value = op.flops().into(),
                _ => {}
            }
        }
        Ok(Use::Known)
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

/// Whether it has the form of a config of any family.
fn is_config(text: &str) -> bool {
    let is_setting = |setting: &str| {
        setting.split_once('=').is_some_and(|(knob, value)| is_word(knob) && value.parse::<u32>().is_ok())
    };
    match text.split_once(':') {
        Some((family, settings)) => is_word(family) && settings.split(',').all(is_setting),
        None => is_word(text),
    }
}

/// After its name it may have an expression, and so any sign.
fn is_of_another_operation(problem: &str) -> bool {
    let is_printable = problem.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    is_printable && problem.split_once(' ').is_some_and(|(name, _)| is_word(name) && !Op::NAMES.contains(&name))
}
