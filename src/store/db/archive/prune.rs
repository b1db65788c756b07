//! Removes trials that no call depends on.

use std::time::Duration;

use rusqlite::params;
use serde::Serialize;

use super::Archive;
use super::record::list;
use crate::error::Result;
use crate::os::logging::warn_once;
use crate::store::db::write::refuse_read_only;
use crate::store::db::{TIME, fallback_trials};

/// The trials that pruning removed and kept, or would.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pruned {
    pub removed: i64,
    pub kept: i64,
}

impl Archive {
    /// Removes the trials of these devices that lost, if they are older than `age`, or their problem has since been won
    /// under another driver.
    ///
    /// It keeps wrong answers, which bar their programs, and the default's final rounds, which show the speedup.
    /// Where a user's kernel has won, it keeps the best built-in config.
    pub fn prune(&self, devices: &[i64], age: Option<Duration>, dry_run: bool) -> Result<Pruned> {
        let database = &self.0;
        let condition = format!(
            "stage != 'winner' AND status != 'wrong' AND NOT (stage = 'final' AND is_default) AND id NOT IN ({})
             AND run_id IN (SELECT id FROM run WHERE device_id IN ({}))
             AND (measured_at <= strftime({TIME}, 'now', ?1) OR EXISTS (
                 SELECT 1 FROM run JOIN best USING (device_id) WHERE run.id = trial.run_id
                 AND best.problem_id = trial.problem_id AND best.driver != run.driver
                 AND tuned_at > trial.measured_at))",
            fallback_trials(),
            list(devices)
        );
        let age = params![age.map(|age| format!("-{:.3} seconds", age.as_secs_f64()))];
        let connection = &database.connection;
        if dry_run {
            let sql = format!("SELECT count(*) FILTER (WHERE {condition}), count(*) FROM trial");
            let (removed, all): (i64, i64) =
                connection.query_row(&sql, age, |row| row.try_into()).map_err(database.failed())?;
            return Ok(Pruned { removed, kept: all - removed });
        }
        refuse_read_only(&database.path)?;
        database.check_structure()?;
        let remove = || {
            let removed = connection.execute(&format!("DELETE FROM trial WHERE {condition}"), age)? as i64;
            Ok(Pruned { removed, kept: connection.query_row("SELECT count(*) FROM trial", [], |row| row.get(0))? })
        };
        let pruned = database.write(|_| remove().map_err(database.failed()))?;
        if let Err(error) = self.shrink(pruned.removed > 0) {
            let advice = "That takes free space of up to twice its size. Prune again once there is room";
            warn_once("shrink", format!("the trials are removed, but the file has not shrunk: {error}. {advice}"));
        }
        Ok(pruned)
    }

    /// Vacuums the file. It has free pages if an earlier prune had no disk space to do so.
    fn shrink(&self, has_lost_rows: bool) -> Result<()> {
        let free_pages: Vec<i64> = self.0.query("PRAGMA freelist_count", [], |row| row.get(0))?;
        if has_lost_rows || free_pages != [0] {
            self.0.connection.execute_batch("VACUUM").map_err(self.0.failed())?;
        }
        Ok(())
    }
}
