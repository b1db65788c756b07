//! The table `cost`, which version 2 added.

use rusqlite::{Connection, params};

use super::Database;
use crate::error::Result;
use crate::store::costs::{Costs, Host};

/// All that follows `CREATE TABLE` in `schema_2.sql`.
pub fn definition() -> &'static str {
    include_str!("schema_2.sql").split_once("CREATE TABLE").unwrap_or_default().1
}

impl Database {
    /// What sweeps have measured for a device, oldest first.
    pub(super) fn costs(&self, device_id: i64) -> Result<Vec<Costs>> {
        let sql = "SELECT CAST(host_architecture AS TEXT), min(max(CAST(host_threads AS INTEGER), 1), 1 << 20),
                          CAST(host_f32 AS REAL), CAST(host_f64 AS REAL), CAST(transfer AS REAL), CAST(launch AS REAL)
                   FROM cost JOIN run ON run.id = run_id WHERE device_id = ?1 ORDER BY started_at";
        self.query(sql, [device_id], |row| {
            let (architecture, threads, host_f32, host_f64, transfer, launch) = row.try_into()?;
            Ok(Costs { host: Host { architecture, threads }, host_f32, host_f64, transfer, launch })
        })
    }
}

pub fn insert_costs(connection: &Connection, run_id: i64, costs: &Costs) -> rusqlite::Result<()> {
    let Costs { host, host_f32, host_f64, transfer, launch } = costs;
    let sql = "INSERT INTO cost (run_id, host_architecture, host_threads, host_f32, host_f64, transfer, launch)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
    let row = params![run_id, host.architecture, host.threads, host_f32, host_f64, transfer, launch];
    connection.execute(sql, row).map(drop)
}
