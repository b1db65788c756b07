//! `gemm-tune inspect`

use serde_json::{Value, json};

use crate::support::{Sandbox, device, json, refuses, stderr, stdout};

/// One step of its loop is 8 × 8 × 8 multiply-adds a work-item, on 8 × (64 + 64) floats of local memory.
const TILED: &str = "tiled:tile_m=64,tile_n=64,tile_k=8,thread_m=8,thread_n=8,stages=1,pad=0,unroll=32,fma=1";

fn number(launch: &Value, name: &str) -> u64 {
    launch[name].as_u64().unwrap_or_else(|| panic!("{launch} lacks {name}"))
}

#[test]
fn the_counts_of_an_absent_gpu_are_those_of_the_kernels_design() {
    let sandbox = Sandbox::new();
    for (options, assembly, mark) in [
        ("--arch gfx803", "gcn", "v_fma_f32"),
        ("--arch gfx90a --target hip", "gcn", "gfx90a"),
        ("--arch sm_80", "ptx", "fma.rn.f32"),
        ("--arch sm_80 --target cuda", "ptx", "fma.rn.f32"),
    ] {
        let row = &sandbox.json(&format!("inspect --shapes 512 --config {TILED} {options}"))[0];
        let (launch, source) = (&row["launches"][0], row["code"].as_str().unwrap());
        assert!(row["assembly"] == assembly && row["output"].as_str().unwrap().contains(mark), "{options}");
        assert!(
            row["lines"] == source.lines().count() && source.contains("#define TILE_K 8") && row["seconds"].is_null()
        );
        // The later AMD GPU multiplies in pairs. The store adds some, for alpha and beta.
        let least = if options.contains("gfx90a") { 256 } else { 512 };
        assert!((least..3 * least).contains(&number(launch, "fused")), "{options}: {launch}");
        let sizes = ["groups", "group_size", "local_bytes", "matrix"].map(|name| number(launch, name));
        assert_eq!(sizes, [64, 64, 4096, 0], "{options}");
        if assembly == "gcn" {
            assert!((64..=256).contains(&number(launch, "registers")) && launch["spill_bytes"] == 0, "{launch}");
        }
    }
}

#[test]
fn the_counts_for_nvidia_need_no_cuda_with_a_recent_clang() {
    let sandbox = Sandbox::new();
    for target in ["opencl", "cuda"] {
        let words = format!("inspect --shapes 512 --config {TILED} --arch sm_90 --target {target} --show counts");
        let row = &json(sandbox.command(&words).env("GEMM_TUNE_CLANG", "clang-22"))[0];
        let launch = &row["launches"][0];
        assert!(number(launch, "fused") >= 512 && number(launch, "local_bytes") == 4096, "{target}: {launch}");
    }
}

#[test]
fn spills_and_matrix_instructions_are_seen() {
    let sandbox = Sandbox::new();
    let launch = |options: &str| sandbox.json(&format!("inspect --show counts {options}"))[0]["launches"][0].clone();
    let spilling = launch(&format!("--arch x86_64-128 --config {TILED}"));
    assert!(number(&spilling, "spill_bytes") > 0 && spilling["registers"] == 16, "{spilling}");
    assert!(number(&spilling, "multiplies") > 0 && spilling["fused"] == 0, "{spilling}");
    assert!(number(&launch("--arch aarch64-128"), "fused") > 0);
    assert!(number(&launch(&format!("--arch gfx1100 --config {TILED}")), "fused") >= 512);
    let mut calling = sandbox.command("inspect --arch gfx90a --target hip --shapes");
    assert!(json(calling.arg("map 100 erf(x)"))[0]["launches"][0]["spill_bytes"].is_null());
    for family in ["mma", "wgmma"] {
        assert!(number(&launch(&format!("--arch sm_90 --dtype f16 --config {family}")), "matrix") > 0);
    }
}

#[test]
fn two_configs_are_compared_and_timed() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("inspect --config winograd --config tiled --shapes");
    let rows = json(command.arg("conv2d 1x8x12x12:16x3x3 pad=1 winograd"));
    let kernels =
        |row: &Value| Vec::from_iter(row["launches"].as_array().unwrap().iter().map(|it| it["kernel"].clone()));
    assert_eq!(json!([kernels(&rows[0]), kernels(&rows[1])]), json!([["to_points", "gemm", "from_points"], ["gemm"]]));
    let diff = rows[1]["diff"].as_str().unwrap();
    assert!(
        rows[0]["diff"].is_null() && diff.starts_with("--- A\n+++ B\n") && diff.contains("\n-__kernel void to_points(")
    );
    for row in &rows {
        let [least, seconds, most] =
            [&row["seconds_interval"][0], &row["seconds"], &row["seconds_interval"][1]].map(Value::as_f64);
        assert!(Some(0.0) < least && least <= seconds && seconds <= most, "{least:?} {seconds:?} {most:?}");
    }
}

#[test]
fn text_shows_one_config_whole_and_two_by_their_difference() {
    let sandbox = Sandbox::new();
    let one = sandbox.output("inspect --arch gfx803");
    for part in ["void gemm(", "s_endpgm", "\ngemm 1024x1024x1024\n", "\nregisters "] {
        assert!(one.contains(part), "{part}");
    }
    let two = sandbox.output("inspect --arch gfx803 --config tiled:tile_k=8 --config tiled:tile_k=16");
    assert!(
        two.contains("\n-#define TILE_K 8\n") && two.contains("\n+#define TILE_K 16\n") && !two.contains("s_endpgm")
    );
    assert!(two.lines().any(|line| line.split_whitespace().eq(["kernel", "A", "gemm", "B", "gemm"])));

    sandbox.crown("gemm 96x80x64", "float4-small");
    sandbox.output("export --target opencl --shapes 96x80x64 --out made");
    let row = &sandbox.json("inspect --shapes 96x80x64 --show source")[0];
    let file = std::fs::read_dir(sandbox.path("made")).unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    assert!(row["source"] == "tuned" && row["code"] == std::fs::read_to_string(file).unwrap());
}

#[test]
fn with_no_clang_it_shows_the_rest_and_says_why() {
    let sandbox = Sandbox::new();
    let no_clang = [("PATH", ""), ("GEMM_TUNE_CLANG", "")];
    let output = sandbox.command("inspect --arch gfx803").envs(no_clang).output().unwrap();
    assert!(output.status.success() && stdout(&output).contains("void gemm("));
    assert!(stderr(&output).contains("cannot find clang"));
    refuses(sandbox.command("inspect --arch gfx803 --show counts").envs(no_clang), "cannot find clang");
}

#[test]
fn if_clang_fails_it_shows_the_rest_and_says_why() {
    let unknown = Sandbox::new().command("inspect --arch gfxfff").output().unwrap();
    assert!(stdout(&unknown).contains("void gemm(") && stderr(&unknown).contains("for gfxfff failed"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--config tiled --config tiled --config packed", "at most two"),
        ("--config tiled:tile_q=1", "tile_q"),
        ("--config mma", "cannot run"),
        ("--target wgsl", "no compiler"),
        ("--arch pentium", "must be like"),
        ("--arch gfx803 --show times", "only OpenCL on a device of this machine"),
        ("--show diff", "--config twice"),
        ("--show colours", "possible values"),
    ] {
        refuses(&mut sandbox.command(&format!("inspect {options}")), cause);
    }
}

#[test]
#[ignore = "it needs NVRTC, and a Hopper GPU as GEMM_TUNE_DEVICE"]
fn on_hopper_nvidias_compilers_report_registers_every_time() {
    let sandbox = Sandbox::on(device());
    for target in ["opencl", "opencl", "cuda"] {
        for row in sandbox.json(&format!("inspect --target {target} --dtype f16 --config wgmma --config mma")) {
            let launch = &row["launches"][0];
            assert!(number(launch, "matrix") > 0 && number(launch, "local_bytes") > 4096, "{launch}");
            assert!((32..=255).contains(&number(launch, "registers")) && launch["spill_bytes"] == 0, "{launch}");
            assert_eq!(row["seconds"].is_f64(), target == "opencl");
        }
    }
}
