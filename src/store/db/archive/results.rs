//! The measurements of one problem, for reports. Rows that cannot be read are skipped.

use rusqlite::{Row, params};

use super::Archive;
use crate::error::Result;
use crate::store::db::{Fault, PINNED, variant};
use crate::types::Resources;
use crate::types::stats::Speed;

#[derive(Clone, Debug)]
pub struct Timing {
    pub config: String,
    pub speed: Speed,
    pub driver: String,
    pub at: String,
}

#[derive(Clone, Debug)]
pub struct Win {
    pub timing: Timing,
    pub error: Option<f64>,
    pub resources: Option<Resources>,
}

/// One benchmark of one problem by `gemm-tune bench`.
#[derive(Clone, Debug)]
pub struct Benchmark {
    /// gemm-tune's own timing.
    pub timing: Timing,
    /// Where its config came from.
    pub source: String,
    /// The other libraries' names and speeds.
    pub peers: Vec<(String, Speed)>,
}

/// The columns of a trial that a report needs. They are borrowed, since there may be millions of trials.
#[derive(Clone, Copy, Debug)]
pub struct TrialRow<'a> {
    pub device_id: i64,
    pub cold: bool,
    pub driver: &'a str,
    pub is_search: bool,
    pub is_default: bool,
    pub config: &'a str,
    /// Its GFLOPS, or why it has none.
    pub outcome: Result<f64, Fault>,
    samples: Option<&'a str>,
}

impl TrialRow<'_> {
    pub fn speed(&self) -> Option<Speed> {
        self.outcome.ok().map(|gflops| speed(gflops, self.samples))
    }
}

impl Benchmark {
    /// Whether the caller named the config, so that it says nothing of what calls get.
    pub fn is_pinned(&self) -> bool {
        self.source == PINNED
    }
}

impl Archive {
    /// Up to `count` of a device's warm or cold winners, latest first.
    pub fn wins(&self, device_id: i64, problem: &str, cold: bool, count: u32) -> Result<Vec<Win>> {
        let sql = "SELECT config, gflops, samples, driver, measured_at, error, resources
                   FROM trial CROSS JOIN run ON run.id = run_id
                   WHERE stage = 'winner' AND problem_id = (SELECT id FROM problem WHERE text = ?2)
                   AND device_id = ?1 AND cold = ?3 ORDER BY measured_at DESC, run_id DESC LIMIT ?4";
        let read = |row: &Row<'_>| {
            let resources = text(row, 6).and_then(|json| serde_json::from_str(json).ok());
            Ok(timing(row).map(|timing| Win { timing, error: row.get(5).ok(), resources }))
        };
        Ok(self.0.query(sql, params![device_id, problem, cold, count], read)?.into_iter().flatten().collect())
    }

    /// A device's warm or cold benchmarks, latest first.
    pub fn benchmarks(&self, device_id: i64, problem: &str, cold: bool) -> Result<Vec<Benchmark>> {
        let sql = "SELECT ifnull(config, library), gflops, samples, driver, started_at, run_id, source
                   FROM benchmark CROSS JOIN run ON run.id = run_id
                   WHERE problem_id = (SELECT id FROM problem WHERE text = ?2) AND device_id = ?1 AND cold = ?3
                   ORDER BY started_at DESC, run_id, source IS NULL, library";
        let read = |row: &Row<'_>| Ok((row.get::<_, i64>(5)?, timing(row), text(row, 6).map(str::to_owned)));
        let rows = self.0.query(sql, params![device_id, problem, cold], read)?;
        let benchmark = |rows: &[(i64, Option<Timing>, Option<String>)]| {
            let ((_, own, source), others) = rows.split_first()?;
            let others = others.iter().filter(|(.., source)| source.is_none()).filter_map(|(_, peer, _)| peer.clone());
            let peers = others.map(|peer| (peer.config, peer.speed)).collect();
            Some(Benchmark { timing: own.clone()?, source: source.clone()?, peers })
        };
        Ok(rows.chunk_by(|one, other| one.0 == other.0).filter_map(benchmark).collect())
    }

    /// The devices that have a benchmark of a problem, each with whether it was cold.
    pub fn benchmarked_devices(&self, problem: &str) -> Result<Vec<(i64, bool)>> {
        let sql = "SELECT DISTINCT device_id, cold != 0 FROM benchmark CROSS JOIN run ON run.id = run_id
                   WHERE problem_id = (SELECT id FROM problem WHERE text = ?1)";
        self.0.query(sql, [problem], |row| row.try_into())
    }

    /// Visits a problem's trials on all devices, oldest first.
    pub fn each_trial(&self, problem: &str, mut visit: impl FnMut(TrialRow<'_>)) -> Result<()> {
        let sql = "SELECT config, gflops, samples, driver, device_id, cold, stage = 'search', is_default, status
                   FROM trial CROSS JOIN run ON run.id = run_id
                   WHERE problem_id = (SELECT id FROM problem WHERE text = ?1) ORDER BY measured_at";
        let read = |row: &Row<'_>| {
            attempt(row).into_iter().for_each(&mut visit);
            Ok(())
        };
        self.0.query(sql, [problem], read).map(drop)
    }
}

fn text<'a>(row: &'a Row<'_>, column: usize) -> Option<&'a str> {
    row.get_ref(column).ok()?.as_str().ok()
}

/// Every query here starts with a config, its GFLOPS, its samples and its driver.
fn gflops(row: &Row<'_>) -> Option<f64> {
    row.get(1).ok().filter(|gflops| (1e-12..1e12).contains(gflops))
}

fn speed(gflops: f64, samples: Option<&str>) -> Speed {
    Speed::around(gflops, &samples.and_then(|json| serde_json::from_str::<Vec<f64>>(json).ok()).unwrap_or_default())
}

fn timing(row: &Row<'_>) -> Option<Timing> {
    let [config, driver, at] = [0, 3, 4].map(|column| text(row, column).map(str::to_owned));
    Some(Timing { config: config?, speed: speed(gflops(row)?, text(row, 2)), driver: driver?, at: at? })
}

fn attempt<'a>(row: &'a Row<'_>) -> Option<TrialRow<'a>> {
    Some(TrialRow {
        device_id: row.get(4).ok()?,
        cold: row.get(5).ok()?,
        driver: text(row, 3)?,
        is_search: row.get(6).ok()?,
        is_default: row.get(7).ok()?,
        config: text(row, 0)?,
        outcome: match text(row, 8)? {
            "ok" => Ok(gflops(row)?),
            fault => Err(variant(fault)?),
        },
        samples: text(row, 2),
    })
}
