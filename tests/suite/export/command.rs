//! `gemm-tune export`: what it chooses, what it writes, and what it refuses.

use std::collections::BTreeMap;
use std::path::Path;

use gemm_tune::export::{Exporter, Target};
use gemm_tune::internals::{Measurement, Op, Run, Stage, Trial, describe, samples};
use serde_json::{Value, json};

use crate::support::{Sandbox, pocl, refuses};

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())).collect()
}

fn manifest(sandbox: &Sandbox, folder: &str) -> Value {
    serde_json::from_slice(&files(&sandbox.path(folder))["manifest.json"]).unwrap()
}

/// Stores an H100's trials of a problem, from the winner down.
fn sweep_on_hopper(sandbox: &Sandbox, problem: &str, configs: &[&str]) {
    let (op, device): (Op, _) = (problem.parse().unwrap(), samples::hopper());
    let trial = |(rank, config): (u32, &&str)| {
        let (config, stage) = (op.parse_config(config).unwrap(), if rank == 1 { Stage::Winner } else { Stage::Search });
        let fingerprint = op.plan(&config, &device).unwrap().source.fingerprint();
        let outcome = Ok(Measurement { samples: vec![1e-3 * f64::from(rank)], ..Measurement::default() });
        Trial { config, is_default: false, fingerprint, stage, allowance: 1.0, outcome }
    };
    let trials: Vec<Trial> = (1..).zip(configs).map(trial).collect();
    Run::begin(&sandbox.db(), &device, false).unwrap().record(&op, &trials).unwrap();
}

#[test]
fn the_manifest_describes_a_winner_and_its_buffers() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 96x80x64:tn", "float4-small");
    sandbox.output("export --target opencl --shapes 96x80x64:tn --backward --out made");
    let manifest = manifest(&sandbox, "made");
    let (source, forward, backward) = (&manifest["sources"][0], &manifest["routines"][0], &manifest["routines"][1]);
    let device = describe(pocl());
    assert_eq!(source["tuned_under"], json!({"device": device.name, "api": "OpenCL", "driver": device.driver}));
    assert_eq!(
        (&source["source"], &manifest["format"], &manifest["target"]),
        (&json!("tuned"), &json!(1), &json!("opencl"))
    );
    assert!(source["file"].as_str().unwrap().starts_with("gemm_96x80x64_tn_tiled_"));
    assert_eq!([&forward["name"], &backward["name"]], ["gemm_96x80x64_tn", "gemm_96x80x64_tn_backward"]);
    assert_eq!(forward["scalars"], json!([{"name": "alpha", "dtype": "f32"}, {"name": "beta", "dtype": "f32"}]));
    let a = |name: &str, role: &str| {
        json!({"name": name, "role": role, "bytes": 24576,
               "dtype": "f32", "shape": [96, 64], "strides": [1, 96], "offset": 0})
    };
    assert_eq!((&forward["buffers"][0], &backward["buffers"][3]), (&a("a", "input"), &a("da", "output")));
}

#[test]
fn the_command_and_a_build_script_write_the_same_bytes_with_no_device() {
    let sandbox = Sandbox::new();
    sweep_on_hopper(&sandbox, "gemm 512x512x512", &["gcn4-vec4"]);
    for target in [Target::Cuda, Target::Wgsl, Target::OpenCl, Target::Hip] {
        let (by_command, by_script) = (format!("{target}-command"), sandbox.path(&format!("{target}-script")));
        let mut command =
            sandbox.command(&format!("export --target {target} --device h100 --out {by_command} --shapes"));
        command
            .arg("512,map 77 relu(x)")
            .env("OCL_ICD_VENDORS", sandbox.path("nothing"))
            .env_remove("OCL_ICD_FILENAMES")
            .env_remove("GEMM_TUNE_DEVICE");
        assert!(command.output().unwrap().status.success());
        let exporter = Exporter::new(target).database(sandbox.db()).device("H100");
        assert_eq!(exporter.write(["gemm 512x512x512", "map 77 relu(x)"], &by_script).unwrap().len(), 3);
        assert!(files(&sandbox.path(&by_command)) == files(&by_script), "{target}");
        assert_eq!(manifest(&sandbox, &by_command)["sources"][0]["tuned_under"]["device"], samples::hopper().name);
    }
}

#[test]
fn a_family_that_the_target_lacks_gives_way_to_the_fastest_that_it_has() {
    let sandbox = Sandbox::new();
    sweep_on_hopper(&sandbox, "gemm 512x512x512 dtype=f16", &["wgmma", "mma:band=2", "mma:band=4", "tiled:band=16"]);
    for (target, family, setting) in [
        ("cuda", "wgmma:", ""),
        ("opencl", "mma:", "band=2"),
        ("hip", "tiled:", "band=16"),
        ("wgsl", "tiled:", "band=16"),
    ] {
        let rows =
            sandbox.json(&format!("export --target {target} --device H100 --shapes 512 --dtype f16 --out {target}"));
        let (config, reason) = (rows[0]["config"].as_str().unwrap(), rows[0]["reason"].as_str().unwrap());
        assert!(config.starts_with(family) && config.contains(setting), "{target}: {config}");
        assert_eq!(reason.contains("gave way"), target != "cuda", "{target}: {reason}");
    }
}

#[test]
fn the_wanted_problems_are_those_of_the_named_device() {
    let sandbox = Sandbox::new();
    sweep_on_hopper(&sandbox, "gemm 512x512x512", &["gcn4-vec4"]);
    sandbox.want(&["gemm 48x40x32"]);
    for line in ["export --out made", "inspect --show source"] {
        let rows = sandbox.json(&format!("{line} --target cuda --device H100 --wanted"));
        assert!(rows.len() == 1 && rows[0]["problem"] == "gemm 48x40x32", "{line}");
    }
    refuses(&mut sandbox.command("export --out made --target opencl --wanted"), "no problem to export");
}

#[test]
fn an_architecture_brings_its_shipped_winners() {
    let sandbox = Sandbox::new();
    let rows = sandbox.json("export --target cuda --arch sm_90 --shapes 4096 --dtype f16 --out made");
    assert_eq!([&rows[0]["source"], &rows[0]["options"]], ["shipped", "-arch=sm_90a"]);
    assert!(
        manifest(&sandbox, "made")["routines"][0]["launches"][0]["dynamic_local_bytes"].as_u64().unwrap() > 48 << 10
    );
    let rows = sandbox.json("export --target cuda --shapes 4096 --out made");
    assert_eq!([&rows[0]["source"], &rows[0]["tuned_under"]], [&json!("default"), &Value::Null]);
}

#[test]
fn the_help_gives_its_own_defaults() {
    let help = Sandbox::new().output("export --help");
    assert!(help.contains("`winner`") && help.contains("128 to 2048") && !help.contains("4096"), "{help}");
}

#[test]
fn bad_input_is_refused_with_its_cause_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--target metal", "opencl, cuda, hip or wgsl"),
        ("--target wgsl --backward", "forward passes only"),
        ("--target wgsl --dtype f64", "only f32, f16, i32 and u32"),
        ("--target wgsl --arch sm_90", "every WebGPU device"),
        ("--target wgsl --shapes 40000", "at most 1073741824 elements"),
        ("--target opencl --wanted", "no problem to export"),
        ("--target cuda --arch gfx803", "like sm_90"),
        ("--target hip --arch gfx803;ls", "like gfx90a"),
        ("--target cuda --device H100", "no database with winners"),
        ("--target cuda --db absent.db", "no such file"),
        ("--target cuda --dtype c32 --backward", "a gradient takes"),
        ("--target cuda --dtype f16 --out-dtype f32 --backward", "of one type"),
        ("--target opencl --arch sm_90 --dtype f16 --config wgmma", "CUDA takes it"),
        ("--target cuda --shapes 1073741824", "larger than any device"),
    ] {
        refuses(&mut sandbox.command(&format!("export --out made {options}")), cause);
    }
    assert!(!sandbox.path("made").exists());
    std::fs::write(sandbox.path("made"), "mine").unwrap();
    refuses(&mut sandbox.command("export --target cuda --out made"), "made: it is a file, and must be a folder");
}

#[test]
fn only_the_files_of_an_export_are_replaced() {
    let (sandbox, line) = (Sandbox::new(), "export --target cuda --shapes 64 --out app");
    let source = sandbox.json(line)[0]["file"].as_str().unwrap().to_owned();
    sandbox.json(line);
    let ours = files(&sandbox.path("app"));
    for (name, theirs) in [("manifest.json", r#"{"name": "A web app"}"#), ("manifest.json", ""), (&source, "// Mine")] {
        let path = sandbox.path("app").join(name);
        std::fs::write(&path, theirs).unwrap();
        let before = files(&sandbox.path("app"));
        refuses(&mut sandbox.command(&line.replace("64", "32,64")), "gemm-tune did not write");
        assert!(files(&sandbox.path("app")) == before, "{name}");
        std::fs::write(&path, &ours[name]).unwrap();
    }
}

#[test]
fn a_huge_expression_gets_a_short_message() {
    let (folder, problem) =
        (tempfile::tempdir().unwrap(), format!("map 8 {0}x{1}", "(".repeat(1 << 20), ")".repeat(1 << 20)));
    let message = Exporter::new(Target::Cuda).write([problem], &folder).unwrap_err().to_string();
    assert!(message.len() < 1000 && message.contains("64"), "{}", &message[..message.len().min(2000)]);
}
