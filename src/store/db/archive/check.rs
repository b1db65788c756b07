//! Finds what is wrong with a database. It changes nothing.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use serde::Serialize;

use super::record::Support;
use super::{Archive, Record, Selection};
use crate::error::Result;
use crate::store::db::unusable;

/// A row that is not as this release would have written it, or damage to the file.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Whether it is a fault. Otherwise it is a later release's row, which is kept and skipped.
    pub is_fault: bool,
    pub table: Option<&'static str>,
    pub rowid: Option<i64>,
    pub detail: String,
}

impl Archive {
    /// Fails if the file is damaged, or lacks a part of the schema. It is quicker than [`Self::check`].
    pub fn check_structure(&self) -> Result<()> {
        self.0.check_structure()?;
        self.missing_parts()?.pop().map_or(Ok(()), |cause| Err(unusable(&self.0.path, cause)))
    }

    fn missing_parts(&self) -> Result<Vec<String>> {
        // A file of an earlier version has temporary tables in place of the later ones.
        let sql =
            "SELECT type || ' ' || name FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM temp.sqlite_schema)";
        let parts = |archive: &Self| archive.0.query(sql, [], |row| row.get(0));
        let (own, all): (Vec<String>, Vec<String>) = (parts(self)?, parts(&Self::empty()?)?);
        Ok(all.into_iter().filter(|part| !own.contains(part)).map(|part| format!("it lacks the {part}")).collect())
    }

    /// Checks the file, its indexes and its schema, and then every row as an import would. Returns the number of rows.
    pub fn check(&self, mut found: impl FnMut(Finding)) -> Result<u64> {
        let mut damage: Vec<String> = self.0.query("PRAGMA integrity_check(10)", [], |row| row.get(0))?;
        if damage == ["ok"] {
            damage = self.missing_parts()?;
        }
        if !damage.is_empty() {
            damage.into_iter().for_each(|detail| found(Finding { is_fault: true, table: None, rowid: None, detail }));
            return Ok(0);
        }
        // A row's fault shows again in every row that refers to it, and is reported only in its own table.
        let mut first_seen_in: HashMap<String, &str> = HashMap::new();
        let mut rows = 0;
        let visit = |rowid, mut record: Record| {
            if let Some((is_fault, detail)) = check_record(&mut record)
                && (!is_fault || *first_seen_in.entry(detail.clone()).or_insert(record.table()) == record.table())
            {
                found(Finding { is_fault, table: Some(record.table()), rowid: Some(rowid), detail });
            }
            rows += 1;
            ControlFlow::<Infallible>::Continue(())
        };
        let ControlFlow::Continue(()) = self.each_record(&Selection::default(), visit)?;
        Ok(rows)
    }
}

/// The `is_fault` and the `detail` of a record's finding, if it has one.
fn check_record(record: &mut Record) -> Option<(bool, String)> {
    let problem = record.get("problem").clone();
    match record.check() {
        Ok(Support::Known) if *record.get("problem") == problem => None,
        Ok(Support::Known) => {
            Some((true, format!("its problem is {problem}, which calls know as {}", record.get("problem"))))
        }
        Ok(Support::Unknown) => Some((false, "its operation or kernel family is unknown to this release".to_owned())),
        Err(cause) => Some((true, cause)),
    }
}
