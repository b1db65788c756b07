//! Maps and reductions under other compilers, and in sweeps.

use gemm_tune::Reduction;
use gemm_tune::internals::{Op, samples};

use crate::device::maps::{check_broadcasts, scattered};
use crate::device::random_streams::check_random_configs;
use crate::device::reductions::check_sums;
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
