//! `gemm-tune corpus`

use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Sandbox, device, refuses, stderr};

const CATEGORIES: &str =
    "arithmetic atomics control_flow math_functions reductions small_matrices small_vectors stencils transforms";

fn records(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    sandbox.output(&format!("corpus {options}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record.pointer(field).and_then(Value::as_str).unwrap_or_else(|| panic!("{record} lacks {field}"))
}

fn check_passes(options: &str, count: usize) {
    let records = records(&Sandbox::on(device()), &format!("--count {count} --backward --check {options}"));
    assert_eq!(records.iter().filter(|record| record["check"]["passed"] == true).count(), count);
}

#[test]
fn no_two_of_twenty_thousand_are_alike_even_without_their_numbers() {
    let records = records(&Sandbox::new(), "--count 20000 --seed 3");
    let skeleton = |record: &Value| {
        let pieces = text(record, "/definition").split('.');
        pieces.map(|piece| piece.trim_matches(|c: char| c.is_ascii_digit())).collect::<String>()
    };
    assert_eq!(records.iter().map(skeleton).collect::<HashSet<_>>().len(), 20_000);
    let mut counts = BTreeMap::new();
    records.iter().for_each(|record| *counts.entry(text(record, "/category")).or_insert(0) += 1);
    assert_eq!(Vec::from_iter(counts.keys().copied()).join(" "), CATEGORIES);
    assert!(counts.values().all(|count| [2222, 2223].contains(count)));
    for record in &records {
        let (definition, forward) = (text(record, "/definition"), text(record, "/forward"));
        let is_true_to_its_category = match text(record, "/category") {
            "atomics" => forward.contains("atomic_add_float(&y["),
            "stencils" => ["-1", "-2"].iter().any(|shift| definition.contains(shift)),
            "reductions" => forward.contains("for (") || definition.starts_with("y[0] +="),
            "control_flow" => forward.contains(" ? ") || forward.contains("fabs("),
            _ => !forward.contains("atomic"),
        };
        assert!(is_true_to_its_category && record["gradient"].is_null(), "{record}");
    }
}

#[test]
fn a_seed_fixes_the_definitions_whatever_the_count_and_the_target() {
    let sandbox = Sandbox::new();
    let definitions =
        |options: &str| Vec::from_iter(records(&sandbox, options).iter().map(|it| it["definition"].clone()));
    assert_eq!(sandbox.output("corpus --count 40 --seed 7"), sandbox.output("corpus --count 40 --seed 7"));
    assert_eq!(definitions("--count 20 --seed 7"), definitions("--count 40 --seed 7 --target cuda --backward")[..20]);
    assert_ne!(definitions("--count 20 --seed 7"), definitions("--count 20 --seed 8"));
    assert!(definitions("--count 0").is_empty());
}

#[test]
fn kernels_and_gradients_pass_their_check() {
    check_passes("--seed 1", 27);
}

#[test]
#[ignore = "it needs NVRTC, and a Hopper GPU as GEMM_TUNE_DEVICE"]
fn on_hopper_cuda_passes_its_check() {
    check_passes("--seed 1 --target cuda", 180);
}

#[test]
fn the_compilers_output_is_for_the_architecture_asked() {
    let sandbox = Sandbox::new();
    for (options, assembly, mark) in [
        ("--arch x86_64-256", "x86_64", "retq"),
        ("--arch aarch64-128", "aarch64", "ret"),
        ("--arch gfx803", "gcn", "s_endpgm"),
        ("--target cuda --arch sm_80", "ptx", ".entry"),
    ] {
        for record in records(&sandbox, &format!("--count 9 --backward --ir {options}")) {
            assert_eq!(record["ir"]["assembly"], assembly);
            for pass in ["forward", "gradient"] {
                let output = text(&record, &format!("/ir/{pass}"));
                assert!(output.contains(mark) && output.contains(pass), "{output}");
            }
        }
    }
}

#[test]
fn a_plan_lists_the_parameters_of_its_kernel_in_order() {
    for record in records(&Sandbox::new(), "--count 9 --seed 5 --backward") {
        for pass in ["forward", "gradient"] {
            let (source, plan) = (text(&record, &format!("/{pass}")), &record["plan"][pass]);
            let parameters = source.split(&format!("void {}(", text(plan, "/entry"))).nth(1).unwrap();
            let names =
                parameters.split(')').next().unwrap().split(',').map(|it| it.split_whitespace().last().unwrap());
            assert!(names.eq(plan["buffers"].as_array().unwrap().iter().map(|buffer| text(buffer, "/name"))));
        }
    }
}

#[test]
fn it_needs_no_device_and_stops_when_its_reader_does() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("corpus --count 1000000000000");
    command
        .env("OCL_ICD_VENDORS", sandbox.path("nothing"))
        .env_remove("OCL_ICD_FILENAMES")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("{\"category\""));
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", stderr(&output));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--count=-1", "--count"),
        ("--count 1 --target wgsl", "opencl or cuda"),
        ("--count 1 --arch gfx803", "--ir"),
        ("--count 1 --ir --target cuda --arch gfx803", "like sm_90"),
        ("--count 1 --check --device 99", "no device 99"),
        ("--count 1 --check --target cuda", "a check of CUDA"),
    ] {
        refuses(&mut sandbox.command(&format!("corpus {options}")), cause);
    }
    refuses(sandbox.command("corpus --count 1 --ir").env("GEMM_TUNE_CLANG", "absent"), "cannot run absent");
}
