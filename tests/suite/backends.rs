//! The host beside the devices, and the choice between them.

use gemm_tune::ndarray::{Array2, s};
use gemm_tune::{Backend, Error, OptimizedKernelEngine};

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
    let (a, row, mut c) = (integers((60, 50), 1), integers((1, 25), 2), integers((40, 30), 3));
    let (a, b) = (a.slice(s![..;-3, ..;2]), row.t().broadcast((25, 15)).unwrap().to_owned());
    for b in [b.view(), row.t().broadcast((25, 15)).unwrap(), b.slice(s![..;-1, ..;-1])] {
        let mut expected = c.clone();
        expected.slice_mut(s![..;-2, ..;-2]).assign(&(host_gemm(&a, &b) - c.slice(s![..;-2, ..;-2])));
        engine.gemm_into(1.0, &a, &b, -1.0, &mut c.slice_mut(s![..;-2, ..;-2])).unwrap();
        assert_eq!(c, expected);
    }
}

#[test]
fn special_values_behave_on_the_host_as_in_blas() {
    for (m, n, k) in [(37, 45, 21), (1, 45, 21), (37, 1, 21), (3, 3, 1), (3, 3, 2)] {
        let (a, b, c) = (integers((m, k), 1), integers((k, n), 2), integers((m, n), 3));
        let run = |alpha: f32, a: &Array2<f32>, b: &Array2<f32>, beta: f32, mut c: Array2<f32>| {
            host().gemm_into(alpha, a, b, beta, &mut c).map(|()| c).unwrap()
        };
        assert_eq!(run(2.0, &a, &b, 0.0, &c * f32::NAN), host_gemm(&a, &b) * 2.0);
        assert_eq!(run(0.0, &(&a * f32::NAN), &b, 3.0, c.clone()), &c * 3.0);
        assert_eq!(run(0.0, &a, &b, 0.0, &c * f32::NAN), &c * 0.0);
        assert_eq!(run(f32::INFINITY, &integers((m, 0), 0), &integers((0, n), 0), -2.0, c.clone()), &c * -2.0);
    }
}

#[test]
fn with_no_opencl_the_host_takes_over_and_says_so() {
    when_isolated(|_| {
        let (engine, a) = (OptimizedKernelEngine::new().unwrap(), integers((300, 300), 1));
        assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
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
fn with_no_sweep_a_cpus_driver_gets_no_host_arrays() {
    when_isolated(|_| {
        let engine = OptimizedKernelEngine::new().unwrap();
        // The host backend shares its threads with the caller, who may be multiplying on them too.
        let large = integers((500, 500), 1);
        rayon::scope(|scope| {
            scope.spawn(|_| assert_eq!(engine.gemm(&large, &large).unwrap(), host_gemm(&large, &large)));
            for a in (10..18).map(|side| integers((side, side), 1)) {
                let engine = &engine;
                scope.spawn(move |_| assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a)));
            }
        });
        for side in [2, 200, 400] {
            let a = integers((side, side), 1);
            assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
            let choice = engine.explain(&a, &a).unwrap();
            assert!(choice.backend() == Backend::Host && choice.reason().contains("the host takes"), "{choice}");
        }
        let built = engine.statistics();
        assert_eq!((built.builds, built.cache_loads), (0, 0));
        assert_eq!(engine.explain(&engine.upload(&large).unwrap(), &large).unwrap().backend(), Backend::OpenCl);
    });
    let sandbox = Sandbox::new();
    assert_eq!(passes(sandbox.confine(this_test(&[], "free")()).env_remove("GEMM_TUNE_DEVICE")), "");
    let huge = json(sandbox.command("select --shapes 1000000").env_remove("GEMM_TUNE_DEVICE")).remove(0);
    assert!(huge["backend"] == "host" && huge["reason"].as_str().unwrap().contains("largest buffer"), "{huge}");
    let row = json(sandbox.command("select --shapes 2").env_remove("GEMM_TUNE_DEVICE")).remove(0);
    assert!(row["backend"] == "host" && row["on_device"]["backend"] == "opencl", "{row}");
    let tiny = integers((2, 2), 1);
    assert_eq!(untuned(pocl()).build().unwrap().explain(&tiny, &tiny).unwrap().backend(), Backend::OpenCl);
}

#[test]
fn the_stored_costs_and_the_winners_speed_decide_between_host_and_device() {
    let sandbox = Sandbox::new();
    sandbox.json(&sweep_of(1, "--shapes 256"));
    let select = |costs: &str, shape: &str| {
        assert_eq!(sandbox.sql().execute(&format!("UPDATE cost SET {costs}"), []), Ok(1));
        json(sandbox.command(&format!("select --shapes {shape}")).env_remove("GEMM_TUNE_DEVICE")).remove(0)
    };
    let (flops, gflops) = (2.0 * 256_f64.powi(3), sandbox.value::<f64>("SELECT gflops FROM best"));
    let row = select("host_f32 = 0.001, transfer = 1, launch = 0.01", "256");
    let expected = [flops / 1e6, 0.01 + 3.0 * 256.0 * 256.0 * 4.0 / 1e9 + flops / gflops / 1e9];
    for (field, expected) in ["host_seconds", "device_seconds"].into_iter().zip(expected) {
        assert!((row[field].as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{field} is not {expected}: {row}");
    }
    assert_eq!(row["backend"], "opencl");
    assert_eq!(select("launch = 0.01", "2048")["backend"], "host", "no sweep has measured it");
    assert_eq!(select("launch = 1000", "256")["backend"], "host");
    assert_eq!(select("launch = 0.01, host_f32 = 1e6", "256")["backend"], "host");
}
