//! `gemm-tune diagnose`

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// The checks that did not pass, each with its status and its remedy.
fn troubles(command: &mut Command) -> Vec<String> {
    let output = command.arg("--json").output().unwrap();
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_eq!(output.status.success(), rows.iter().all(|row| row["status"] != "failed"));
    let describe = |row: &Value| ["check", "status", "remedy"].map(|field| row[field].as_str().unwrap()).join(": ");
    rows.iter().filter(|row| row["status"] != "ok" && row["check"] != "events").map(describe).collect()
}

#[test]
fn a_sound_installation_passes_and_is_left_as_it_was() {
    let sandbox = Sandbox::new();
    let rows = json(sandbox.command("diagnose").env("GEMM_TUNE_CACHE", sandbox.path("new/cache")));
    let checks: Vec<&Value> = rows.iter().map(|row| &row["check"]).collect();
    assert_eq!(checks, ["loader", "devices", "build", "events", "database", "cache"]);
    // On a busy machine, the clocks may differ.
    assert!(rows.iter().all(|row| row["status"] == "ok" || row["detail"].as_str().unwrap().contains("by its event")));
    assert!(!sandbox.db().exists() && !sandbox.path("new").exists());
}

#[test]
fn each_failure_comes_with_its_remedy() {
    let sandbox = Sandbox::new();
    ["lib", "none"].iter().for_each(|folder| fs::create_dir(sandbox.path(folder)).unwrap());
    fs::write(sandbox.path("lib/libOpenCL.so.1"), "not a library").unwrap();
    assert_eq!(troubles(&mut sandbox.command("diagnose")), [""; 0]);
    let path = |name: &str| sandbox.path(name).into_os_string();
    assert_eq!(troubles(sandbox.command("diagnose").env("PATH", path("none"))), [""; 0], "PoCL gets its linker");
    for (variable, value, expected) in [
        ("LD_LIBRARY_PATH", path("lib"), "loader: failed: Install it (Debian and Ubuntu: ocl-icd-libopencl1)"),
        ("OCL_ICD_VENDORS", path("none"), "devices: failed: Install your GPU's OpenCL driver"),
        ("GEMM_TUNE_DEVICE", "99".into(), "settings: failed: Correct"),
        ("POCL_EXTRA_BUILD_FLAGS", "-DInput=+".into(), "build: failed: Update or reinstall the driver"),
        ("GEMM_TUNE_DB", path("lib/libOpenCL.so.1"), "database: failed: Move the file away"),
        ("GEMM_TUNE_CACHE", path("lib/libOpenCL.so.1/cache"), "cache: failed: Set GEMM_TUNE_CACHE"),
    ] {
        let found = troubles(sandbox.command("diagnose").env(variable, value).env_remove("OCL_ICD_FILENAMES"));
        assert!(found.first().is_some_and(|first| first.starts_with(expected)), "{variable}: {found:?}");
    }
    sandbox.crown("gemm 64", "float4-vec");
    sandbox.sql().execute("UPDATE run SET driver = 'an older one'", []).unwrap();
    assert_eq!(troubles(&mut sandbox.command("diagnose")), ["database: warning: Run `gemm-tune sweep` again"]);
}

#[test]
fn a_call_is_accounted_for_step_by_step() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 96x64x32", "float4-vec");
    let explain = || {
        let mut command = sandbox.command("diagnose --shapes 96x64x32");
        json(command.env("GEMM_TUNE_CACHE", sandbox.path("cache"))).remove(0)
    };
    let (first, row) = (explain(), explain());
    assert_eq!([&first["from_cache"], &row["from_cache"]], [false, true]);
    let figure = |field: &str| row[field].as_f64().unwrap_or_else(|| panic!("no {field} in {row}"));
    for step in ["driver", "context", "compile", "build", "cold", "warm", "dispatch", "kernel", "upload", "download"] {
        assert!(figure(&format!("{step}_seconds")) > 0.0, "{step}");
    }
    assert!(row["source"] == "tuned" && (figure("stored_seconds") - 1e-3).abs() < 1e-12);
    assert!((figure("roof_share") * figure("roof_gflops") / figure("gflops") - 1.0).abs() < 1e-9);
    assert_eq!([figure("upload_bytes"), figure("download_bytes")], [4.0 * 32.0 * 160.0, 4.0 * 96.0 * 64.0]);
    assert!(
        [figure("upload_bytes") + figure("download_bytes"), figure("memory_bytes"), figure("peak_memory_bytes")]
            .is_sorted()
    );
    assert_eq!(sandbox.value::<i64>("SELECT (SELECT count(*) FROM run) + (SELECT count(*) FROM wanted)"), 1);
}

#[test]
fn a_kernel_that_has_become_slower_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 256x256x256:nt:b2 dtype=f64", "float4-vec");
    sandbox.sql().execute("UPDATE trial SET gflops = 1e9", []).unwrap();
    let text = sandbox.output("diagnose --shapes 256:nt:b2 --dtype f64");
    assert!(
        ["slower than when it was stored", "roofline", "at its peak"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn what_is_no_plain_gemm_is_refused_by_name_and_skipped_among_the_wanted() {
    let sandbox = Sandbox::new();
    let others = ["conv2d 1x4x4x4:4x1x1", "gemm 16x16x16 bias=n"];
    for problem in others {
        refuses(sandbox.command("diagnose --shapes").arg(format!("16,{problem}")), "not a plain GEMM");
    }
    sandbox.crown("gemm 96x64x32", "float4-vec");
    sandbox.want(&[others[0], others[1], "gemm 96x64x32"]);
    let output = sandbox.command("diagnose --wanted --json").output().unwrap();
    assert!(stderr(&output).contains("Skipping 2 of the problems"), "{}", stderr(&output));
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(rows.len() == 1 && rows[0]["problem"] == "gemm 96x64x32", "{rows:?}");
}
