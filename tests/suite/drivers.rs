//! The kernels under other compilers: Mesa Clover, Oclgrind, and LLVM's back end for the RX 590.

use gemm_tune::internals::{Op, samples};
use gemm_tune::{Error, Precision};

use crate::device::convolution::{check_random_convolutions, check_small_layers, check_winograd_on};
use crate::device::epilogue::check_random_epilogues;
use crate::device::groups::check_small_groups;
use crate::device::random::check_random_config;
use crate::device::types::{check_conversions, check_product, check_random_config_of, check_sums_are_wide};
use crate::device::{bytes, quantized};
use crate::for_every_type;
use crate::support::*;

/// Mesa shows its CPU device only on request.
pub fn run_on_clover() {
    passes(this_test(&[], "clover")().env("LP_CL", "1"));
}

#[test]
fn every_preset_is_exact_on_clover() {
    when_isolated(|_| {
        for preset in PRESETS {
            let engine = untuned(device_on("Clover")).pin(preset).build().unwrap();
            let (a, b) = (integers((132, 40), 1), integers((40, 136), 2));
            assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b), "{preset}");
            let (a, b, mut c) = (integers((35, 67), 3), integers((69, 35), 4), integers((67, 69), 5));
            let expected = host_gemm(&a.t(), &b.t()) * 2.0 - &c;
            engine.gemm_into(2.0, &a.t(), &b.t(), -1.0, &mut c).unwrap();
            assert_eq!(c, expected, "{preset}");
        }
    });
    run_on_clover();
}

#[test]
fn clover_covers_all_of_a_long_k() {
    when_isolated(|_| {
        let clover = || untuned(device_on("Clover"));
        let (a, b, c) = (integers((4, 65_536), 1), integers((65_536, 4), 2), integers((4, 4), 3));
        for builder in
            [clover(), clover().pin("float4-vec"), clover().pin("float4-small:stages=2,unroll=1,walk=1,slices=2")]
        {
            let mut result = c.clone();
            builder.build().unwrap().gemm_into(2.0, &a, &b, 3.0, &mut result).unwrap();
            assert_eq!(result, host_gemm(&a, &b) * 2.0 + &c * 3.0);
        }
        assert!(matches!(clover().pin("packed").build().unwrap().gemm(&a, &b), Err(Error::Unfit { .. })));
    });
    run_on_clover();
}

#[test]
fn random_configs_are_exact_on_clover() {
    when_isolated(|_| {
        (100..106)
            .for_each(|seed| check_random_config::<f32>(device_on("Clover"), "tiled", Precision::Ieee, seed, 4, 150))
    });
    run_on_clover();
}

#[test]
fn every_type_is_exact_on_clover_which_has_no_half_precision() {
    when_isolated(|_| {
        let engine = untuned(device_on("Clover")).build().unwrap();
        check_sums_are_wide(&engine);
        check_conversions(&engine);
        for_every_type!(check_random_config_of(device_on("Clover"), "tiled", 7, 24));
    });
    run_on_clover();
}

#[test]
fn layers_are_right_on_clover() {
    when_isolated(|_| {
        let clover = device_on("Clover");
        check_small_layers(&untuned(clover).build().unwrap());
        check_small_groups(&untuned(clover).build().unwrap());
        check_random_convolutions::<f32>(clover, "tiled", Precision::Ieee, 100, 40);
        check_random_epilogues::<f32>(clover, "tiled", Precision::Ieee, 101, 40);
        check_winograd_on(clover, "winograd:tile_m=16,tile_n=16");
    });
    run_on_clover();
}

#[test]
fn quantized_weights_and_bytes_are_right_on_clover() {
    when_isolated(|_| {
        let engine = untuned(device_on("Clover")).build().unwrap();
        quantized::check_product::<f32>(&engine, "q4_k", [1, 1, 70, 8192]);
        quantized::check_product::<gemm_tune::f16>(&engine, "iq4_nl", [2, 40, 33, 96]);
        bytes::check_integers(&engine, [1, 33, 20, 70], 0b010, 1);
    });
    run_on_clover();
}

/// Oclgrind exits with 0 whatever it finds, so its log must be empty. Buffers here end at their last element.
pub fn run_under_oclgrind(limits: &[&str]) {
    let sandbox = Sandbox::new();
    let log = sandbox.path("oclgrind.log");
    let wrapper =
        [&["oclgrind", "--data-races", "--uniform-writes", "--check-api", "--log", log.to_str().unwrap()], limits]
            .concat();
    // Oclgrind preloads its runtime, which a program that opens the loader by name would not see.
    let printed = passes(this_test(&wrapper, "oclgrind")().env("OPENCL_DYLIB_PATH", "liboclgrind-rt.so"));
    assert!(!printed.contains("gemm-tune: warning"), "{printed}");
    assert_eq!(std::fs::read_to_string(log).unwrap(), "");
}

#[test]
fn oclgrind_finds_no_stray_access_or_race() {
    when_isolated(|_| {
        let small = "tiled:tile_m=16,tile_n=16,tile_k=4";
        let tiled = ["stages=0", "stages=1", "stages=2", "stages=2,lead=4,walk=2,vector=2"]
            .map(|knobs| format!("{small},{knobs}"));
        let packed = ["packed:pack_a=0,block_k=64", "packed:pack_a=1,strips=2,tasks=4"].map(str::to_owned);
        for kernel in tiled.into_iter().chain(packed) {
            for (m, n, k) in [(20, 24, 12), (19, 17, 9), (1, 5, 70), (3, 3, 0)] {
                // A new engine has no larger buffers to reuse, in which a stray access could hide.
                let engine = untuned(device_on("Oclgrind")).pin(&kernel).build().unwrap();
                let (a, b) = (integers((m, k), 1), integers((k, n), 2));
                assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b), "{kernel}");
                let (a, b) = (integers((k, m), 1), integers((n, k), 2));
                assert_eq!(engine.gemm(&a.t(), &b.t()).unwrap(), host_gemm(&a.t(), &b.t()), "{kernel}");
            }
        }
    });
    run_under_oclgrind(&[]);
}

#[test]
fn oclgrind_finds_no_fault_in_splits_batches_or_other_types() {
    when_isolated(|_| {
        let sliced = "tiled:tile_m=4,tile_n=8,tile_k=4,thread_m=2,slices=4,wave=16";
        let tiled = ["stages=0", "stages=1,swap=1", "stages=2"].map(|knobs| format!("{sliced},{knobs}"));
        let packed = ["packed:dots=1,micro_m=2,block_k=32,split_k=2", "packed:pack_b=0,block_k=16,swap=1,tasks=2"];
        for kernel in tiled.iter().map(String::as_str).chain(packed) {
            let engine = untuned(device_on("Oclgrind")).pin(kernel).build().unwrap();
            check_product::<f32>(&engine, [2, 19, 3, 71], 0b010);
            check_product::<gemm_tune::f16>(&engine, [2, 8, 16, 72], 0b000);
        }
    });
    run_under_oclgrind(&[]);
}

#[test]
fn oclgrind_finds_no_fault_in_layers() {
    when_isolated(|_| {
        let oclgrind = device_on("Oclgrind");
        let tiled = "tiled:tile_m=8,tile_n=16,tile_k=4,stages=2,wave=2";
        for kernel in [tiled, "packed:micro_m=2,vector=4,unroll=1", "direct:filters=2,columns=2"] {
            check_small_layers(&untuned(oclgrind).pin(kernel).build().unwrap());
        }
        for kernel in [tiled, "packed:swap=1,dots=1,micro_m=2,vector=4,unroll=1,block_k=8,split_k=2"] {
            check_small_groups(&untuned(oclgrind).pin(kernel).build().unwrap());
        }
        check_winograd_on(oclgrind, "winograd:tile_m=4,tile_n=8,tile_k=2");
    });
    run_under_oclgrind(&[]);
}

#[test]
fn oclgrind_finds_no_fault_with_quantized_weights_or_bytes() {
    when_isolated(|_| {
        let pinned = |kernel: &str| untuned(device_on("Oclgrind")).pin(kernel).build().unwrap();
        let general = ["tiled:tile_m=8,tile_n=16,tile_k=32,stages=2,wave=2", "packed:micro_m=2,vector=4,unroll=1"];
        for kernel in general.into_iter().chain([
            "qgemv:tile_m=2,stages=0",
            "qgemv:tile_m=4,thread_n=1,slices=2,stages=1",
            "qdots",
        ]) {
            for (format, k) in [("q5_1", 96), ("q6_k", 256), ("mxfp4", 32)] {
                quantized::check_product::<f32>(&pinned(kernel), format, [2, 3, 11, k]);
            }
        }
        general.iter().for_each(|kernel| bytes::check_integers(&pinned(kernel), [2, 9, 11, 37], 0b010, 1));
    });
    run_under_oclgrind(&[]);
}

#[test]
fn a_very_small_device_runs_what_fits_and_refuses_the_rest() {
    when_isolated(|_| {
        let (a, b) = (integers((21, 10), 1), integers((10, 13), 2));
        let small = || untuned(device_on("Oclgrind"));
        for builder in [small(), small().pin("tiled:tile_m=8,tile_n=8,tile_k=4,pad=0")] {
            assert_eq!(builder.build().unwrap().gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        }
        for (kernel, cause) in [("float4-small", "work-items"), ("tiled:tile_m=8,tile_n=8", "local memory")] {
            assert!(small().pin(kernel).build().unwrap().gemm(&a, &b).unwrap_err().to_string().contains(cause));
        }
    });
    run_under_oclgrind(&["--max-wgsize", "4", "--local-mem-size", "256"]);
}

#[test]
fn every_preset_compiles_for_gfx803_with_no_spill_or_call() {
    for preset in PRESETS {
        for shape in ["1024x1024x1024", "1024x1024x1024:tt", "1001x999x997:nt", "1001x999x997:tn"] {
            let op: Op = format!("gemm {shape}").parse().unwrap();
            let plan = op.plan(&op.parse_config(preset).unwrap(), &samples::polaris()).unwrap();
            let assembly = compile(&plan.source.render(), &samples::polaris());
            assert!(assembly.contains("; ScratchSize: 0\n"), "{preset} spills on {shape}");
            assert!(!assembly.contains("; Occupancy: 1\n"), "{preset} leaves room for one wave on {shape}");
            assert!(assembly.contains("v_mac_f32") || assembly.contains("v_mad_f32"), "{preset} does not use mad");
            assert!(
                !assembly.contains("s_swappc") && !assembly.contains("v_writelane"),
                "{preset} calls or spills on {shape}"
            );
        }
    }
}

#[test]
fn the_default_for_a_layer_compiles_for_gfx803_with_no_spill_or_call() {
    for text in [
        "conv2d 32x64x56x56:64x3x3 pad=1 bias expr=relu(x)",
        "conv2d 32x256x14x14:256x3x3 pad=1 winograd",
        "conv2d 32x96x27x27:256x5x5 pad=2 winograd",
        "gemm 1024 bias=n residual=mn expr=relu(x)",
        "gemm 1x4096x4096:nt b=q4_k",
        "gemm 4x4096x4096:nt dtype=f16 b=iq4_xs",
        "gemm 512x4096x4096:nt b=q6_k",
        "gemm 1024:nt dtype=i8 out=f16 scale_a=m scale_b=n zero_point_a=1",
        "gemm 1024:nt dtype=e4m3",
    ] {
        let (op, device): (Op, _) = (text.parse().unwrap(), samples::polaris());
        let plan = op.defaults(&device).iter().find_map(|config| op.plan(config, &device).ok()).unwrap();
        let assembly = compile(&plan.source.render(), &samples::polaris());
        let mut sizes = assembly.lines().filter_map(|line| line.strip_prefix("; ScratchSize: ")).peekable();
        assert!(sizes.peek().is_some() && sizes.all(|size| size == "0") && !assembly.contains("s_swappc"), "{text}");
    }
}

#[test]
fn the_parts_for_nvidia_compile_to_its_instructions() {
    let op: Op = "gemm 64x64x65536:tn dtype=f16".parse().unwrap();
    let plan = op.plan(&op.parse_config("float4-small:wave=4").unwrap(), &samples::hopper()).unwrap();
    let ptx = compile(&plan.source.render(), &samples::hopper());
    assert!(["cvt.f32.f16", "cvt.rn.f16x2.f32", "fence.acq_rel.gpu"].iter().all(|name| ptx.contains(name)));
}
