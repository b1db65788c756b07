//! What users stored with an earlier release opens whole. `tests/data/format-1` is as the first release wrote it.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use gemm_tune::internals::{Description, Op, describe};
use serde_json::Value;

use crate::support::*;

fn sample(name: &str) -> PathBuf {
    test_data("format-1").join(name)
}

fn with_first_database() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.db(), fs::read(sample("tuning.db")).unwrap()).unwrap();
    sandbox
}

fn rows(export: &str) -> BTreeSet<String> {
    export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap().to_string()).collect()
}

fn first_rows() -> BTreeSet<String> {
    rows(&fs::read_to_string(sample("export.jsonl")).unwrap())
}

/// Each stored winner must be what an export for its device takes, and PoCL's what a call takes.
fn check_winners(sandbox: &Sandbox) {
    let devices = sandbox.json("db show");
    assert_eq!(devices.len(), 2);
    for device in devices {
        let (name, winners) = (device["name"].as_str().unwrap(), device["best"].as_array().unwrap());
        assert!(!winners.is_empty());
        let is_hopper = name.contains("H100");
        if !is_hopper {
            // The sample's CPU need not be this machine's.
            let Description { name: own, vendor, reported_units, .. } = describe(pocl());
            let update = "UPDATE device SET name = ?1, vendor = ?2, compute_units = ?3 WHERE name = ?4";
            assert_eq!(sandbox.sql().execute(update, rusqlite::params![own, vendor, reported_units, name]), Ok(1));
        }
        for winner in winners {
            let line = if is_hopper { "export --target cuda --device H100 --out made" } else { "select" };
            let row = json(sandbox.command(line).arg("--shapes").arg(winner["problem"].as_str().unwrap())).remove(0);
            // A knob that was added since has the value that its absence stands for.
            let op: Op = winner["problem"].as_str().unwrap().parse().unwrap();
            let stored = op.parse_config(winner["config"].as_str().unwrap()).unwrap();
            assert_eq!(row["config"], stored.to_string(), "{row}");
            assert!(row["source"] == "tuned" || row["source"] == "stale", "{row}");
        }
    }
}

#[test]
fn a_database_of_version_1_is_read_whole_and_unchanged() {
    let sandbox = with_first_database();
    assert_eq!(rows(&sandbox.output("db export")), first_rows());
    sandbox.output("db check");
    sandbox.output("report --out report");
    assert_eq!(fs::read(sandbox.db()).unwrap(), fs::read(sample("tuning.db")).unwrap());
    check_winners(&sandbox);
}

#[test]
fn a_database_and_an_export_of_version_1_are_imported_whole() {
    for name in ["tuning.db", "export.jsonl"] {
        let sandbox = Sandbox::new();
        json(sandbox.command("db import").arg(sample(name)));
        assert_eq!(rows(&sandbox.output("db export")), first_rows(), "{name}");
        check_winners(&sandbox);
    }
}

#[test]
fn a_sweep_migrates_a_database_of_version_1_and_loses_no_row() {
    let sandbox = with_first_database();
    sandbox.json(&sweep_of(1, "--shapes 8x9x10"));
    assert_eq!([sandbox.value::<i64>("PRAGMA user_version"), sandbox.value("SELECT count(*) FROM cost")], [3, 1]);
    assert!(rows(&sandbox.output("db export")).is_superset(&first_rows()));
    sandbox.output("db check");
}
