//! The library's calls, as a user makes them.

use gemm_tune::ndarray::{Array2, arr0, array, s};
use gemm_tune::{DeviceTensor, Error, OptimizedKernelEngine, Origin, Precision};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn ones_plus_ones_are_nine() {
    for engine in engines() {
        let (ones, mut c) = (Array2::ones((8, 8)), Array2::ones((8, 8)));
        engine.gemm_into(1.0, &ones, &ones, 1.0, &mut c).unwrap();
        assert_eq!(c, Array2::from_elem((8, 8), 9.0_f32));
    }
}

#[test]
fn special_values_behave_as_in_blas() {
    let (a, b, c) = (integers((37, 21), 1), integers((21, 45), 2), integers((37, 45), 3));
    for engine in engines() {
        let run = |alpha: f32, a: &Array2<f32>, b: &Array2<f32>, beta: f32, c: &Array2<f32>| {
            let (mut host, mut resident) = (c.clone(), engine.upload(c).unwrap());
            engine.gemm_into(alpha, a, b, beta, &mut host).unwrap();
            engine.gemm_into(alpha, &engine.upload(a).unwrap(), b, beta, &mut resident).unwrap();
            assert_eq!(resident.to_array().unwrap().mapv(f32::to_bits), host.mapv(f32::to_bits));
            host
        };
        assert_eq!(run(2.0, &a, &b, 0.0, &(&c * f32::NAN)), host_gemm(&a, &b) * 2.0);
        assert_eq!(run(0.0, &(&a * f32::NAN), &b, 3.0, &c), &c * 3.0);
        assert_eq!(run(0.0, &(&a * f32::NAN), &b, 0.0, &(&c * f32::NAN)), &c * 0.0);
        assert_eq!(run(f32::INFINITY, &integers((37, 0), 0), &integers((0, 45), 0), -2.0, &c), &c * -2.0);
        assert_eq!(run(1.0, &integers((0, 21), 0), &b, 2.0, &integers((0, 45), 0)).dim(), (0, 45));
        assert_eq!(engine.gemm(&integers((3, 0), 0), &integers((0, 2), 0)).unwrap(), Array2::<f32>::zeros((3, 2)));
        assert_eq!(engine.gemm(&a, &integers((21, 0), 0)).unwrap().dim(), (37, 0));
        assert!(engine.explain(&a, &integers((21, 0), 0)).unwrap().problem().starts_with("gemm 37x0x21"));

        // The last row and the last k are the ones that edge handling repeats and pads.
        let mut spiked = a.clone();
        spiked[(36, 20)] = f32::INFINITY;
        let result = run(1.0, &spiked, &b, 0.0, &c);
        assert_eq!(result.slice(s![..36, ..]), host_gemm(&a, &b).slice(s![..36, ..]));
        assert_eq!(result.row(36), &b.row(20) * f32::INFINITY);
    }
}

#[test]
fn all_positive_inputs_stay_within_the_promised_bound() {
    const K: usize = 20_001;
    let mut rng = SmallRng::seed_from_u64(4);
    let [a, b] = [(5, K), (K, 7)].map(|dim| Array2::from_shape_simple_fn(dim, || rng.random_range(0.0..1.0_f32)));
    let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
    for engine in engines() {
        let relative = (engine.gemm(&a, &b).unwrap().mapv(f64::from) - &exact).abs() / &exact;
        assert!(relative.iter().all(|&error| error <= (K + 2) as f64 / f64::from(1 << 24)));
    }
}

#[test]
fn resident_tensors_chain_and_mix_with_host_arrays() {
    let engine = untuned(device()).build().unwrap();
    let (x, w) = (integers((9, 12), 1), integers((20, 12), 2));
    let weights = engine.upload(&w).unwrap();
    let hidden = engine.gemm_resident(&x, &weights.t()).unwrap();
    let mut output = engine.zeros((9, 12)).unwrap();
    engine.gemm_into(1.0, &hidden, &weights, 1.0, &mut output).unwrap();
    engine.finish().unwrap();
    assert_eq!(output.t().to_array().unwrap().t(), host_gemm(&host_gemm(&x, &w.t()), &w));
    drop(engine);
    assert_eq!(hidden.to_array().unwrap(), host_gemm(&x, &w.t()));
}

#[test]
fn a_repeated_call_builds_and_allocates_nothing() {
    let engine = untuned(device()).build().unwrap();
    let (a, b) = (integers((40, 24), 1), integers((24, 32), 2));
    engine.gemm(&a, &b).unwrap();
    let before = engine.statistics();
    for seed in 0..20 {
        let a = integers((40, 24), seed);
        assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
    }
    assert_eq!(engine.statistics(), before);
}

#[test]
fn a_call_that_differs_from_the_last_in_one_argument_is_not_taken_for_it() {
    let (wide, b) = (integers((8, 16), 1), integers((8, 8), 2));
    for engine in engines() {
        let (buffers, on_b) =
            ([1.0, -1.0].map(|sign| engine.upload(&(&wide * sign)).unwrap()), engine.upload(&b).unwrap());
        let mut c = engine.zeros((8, 8)).unwrap();
        let calls =
            [(1.0, 0, 0, 16), (1.0, 0, 0, 16), (2.0, 0, 0, 16), (2.0, 1, 0, 16), (2.0, 1, 8, 16), (2.0, 1, 8, 8)];
        for (alpha, buffer, offset, pitch) in calls {
            let a = buffers[buffer].strided(offset, (8, 8), (pitch, 1));
            engine.gemm_into(alpha, &a, &on_b, 0.0, &mut c).unwrap();
            assert_eq!(c.to_array().unwrap(), host_gemm(&a.to_array().unwrap(), &b) * alpha);
        }
    }
}

#[test]
fn errors_name_the_operand_and_the_sizes() {
    let (engine, other) = (untuned(device()).build().unwrap(), untuned(device()).build().unwrap());
    let (a, b) = (integers((128, 64), 1), integers((64, 256), 2));
    let error = engine.gemm(&a, &integers((32, 256), 2)).unwrap_err();
    assert!(matches!(error, Error::InnerMismatch { a: (128, 64), b: (32, 256), .. }));
    assert_eq!(error.to_string(), "cannot multiply 128x64 by 32x256: A has 64 columns, B has 32 rows");

    let mut c = integers((2, 3), 3);
    let error = engine.gemm_into(1.0, &a, &b, 0.0, &mut c).unwrap_err();
    assert_eq!(error.to_string(), "C is 2x3, but the product of A and B is 128x256");
    assert_eq!(c, integers((2, 3), 3));
    assert!(matches!(engine.gemm(&a, &other.upload(&b).unwrap()), Err(Error::ForeignTensor { operand: "B", .. })));
    assert!(matches!(untuned(device()).device(99).build(), Err(Error::NoSuchDevice { index: 99, .. })));
}

#[test]
fn what_cannot_fit_is_refused_before_anything_is_allocated() {
    const HUGE: usize = 1 << 24;
    let (engine, one) = (untuned(device()).build().unwrap(), arr0(1.0_f32));
    let ones = |rows: usize, columns: usize| one.broadcast((rows, columns)).unwrap();
    let message = engine.gemm(&ones(HUGE, HUGE), &ones(HUGE, 1)).unwrap_err().to_string();
    assert!(message.starts_with("A, which is 16777216x16777216, needs 1125899906842624 bytes"), "{message}");
    let message = engine.gemm(&ones(HUGE, 1), &ones(1, HUGE)).unwrap_err().to_string();
    assert!(message.starts_with("C, ") && message.contains("the device's largest buffer is"), "{message}");
    assert!(matches!(engine.zeros::<f32, _>((usize::MAX, usize::MAX)), Err(Error::TooLarge { .. })));
    assert_eq!(engine.statistics().allocations, 0);
}

#[test]
fn a_pinned_kernel_is_used_or_refused() {
    let a = array![[1.0_f32, 2.0], [3.0, 4.0]];
    let choice = untuned(device()).pin("float4-vec").build().unwrap().explain(&a, &a).unwrap();
    assert_eq!((choice.source(), choice.preset()), (Origin::Pinned, Some("float4-vec")));
    assert!(choice.to_string().contains(&choice.config()) && choice.to_string().contains("pinned"));
    assert_eq!(untuned(device()).pin(choice.config()).build().unwrap().gemm(&a, &a).unwrap(), a.dot(&a));

    assert!(untuned(device()).pin("float8").build().unwrap_err().to_string().contains("gcn4-ultra"));
    let unfit = untuned(device()).pin("tiled:thread_m=12").build().unwrap();
    assert!(matches!(unfit.gemm(&a, &a), Err(Error::Unfit { .. })));
}

#[test]
fn a_precision_is_a_permission_that_plain_kernels_meet() {
    let (engine, a) = (untuned(device()).precision(Precision::Tf32).build().unwrap(), integers((8, 8), 1));
    assert_eq!(engine.explain(&a, &a).unwrap().problem(), "gemm 8x8x8 precision=tf32");
    assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
}

#[test]
fn eight_threads_share_two_engines_from_a_cold_cache() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(OptimizedKernelEngine, DeviceTensor<f32>, Error)>();

    let sandbox = Sandbox::new();
    let builders = ["float4-small:wave=16", "float4-vec"].map(|kernel| untuned(device()).pin(kernel));
    let engines = builders.map(|builder| builder.cache(sandbox.path("cache")).build().unwrap());
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let engines = &engines;
            scope.spawn(move || {
                // Every other call has a shape that all threads share, and so one kernel object.
                for call in 0..60 {
                    let (m, alpha) = (if call % 2 == 0 { 20 + 7 * thread } else { 33 }, thread as f32 + 1.0);
                    let (a, b, mut c) =
                        (integers((m, 28), call + 100 * thread as u64), integers((28, 36), call), integers((m, 36), 0));
                    engines[thread % 2].gemm_into(alpha, &a, &b, 0.0, &mut c).unwrap();
                    assert_eq!(c, host_gemm(&a, &b) * alpha);
                }
            });
        }
    });
    assert_eq!(engines.map(|engine| engine.statistics().builds), [1, 1]);
}

#[test]
fn statistics_follow_device_memory_and_keep_its_peak() {
    let engine = untuned(device()).build().unwrap();
    let held = || [engine.statistics().memory_bytes, engine.statistics().peak_memory_bytes];
    assert_eq!(held(), [0, 0]);
    let tensors: Vec<_> = (0..40).map(|_| engine.zeros::<f32, _>((16, 16)).unwrap()).collect();
    assert_eq!(held(), [40 << 10, 40 << 10]);
    // Of the idle buffers, 32 are kept.
    drop(tensors);
    assert_eq!(held(), [32 << 10, 40 << 10]);
}
