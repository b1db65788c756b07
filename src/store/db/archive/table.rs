//! The tables of the `schema` files as data, with what each column may hold. Export, import and check all
//! follow it, so a new column is one line here.

use rusqlite::types::{Value as Sql, ValueRef};
use serde::Deserialize;
use serde_json::Value;

use crate::store::db::{Fault, Stage, variant};
use crate::types::Resources;
use crate::types::config::is_word;

/// A table. Its rows are exported as records, which hold the fields of the rows that they refer to in place of ids.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    /// The tables that it refers to, each by a column `NAME_id`.
    pub parents: &'static [&'static Table],
    pub columns: &'static [Column],
    /// Two rows are the same if they agree in their parents and in this many leading columns.
    pub key: usize,
}

/// Every table, after those that it refers to.
pub static TABLES: [&Table; 9] = [&DEVICE, &PROBLEM, &RUN, &TRIAL, &BENCHMARK, &PEAK, &COST, &COST_CONSTANT, &WANTED];

pub static DEVICE: Table = Table {
    name: "device",
    parents: &[],
    columns: &[
        Column::new("name", Kind::Text).called("device"),
        Column::new("platform", Kind::Text),
        Column::new("vendor", Kind::Text),
        Column::new("compute_units", Kind::Count),
        Column::new("type", Kind::Word),
        Column::new("architecture", Kind::Text),
    ],
    key: 4,
};

pub static PROBLEM: Table = Table {
    name: "problem",
    parents: &[],
    columns: &[Column::new("text", Kind::Text).called("problem"), Column::new("flops", Kind::Number)],
    key: 1,
};

pub static RUN: Table = Table::keyed_by_all(
    "run",
    &[&DEVICE],
    &[
        Column::new("started_at", Kind::Time),
        Column::new("command", Kind::Word),
        Column::new("driver", Kind::Text),
        Column::new("version", Kind::Text),
        Column::new("cold", Kind::Flag),
    ],
);

pub static TRIAL: Table = Table::keyed_by_all(
    "trial",
    &[&PROBLEM, &RUN],
    &[
        Column::new("measured_at", Kind::Time),
        Column::new("stage", Kind::Stage),
        Column::new("status", Kind::Status),
        Column::new("config", Kind::Text),
        Column::new("is_default", Kind::Flag),
        Column::new("fingerprint", Kind::Text),
        Column::new("allowance", Kind::Number),
        Column::new("gflops", Kind::Number).optional(),
        Column::new("error", Kind::Number).optional(),
        Column::new("samples", Kind::Samples).optional(),
        Column::new("resources", Kind::Resources).optional(),
        Column::new("detail", Kind::Text).optional(),
    ],
);

pub static BENCHMARK: Table = Table::keyed_by_all(
    "benchmark",
    &[&PROBLEM, &RUN],
    &[
        Column::new("library", Kind::Word),
        Column::new("config", Kind::Text).optional(),
        Column::new("source", Kind::Word).optional(),
        Column::new("gflops", Kind::Number),
        Column::new("samples", Kind::Samples),
    ],
);

pub static PEAK: Table =
    Table::keyed_by_all("peak", &[&RUN], &[Column::new("unit", Kind::Word), Column::new("rate", Kind::Number)]);

pub static COST: Table = Table::keyed_by_all(
    "cost",
    &[&RUN],
    &[
        Column::new("host_architecture", Kind::Text),
        Column::new("host_threads", Kind::Count),
        Column::new("host_f32", Kind::Number),
        Column::new("host_f64", Kind::Number),
        Column::new("transfer", Kind::Number),
        Column::new("launch", Kind::Number),
    ],
);

pub static COST_CONSTANT: Table = Table::keyed_by_all(
    "cost_constant",
    &[&RUN],
    &[Column::new("constant", Kind::Word), Column::new("value", Kind::Number)],
);

pub static WANTED: Table = Table {
    name: "wanted",
    parents: &[&DEVICE],
    columns: &[
        Column::new("problem", Kind::Text),
        Column::new("calls", Kind::Count),
        Column::new("noted_at", Kind::Time),
    ],
    key: 1,
};

impl Table {
    /// A table whose key is all of its columns.
    const fn keyed_by_all(name: &'static str, parents: &'static [&'static Self], columns: &'static [Column]) -> Self {
        Self { name, parents, columns, key: columns.len() }
    }

    /// The tables whose columns make up a record, in order: its ancestors, and then itself.
    pub fn lineage(&'static self) -> Vec<&'static Self> {
        self.parents.iter().flat_map(|parent| parent.lineage()).chain([self]).collect()
    }

    /// The columns of a record, in order.
    pub fn fields(&'static self) -> impl Iterator<Item = &'static Column> {
        self.lineage().into_iter().flat_map(|table| table.columns)
    }

    /// The version of the database that last changed it, which is the `format` of its records.
    pub fn version(&self) -> i32 {
        [(&COST, 2), (&COST_CONSTANT, 3)].iter().find(|(table, _)| self.is(table)).map_or(1, |(_, version)| *version)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

#[derive(Debug)]
pub struct Column {
    /// Its name in SQL.
    pub name: &'static str,
    /// Its name in a record.
    pub field: &'static str,
    kind: Kind,
    is_optional: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Text,
    Word,
    Stage,
    Status,
    Time,
    Flag,
    Count,
    Number,
    Samples,
    Resources,
}

impl Column {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, field: name, kind, is_optional: false }
    }

    pub const fn called(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Converts any stored value to JSON. An invalid one is left for [`check`](Self::check) to find.
    pub fn read(&self, stored: ValueRef<'_>) -> Value {
        match (stored, self.kind) {
            (ValueRef::Null, _) => Value::Null,
            (ValueRef::Integer(flag @ (0 | 1)), Kind::Flag) => (flag == 1).into(),
            (ValueRef::Integer(number), _) => number.into(),
            (ValueRef::Real(number), _) if number.is_finite() => number.into(),
            (ValueRef::Real(number), _) => number.to_string().into(),
            (ValueRef::Text(bytes) | ValueRef::Blob(bytes), kind) => {
                let json = matches!(kind, Kind::Samples | Kind::Resources).then(|| serde_json::from_slice(bytes).ok());
                json.flatten().unwrap_or_else(|| String::from_utf8_lossy(bytes).into())
            }
        }
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let (text, is_amount) = (value.as_str(), |number: f64| number >= 0.0);
        let (holds, expected) = match self.kind {
            Kind::Text => (text.is_some_and(|text| !text.contains('\0')), "text"),
            Kind::Word => (text.is_some_and(is_word), "a word"),
            Kind::Stage => (text.and_then(variant::<Stage>).is_some(), "search, final or winner"),
            Kind::Status => (text == Some("ok") || text.and_then(variant::<Fault>).is_some(), "ok or a fault"),
            Kind::Time => (text.is_some_and(is_time), "a time such as 2026-01-31T23:59:59.000Z"),
            Kind::Flag => (value.is_boolean(), "true or false"),
            Kind::Count => (value.as_i64().is_some_and(|count| count >= 0), "an integer from 0 up"),
            Kind::Number => (value.as_f64().is_some_and(is_amount), "a number from 0 up"),
            Kind::Samples => (are_samples(value), "a list of times above 0"),
            Kind::Resources => (value.is_object() && Resources::deserialize(value).is_ok(), "an object of counts"),
        };
        match value {
            _ if holds => Ok(()),
            Value::Null if self.is_optional => Ok(()),
            Value::Null => Err(format!("it has no {}", self.field)),
            _ => Err(format!("{} is {:.80}, which is not {expected}", self.field, value.to_string())),
        }
    }
}

pub fn to_sql(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer((*flag).into()),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Sql::Integer),
        Value::String(text) => Sql::Text(text.clone()),
        Value::Array(_) | Value::Object(_) => Sql::Text(value.to_string()),
    }
}

/// Times are ordered as text, so they must all have one form. A year below 9000 leaves room for later times.
fn is_time(text: &str) -> bool {
    text.len() == "2026-01-31T23:59:59.000Z".len() && text < "9" && humantime::parse_rfc3339(text).is_ok()
}

fn are_samples(value: &Value) -> bool {
    let is_time = |sample: &Value| sample.as_f64().is_some_and(|seconds| seconds > 0.0);
    value.as_array().is_some_and(|samples| !samples.is_empty() && samples.iter().all(is_time))
}
