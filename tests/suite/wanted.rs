//! Tuning from use: the list of wanted problems, and tuning on first use.

use gemm_tune::Origin;
use gemm_tune::ndarray::{Array2, Array3};

use crate::support::*;

#[test]
fn threads_that_meet_one_problem_together_tune_it_once() {
    let (sandbox, a) = (Sandbox::new(), integers((8, 8), 1));
    let engine = untuned(pocl()).database(sandbox.db()).tune_on_first_use(AMPLE).build().unwrap();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a)))));
    });
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE stage = 'winner'"), 1);
}

#[test]
fn a_problem_that_was_won_since_an_engine_began_is_not_tuned_again() {
    let (sandbox, a) = (Sandbox::new(), integers((8, 8), 1));
    let engine = untuned(pocl()).database(sandbox.db()).tune_on_first_use(std::time::Duration::MAX).build().unwrap();
    sandbox.crown("gemm 8", "float4-vec");
    assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
    assert_eq!(engine.explain(&a, &a).unwrap().source(), Origin::Tuned);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial"), 1);
}

#[test]
fn untuned_calls_are_wanted_until_a_sweep_tunes_them() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 16x16x16", "float4-vec");
    let engine = untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap();
    for (side, calls) in [(16, 3), (24, 16), (40, 1), (56, 0)] {
        let a = integers((side, side), 1);
        engine.explain(&a, &a).unwrap();
        (0..calls).for_each(|_| assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a)));
    }
    drop(engine);
    let wanted = "SELECT ifnull(group_concat(problem || ' ' || calls, ', ' ORDER BY problem), '') FROM wanted";
    assert_eq!(sandbox.value::<String>(wanted), "gemm 24x24x24 16, gemm 40x40x40 1");

    let rows = sandbox.json(&sweep_of(2, "--wanted"));
    assert!(rows.len() == 2 && rows[0]["problem"] == "gemm 24x24x24" && rows[1]["problem"] == "gemm 40x40x40");
    assert_eq!(sandbox.value::<String>(wanted), "");
    assert!(sandbox.json("sweep --wanted").is_empty());
}

#[test]
fn tuning_on_first_use_leaves_the_callers_data_alone_and_is_kept() {
    let sandbox = Sandbox::new();
    for database in [sandbox.db(), sandbox.db().join("no such folder/tuning.db")] {
        let builder = untuned(pocl()).database(database).tune_on_first_use(AMPLE);
        let (engine, ones) = (builder.build().unwrap(), Array2::<f32>::ones((8, 8)));
        let (a, mut c) = (engine.upload(&ones).unwrap(), engine.upload(&ones).unwrap());
        engine.gemm_into(1.0, &a, &a, 1.0, &mut c).unwrap();
        assert_eq!((a.to_array().unwrap(), c.to_array().unwrap()), (ones.clone(), ones * 9.0));
        assert_eq!(engine.explain(&a, &a).unwrap().source(), Origin::Tuned);
    }
    assert_eq!(sandbox.json("select --shapes 8")[0]["source"], "tuned");
}

#[test]
fn a_decoder_wants_a_few_problems_and_each_winner_serves_its_group() {
    let sandbox = Sandbox::new();
    let engine = untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap();
    let query = Array3::<f32>::ones((4, 1, 32));
    for tokens in 33..63 {
        let cache = Array3::<f32>::ones((4, tokens, 32));
        let scores = engine.gemm(&query, &cache.view().permuted_axes([0, 2, 1])).unwrap();
        assert_eq!(engine.gemm(&scores, &cache).unwrap(), &query * (32 * tokens) as f32);
    }
    drop(engine);
    assert_eq!(sandbox.value::<String>("SELECT group_concat(calls) FROM wanted"), "30,30");

    let winners = sandbox.json(&sweep_of(2, "--wanted"));
    let engine = untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap();
    for tokens in [35, 47, 61] {
        let keys = Array3::<f32>::ones((4, tokens, 32)).permuted_axes([0, 2, 1]);
        engine.gemm(&query, &keys).unwrap();
        let choice = engine.explain(&query, &keys).unwrap();
        assert!(winners.iter().any(|winner| winner["config"] == choice.config()), "{choice}");
    }
    drop(engine);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM wanted"), 0);
}

#[test]
fn a_short_budget_leaves_problems_wanted_and_a_rerun_goes_on_with_them() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 8", "float4-vec");
    sandbox.want(&["gemm 16x16x16", "gemm 32x32x32", "gemm 64x64x64"]);
    sandbox.sql().execute("UPDATE wanted SET calls = 100000 WHERE problem = 'gemm 32x32x32'", []).unwrap();
    let output = sandbox.command("sweep --wanted --budget 3s").output().unwrap();
    let remaining: i64 = sandbox.value("SELECT count(*) FROM wanted");
    let message = format!("{remaining} problems remain wanted");
    assert!(output.status.success() && remaining >= 2 && stderr(&output).contains(&message), "{}", stderr(&output));
    let tried = "FROM trial JOIN problem ON problem.id = problem_id WHERE text != 'gemm 8x8x8'";
    assert_eq!(sandbox.value::<i64>(&format!("SELECT count(*) {tried} AND text != 'gemm 32x32x32'")), 0);
    assert!(remaining == 3 || sandbox.value::<i64>(&format!("SELECT count(DISTINCT config) {tried}")) >= 16);

    assert_eq!(sandbox.json(&sweep_of(2, "--wanted")).len() as i64, remaining);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM wanted"), 0);
}
