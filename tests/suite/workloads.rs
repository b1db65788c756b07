//! The files of `tests/data/faults`, each of which is easy to misread.

use crate::support::*;

/// The problems that the command takes from a file, and its notes.
fn read(name: &str) -> (Vec<String>, String) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("export --target hip --arch gfx803 --json --out made --workload");
    let output = command.env_remove("GEMM_TUNE_DEVICE").arg(test_data("faults").join(name)).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
    assert_eq!(output.status.success(), !rows.is_empty(), "{name}");
    (rows.iter().map(|row| row["problem"].as_str().unwrap().to_owned()).collect(), stderr(&output))
}

#[test]
fn each_file_gives_the_problems_of_its_calls() {
    for (name, expected) in [
        ("batch-column-b.csv", &["gemm 32x128x256:b16", "gemm 32x128x256:b4"][..]),
        ("outdtype.csv", &["gemm 48x96x512 dtype=bf16 out=f32"]),
        ("precision.csv", &["gemm 8x8x8 dtype=f16"]),
        ("rocblas-bench-output.txt", &["gemm 48x96x256:nt"]),
        ("rocblas-same-call.log", &["gemm 48x96x256:nt"]),
        ("shared-operand.log", &["gemm 320x96x64:nt"]),
        ("rocblas-profile.yaml", &["gemm 40x96x64:nt"]),
        ("miopen.log", &["conv2d 2x8x16x16:4x3x3 pad=1 dtype=f16"]),
        ("conv3d.csv", &["conv3d 1x8x10x16x16:4x3x3x3"]),
        ("fusedmatmul.onnx", &["gemm 8x64x64", "gemm 8x256x64", "gemm 8x16x256"]),
        ("lstm-then-matmul.onnx", &["gemm 10x256x32:nt", "gemm 1x256x64:nt", "gemm 10x20x64"]),
        ("gemm-rank3.onnx", &["gemm 16x32x64:nt"]),
        ("dequantize23.onnx", &["gemm 8x64x64", "gemm 8x256x64 dtype=f16"]),
    ] {
        let (problems, notes) = read(name);
        assert!(problems == expected && !notes.contains("skipped"), "{name}: {problems:?} {notes}");
    }
}

#[test]
fn what_may_change_the_problem_is_named() {
    for (name, message) in [
        ("outdtype.csv", "ignored the column \"bias\""),
        ("quantised.csv", "\"q_dtype_w\" may change the problems"),
        ("convk.csv", "may be the stride or the filter's width"),
    ] {
        let (_, notes) = read(name);
        assert!(notes.contains(message), "{name}: {notes}");
    }
}
