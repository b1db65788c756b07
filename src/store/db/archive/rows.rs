//! Reads rows as records.

use std::ops::ControlFlow;

use rusqlite::Row;

use super::table::{DEVICE, PROBLEM, TABLES, TRIAL, Table};
use super::{Archive, Record};
use crate::error::Result;

/// The rows that one query reads.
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
    /// It selects a page from a `rowid` on. Outer joins keep a row whose parent is missing, for a check to find.
    fn query(&self, table: &'static Table) -> Option<String> {
        // Problems belong to no device, and travel with their trials anyway.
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
        conditions.extend(self.best.then(|| format!("{name}.id IN (SELECT trial_id FROM best)")));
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
