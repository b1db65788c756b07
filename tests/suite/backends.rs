//! The host beside the devices, the choice between them, and tuning from use.

use gemm_tune::ndarray::{Array2, s};
use gemm_tune::{Backend, Error, OptimizedKernelEngine, Origin};

use crate::device::types::check_product;
use crate::for_every_type;
use crate::support::*;

fn host() -> OptimizedKernelEngine {
    OptimizedKernelEngine::builder().pin("host").build().unwrap()
}

#[test]
fn all_backends_give_the_same_exact_answers() {
    when_isolated(|_| {
        let clover = untuned(device_on("Clover"));
        let devices = [untuned(pocl()), untuned(pocl()).pin("float4-vec"), clover].map(|b| b.build().unwrap());
        for engine in devices.iter().chain([&host()]) {
            for_every_type!(check_product(engine, [2, 37, 45, 301], 0b01010));
        }
    });
    passes(this_test(&[], "clover")().env("LP_CL", "1"));
}

#[test]
fn the_host_is_exact_in_every_layout_and_at_every_size() {
    let engine = host();
    for sizes in
        [[1, 1, 1, 1], [3, 1, 70, 33], [1, 70, 1, 33], [2, 9, 7, 1], [1, 5, 6, 2], [1, 3, 4, 900], [1, 150, 130, 600]]
    {
        (0..32).for_each(|variant| for_every_type!(check_product(&engine, sizes, variant)));
    }
    let (a, row, mut c) = (whole((60, 50), 1), whole((1, 25), 2), whole((40, 30), 3));
    let (a, b) = (a.slice(s![..;-3, ..;2]), row.t().broadcast((25, 15)).unwrap().to_owned());
    for b in [b.view(), row.t().broadcast((25, 15)).unwrap(), b.slice(s![..;-1, ..;-1])] {
        let mut expected = c.clone();
        expected.slice_mut(s![..;-2, ..;-2]).assign(&(product(&a, &b) - c.slice(s![..;-2, ..;-2])));
        engine.gemm_into(1.0, &a, &b, -1.0, &mut c.slice_mut(s![..;-2, ..;-2])).unwrap();
        assert_eq!(c, expected);
    }
}

#[test]
fn special_values_behave_on_the_host_as_in_blas() {
    for (m, n, k) in [(37, 45, 21), (1, 45, 21), (37, 1, 21), (3, 3, 1), (3, 3, 2)] {
        let (a, b, c) = (whole((m, k), 1), whole((k, n), 2), whole((m, n), 3));
        let run = |alpha: f32, a: &Array2<f32>, b: &Array2<f32>, beta: f32, mut c: Array2<f32>| {
            host().gemm_into(alpha, a, b, beta, &mut c).map(|()| c).unwrap()
        };
        assert_eq!(run(2.0, &a, &b, 0.0, &c * f32::NAN), product(&a, &b) * 2.0);
        assert_eq!(run(0.0, &(&a * f32::NAN), &b, 3.0, c.clone()), &c * 3.0);
        assert_eq!(run(0.0, &a, &b, 0.0, &c * f32::NAN), &c * 0.0);
        assert_eq!(run(f32::INFINITY, &whole((m, 0), 0), &whole((0, n), 0), -2.0, c.clone()), &c * -2.0);
    }
}

#[test]
fn with_no_opencl_the_host_takes_over_and_says_so() {
    when_isolated(|_| {
        let (engine, a) = (OptimizedKernelEngine::new().unwrap(), whole((300, 300), 1));
        assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a));
        let choice = engine.explain(&a, &a).unwrap();
        assert!(choice.backend() == Backend::Host && choice.reason().contains("no OpenCL platform"), "{choice}");
        assert!(engine.device().is_none() && matches!(engine.upload(&a), Err(Error::NoOpenCl { .. })));
        assert!(matches!(OptimizedKernelEngine::builder().device(0).build(), Err(Error::NoOpenCl { .. })));
    });
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("none")).unwrap();
    let bare = |mut command: std::process::Command| {
        command
            .env("OCL_ICD_VENDORS", sandbox.path("none"))
            .env_remove("OCL_ICD_FILENAMES")
            .env_remove("GEMM_TUNE_DEVICE");
        command
    };
    let warnings = passes(&mut bare(sandbox.confine(this_test(&[], "bare")())));
    assert!(warnings.lines().count() == 1 && warnings.contains("on the host's processor"), "{warnings}");
    assert_eq!(json(&mut bare(sandbox.command("select --shapes 64")))[0]["backend"], "host");
}

#[test]
fn an_unnamed_device_is_used_only_by_measured_cost_and_a_verdict_stands() {
    when_isolated(|_| {
        let engine = OptimizedKernelEngine::new().unwrap();
        // The host backend shares its threads with the caller, who may be multiplying on them too.
        let large = whole((500, 500), 1);
        rayon::scope(|scope| {
            scope.spawn(|_| assert_eq!(engine.gemm(&large, &large).unwrap(), product(&large, &large)));
            for a in (10..18).map(|side| whole((side, side), 1)) {
                let engine = &engine;
                scope.spawn(move |_| assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a)));
            }
        });
        for side in [2, 200, 400] {
            let a = whole((side, side), 1);
            assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a));
            let choice = engine.explain(&a, &a).unwrap();
            assert!(choice.reason().contains("the host takes"), "{choice}");
            assert_eq!(engine.explain(&a, &a).unwrap().reason(), choice.reason());
            assert_eq!(engine.explain(&engine.upload(&a).unwrap(), &a).unwrap().backend(), Backend::OpenCl);
        }
    });
    let sandbox = Sandbox::new();
    assert_eq!(passes(sandbox.confine(this_test(&[], "free")()).env_remove("GEMM_TUNE_DEVICE")), "");
    let huge = json(sandbox.command("select --shapes 1000000").env_remove("GEMM_TUNE_DEVICE")).remove(0);
    assert!(huge["backend"] == "host" && huge["reason"].as_str().unwrap().contains("largest buffer"), "{huge}");
    let row = json(sandbox.command("select --shapes 2").env_remove("GEMM_TUNE_DEVICE")).remove(0);
    assert!(row["backend"] == "opencl" || row["on_device"]["backend"] == "opencl", "{row}");
    let tiny = whole((2, 2), 1);
    assert_eq!(untuned(pocl()).build().unwrap().explain(&tiny, &tiny).unwrap().backend(), Backend::OpenCl);
}

#[test]
fn threads_that_meet_one_problem_together_tune_it_once() {
    let (sandbox, a) = (Sandbox::new(), whole((8, 8), 1));
    let engine = untuned(pocl()).database(sandbox.db()).tune_on_first_use(AMPLE).build().unwrap();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a)))));
    });
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE stage = 'winner'"), 1);
}

#[test]
fn a_problem_that_was_won_since_an_engine_began_is_not_tuned_again() {
    let (sandbox, a) = (Sandbox::new(), whole((8, 8), 1));
    let engine = untuned(pocl()).database(sandbox.db()).tune_on_first_use(std::time::Duration::MAX).build().unwrap();
    sandbox.crown("gemm 8", "float4-vec");
    assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a));
    assert_eq!(engine.explain(&a, &a).unwrap().source(), Origin::Tuned);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial"), 1);
}

#[test]
fn untuned_calls_are_wanted_until_a_sweep_tunes_them() {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 16x16x16", "float4-vec");
    let engine = untuned(pocl()).database(sandbox.db()).note_wanted(true).build().unwrap();
    for (side, calls) in [(16, 3), (24, 16), (40, 1), (56, 0)] {
        let a = whole((side, side), 1);
        engine.explain(&a, &a).unwrap();
        (0..calls).for_each(|_| assert_eq!(engine.gemm(&a, &a).unwrap(), product(&a, &a)));
    }
    drop(engine);
    let wanted = "SELECT ifnull(group_concat(problem || ' ' || calls, ', '), '') FROM wanted";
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
