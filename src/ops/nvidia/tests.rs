use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::ops::gemm::families::ranked;
use crate::ops::gemm::{FAMILIES, MAX_SIZE, Math};
use crate::ops::problem::Problem;
use crate::types::device::samples::{hopper, polaris};
use crate::types::{Arg, Dtype, Precision};

const KINDS: [&str; 7] =
    ["dtype=f16", "dtype=bf16", "dtype=f16 out=f32", "precision=tf32", "precision=split", "dtype=f64", "dtype=c64"];

fn nvidia(capability: u32) -> Description {
    Description { architecture: format!("sm_{capability}"), ..hopper() }.identified()
}

fn adapts(to: &str, from: &str, winner: &str) -> bool {
    let [to, from] = [to, from].map(|text| Op::Gemm(text.parse().unwrap()));
    to.config_adapter(&hopper())(&from, &config(winner)).is_some()
}

fn config(text: &str) -> Config {
    Config::parse(text, &FAMILIES).unwrap()
}

fn planned(problem: &str, text: &str, device: &Description) -> Result<Plan, String> {
    problem.parse::<Gemm>().unwrap().plan(&config(text), device)
}

fn first_default(problem: &str, device: &Description) -> &'static str {
    let gemm: Gemm = problem.parse().unwrap();
    gemm.defaults(device).iter().find(|config| gemm.plan(config, device).is_ok()).unwrap().family().name
}

/// Random problems of every kind, each with a random config that fits it on a random compute capability.
fn random_cases() -> impl Iterator<Item = (Gemm, Config, Description, Plan)> {
    let mut rng = SmallRng::seed_from_u64(0);
    let cases = std::iter::repeat_with(move || {
        let grain = *[1, 2, 8, 8].choose(&mut rng).unwrap();
        let [m, n, k] = [14.0, 14.0, 18.0].map(|bits| f64::exp2(rng.random_range(0.0..bits)) as usize * grain);
        let (layout, batch) = (["nn", "nt", "tn", "tt"].choose(&mut rng).unwrap(), [1, 1, 7].choose(&mut rng).unwrap());
        let gemm: Gemm = format!("{m}x{n}x{k}:{layout}:b{batch} {}", KINDS.choose(&mut rng).unwrap()).parse().unwrap();
        let base = config(["mma", "wgmma"].choose(&mut rng).unwrap());
        let knobs = base.family().knobs.iter().enumerate();
        let config = knobs.fold(base, |config, (i, knob)| config.with(i, *knob.values.choose(&mut rng).unwrap()));
        let device = nvidia(*[80, 86, 90, 90, 90].choose(&mut rng).unwrap());
        gemm.plan(&config, &device).ok().map(|plan| (gemm, config, device, plan))
    });
    cases.flatten().take(3000)
}

#[test]
fn each_family_refuses_what_it_cannot_do_and_says_why() {
    for (problem, text, device, cause) in [
        ("512 dtype=f16", "mma", polaris(), "from sm_80 on"),
        ("512 dtype=f16", "mma", nvidia(75), "from sm_80 on"),
        ("512 dtype=f16", "wgmma", nvidia(89), "Hopper"),
        ("512 dtype=f16", "wgmma", nvidia(100), "Hopper"),
        ("512 dtype=f16", "wgmma", Description { driver: "550.54.15".into(), ..hopper() }, "driver 555"),
        ("512", "mma", hopper(), "split or tf32"),
        ("512", "wgmma", hopper(), "split or tf32"),
        ("512 dtype=c32", "mma", hopper(), "complex"),
        ("512 dtype=f64", "wgmma", hopper(), "f64"),
        ("512 dtype=c64", "wgmma", hopper(), "c64"),
        ("512 dtype=f64", "mma:warp_m=64,warp_n=64", hopper(), "registers"),
        ("512 precision=split", "wgmma:tile_n=256", hopper(), "registers"),
        ("512 precision=split", "wgmma:tile_m=64,pingpong=1", hopper(), "has no ping-pong"),
        ("512x512x40000 dtype=f16", "wgmma:tile_m=64,pingpong=1", hopper(), "cannot split a k above 32768"),
        ("512 precision=split", "mma:tile_m=256,warp_m=64", nvidia(86), "local memory"),
        ("900000x2x1 dtype=f16 align=1/1/1", "wgmma", hopper(), "scratch"),
    ] {
        let error = planned(problem, text, &device).unwrap_err();
        assert!(error.contains(cause), "{problem} under {text}: {error}");
    }
}

#[test]
fn only_inputs_that_the_loaders_cannot_take_are_repacked() {
    for (problem, text, expected) in [
        ("512:tn dtype=f16", "wgmma", [0, 0]),
        ("512x510x512 dtype=f16", "wgmma", [0, 1]),
        ("512x510x512 dtype=f16", "mma", [0, 0]),
        ("512x512x511 dtype=f16", "mma", [1, 0]),
        ("512:nt precision=tf32", "wgmma", [0, 0]),
        ("512 precision=tf32", "wgmma", [0, 1]),
        ("512 precision=tf32", "wgmma:swap=1", [0, 0]),
        ("512:nt precision=split", "wgmma", [1, 1]),
        ("511:tt precision=split", "mma", [0, 0]),
    ] {
        let plan = planned(problem, text, &hopper()).unwrap();
        let main = plan.launches.last().unwrap();
        assert_eq!([0, 5].map(|buffer| usize::from(main.args[buffer] == Arg::Scratch)), expected, "{problem}");
        assert_eq!(plan.launches.len(), 1 + expected[0].max(expected[1]));
    }
}

#[test]
fn every_plan_keeps_to_the_limits() {
    for (gemm, config, device, plan) in random_cases() {
        let swapped = gemm.swapped_for(&config);
        let kernel = kernel(&swapped, &config, &device).unwrap();
        let (split, context) = (kernel.choose_split(&device).unwrap(), format!("{gemm} under {config}"));
        assert!(plan.scratch_bytes as u128 <= (Op::Gemm(gemm.clone()).bytes() * 5 / 2).max(64 << 10), "{context}");
        assert!(u64::from(kernel.local_bytes) <= device.declarable_local_memory(), "{context}");
        assert!(plan.launches.iter().all(|launch| launch.groups > 0 && launch.group_size <= 1024), "{context}");
        let job_k = if split.whole_tiles > 0 { gemm.k } else { split.split_size };
        assert!(job_k <= kernel.arithmetic.max_job_k(gemm.math), "{context}");
        // TMA and `cp.async` need aligned scratch.
        let main = plan.launches.last().unwrap();
        for input in main.args.chunks(5).take(2) {
            let is_aligned = |offset: i64| (offset as usize * gemm.math.types.a.size()).is_multiple_of(128);
            assert!(!matches!(input, [Arg::Scratch, Arg::Long(offset), ..] if !is_aligned(*offset)), "{context}");
        }
    }
}

#[test]
fn a_smoke_test_and_an_excerpt_run_the_same_program() {
    for (gemm, config, device, plan) in random_cases() {
        assert_eq!(gemm.smoke_test(&config, &device).unwrap().1.source, plan.source, "{gemm} under {config}");
        if let Some(excerpt) = gemm.excerpt() {
            assert_eq!(excerpt.plan(&config, &device).unwrap().source, plan.source, "{gemm} under {config}");
        }
    }
}

#[test]
fn a_self_test_fits_and_declares_about_as_much_local_memory_as_what_it_stands_for() {
    for (gemm, config, device, _) in random_cases() {
        let SelfTest { op: Op::Gemm(tested), config: its, .. } = gemm.self_tests(&config, &device).remove(0) else {
            panic!("a self-test is a GEMM")
        };
        let bytes = |gemm: &Gemm, config| kernel(&gemm.swapped_for(config), config, &device).unwrap().local_bytes;
        assert_eq!(its.family().name, config.family().name);
        assert!(bytes(&gemm, &config) <= (bytes(&tested, &its) + (4 << 10)).max(48 << 10), "{gemm} under {config}");
    }
    assert!(Gemm::self_tests(&"512 dtype=f16".parse().unwrap(), &config("tiled"), &hopper()).is_empty());
}

#[test]
fn tensor_cores_are_the_default_where_they_are_permitted_and_pay() {
    for (problem, families) in [
        ("4096 dtype=f16", ["tiled", "mma", "wgmma"]),
        ("4097:nt dtype=bf16", ["tiled", "mma", "wgmma"]),
        ("4096 precision=tf32", ["tiled", "mma", "wgmma"]),
        ("4096 dtype=f64", ["tiled", "mma", "mma"]),
        ("4096 dtype=c64", ["tiled", "mma", "mma"]),
        ("4096", ["tiled"; 3]),
        ("4096 dtype=c32", ["tiled"; 3]),
    ] {
        assert_eq!([75, 80, 90].map(|capability| first_default(problem, &nvidia(capability))), families, "{problem}");
    }
    let split = [89, 90].map(|capability| first_default("4096 precision=split", &nvidia(capability)));
    assert_eq!(split, ["tiled", "f16x3"]);
    let few_rows: Gemm = "64x4096x4096:nt precision=split".parse().unwrap();
    assert!(few_rows.defaults(&hopper())[0].to_string().ends_with("stream_a=1"));
    assert_eq!(first_default("1x4096x4096:nt precision=split", &hopper()), "tiled");
}

#[test]
fn a_default_is_left_for_a_driver_that_refuses_large_local_arrays() {
    let (gemm, device): (Gemm, _) = ("4096 dtype=f16".parse().unwrap(), nvidia(80));
    let features = gemm.defaults(&device).into_iter().map_while(|config| gemm.self_tests(&config, &device).pop());
    assert!(features.map(|test| test.feature).any(|feature| feature == "mma"));
}

#[test]
fn the_largest_sizes_and_those_past_them_are_planned_or_refused() {
    let math = "8 precision=split".parse::<Gemm>().unwrap().math;
    let sides = [1, 1024, MAX_SIZE];
    for (m, n, batch) in sides.into_iter().flat_map(|m| sides.into_iter().flat_map(move |n| sides.map(|b| (m, n, b)))) {
        for k in [0, 1, MAX_SIZE, 1 << 60] {
            let gemm = Gemm::dense([m, n, k], [false; 2], batch, math);
            for (time, config) in ranked(candidates(&gemm, &hopper()), |config| gemm.time(config, &hopper())) {
                let plan = gemm.plan(&config, &hopper());
                assert!(k <= MAX_SIZE && time.is_finite(), "{gemm}");
                assert!(plan.is_err() || plan.is_ok_and(|plan| plan.scratch_bytes as u64 <= hopper().max_buffer));
            }
        }
    }
}

#[test]
fn a_near_winner_is_not_transferred_where_its_tiles_would_leave_units_idle() {
    let is_transferred = |text: &str| adapts(text, "2048x2048x2048:nt dtype=f16", "wgmma:tile_n=256");
    assert!(is_transferred("2048x2048x2048:nt dtype=bf16") && is_transferred("2000x2040x3000:nt dtype=f16"));
    assert!(!is_transferred("2048x1536x2048:nt dtype=f16"));
}

#[test]
fn a_portable_winner_is_transferred_only_where_tensor_cores_would_gain_little() {
    let is_transferred = |size: &str, kind: &str, winner: &str| adapts(&format!("{size} {kind}"), size, winner);
    let wide = "tiled:tile_m=128,tile_n=256,thread_m=8,thread_n=16,stages=2";
    let narrow = "tiled:tile_m=1,thread_m=1,tile_n=4,tile_k=4,slices=128,stages=0";
    assert!(!is_transferred("4096", "precision=split", wide) && !is_transferred("4096", "dtype=f16", wide));
    assert!(is_transferred("1x4096x4096:nt", "precision=split", narrow));
}

#[test]
fn a_text_from_before_a_knob_was_added_is_the_same_config() {
    let op: Op = "gemm 512 dtype=f16".parse().unwrap();
    assert!(op.is_same_config("wgmma:tile_m=64", "wgmma:tile_m=64,pingpong=0"));
    assert!(!op.is_same_config("wgmma:tile_m=64", "wgmma:tile_m=64,pingpong=1"));
    assert!(op.is_same_config("unknown:size=1", "unknown:size=1"));
    assert!(!op.is_same_config("unknown:size=1", "unknown:size=2"));
}

/// `explain`, and the choice between the host and the device, plan calls that will not run.
#[test]
fn an_empty_gemm_has_a_plan() {
    let math = Math::new(Dtype::F16, Precision::Ieee);
    for (sizes, batch) in [([0, 64, 64], 1), ([64, 0, 64], 1), ([64, 64, 0], 1), ([0, 0, 0], 1), ([64, 64, 64], 0)] {
        let op = Op::Gemm(Gemm::dense(sizes, [false, true], batch, math));
        let configs = ["mma", "wgmma", "wgmma:band=0", "wgmma:swap=1", "wgmma:tile_m=64,pingpong=1"];
        for config in configs.map(|text| op.parse_config(text).unwrap()).into_iter().chain(op.defaults(&hopper())) {
            assert!(op.fits(&config, &hopper()), "{op}: {config}");
        }
    }
}
