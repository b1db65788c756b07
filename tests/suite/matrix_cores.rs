//! The families `wmma`, `mfma` and `dpas`: under their vendors' compilers, and on a software model of their
//! instructions.

use gemm_tune::internals::{Config, Context, Op, describe, typical_device};
use gemm_tune::{OptimizedKernelEngine, f16};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use crate::device::rows::check_config;
use crate::device::types::check_product;
use crate::support::*;

const TYPES: [&str; 3] = ["f16", "bf16", "i8"];

/// PoCL's time to build grows with the model's barriers, of which each instruction has two.
fn is_quick_on_the_model(config: &Config) -> bool {
    let [_, tile_m, tile_n, warp_m, warp_n, block_bytes, ..] = *config.values() else { panic!("{config}") };
    warp_m * warp_n * block_bytes <= 1 << 15 && tile_m * tile_n <= 1 << 13
}

/// For each type and seed, a random config on a problem with random layouts, alignments and epilogue.
fn check_on_the_model(card: &str, family: &str) {
    when_isolated(|_| {
        let device = &gemm_tune::devices().unwrap()[0];
        let context = Context::new(device, None).unwrap();
        for (seed, dtype) in seeds().step_by(8).flat_map(|seed| TYPES.map(|dtype| (seed, dtype))) {
            let mut rng =
                SmallRng::seed_from_u64(seed + 1000 * card.bytes().chain(dtype.bytes()).map(u64::from).sum::<u64>());
            let epilogues = match dtype {
                "i8" => ["", "out=f16 scale_a=m scale_b=n", "out=f32 zero_point_a=m"],
                _ => ["", "out=f32", "bias=n expr=relu(x)"],
            };
            let choices: [&[&str]; 3] =
                [&["80x96x208", "67x45x101", "36x20x74", "5x70x3"], &["nn", "nt", "tn", "tt"], &epilogues];
            let [shape, layout, epilogue] = choices.map(|choices| choices.choose(&mut rng).unwrap());
            let op: Op = format!("gemm {shape}:{layout}:b2 dtype={dtype} {epilogue}").parse().unwrap();
            let fits = |config: &Config| is_quick_on_the_model(config) && op.fits(config, describe(device));
            check_config(&context, &op, &draw_config(&op.parse_config(family).unwrap(), &mut rng, fits));
        }
    });
    passes(&mut Mock::new().with_model(MATRIX_MODEL).showing(card, this_test(&[], card)()));
}

#[test]
fn wmma_is_exact_on_the_model_of_gfx11() {
    check_on_the_model("rx7900", "wmma");
}

#[test]
fn wmma_is_exact_on_the_model_of_gfx12() {
    check_on_the_model("rx9070", "wmma");
}

#[test]
fn mfma_is_exact_on_the_model_of_gfx90a() {
    check_on_the_model("mi210", "mfma");
}

#[test]
fn mfma_is_exact_on_the_model_of_gfx942() {
    check_on_the_model("mi300", "mfma");
}

#[test]
fn dpas_is_exact_on_the_model_with_8_lanes() {
    check_on_the_model("a770", "dpas");
}

#[test]
fn dpas_is_exact_on_the_model_with_16_lanes() {
    check_on_the_model("b580", "dpas");
}

#[test]
fn only_a_sweep_tries_them_and_only_a_winner_of_the_same_type_is_chosen() {
    let mock = Mock::new().with_model(MATRIX_MODEL);
    let family = |problem: &str| {
        let chosen = json(mock.command("rx9070", "select --shapes").arg(problem));
        chosen[0]["config"].as_str().unwrap().split(':').next().unwrap().to_owned()
    };
    assert_eq!(family("4096 dtype=f16"), "tiled");
    run(&mut mock.command("rx9070", &sweep_of(2, "--shapes 32 --dtype f16")));
    assert!(mock.0.value::<u32>("SELECT count(*) FROM trial WHERE config LIKE 'wmma:%' AND status = 'ok'") > 0);
    // The model is far too slow to win.
    let crown =
        "UPDATE trial SET config = (SELECT config FROM trial WHERE config LIKE 'wmma:%') WHERE stage = 'winner'";
    mock.0.sql().execute(crown, []).unwrap();
    assert_eq!(["32 dtype=f16", "40 dtype=f16", "32 dtype=bf16"].map(family), ["wmma", "wmma", "tiled"]);
}

#[test]
fn a_winner_gives_way_if_the_driver_fails_the_self_test() {
    when_isolated(|expected| {
        let (device, path) = (&gemm_tune::devices().unwrap()[0], std::env::var("GEMM_TUNE_DB").unwrap());
        crown(path.as_ref(), describe(device), "gemm 32 dtype=f16", "wmma");
        let engine = OptimizedKernelEngine::builder().device(0).build().unwrap();
        check_product::<f16>(&engine, [1, 32, 32, 32], 0);
        let square = gemm_tune::ndarray::Array2::<f16>::default((32, 32));
        assert_eq!(engine.explain(&square, &square).unwrap().source().to_string(), expected);
    });
    passes(&mut Mock::new().with_model(MATRIX_MODEL).showing("rx9070", this_test(&[], "tuned")()));
    // A compiler with no such instruction, another layout of the result, and hardware that flushes subnormal inputs.
    let changes = [
        ("__builtin_amdgcn_wmma", "other"),
        ("? 4 : 8) + r", "? 4 : 8) + 7 - r"),
        ("GFX12, MODEL_F16", "GFX12, MODEL_FLUSHED_F16"),
    ];
    for (old, new) in changes {
        let mock = Mock::new().with_model(&MATRIX_MODEL.replace(old, new));
        let warnings = passes(&mut mock.showing("rx9070", this_test(&[], "default")()));
        assert!(warnings.contains("failed the self-test for wmma"), "{new}: {warnings}");
    }
}

/// Compiles the export of the best configs of a large GEMM, and finds each type's instruction and no spill.
fn check_compiles(architecture: &str, instructions: [&str; 3]) {
    let (device, count) = (typical_device(architecture).unwrap(), seeds().step_by(8).count());
    for ((dtype, instruction), layout) in TYPES.into_iter().zip(instructions).zip(["nn", "tn", "nt"]) {
        let op: Op = format!("gemm 4096:{layout} dtype={dtype}").parse().unwrap();
        let configs = op.unproven(&device);
        assert!(configs.len() > 3, "{op} has only {configs:?}");
        for config in configs.into_iter().take(count) {
            let compiled = compile_for_gpu(&op.plan(&config, &device).unwrap().source, architecture);
            assert!(compiled.assembly.contains(instruction), "{config} for {op} has no {instruction}");
            assert!(!compiled.spills, "{config} spills on {op}");
        }
    }
}

#[test]
fn wmma_compiles_with_no_spill() {
    for architecture in ["gfx1100", "gfx1201"] {
        check_compiles(
            architecture,
            ["v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16", "v_wmma_i32_16x16x16_iu8"],
        );
    }
}

#[test]
fn mfma_compiles_with_no_spill() {
    check_compiles("gfx90a", ["v_mfma_f32_16x16x4f32", "v_mfma_f32_16x16x16bf16_1k", "v_mfma_i32_16x16x16i8"]);
    check_compiles("gfx942", ["v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16", "v_mfma_i32_16x16x32_i8"]);
}

#[test]
fn dpas_compiles_with_no_spill() {
    for architecture in ["dg2", "pvc"] {
        check_compiles(architecture, ["dpas.8x8"; 3]);
    }
}
