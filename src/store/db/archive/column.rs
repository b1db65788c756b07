//! What a column may hold, and its values in SQL and in JSON.

use rusqlite::types::{Value as Sql, ValueRef};
use serde::Deserialize;
use serde_json::Value;

use crate::store::db::{Fault, Stage, variant};
use crate::types::Resources;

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

    /// A stored value, whatever it is. One that does not belong here is left for [`check`](Self::check) to find.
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

    /// Refuses a value that does not belong here.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let (text, is_amount) = (value.as_str(), |number: f64| number >= 0.0);
        let (holds, expected) = match self.kind {
            Kind::Text => (text.is_some_and(|text| !text.contains('\0')), "text"),
            Kind::Word => (text.is_some_and(is_word), "a word"),
            Kind::Stage => (text.and_then(variant::<Stage>).is_some(), "search, final or winner"),
            Kind::Status => (text == Some("ok") || text.and_then(variant::<Fault>).is_some(), "ok or a fault"),
            Kind::Time => (text.is_some_and(is_time), "a time such as 2026-01-31T23:59:59.000Z"),
            Kind::Flag => (value.is_boolean(), "true or false"),
            Kind::Count => (value.as_i64().is_some_and(|count| count >= 0), "a whole number"),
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

/// A value as it is stored.
pub fn to_sql(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer((*flag).into()),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Sql::Integer),
        Value::String(text) => Sql::Text(text.clone()),
        Value::Array(_) | Value::Object(_) => Sql::Text(value.to_string()),
    }
}

pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

/// Times are ordered as text, so they must all have one form. There must be room for later ones too.
fn is_time(text: &str) -> bool {
    text.len() == "2026-01-31T23:59:59.000Z".len() && text < "9" && humantime::parse_rfc3339(text).is_ok()
}

fn are_samples(value: &Value) -> bool {
    let is_time = |sample: &Value| sample.as_f64().is_some_and(|seconds| seconds > 0.0);
    value.as_array().is_some_and(|samples| !samples.is_empty() && samples.iter().all(is_time))
}
