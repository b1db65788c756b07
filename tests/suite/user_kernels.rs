//! `gemm-tune kernel`, on correct kernels, faulty ones and scripted replies.

use std::fs;

use serde_json::Value;

use crate::support::*;

const NAIVE: &str = include_str!("../../examples/kernels/naive.cl");
const PROBLEM: &str = "24x20x40";
const BRIEFLY: &str = "--shapes 24x20x40 --max-configs 1 --timeout 20m";
const SUM: &str = "    float sum = 0;";

fn changed(old: &str, new: &str) -> String {
    assert!(NAIVE.contains(old), "{old}");
    NAIVE.replace(old, new)
}

/// The report of a check, whose exit status must agree with it.
fn check(sandbox: &Sandbox, text: impl AsRef<[u8]>, options: &str) -> Value {
    fs::write(sandbox.path("mine.cl"), text).unwrap();
    let output = sandbox.command(&format!("kernel check mine.cl --json {options}")).output().unwrap();
    let rows: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_eq!(output.status.code(), Some(i32::from(rows[0]["passed"] != true)), "{rows}");
    rows[0].clone()
}

fn assert_fault(report: &Value, kind: &str, cause: &str) {
    let fault = &report["fault"];
    assert!(fault["kind"] == kind && fault["detail"].as_str().unwrap().contains(cause), "{cause}: {report}");
}

#[test]
fn the_templates_pass_as_they_are() {
    let sandbox = Sandbox::new();
    for (operation, shape) in [("gemm", "9x7x5:tn:b2"), ("conv2d", "conv2d 2x4x9x9:6x3x3 pad=1 bias")] {
        fs::write(sandbox.path("mine.cl"), sandbox.output(&format!("kernel new mine --operation {operation}")))
            .unwrap();
        let report =
            &json(sandbox.command("kernel check mine.cl --max-configs 1 --timeout 20m").args(["--shapes", shape]))[0];
        assert!(
            report["tests"].as_u64().unwrap() > 90 && report["speeds"][0]["gflops"].as_f64().unwrap() > 0.0,
            "{report}"
        );
    }
    refuses(&mut sandbox.command("kernel new tiled"), "built-in");
}

#[test]
fn the_examples_pass_however_they_are_saved() {
    let sandbox = Sandbox::new();
    for name in ["local", "registers", "vectors"] {
        let text = fs::read_to_string(format!("{}/examples/kernels/{name}.cl", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let windows =
            Vec::from_iter(format!("\u{FEFF}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes));
        let report = check(&sandbox, windows, "--shapes 128 --max-configs 2 --timeout 20m");
        assert_eq!(report["speeds"][0]["configs"], 2, "{report}");
    }
}

#[test]
fn a_fault_is_named_with_its_line_or_its_smallest_shape() {
    let sandbox = Sandbox::new();
    let line = 1 + NAIVE.lines().position(|line| line == SUM).unwrap();
    assert_fault(
        &check(&sandbox, changed(SUM, "    float sum = nought;"), BRIEFLY),
        "build",
        &format!("naive.cl:{line}:"),
    );
    assert_fault(&check(&sandbox, changed("@knob", "@nob"), BRIEFLY), "header", "line 4");
    let report = check(&sandbox, changed("p < k", "p < min(k, 4)"), BRIEFLY);
    assert_fault(&report, "wrong", "C[0, 0] is ");
    assert_eq!(report["fault"]["problem"], "gemm 3x2x5");
    refuses(&mut sandbox.command(&format!("kernel add mine.cl {BRIEFLY}")), "gemm 3x2x5");
    assert!(sandbox.json("kernel list").is_empty());
}

#[test]
fn no_shortcut_or_cheat_passes() {
    let sandbox = Sandbox::new();
    let before = |code: &str| changed(SUM, &format!("{code}\n{SUM}"));
    for (text, kind, cause) in [
        (changed("long c_column", "int c_column"), "build", "must be declared as __kernel void gemm(int m,"),
        (changed("i * a_row", "i * k"), "wrong", "C["),
        (changed("j * c_column", "j * b_column"), "wrong", "negative strides"),
        (changed("? alpha * sum :", "? sum :"), "wrong", "alpha = -0.5"),
        (changed("beta == 0 ?", "beta == 0 || alpha == 1 ?"), "wrong", "alpha = 1 and beta = 1"),
        (changed("+ beta * *c", "+ (int)beta * *c"), "wrong", "beta = 0.25"),
        (changed("b += b_offset", "b += a_offset"), "wrong", "padded"),
        (changed("p * a_column", "p"), "wrong", "negative strides"),
        (changed("beta == 0 ?", "0 ?"), "wrong", "over an output of NaN"),
        (changed("beta == 0 ?", "1 ?"), "wrong", "beta = -3"),
        (changed("j >= n", "j > n"), "wrong", "wrote outside C"),
        (changed("* b[p * b_row]", "* as_float(as_uint(b[p * b_row]) & ~0x1FFFu)"), "wrong", "lost precision"),
        (changed("    *c =", "    *(__global float*)a = 7;\n    *c ="), "wrong", "wrote to A"),
        (before("if (beta == 0 && !isnan(*c)) return;"), "wrong", "an earlier call"),
        // These two cheat only on the problem that is timed.
        (before("if (m == 24 && a_row == k && beta == 0 && !isnan(*c)) return;"), "wrong", "an earlier call"),
        (before("if (m == 24) alpha = 1;"), "wrong", "alpha = 2"),
        (before("if (k > 4) c[1L << 44] = 0;"), "crash", "died"),
        (changed("@name naive", "@name naive\n// @supports batches"), "wrong", "C[1, 0, 0]"),
        (changed("SIDE, SIDE", "SIDE, 65536"), "unfit", "work-items"),
    ] {
        assert_fault(&check(&sandbox, text, BRIEFLY), kind, cause);
    }
    let entries =
        "a += get_global_id(2) * m * a_row, b += get_global_id(2) * b_entry, c += get_global_id(2) * c_entry;";
    let batched =
        before(entries).replace("ceil(m / SIDE)", "ceil(m / SIDE), batch\n// @supports batches\n// @alignment 2");
    assert_fault(&check(&sandbox, batched, BRIEFLY), "wrong", "gaps between the batch entries");
    let report = check(&sandbox, before("if (SIDE == 8) k--;"), "--shapes 24x20x40 --timeout 20m");
    assert_eq!([&report["fault"]["config"], &report["fault"]["problem"]], ["naive:SIDE=8", "gemm 1x1x1"]);
    let hangs = before("while (k) *(volatile __global float*)c = 0;");
    assert_fault(&check(&sandbox, hangs, "--timeout 5s"), "timeout", "had not finished");
}

/// Adds the naive kernel, sweeps, and then stores it as the winner, which it is too slow to become.
fn crowned() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("mine.cl"), NAIVE).unwrap();
    sandbox.output(&format!("kernel add mine.cl {BRIEFLY}"));
    sandbox.output(&sweep_of(3, &format!("--shapes {PROBLEM}")));
    let copy =
        "INSERT INTO trial SELECT NULL, run_id, problem_id, '8000-01-01T00:00:00.000Z', 'winner', status, config,
                    0, fingerprint, allowance, gflops, error, samples, resources, detail
                FROM trial WHERE config = 'naive:SIDE=16' AND status = 'ok' LIMIT 1";
    assert_eq!(sandbox.sql().execute(copy, []).unwrap(), 1);
    sandbox
}

/// The config of a call and where it came from. Nothing may be printed besides.
fn selected(sandbox: &Sandbox, shape: &str) -> (String, String) {
    let output = sandbox.command(&format!("select --json --shapes {shape}")).output().unwrap();
    assert_eq!(stderr(&output), "");
    let row = &serde_json::from_slice::<Value>(&output.stdout).unwrap()[0];
    (row["config"].as_str().unwrap().to_owned(), row["source"].as_str().unwrap().to_owned())
}

#[test]
fn a_winner_serves_only_its_problem_and_only_while_its_file_is_unchanged() {
    let sandbox = crowned();
    assert_eq!(sandbox.json("kernel list")[0]["name"], "naive");
    sandbox.sql().execute("UPDATE trial SET stage = 'search' WHERE config NOT LIKE 'naive%'", []).unwrap();
    sandbox.output("db prune --older-than 0s");
    let shipped = sandbox.output("db export --format shipped");
    assert!(shipped.contains(PROBLEM) && !shipped.contains("naive"), "{shipped}");
    assert_eq!(selected(&sandbox, PROBLEM), ("naive:SIDE=16".into(), "tuned".into()));
    let (config, source) = selected(&sandbox, "24x20x44");
    assert!(!config.starts_with("naive") && source == "nearest", "{config} {source}");

    let is_built_in = |sandbox: &Sandbox| {
        let (config, source) = selected(sandbox, PROBLEM);
        !config.starts_with("naive") && source == "tuned"
    };
    fs::write(sandbox.path("kernels/naive.cl"), changed("p < k", "p < 1")).unwrap();
    assert!(is_built_in(&sandbox));
    // In a sweep, the fault then costs its own trials and no more.
    sandbox.output(&sweep_of(3, &format!("--shapes {PROBLEM}")));
    assert!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE status = 'wrong' AND config LIKE 'naive%'") > 0);
    sandbox.output("kernel remove naive");
    assert!(is_built_in(&sandbox));
    refuses(&mut sandbox.command("kernel remove naive"), "no kernel has it");
    refuses(&mut sandbox.command("kernel remove ../mine"), "lower-case letter");
}

#[test]
fn inspect_compiles_it_as_the_driver_does() {
    let sandbox = Sandbox::new();
    let helper = "static float start(void) { return 0; }\n__kernel";
    fs::write(sandbox.path("mine.cl"), changed(SUM, "    float sum = start();").replace("__kernel", helper)).unwrap();
    sandbox.output(&format!("kernel add mine.cl {BRIEFLY}"));
    let listing = sandbox.output(&format!("inspect --arch sm_80 --shapes {PROBLEM} --config naive --show output"));
    assert!(listing.contains(".entry gemm"), "{listing}");
}

#[test]
fn a_kernel_of_bf16_must_round_to_the_nearest() {
    let sandbox = Sandbox::new();
    let widened = changed("a[p * a_column] * b[p * b_row]", "wide(a[p * a_column]) * wide(b[p * b_row])");
    let bf16 = widened
        .replace("float*", "ushort*")
        .replace("*c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;", "*c = narrow(BLENDED);")
        .replace(
            "__kernel",
            "// @types bf16
             #define BLENDED beta == 0 ? alpha * sum : alpha * sum + beta * wide(*c)
             float wide(ushort x) { return as_float((uint)x << 16); }
             ushort narrow(float x) { return (as_uint(x) + 0x7FFF + (as_uint(x) >> 16 & 1)) >> 16; }
             __kernel",
        );
    let briefly = format!("{BRIEFLY} --dtype bf16");
    assert_eq!(check(&sandbox, &bf16, &briefly)["passed"], true);
    assert_fault(&check(&sandbox, bf16.replace("+ 0x7FFF + (as_uint(x) >> 16 & 1)", ""), &briefly), "wrong", "C[");
}

#[test]
fn a_convolution_is_checked_in_the_layout_that_it_declares() {
    let sandbox = Sandbox::new();
    let template = sandbox.output("kernel new mine --operation conv2d");
    let declared = template.replace("@layouts nchw", "@layouts nhwc").replace("@types f32 f64", "@types f32");
    assert_fault(&check(&sandbox, &declared, "--max-configs 1 --timeout 20m"), "wrong", "[");
    let channels_last = [
        ("(image * channels + first) * height * width", "image * channels * height * width + first"),
        ("(channel * height + row) * width + column", "(row * width + column) * channels + channel"),
        ("(channel * filter_height + r) * filter_width + s", "(r * filter_width + s) * depth + channel"),
        (
            "(image * filters + filter) * out_height * out_width + pixel",
            "(image * out_height * out_width + pixel) * filters + filter",
        ),
    ];
    let text = channels_last.iter().fold(declared, |text, (old, new)| text.replace(old, new));
    let report = check(&sandbox, text, "--max-configs 1 --timeout 20m");
    assert!(report["passed"] == true && report["speeds"][0]["problem"].to_string().contains("_last"), "{report}");
}

#[test]
fn the_other_commands_take_it_and_a_database_carries_no_code() {
    let sandbox = crowned();
    let timed = &sandbox.json("bench --rounds 1 --shapes 33x17x9 --config naive:SIDE=8")[0];
    assert_eq!(timed["config"], "naive:SIDE=8");
    assert!(sandbox.output(&format!("inspect --shapes {PROBLEM} --show source")).contains(SUM));
    sandbox.output("report --out report");
    assert!(fs::read_to_string(sandbox.path("report/index.html")).unwrap().contains("naive"));

    sandbox.output(&format!("export --target opencl --shapes {PROBLEM} --out exported"));
    let manifest: Value = serde_json::from_slice(&fs::read(sandbox.path("exported/manifest.json")).unwrap()).unwrap();
    let launch = &manifest["routines"][0]["launches"][0];
    assert_eq!(format!("{} {}", launch["groups"], launch["group_size"]), "[2,2,1] [16,16,1]");
    refuses(
        &mut sandbox.command("export --target cuda --arch sm_80 --shapes 8 --config naive --out cuda"),
        "only as OpenCL",
    );

    let (rows, other) = (sandbox.output("db export --best"), Sandbox::new());
    assert!(rows.contains("naive:SIDE=16") && !rows.contains("__kernel"));
    fs::write(other.path("rows.jsonl"), rows).unwrap();
    other.output("db import rows.jsonl");
    other.output("db check");
    let (config, source) = selected(&other, PROBLEM);
    assert!(!config.starts_with("naive") && source == "tuned", "{config} {source}");
}

/// A command that gives these replies in turn, and keeps its prompts.
fn generate(sandbox: &Sandbox, replies: &[String], options: &str) -> std::process::Command {
    for (number, reply) in replies.iter().enumerate() {
        fs::write(sandbox.path(&format!("reply{number}")), reply).unwrap();
    }
    let mut command = sandbox.command(&format!("kernel generate {BRIEFLY} {options}"));
    command.args(["--with", "n=$(ls | grep -c ^prompt); cat > prompt$n; cat reply$n"]);
    command
}

#[test]
fn a_model_is_told_its_faults_and_only_what_passed_is_added() {
    let sandbox = Sandbox::new();
    let dressed = |code: &str| format!("Certainly! Here it is:\n\n```opencl\n{code}```\n\nIt is very fast.");
    let cheat = changed(SUM, &format!("if (beta == 0 && !isnan(*c)) return;\n{SUM}"));
    let replies = [changed("p < k", "p < 1"), cheat, changed(SUM, "float sum = nought;"), NAIVE.to_owned()];
    let replies = Vec::from_iter([String::new()].into_iter().chain(replies.iter().map(|code| dressed(code))));
    refuses(&mut sandbox.command(&format!("kernel generate {BRIEFLY} --with false")), "no kernel passed in 5");
    refuses(&mut sandbox.command("kernel generate --shapes 8 --dtype c32 --with false"), "no user's kernel can run");
    refuses(&mut generate(&sandbox, &replies, "--rounds 4"), "no kernel passed in 4 attempts");
    assert!(sandbox.json("kernel list").is_empty());

    let rows = json(&mut generate(&sandbox, &replies, "--rounds 6"));
    let kinds = Vec::from_iter(rows.iter().map(|row| row["fault"]["kind"].as_str().unwrap_or("passed")));
    assert_eq!(kinds, ["reply", "wrong", "wrong", "build", "passed", "reply"]);
    let told = ["gemm 24x20x40", "holds no kernel", "C[0, 0] is", "an earlier call", "nought", "best kernel so far"];
    for (number, text) in told.iter().enumerate() {
        assert!(fs::read_to_string(sandbox.path(&format!("prompt{number}"))).unwrap().contains(text), "{text}");
    }
    let added = sandbox.json("kernel list");
    assert!(added.len() == 1 && added[0]["name"] == rows[4]["name"] && rows[4]["best"] == true);
    assert!(sandbox.path(&format!("kernels/attempts/{}/004.cl", rows[4]["name"].as_str().unwrap())).exists());
}

#[test]
fn a_reply_is_bounded_in_time_and_in_size() {
    for (command, cause) in
        [("sleep 600; true", "had not finished"), ("yes", "too long"), ("no-such-model", "cannot run")]
    {
        let (sandbox, limit) = (Sandbox::new(), if command.starts_with("sleep") { "1s" } else { "20m" });
        let line = format!("kernel generate --shapes 8 --rounds 1 --reply-timeout {limit}");
        refuses(sandbox.command(&line).args(["--with", command]), cause);
    }
}
