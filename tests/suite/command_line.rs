//! `devices`, `select` and `bench`, and what all commands do with bad input.

use std::fs;

use crate::support::*;

#[test]
fn devices_are_numbered_with_software_renderers_last() {
    let rows = json(Sandbox::new().command("devices").env("LP_CL", "1"));
    assert!(rows.iter().enumerate().all(|(index, row)| row["index"] == index));
    assert!(rows.iter().any(|row| row["name"] == pocl().name() && row["type"] == "cpu"));
    assert!(rows.last().unwrap()["name"].as_str().unwrap().starts_with("llvmpipe"));
}

#[test]
fn select_says_where_each_choice_comes_from() {
    let sandbox = Sandbox::new();
    let sources = || {
        let rows = sandbox.json("select --shapes 128,132x120x64");
        assert!(rows[0]["problem"] == "gemm 128x128x128" && rows[0]["backend"] == "opencl");
        rows.iter().map(|row| format!("{} {}", row["source"], row["preset"]).replace('"', "")).collect::<Vec<_>>()
    };
    assert_eq!(sources(), ["default null", "default null"]);
    sandbox.crown("gemm 128x128x128", "float4-vec");
    assert_eq!(sources(), ["tuned float4-vec", "nearest float4-vec"]);
    sandbox.sql().execute("UPDATE run SET driver = 'an older one'", []).unwrap();
    assert_eq!(sources(), ["stale float4-vec", "nearest float4-vec"]);
}

#[test]
fn a_winner_that_does_not_build_gives_way_with_one_warning() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 128x128x128", "float4-vec");
    let mut command = sandbox.command("select --shapes 128,256");
    // This breaks the tiled family alone.
    command.env("POCL_EXTRA_BUILD_FLAGS", "-DA_Loader=+").env("GEMM_TUNE_CACHE", sandbox.path("cache"));
    let output = command.output().unwrap();
    assert_eq!(stdout(&output).matches("default: ").count(), 2, "{}", stderr(&output));
    assert_eq!(stderr(&output).matches("passing over").count(), 1);
}

#[test]
fn bench_checks_and_times_every_side() {
    let sandbox = Sandbox::new();
    let shapes = ["--shapes", "33x20x17:tn,16x24x8:nt align=1/2/1,9x1x5:tt,1x7x1"];
    let rows = json(sandbox.command("bench --against openblas --config float4-vec --rounds 1").args(shapes));
    assert_eq!(rows.len(), 4);
    let [seconds, gflops] = ["seconds", "gflops"].map(|field| rows[0][field].as_f64().unwrap());
    assert!((gflops * seconds * 1e9 / (2.0 * 33.0 * 20.0 * 17.0) - 1.0).abs() < 1e-9);
    assert!(rows.iter().all(|row| row["source"] == "pinned" && row["peers"]["openblas"].as_f64().unwrap() > 0.0));
}

#[test]
fn bench_races_clblast_with_and_without_parameters() {
    let sandbox = Sandbox::new();
    let direct =
        r#"{"KWID":2,"MDIMAD":8,"MDIMCD":8,"NDIMBD":8,"NDIMCD":8,"PADA":1,"PADB":1,"VWMD":1,"VWND":1,"WGD":8}"#;
    fs::write(sandbox.path("params.json"), format!(r#"{{"note": "small", "XgemmDirect": {direct}}}"#)).unwrap();
    let mut command = sandbox.command("bench --against clblast --shapes 24x20x16 --rounds 1 --clblast-params");
    assert!(json(command.arg(sandbox.path("params.json")))[0]["peers"]["clblast"].as_f64().unwrap() > 0.0);
}

#[test]
fn bad_input_is_refused_with_its_cause_and_stores_nothing() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("sweep --device 99", "there is no device 99"),
        ("sweep --shapes 64,8x8x4o96", "k is \"4o96\", which is not a whole number"),
        ("sweep --shapes 64,", "invalid shape"),
        ("sweep --budget soon", "such as 90s"),
        ("sweep --budget 0s", "above 0"),
        ("sweep --samples 0", "--samples"),
        ("sweep --dtype f16", "f32"),
        ("select --precision exact", "ieee, split or tf32"),
        ("sweep --shapes 64,1000000", "A of gemm 1000000x1000000x1000000 needs 4000000000000 bytes"),
        ("bench --shapes 1073741824", "but the device's largest buffer is"),
        ("bench --shapes 8 --config fastest", "float4-clover"),
        ("bench --shapes 8 --against mkl", "openblas"),
        ("bench --shapes 8 --against cublas", "NVIDIA"),
        ("bench --shapes 8 --against clblast --clblast-params absent.json", "absent.json"),
    ] {
        refuses(&mut sandbox.command(line), cause);
    }
    refuses(sandbox.command("select").env("GEMM_TUNE_DEVICE", "gpu"), "GEMM_TUNE_DEVICE");
    assert!(!sandbox.db().exists());
}

#[test]
fn with_no_opencl_commands_say_what_to_do_and_help_works() {
    let sandbox = Sandbox::new();
    for folder in ["lib", "none", "pocl"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
    }
    fs::write(sandbox.path("lib/libOpenCL.so.1"), "not a library").unwrap();
    fs::copy("/etc/OpenCL/vendors/pocl.icd", sandbox.path("pocl/pocl.icd")).unwrap();
    for (variable, folder, cause) in [
        ("LD_LIBRARY_PATH", "lib", "no OpenCL loader"),
        ("OCL_ICD_VENDORS", "none", "no OpenCL platform"),
        ("OCL_ICD_VENDORS", "pocl", "no platform has a device"),
    ] {
        let command = |line: &str| {
            let mut command = sandbox.command(line);
            command.env(variable, sandbox.path(folder)).env("POCL_DEVICES", "none").env_remove("OCL_ICD_FILENAMES");
            command
        };
        for line in ["devices", "sweep", "select", "bench"] {
            assert!(refuses(&mut command(line), cause).contains("pocl-opencl-icd"));
        }
        assert!(stdout(&command("sweep --help").output().unwrap()).contains("--budget"));
    }
}
