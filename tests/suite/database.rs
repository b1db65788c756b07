//! `gemm-tune db`

use std::fs;
use std::process::Stdio;

use gemm_tune::Origin;
use gemm_tune::internals::{Description, describe};
use serde_json::{Value, json};

use crate::support::*;

/// It has rows in every table.
fn full() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in HOSTILE_NAMES {
        invent_sweep(&sandbox.db(), &named(name), &[64, 128], 1.0 / 3.0);
        invent_bench(&sandbox.db(), &named(name), &[(64, 10.0, 0.1)]);
    }
    sandbox.sql().execute("INSERT INTO wanted (device_id, problem, calls) VALUES (1, 'gemm 8x8x8', 5)", []).unwrap();
    sandbox.sql().execute("INSERT INTO cost VALUES (1, 1, 'x86_64-256', 2, 150.5, 75.25, 9.5, 1e-4)", []).unwrap();
    sandbox.sql().execute("INSERT INTO cost_constant VALUES (1, 1, 'global_read', 12.5)", []).unwrap();
    sandbox
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn best(sandbox: &Sandbox) -> String {
    sandbox.value("SELECT group_concat(device || problem || config || gflops ORDER BY device, problem) FROM best")
}

#[test]
fn an_export_holds_every_row_and_column() {
    let sandbox = full();
    let records = lines(&sandbox.output("db export"));
    let tables: String = sandbox.value("SELECT group_concat(name) FROM sqlite_schema WHERE type = 'table'");
    for table in tables.split(',') {
        let own: Vec<&Value> = records.iter().filter(|record| record["table"] == table).collect();
        assert_eq!(own.len() as i64, sandbox.value::<i64>(&format!("SELECT count(*) FROM {table}")), "{table}");
        let columns: String = sandbox.value(&format!("SELECT group_concat(name) FROM pragma_table_info('{table}')"));
        for column in columns.split(',').filter(|column| *column != "id" && !column.ends_with("_id")) {
            let field = if ["name", "text"].contains(&column) { table } else { column };
            assert!(own[0].get(field).is_some(), "{table} lacks {field}");
        }
    }
    let winners = lines(&sandbox.output("db export --best --device =1+1"));
    assert_eq!(winners.iter().map(|row| &row["problem"]).collect::<Vec<_>>(), ["gemm 64x64x64", "gemm 128x128x128"]);
}

#[test]
fn rows_survive_any_route_in_any_order_and_arrive_once() {
    let source = full();
    let export = source.output("db export");
    let reversed: String = export.lines().rev().map(|line| format!("{line}\r\n\r\n")).collect();
    let utf16: Vec<u8> = format!("\u{feff}{export}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [export.clone().into_bytes(), reversed.into_bytes(), utf16, fs::read(source.db()).unwrap()] {
        let target = Sandbox::new();
        fs::write(target.path("file"), contents).unwrap();
        fs::write(target.path("best"), source.output("db export --best")).unwrap();
        target.output("db import best file");
        assert_eq!(sorted(&target.output("db export")), sorted(&export));
        assert_eq!(best(&target), best(&source));
        let before = fs::read(target.db()).unwrap();
        assert!(target.json("db import file best tuning.db").iter().all(|file| file["added"] == 0));
        assert_eq!(fs::read(target.db()).unwrap(), before);
    }
    let (target, exporter) = (Sandbox::new(), source.command("db export").stdout(Stdio::piped()).spawn());
    let mut exporter = exporter.unwrap();
    assert_eq!(
        json(target.command("db import -").stdin(exporter.stdout.take().unwrap()))[0]["rows"],
        export.lines().count()
    );
    assert!(exporter.wait().unwrap().success());
}

#[test]
fn the_later_winner_stands_whichever_file_comes_last_and_a_new_sweep_beats_even_the_future() {
    let (older, newer) = (Sandbox::new(), Sandbox::new());
    older.crown("gemm 64", "float4-vec");
    older.sql().execute("INSERT INTO wanted (device_id, problem, calls) VALUES (1, 'gemm 32x32x32', 5)", []).unwrap();
    newer.crown("gemm 64", "float4-small");
    newer.crown("gemm 32", "float4-small");
    newer.sql().execute("UPDATE trial SET measured_at = '2999-01-01T00:00:00.000Z'", []).unwrap();
    for files in [[older.db(), newer.db()], [newer.db(), older.db()]] {
        let target = Sandbox::new();
        json(target.command("db import").args(&files));
        assert!(json(target.command("db import").args(&files)).iter().all(|file| file["added"] == 0));
        assert_eq!(best(&target), best(&newer));
        assert_eq!(target.value::<i64>("SELECT count(*) FROM wanted"), 1, "one config is no real search");
        let choice = || target.json("select --shapes 64").remove(0);
        assert_eq!([&choice()["source"], &choice()["preset"]], ["tuned", "float4-small"]);
        target.crown("gemm 64", "float4-vec");
        assert_eq!(choice()["preset"], "float4-vec");
        invent_sweep(&target.db(), &named("another"), &[64], 1.0);
        assert!(target.value::<bool>("SELECT tuned_at < '2999' FROM best WHERE device = 'another'"));
    }
}

#[test]
fn an_imported_winner_takes_its_problem_off_the_list_only_after_a_real_search() {
    for (configs, remaining) in [(15, 1), (16, 0)] {
        let (source, target) = (Sandbox::new(), Sandbox::new());
        target.crown("gemm 8", "float4-vec");
        target.want(&["gemm 32x32x32"]);
        for config in 0..configs {
            source.crown("gemm 32", &format!("tiled:tile_m={},tile_n={}", 8 << (config / 4), 8 << (config % 4)));
        }
        json(target.command("db import").arg(source.db()));
        assert_eq!(target.value::<i64>("SELECT count(*) FROM wanted"), remaining, "after {configs} configs");
    }
}

#[test]
fn one_bad_row_is_named_and_nothing_is_imported() {
    let (source, target) = (full(), Sandbox::new());
    target.crown("gemm 8", "float4-vec");
    let (before, good) = (fs::read(target.db()).unwrap(), lines(&source.output("db export --best")).remove(0));
    fs::write(target.path("good"), source.output("db export")).unwrap();
    let changed = |field: &str, value: Value| {
        let mut record = good.clone();
        record[field] = value;
        record.to_string()
    };
    for (line, cause) in [
        (changed("config", json!("tiled:tile_m=64\n#include \"/etc/passwd\"")), "invalid config"),
        (changed("config", json!("x;}kernel void k(){")), "invalid config"),
        (changed("config", json!("tiled:tile_m=63")), "tile_m is \"63\""),
        (changed("config", json!("tiled:qubits=1")), "no knob \"qubits\""),
        (changed("problem", json!("gemm 8x8x4o96")), "k is \"4o96\""),
        (changed("problem", json!("'); DROP TABLE trial; --")), "invalid problem"),
        (changed("gflops", json!(-1)), "gflops is -1"),
        (changed("gflops", Value::Null), "no gflops"),
        (changed("samples", json!([0])), "samples is [0]"),
        (changed("status", json!("wrong")), "did not pass"),
        (changed("measured_at", json!("yesterday")), "not a time"),
        (changed("sampels", json!([1])), "no field \"sampels\""),
        (changed("format", json!(4)), "Upgrade gemm-tune"),
        (changed("table", json!("recipes")), "not one of device"),
        (good.to_string()[..90].to_owned(), "not a JSON object"),
        ("{\"m\": 8}".to_owned(), "not a row of `gemm-tune db export`"),
    ] {
        fs::write(target.path("bad"), format!("{good}\n\n{line}\n")).unwrap();
        let message = refuses(&mut target.command("db import good bad"), cause);
        assert!(message.contains("bad, line 3: ") && message.contains("Nothing was imported"), "{message}");
    }
    source.sql().execute("UPDATE trial SET config = 'tiled:}' WHERE id = 40", []).unwrap();
    refuses(target.command("db import good").arg(source.db()), "row 40 of trial: invalid config");
    fs::write(target.path("cut"), &fs::read(source.db()).unwrap()[..8192]).unwrap();
    for (file, cause) in [("cut", "cut short"), ("absent", "absent: No such file"), (".", "directory")] {
        refuses(&mut target.command(&format!("db import good {file}")), cause);
    }
    assert_eq!(fs::read(target.db()).unwrap(), before);
}

#[test]
fn a_later_releases_rows_are_kept_and_skipped() {
    let (source, target) = (Sandbox::new(), Sandbox::new());
    source.crown("gemm 64", "float4-vec");
    source.crown("gemm 32", "float4-vec");
    let later =
        "UPDATE trial SET config = 'quantum:qubits=9' WHERE id = 1; UPDATE problem SET text = 'fft 8' WHERE id = 2";
    source.sql().execute_batch(later).unwrap();
    assert_eq!(json(target.command("db import").arg(source.db()))[0]["unknown"], 3);
    assert_eq!(sorted(&target.output("db export")), sorted(&source.output("db export")));
    assert_eq!(target.output("db check").matches("skipped: ").count(), 3);
    let (engine, a) = (untuned(pocl()).database(target.db()).build().unwrap(), integers((64, 64), 1));
    assert_ne!(engine.explain(&a, &a).unwrap().source(), Origin::Tuned);
}

#[test]
fn a_later_releases_operation_may_hold_an_expression() {
    let (source, target) = (Sandbox::new(), Sandbox::new());
    source.crown("gemm 64", "float4-vec");
    source.sql().execute("UPDATE problem SET text = 'scan 8 expr=y=x*x;y<1?max(y,0):1'", []).unwrap();
    assert_eq!(json(target.command("db import").arg(source.db()))[0]["unknown"], 2);
    assert_eq!(sorted(&target.output("db export")), sorted(&source.output("db export")));
}

#[test]
fn csv_reads_back_whole_and_holds_no_formula() {
    let sandbox = full();
    let text = sandbox.output("db export --format csv");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let device = reader.headers().unwrap().iter().position(|name| name == "device").unwrap();
    let rows: Vec<csv::StringRecord> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), sandbox.output("db export").lines().count());
    assert_eq!([0, 1, 2].map(|row| &rows[row][device]), [HOSTILE_NAMES[0], HOSTILE_NAMES[1], "'=1+1"]);
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
    assert_eq!(sandbox.output("db export --format csv --best").lines().count(), 1 + 6);
}

#[test]
fn every_shipped_file_imports_and_is_regenerated_byte_for_byte() {
    for file in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tuning_db")).unwrap().map(|file| file.unwrap().path())
    {
        let sandbox = Sandbox::new();
        json(sandbox.command("db import").arg(&file));
        assert_eq!(sandbox.output("db export --format shipped"), fs::read_to_string(&file).unwrap());
    }
    let sandbox = full();
    refuses(&mut sandbox.command("db export --format shipped"), "Choose one with --device");
    fs::write(sandbox.path("shipped"), sandbox.output("db export --format shipped --device =1+1")).unwrap();
    let before = best(&sandbox);
    sandbox.output("db import shipped");
    assert_eq!(best(&sandbox), before);
}

#[test]
fn show_counts_each_devices_rows() {
    let sandbox = full();
    sandbox.crown("gemm 8", "float4-vec");
    let row = sandbox.json("db show --device SCRIPT").remove(0);
    let counts = ["runs", "trials", "failures", "winners", "benchmarks", "wanted"].map(|field| row[field].clone());
    assert_eq!(counts, [2, 22, 2, 2, 2, 1]);
    let own = sandbox.output(&format!("db show --device {}", pocl().index()));
    assert!(own.contains(&describe(pocl()).name) && own.contains("gemm 8x8x8") && !own.contains("=1+1"), "{own}");
}

#[test]
fn prune_removes_only_losers_and_keeps_what_calls_and_the_gain_rest_on() {
    let sandbox = full();
    invent_sweep(&sandbox.db(), &Description { driver: "23.0".into(), ..named("=1+1") }, &[64], 1.0);
    // A benchmark under yet another driver outdates nothing.
    invent_bench(&sandbox.db(), &Description { driver: "21.0".into(), ..named("=1+1") }, &[(64, 1.0, 0.0)]);
    refuses(&mut sandbox.command("db prune --older-than 3m"), "3months");
    let before = best(&sandbox);
    let removed = |flags: &str| sandbox.json(&format!("db prune {flags}"))[0]["removed"].clone();
    let in_turn = ["--dry-run", "--device script", "", "", "--older-than 1h", "--older-than 0s --device =1+1"];
    assert_eq!(in_turn.map(removed), [8, 0, 8, 0, 0, 16]);
    let size = fs::metadata(sandbox.db()).unwrap().len();
    assert_eq!(sandbox.json("db prune --older-than 0s")[0], json!({"removed": 32, "kept": 21}));
    assert!(fs::metadata(sandbox.db()).unwrap().len() < size);
    assert_eq!((best(&sandbox), sandbox.value("SELECT count(*) FROM trial WHERE status = 'wrong'")), (before, 7));
    assert_eq!(sandbox.json("db check"), [Value::Null; 0]);
}

#[test]
fn prune_shrinks_a_file_that_an_earlier_one_could_not() {
    let sandbox = full();
    sandbox.sql().execute("DELETE FROM trial WHERE stage = 'search'", []).unwrap();
    let size = fs::metadata(sandbox.db()).unwrap().len();
    assert_eq!(sandbox.json("db prune")[0]["removed"], 0);
    assert!(fs::metadata(sandbox.db()).unwrap().len() < size);
}

#[test]
fn check_names_each_fault_and_changes_nothing() {
    assert!(full().output("db check").contains("is sound"));
    for (change, finding) in [
        ("UPDATE trial SET config = 'tiled:tile_m=64;}' WHERE id = 3", "row 3 of trial: invalid config"),
        ("UPDATE trial SET samples = '[1,' WHERE id = 4", "row 4 of trial: samples is"),
        ("DROP VIEW best", "it lacks the view best"),
        ("UPDATE device SET compute_units = 'many' WHERE id = 2", "row 2 of device: compute_units is"),
        ("UPDATE benchmark SET gflops = 9e999 WHERE id = 2", "row 2 of benchmark: gflops is \"inf\""),
        ("UPDATE problem SET text = 'gemm 64' WHERE id = 1", "which calls know as \"gemm 64x64x64\""),
        ("PRAGMA foreign_keys = 0; DELETE FROM run WHERE id = 1", "row 1 of trial: it has no device"),
        (
            "PRAGMA writable_schema = 1;
             UPDATE sqlite_schema SET sql = replace(sql, 'measured_at', 'stage') WHERE name = 'trial_by_problem'",
            "missing from index",
        ),
    ] {
        let sandbox = full();
        sandbox.sql().execute_batch(change).unwrap();
        let (before, output) = (fs::read(sandbox.db()).unwrap(), sandbox.command("db check").output().unwrap());
        assert!(output.status.code() == Some(1) && stdout(&output).contains(finding), "{}", stdout(&output));
        assert_eq!(fs::read(sandbox.db()).unwrap(), before);
    }
}

#[test]
fn no_command_changes_a_file_that_is_not_ours() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("rows"), full().output("db export")).unwrap();
    fs::write(sandbox.db(), "my notes\n".repeat(99)).unwrap();
    for line in ["db show", "db export", "db import rows", "db prune", "db check", "report", "bench --shapes 8 --check"]
    {
        refuses(&mut sandbox.command(line), "not a SQLite database");
    }
    let output = sandbox.command("bench --shapes 8 --rounds 1").output().unwrap();
    assert!(output.status.success() && stderr(&output).contains("will not be kept"), "{}", stderr(&output));
    assert_eq!(fs::read_to_string(sandbox.db()).unwrap(), "my notes\n".repeat(99));
}

#[test]
fn a_file_of_version_2_is_read_as_it_is_and_upgraded_by_an_import() {
    let sandbox = full();
    sandbox.sql().execute_batch("DROP TABLE cost_constant; PRAGMA user_version = 2").unwrap();
    let export = sandbox.output("db export");
    std::fs::write(sandbox.path("own.jsonl"), &export).unwrap();
    assert_eq!(sandbox.value::<i64>("PRAGMA user_version"), 2);
    sandbox.output("db import own.jsonl");
    assert_eq!((sandbox.value::<i64>("PRAGMA user_version"), sandbox.output("db export")), (3, export));
}
