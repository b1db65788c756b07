use super::*;
use crate::types::device::samples::{hopper, polaris};

const LEAST: &str = "// @name least\n// @work_group 1\n// @grid m, n\n__kernel void gemm();\n";

fn kernel(more: &str) -> &'static UserKernel {
    register(&format!("{LEAST}{more}")).unwrap()
}

fn refusal(kernel: &'static UserKernel, problem: &str) -> String {
    let op: Op = problem.parse().unwrap();
    op.plan(&kernel.default_config(), &hopper()).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_malformed_header_gets_its_line_and_the_cause() {
    for (line, cause) in [
        ("// @nob T 1", "\"nob\" is not one of name"),
        ("// @name again", "given twice"),
        ("// @types", "has no value"),
        ("// @types ,", "has no value"),
        ("// @types f32 i8", "\"i8\" is not one of f32"),
        ("// @layouts nchw", "not one of nn"),
        ("// @alignment 3", "not one of 1, 2, 4, 8"),
        ("// @knob 16 8", "is not a name"),
        ("// @knob T", "1 to 15 values"),
        ("// @knob T 8 -1", "not a whole number"),
        ("// @knob T 8 8", "twice"),
        ("// @knob m 8", "is taken"),
        ("// @require m % 2 == 0", "@multiple"),
        ("// @require m >", "at column 4"),
        ("// @require TILE > 1", "\"TILE\" is not one of m, n, k"),
        ("// @multiple m", "takes 2 expressions"),
        ("/* Helpers */ #  include <other.h>", "cannot include"),
    ] {
        let error = register(&format!("{LEAST}{line}")).unwrap_err().to_string();
        assert!(error.starts_with("line 5: ") && error.contains(cause), "{line}: {error}");
    }
    for (old, new, cause) in [
        ("least", "../up", "lower-case letter first"),
        ("least", "tiled", "built-in"),
        ("least", "gcn4-ultra", "built-in"),
        ("@grid", "grid", "no line `// @grid"),
        ("gemm(", "matmul(", "no kernel named gemm"),
    ] {
        assert!(register(&LEAST.replace(old, new)).unwrap_err().cause.contains(cause), "{new}");
    }
}

#[test]
fn the_first_value_of_a_knob_is_its_default_and_the_nearest_follow() {
    let starts =
        kernel("// @knob T 16 8 32 4\n// @knob: U = 0, 1 // a remark\n// @param m the rows").starting_configs();
    let expected = ["T=16,U=0", "T=8,U=0", "T=32,U=0", "T=16,U=1", "T=4,U=0"].map(|knobs| format!("least:{knobs}"));
    assert_eq!(Vec::from_iter(starts.iter().map(Config::to_string)), expected);
}

#[test]
fn a_kernel_is_given_only_what_its_header_admits() {
    let strict = kernel("// @alignment 4\n// @knob T 8\n// @multiple m, T\n// @require k <= 64 * T");
    assert_eq!(refusal(strict, "gemm 16x12x20"), "");
    for (problem, cause) in [
        ("gemm 12x12x20", "m is 12, and must be a multiple of 8"),
        ("gemm 16x12x1024", "it requires"),
        ("gemm 16x13x20", "aligned to 4"),
        ("gemm 16x12x20 align=2/4/4", "aligned to 4"),
        ("gemm 16x12x20:nt", "lack nt"),
        ("gemm 16x12x20:b2", "lacks batches"),
        ("gemm 16x12x20 bias=n", "lacks epilogues"),
        ("gemm 16x12x20 dtype=f64", "lack f64"),
        ("gemm 16x12x20 groups=2", "no groups"),
        ("conv2d 1x4x4x4:4x1x1", "operation is gemm"),
    ] {
        assert!(refusal(strict, problem).contains(cause), "{problem}");
    }
    assert!(refusal(kernel("// @types f16"), "gemm 8 dtype=f16 out=f32").contains("one type"));
    let long: Op = "gemm 32768".parse().unwrap();
    assert!(long.plan(&kernel("").default_config(), &polaris()).unwrap_err().to_string().contains("watchdog"));
}

#[test]
fn a_smoke_test_has_the_program_of_its_problem_and_any_edit_changes_that() {
    let all = "// @layouts nn nt tn tt\n// @supports batches epilogues\n// @multiple k, 3\n";
    for problem in ["gemm 1000x999x1002:tn", "gemm 1x4096x768:nt", "gemm 512x6x96:b9 bias=n", "gemm 2x3x3"] {
        let (op, config): (Op, _) = (problem.parse().unwrap(), kernel(all).default_config());
        let (small, plan) = op.smoke_test(&config, &hopper()).unwrap();
        assert!(small.flops() < 1e7 && plan.source == op.plan(&config, &hopper()).unwrap().source, "{small}");
        let edited = op.plan(&kernel(&format!("{all}// A remark")).default_config(), &hopper()).unwrap();
        assert_ne!(edited.source.fingerprint(), plan.source.fingerprint());
    }
}
