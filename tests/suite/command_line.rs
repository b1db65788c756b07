//! `devices`, `select` and `bench`, and what all commands do with bad input.

use std::fs;

use crate::support::*;

#[test]
fn completions_and_man_pages_cover_every_command_but_the_worker() {
    let sandbox = Sandbox::new();
    for line in ["completions bash", "completions zsh", "completions fish", "completions powershell", "man"] {
        let text = sandbox.output(line);
        assert!(text.contains("diagnose") && !text.contains("worker"), "{line}: {text}");
    }
    assert!(sandbox.output("man").contains("GEMM_TUNE_DB"));
    sandbox.output("man --out pages");
    assert!(std::fs::read_to_string(sandbox.path("pages/gemm-tune-db-import.1")).unwrap().starts_with(".ie"));
    refuses(&mut sandbox.command("man --out pages/gemm-tune.1"), "cannot write to pages/gemm-tune.1");
}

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
        let rows = sandbox.json("select --shapes 128,132x120x100");
        assert!(rows[0]["problem"] == "gemm 128x128x128" && rows[0]["backend"] == "opencl");
        let describe = |row: &serde_json::Value| {
            format!("{} {}", tuned_or_not(row["source"].as_str().unwrap()), row["preset"].as_str().unwrap_or("-"))
        };
        rows.iter().map(describe).collect::<Vec<_>>()
    };
    assert_eq!(sources(), ["untuned -", "untuned -"]);
    sandbox.crown("gemm 128x128x128", "float4-vec");
    assert_eq!(sources(), ["tuned float4-vec", "nearest float4-vec"]);
    sandbox.sql().execute("UPDATE run SET driver = 'an older one'", []).unwrap();
    assert_eq!(sources(), ["stale float4-vec", "nearest float4-vec"]);
}

#[test]
fn a_winner_that_does_not_build_gives_way_with_one_warning() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 128x128x128", "float4-vec");
    let mut command = sandbox.command("select --shapes 128,132");
    // This breaks the tiled family alone.
    command.env("POCL_EXTRA_BUILD_FLAGS", "-DA_Loader=+").env("GEMM_TUNE_CACHE", sandbox.path("cache"));
    let output = command.output().unwrap();
    assert_eq!(stdout(&output).matches("\n  packed:").count(), 2, "{}", stderr(&output));
    assert_eq!(stderr(&output).matches("passing over").count(), 1);
}

#[test]
fn bench_checks_and_times_every_library() {
    let sandbox = Sandbox::new();
    let shapes = ["--shapes", "33x20x17:tn,16x24x8:nt align=1/2/1,9x1x5:tt,1x7x1"];
    let rows = json(sandbox.command("bench --against openblas --config float4-vec --rounds 1").args(shapes));
    assert_eq!(rows.len(), 4);
    let [seconds, gflops] = ["seconds", "gflops"].map(|field| rows[0][field].as_f64().unwrap());
    assert!((gflops * seconds * 1e9 / (2.0 * 33.0 * 20.0 * 17.0) - 1.0).abs() < 1e-9);
    assert!(rows.iter().all(|row| row["source"] == "pinned" && row["peers"]["openblas"].as_f64().unwrap() > 0.0));
}

#[test]
fn a_peer_sits_out_the_problems_that_it_does_not_take() {
    let sandbox = Sandbox::new();
    let bench = |shapes: &str| {
        let mut command = sandbox.command("bench --against openblas --rounds 1 --shapes");
        command.arg(shapes);
        command
    };
    let output = bench("8 dtype=f16,8,conv2d 1x4x4x4:4x1x1,16").output().unwrap();
    let (table, notes) = (stdout(&output), stderr(&output));
    assert!(output.status.success() && notes.contains("openblas does not support 2 of the problems"), "{notes}");
    let raced: Vec<bool> = table.lines().skip(1).take(4).map(|line| !line.ends_with('-')).collect();
    assert_eq!(raced, [false, true, false, true], "{table}");
    assert!(table.contains("vs openblas: geometric mean"), "{table}");
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM benchmark WHERE library = 'openblas'"), 2);

    let rows = json(&mut bench("8,8 dtype=f16"));
    assert!(rows[0]["peers"]["openblas"].is_f64() && rows[1]["peers"] == serde_json::json!({}), "{rows:?}");
    refuses(&mut bench("8 dtype=f16,conv2d 1x4x4x4:4x1x1"), "openblas supports none of the problems");
}

#[test]
fn bench_takes_every_type_and_batches_warm_or_cold() {
    let shapes = ["--shapes", "9x20x17:nt:b3,8x12x9:b2 dtype=f64,9x8x7:cn dtype=c32,5x6x7:nc:b2 dtype=c64"];
    for line in ["bench --against openblas --rounds 1", "bench --against openblas --rounds 1 --cold"] {
        let rows = json(Sandbox::new().command(line).args(shapes));
        assert_eq!(rows[3]["problem"], "gemm 5x6x7:nt:b2 dtype=c64 conj=b");
        let flops = rows[3]["gflops"].as_f64().unwrap() * rows[3]["seconds"].as_f64().unwrap() * 1e9;
        assert!((flops / (8.0 * 2.0 * 5.0 * 6.0 * 7.0) - 1.0).abs() < 1e-9);
    }
}

#[test]
fn a_workload_gives_each_problem_once_and_skips_what_cannot_fit() {
    let sandbox = Sandbox::new();
    let csv = "Shapes of my model\n\nK;M;N;Trans B;batch;dtype\n32;8;16;true;4;\n32;8;16;T;4;\n16;16;16;0;1;f64\n\
               999999;999999;999999;0;1;\n";
    fs::write(sandbox.path("model.csv"), csv).unwrap();
    let output = sandbox.command("select --json --workload").arg(sandbox.path("model.csv")).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let problems: Vec<&str> = rows.iter().map(|row| row["problem"].as_str().unwrap()).collect();
    assert_eq!(problems, ["gemm 8x16x32:nt:b4", "gemm 16x16x16 dtype=f64"]);
    assert!(stderr(&output).contains("Skipping 1 of the problems"), "{}", stderr(&output));

    fs::write(sandbox.path("model.csv"), "m,n,k\n8,8,8\n\n8,8,4o96\n").unwrap();
    refuses(sandbox.command("sweep --workload").arg(sandbox.path("model.csv")), "model.csv, line 4: k is \"4o96\"");
}

#[test]
fn with_no_device_named_select_skips_what_neither_device_nor_host_can_run() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 128x128x128", "float4-vec");
    sandbox.want(&["gemm 1000000x1000000x1000000", "gemm 1000000x1000000x1000000 bias=n"]);
    let mut command = sandbox.command("select --json --wanted");
    // With no other driver, PoCL's device is the usual one.
    command.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd").env_remove("OCL_ICD_FILENAMES");
    let output = command.env_remove("GEMM_TUNE_DEVICE").output().unwrap();
    assert!(stderr(&output).contains("Skipping 1 of the problems"), "{}", stderr(&output));
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(rows.len() == 1 && rows[0]["backend"] == "host", "{rows:?}");
}

/// The log is PyTorch's, under `CUBLASLT_LOG_LEVEL=2`.
#[test]
fn a_real_cublaslt_log_gives_pytorchs_own_shapes() {
    let log = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/cublaslt-13.log");
    let rows = json(Sandbox::new().command("select --workload").arg(log));
    let problems: Vec<&str> = rows.iter().map(|row| row["problem"].as_str().unwrap()).collect();
    let matmuls =
        ["", " dtype=f16", " dtype=bf16", " dtype=f64", " dtype=c32"].map(|kind| format!("gemm 96x160x64{kind}"));
    assert_eq!(problems[..5], matmuls);
    let [linear, bmm] = ["gemm 24x512x256:nt", "gemm 40x48x64:nt:b12 dtype=f16"];
    assert_eq!(problems[5..], [linear, bmm, "gemm 32x48x64:tn dtype=c64 conj=a", "gemm 128x256x72:tn precision=tf32"]);
}

#[test]
fn bench_times_clblast_with_and_without_parameters() {
    let sandbox = Sandbox::new();
    let direct =
        r#"{"KWID":2,"MDIMAD":8,"MDIMCD":8,"NDIMBD":8,"NDIMCD":8,"PADA":1,"PADB":1,"VWMD":1,"VWND":1,"WGD":8}"#;
    fs::write(sandbox.path("params.json"), format!(r#"{{"note": "small", "XgemmDirect": {direct}}}"#)).unwrap();
    let mut command =
        sandbox.command("bench --against clblast --shapes 24x20x16,24x20x16:b2 --rounds 1 --clblast-params");
    assert!(json(command.arg(sandbox.path("params.json")))[0]["peers"]["clblast"].as_f64().unwrap() > 0.0);
}

#[test]
fn bad_input_is_refused_with_its_cause_and_stores_nothing() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("sweep --device 99", "there is no device 99"),
        ("sweep --shapes 64,8x8x4o96", "k is \"4o96\", which is not an integer"),
        ("sweep --shapes 64,", "invalid shape"),
        ("sweep --budget soon", "such as 90s"),
        ("sweep --budget 0s", "above 0"),
        ("sweep --max-configs 0", "--max-configs"),
        ("sweep --samples 0", "--samples"),
        ("sweep --dtype f16 --out-dtype f64", "a GEMM of f16 cannot give f64"),
        ("sweep --dtype i4", "f32, f64, f16, bf16, c32 or c64"),
        ("sweep --shapes 1x64x100 --b-dtype q4_k", "q4_k needs a multiple of 256"),
        ("sweep --shapes 8x8x200000 --dtype i8", "overflow"),
        ("sweep --strategy annealing", "exhaustive"),
        ("sweep --workload absent.csv", "absent.csv"),
        ("sweep --workload absent.onnx --dim batch", "it must be like batch=8"),
        ("sweep --workload absent.onnx --dim n=1,n=2", "n is given twice"),
        ("sweep --device gpu", "an index, or all"),
        ("sweep --shard 3/2", "such as 3/8"),
        ("sweep --shard 1/2 --wanted", "cannot be used with"),
        ("sweep --shapes 8 --wanted", "cannot be used with"),
        ("bench --shapes 8 --dtype f16 --against openblas", "no GEMM of f16"),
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
fn a_flag_that_is_wrong_or_would_do_nothing_exits_with_2() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("select --dtype i4", "f32, f64, f16, bf16, c32 or c64"),
        ("select --dtype q4_k", "can only be the type of B"),
        ("select --out-dtype i8", "a GEMM of f32 cannot give i8"),
        ("select --dtype f16 --out-dtype f64", "a GEMM of f16 cannot give f64"),
        ("select --precision exact", "ieee, split or tf32"),
        ("select --workload absent.onnx --dim batch", "it must be like batch=8"),
        ("select --wanted --dtype f16", "cannot be used with"),
        ("select --wanted --out-dtype f32", "cannot be used with"),
        ("select --wanted --precision split", "cannot be used with"),
        ("select --wanted --winograd", "cannot be used with"),
        ("bench --shapes 8 --clblast-params absent.json", "needs --against clblast"),
        ("bench --shapes 8 --against openblas --clblast-params absent.json", "needs --against clblast"),
        ("diagnose --dtype f16", "--shapes"),
        ("diagnose --shape 8", "unexpected argument"),
        ("inspect --show diff", "--config twice"),
        ("db export --format json", "jsonl"),
    ] {
        let output = sandbox.command(line).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains(cause), "{line}: {output:?}");
    }
    assert!(json(sandbox.command("select --wanted").env("GEMM_TUNE_PRECISION", "split")).is_empty());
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

#[test]
fn a_benchmark_runs_the_output_type_and_the_precision_that_each_problem_names() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("bench --dtype bf16 --out-dtype f32 --config float4-small --rounds 1 --shapes");
    let rows = json(command.arg("24,24 out=bf16,24 dtype=f32 precision=split"));
    let problems: Vec<_> = rows.iter().map(|row| row["problem"].as_str().unwrap()).collect();
    assert_eq!(
        problems,
        [" dtype=bf16 out=f32", " dtype=bf16", " precision=split"].map(|kind| format!("gemm 24x24x24{kind}"))
    );
}

#[test]
fn bench_stores_its_results_and_a_check_fails_only_on_a_regression() {
    let sandbox = Sandbox::new();
    refuses(&mut sandbox.command("bench --shapes 128 --check"), "no warm result is stored");
    let row = sandbox.json("bench --shapes 128 --against openblas --rounds 1").remove(0);
    let stored: f64 = sandbox.value("SELECT gflops FROM benchmark WHERE library = 'gemm-tune'");
    assert_eq!(row["gflops"], stored);
    assert!(fs::read_to_string(sandbox.output("report").trim()).unwrap().contains("Over OpenBLAS"));

    let store = |gflops: f64| sandbox.sql().execute("UPDATE benchmark SET gflops = ?1", [gflops]).unwrap();
    store(1e-6);
    let rows = sandbox.json("bench --shapes 128,8 --rounds 1 --check");
    assert!(rows[0]["change"] == "faster" && rows[0]["baseline"]["gflops"] == 1e-6 && rows[1]["change"].is_null());
    store(1e9);
    for flags in ["", "--config float4-vec"] {
        refuses(&mut sandbox.command(&format!("bench --shapes 128 --rounds 1 --check {flags}")), "1 regression");
    }
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM benchmark"), 2);
}

#[test]
fn with_no_benchmark_a_check_holds_a_call_to_its_winners_speed() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 128", "float4-vec");
    sandbox.sql().execute("UPDATE trial SET gflops = 1e9", []).unwrap();
    refuses(&mut sandbox.command("bench --shapes 128 --rounds 1 --check"), "1 regression");
    refuses(&mut sandbox.command("bench --shapes 128 --rounds 1 --check --cold"), "no cold result is stored");
}

#[test]
fn bench_refuses_what_it_cannot_time_and_skips_it_among_the_wanted() {
    let sandbox = Sandbox::new();
    for problem in ["reduce 1024 sum dtype=i32", "map 64 relu(x)", "conv2d 1x4x4x4:4x1x1 unaligned"] {
        refuses(sandbox.command("bench --shapes").arg(format!("16,{problem}")), "cannot be benchmarked");
    }
    let (engine, a) =
        (untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap(), integers((20, 20), 1));
    engine.reduce(gemm_tune::Reduction::Sum, &engine.gemm(&a, &a).unwrap(), 0).unwrap();
    drop(engine);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM wanted"), 2);
    let rows = sandbox.json("bench --wanted --rounds 1");
    assert_eq!((rows.len(), rows[0]["problem"].as_str()), (1, Some("gemm 20x20x20")));
}
