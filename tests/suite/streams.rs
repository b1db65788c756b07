//! Maps, reductions, row operations and attention under other compilers, and in sweeps.

use gemm_tune::Reduction;
use gemm_tune::internals::{Context, Op, describe, samples};

use crate::device::maps::{check_broadcasts, scattered};
use crate::device::random_streams::check_random_configs;
use crate::device::reductions::check_sums;
use crate::device::rows;
use crate::drivers::{run_on_clover, run_under_oclgrind};
use crate::support::*;

#[test]
fn clover_maps_and_reduces_every_element() {
    when_isolated(|_| {
        let engine = untuned(device_on("Clover")).build().unwrap();
        check_broadcasts(&engine);
        check_sums(&engine, 70_001);
        check_sums(&untuned(device_on("Clover")).pin("tree:group=1,team=1,waves=1").build().unwrap(), 200_003);
        check_random_configs(device_on("Clover"), 1..5);
    });
    run_on_clover();
}

#[test]
fn oclgrind_finds_no_stray_access_or_race() {
    when_isolated(|_| {
        let pinned = |kernel: &str| untuned(device_on("Oclgrind")).pin(kernel).build().unwrap();
        check_broadcasts(&pinned("packs:group=32,unroll=2"));
        check_sums(&pinned("tree:group=32,team=4,span=2,unroll=2"), 1201);
    });
    run_under_oclgrind(&[]);
}

#[test]
fn the_defaults_of_cards_load_16_bytes_at_once_and_stay_in_registers() {
    let problems = ["map 8192x8192 relu(a+b) in=ij/j", "reduce 8192x8192 max axes=0", "reduce 32x64x3136 sum axes=0x2"];
    for problem in problems.iter().flat_map(|problem| ["f32", "f16"].map(|dtype| format!("{problem} dtype={dtype}"))) {
        let op: Op = problem.parse().unwrap();
        let [ptx, gcn] = [samples::hopper(), samples::polaris()]
            .map(|device| compile(&op.plan(&op.defaults(&device)[0], &device).unwrap().source.render(), &device));
        assert!(
            ["f32", "u32"].iter().any(|word| ptx.contains(&format!("ld.global.v4.{word}"))) && !ptx.contains(".local"),
            "{problem}"
        );
        assert!(gcn.contains("flat_load_dwordx4") && !gcn.contains("s_swappc"), "{problem}");
        assert_eq!(gcn.matches("; ScratchSize: ").count(), gcn.matches("; ScratchSize: 0\n").count(), "{problem}");
    }
}

#[test]
fn what_calls_want_is_swept_selected_and_reported() {
    let sandbox = Sandbox::new();
    let engine = untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap();
    let (x, row) = (scattered(&[64, 256]), scattered(&[256]));
    let y = engine.map(&"max(x, row)".parse().unwrap(), &[("x", &x), ("row", &row)]).unwrap();
    engine.reduce(Reduction::Sum, &y, 0).unwrap();
    drop(engine);

    let mut swept: Vec<String> =
        sandbox.json(&sweep_of(2, "--wanted")).iter().map(|row| row["problem"].as_str().unwrap().into()).collect();
    swept.sort();
    assert_eq!(swept, ["map 64x256 max(x0,x1) in=ij/j", "reduce 64x256 sum axes=0"]);
    let shapes = format!("{},reduce 64x512 sum axes=0", swept.join(","));
    let chosen = json(sandbox.command("select --shapes").arg(shapes));
    assert_eq!(chosen.iter().map(|row| &row["source"]).collect::<Vec<_>>(), ["tuned", "tuned", "nearest"]);
    sandbox.output("db check");
    sandbox.output("report --out page");
    let page = std::fs::read_to_string(sandbox.path("page/index.html")).unwrap();
    assert!(page.contains("max(x0,x1)") && page.contains("64x256 sum"));
}

#[test]
fn oclgrind_finds_no_stray_access_or_race_in_rows_and_attention() {
    when_isolated(|_| {
        let context = Context::new(device_on("Oclgrind"), None).unwrap();
        for (problem, config) in [
            ("rows 5x96 layer_norm weight bias rope=64 factors scatter to=f16", "lanes:group=32,lanes=16,width=2"),
            ("rows 3x77 softmax mask:f16", "lanes:group=128,lanes=128,width=1"),
            ("attention 3x70x24 heads=2/1 mask dtype=f16", "flash:thread_rows=2,row_groups=2,block=16"),
            ("sort 3x21 descending", "ranks:group=32"),
            ("sort 1x40 groups=6", "ranks:group=32"),
        ] {
            let op: Op = problem.parse().unwrap();
            rows::check_config(&context, &op, &op.parse_config(config).unwrap());
        }
    });
    run_under_oclgrind(&[]);
}

#[test]
fn clover_runs_rows_and_refuses_attention() {
    when_isolated(|_| {
        rows::check_random_configs(device_on("Clover"), &rows::ROWS, 0..3);
        rows::check_random_configs(device_on("Clover"), &rows::SORTS, 0..2);
        let (op, device): (Op, _) = (rows::ATTENTION[0].parse().unwrap(), describe(device_on("Clover")));
        assert!(op.defaults(device).iter().all(|config| !op.fits(config, device)));
    });
    run_on_clover();
}

#[test]
fn the_defaults_of_cards_keep_a_decoders_rows_and_attention_in_registers() {
    let problems = [
        "rows 1x4096 rms_norm weight",
        "rows 16384x4096 softmax mask:f16",
        "attention 1x4096x128 heads=32/8 mask dtype=f16",
        "attention 512x4096x128 heads=32/8 mask dtype=f16",
    ];
    for (problem, device) in problems.iter().flat_map(|it| [(it, samples::hopper()), (it, samples::polaris())]) {
        let op: Op = problem.parse().unwrap();
        let code = compile(&op.plan(&op.defaults(&device)[0], &device).unwrap().source.render(), &device);
        assert!(!code.contains(".local") && !code.contains("s_swappc"), "{problem}");
        assert_eq!(code.matches("; ScratchSize: ").count(), code.matches("; ScratchSize: 0\n").count(), "{problem}");
    }
}

#[test]
fn rows_and_attention_are_swept_selected_and_reported() {
    let (sandbox, shapes) =
        (Sandbox::new(), "rows 64x256 rms_norm weight,attention 4x64x32 heads=2 mask,sort 1x64 groups=8");
    sandbox.command(&sweep_of(2, "--shapes")).arg(shapes).output().unwrap();
    let chosen = json(sandbox.command("select --shapes").arg(format!("{shapes},rows 80x256 rms_norm weight")));
    assert_eq!(chosen.iter().map(|row| &row["source"]).collect::<Vec<_>>(), ["tuned", "tuned", "tuned", "nearest"]);
    sandbox.output("db check");
    sandbox.output("report --out page");
    let page = std::fs::read_to_string(sandbox.path("page/index.html")).unwrap();
    assert!(page.contains("64x256 rms_norm") && page.contains("4x64x32 heads=2"));
}
