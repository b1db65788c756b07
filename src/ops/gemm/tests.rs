use super::*;
use crate::error::Error;
use crate::ops::problem::Problem;
use crate::ops::{Op, TransferredConfig};
use crate::types::device::samples::{hopper, polaris};
use crate::types::{Config, Description, DeviceKind};

fn gemm(text: &str) -> Gemm {
    text.parse().unwrap()
}

fn adapt(gemm: &Gemm, other: &Gemm, winner: &Config, device: &Description) -> Option<TransferredConfig> {
    gemm.config_adapter(device)(&Op::Gemm(other.clone()), winner)
}

fn cpu(vector_width: u32) -> Description {
    Description { kind: DeviceKind::Cpu, vendor: "AuthenticAMD".into(), reported_units: 6, vector_width, ..polaris() }
        .identified()
}

/// Sizes of every alignment, single rows and columns, all transposes, and views that are less aligned than their sizes.
fn problems() -> Vec<Gemm> {
    let sizes = ["256", "1000x999x1001", "6x10x14", "1x64x32", "64x1x32", "64x32x1", "1x1x8", "1"];
    let mut all = Vec::new();
    for size in sizes {
        for transposes in ["nn", "nt", "tn", "tt"] {
            all.extend(["4/4/4", "1/2/4", "2/1/1"].map(|align| gemm(&format!("{size}:{transposes} align={align}"))));
            let kinds =
                [":b3", ":b2 dtype=f16 align=8/4/1", " dtype=f64", " dtype=c32 conj=a", ":b5 dtype=c64 conj=ab"];
            all.push(gemm(&format!("{size}:{transposes} dtype=bf16 out=f32 align=8/2/4")));
            all.extend(kinds.map(|kind| gemm(&format!("{size}:{transposes}{kind}"))));
        }
    }
    all
}

#[test]
fn texts_are_canonical_and_omit_defaults() {
    let text = |given: &str| Op::Gemm(gemm(given)).to_string();
    assert_eq!(text("1024"), "gemm 1024x1024x1024");
    assert_eq!(text(" 8X11008x4096:NT:b1 "), "gemm 8x11008x4096:nt");
    assert_eq!(text("1000x999x1001:nn align=4/4/4 precision=ieee"), "gemm 1000x999x1001");
    assert_eq!(text("1x64x32:tn"), "gemm 1x64x32");
    assert_eq!(text("64:tt precision=tf32 align=1/4/2"), "gemm 64x64x64:tt align=1/4/2 precision=tf32");
    assert_eq!(text("8:b32:cn dtype=complex64"), "gemm 8x8x8:tn:b32 dtype=c32 conj=a");
    assert_eq!(text("8:cn dtype=half precision=tf32"), "gemm 8x8x8:tn dtype=f16");
    assert_eq!(text("8 out=float dtype=bf16"), "gemm 8x8x8 dtype=bf16 out=f32");
    assert_eq!([text("8 out=f32"), text("8 dtype=f16 out=f16")], ["gemm 8x8x8", "gemm 8x8x8 dtype=f16"]);
    for op in problems().into_iter().map(Op::Gemm) {
        assert_eq!(op.to_string().parse::<Op>().unwrap(), op);
    }
}

#[test]
fn bad_shapes_name_their_cause() {
    for (text, cause) in [
        ("8x8x4o96", "k is \"4o96\", which is not an integer"),
        ("8x8", "MxNxK"),
        ("0", "must be from 1"),
        ("-4x4x4", "m is \"-4\""),
        ("4x99999999999999999999x4", "n is 99999999999999999999"),
        ("", "not an integer"),
        ("8:nx", "\"nx\" is not one of"),
        ("8:nt:b0", "the batch is 0"),
        ("8:b2:b3", "twice"),
        ("8 dtype=i4", "f32, f64, f16"),
        ("8 dtype=f16 out=bf16", "a GEMM of f16 cannot give bf16"),
        ("8 conj=c", "a, b or ab"),
        ("8 size=3", "not one of groups, dtype"),
        ("8:nt:tn", "twice"),
        ("8 align=3/4/4", "1, 2, 4, 8 or 16"),
    ] {
        let error = text.parse::<Gemm>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn test_operands_canonicalize_to_the_problem_that_they_were_made_for() {
    for gemm in problems() {
        let operands = gemm.operands();
        assert_eq!(Gemm::of([0, 1, 2].map(|index| operands[index].layout), gemm.math), gemm);
    }
}

#[test]
fn a_smoke_test_and_an_excerpt_run_the_same_program() {
    for device in [hopper(), cpu(8), cpu(16)] {
        let with_defaults = |gemm: Gemm| gemm.defaults(&device).into_iter().map(move |config| (gemm.clone(), config));
        for (gemm, config) in problems().into_iter().flat_map(with_defaults) {
            let Ok(plan) = gemm.plan(&config, &device) else { continue };
            let (small, small_plan) = gemm.smoke_test(&config, &device).unwrap();
            let excerpt_plan = gemm.excerpt().map(|excerpt| excerpt.plan(&config, &device).unwrap());
            for other in [small_plan].into_iter().chain(excerpt_plan) {
                assert_eq!(other.source, plan.source, "{gemm} under {config}");
            }
            let operands = small.operands();
            assert_eq!(Op::Gemm(Gemm::of([0, 1, 2].map(|index| operands[index].layout), gemm.math)), small);
        }
    }
}

#[test]
fn a_grouped_gemm_keeps_its_text_and_its_program_and_has_a_default_everywhere() {
    for text in [
        "gemm 8x1408x2048:nt groups=64",
        "gemm 4096x1408x2048:nt groups=64 dtype=f16 bias=n residual=m expr=x*residual",
        "gemm 100x30x50:tn groups=7 align=1/2/1",
        "gemm 512x1408x2048:nt groups=8 dtype=bf16 b=q4_k",
    ] {
        let op: Op = text.parse().unwrap();
        assert_eq!(op.to_string(), text);
        for device in [hopper(), polaris(), cpu(16)] {
            let fitting = Vec::from_iter(op.defaults(&device).into_iter().filter(|config| op.fits(config, &device)));
            assert!(!fitting.is_empty(), "{op} on {}", device.name);
            for config in &fitting {
                let (small, plan) = op.smoke_test(config, &device).unwrap();
                assert!(plan.source == op.plan(config, &device).unwrap().source, "{op} under {config} became {small}");
            }
        }
    }
}

#[test]
fn the_tiles_of_a_grouped_gemm_are_the_most_that_any_sizes_need() {
    for (rows, tile) in ndarray::indices((13, 5)).into_iter().filter(|&(rows, tile)| rows > 0 && tile > 0) {
        let cuts = ndarray::indices((rows + 1, rows + 1)).into_iter().filter(|(first, second)| first <= second);
        let needed = cuts.map(|(one, two)| [one, two - one, rows - two].map(|size| size.div_ceil(tile)).iter().sum());
        assert_eq!(needed.max(), Some(gemm(&format!("{rows}x8x8 groups=3")).tiles([tile, 8])));
    }
}

#[test]
fn every_family_has_its_own_name_and_swap_for_its_first_knob() {
    for family in FAMILIES.iter() {
        let first = &family.knobs[0];
        assert!(matches!((first.name, first.values, first.absent), ("swap", [0] | [0, 1], 0)), "{}", family.name);
        assert_eq!(Op::all_families().iter().filter(|other| other.name == family.name).count(), 1, "{}", family.name);
    }
}

#[test]
fn qwgmma_never_decodes_into_registers_that_the_tensor_cores_still_read() {
    let op: Op = "gemm 8x256x2048 dtype=f16 b=q8_0".parse().unwrap();
    let fits = |config: &str| op.fits(&op.parse_config(config).unwrap(), &hopper());
    assert!(fits("qwgmma:block_k=128,slices=2") && !fits("qwgmma:block_k=128,slices=4"));
}

/// The tests on devices find the families that they are to check in this way.
#[test]
fn every_family_fits_a_small_gemm_with_no_knob_set() {
    let problems = ["f32 precision=split", "f16", "bf16", "f64 precision=split", "f16 b=q4_0"]
        .map(|dtype| gemm(&format!("64 dtype={dtype}")));
    for family in FAMILIES.iter() {
        let config = family.config("").unwrap();
        let fits = |device: &Description| {
            problems.iter().any(|gemm| gemm.plan(&config, device).is_ok() && gemm.time(&config, device).is_some())
        };
        let card = |architecture: &str| {
            Description { platform: String::new(), architecture: architecture.into(), ..polaris() }.identified()
        };
        assert!(
            [hopper(), polaris(), cpu(8), card("gfx1100"), card("gfx942"), card("dg2")].iter().any(fits),
            "{config}"
        );
    }
}

#[test]
fn every_preset_fits_polaris_in_every_layout() {
    let presets: Vec<_> = tiled::FAMILY.preset_configs().collect();
    assert_eq!(presets.len(), 7);
    for (name, config) in presets {
        for gemm in problems().into_iter().filter(|gemm| gemm.math.types.a.size() <= 4) {
            let group_size = gemm.plan(&config, &polaris()).unwrap().launches[0].group_size;
            match name {
                "float4-clover" => assert_eq!(group_size, 16 * 16),
                "float4-small" => assert_eq!(group_size, 8 * 8),
                _ => assert!(group_size <= 256),
            }
        }
    }
}

#[test]
fn every_device_has_a_default_for_every_problem() {
    let tiny = Description { vendor: "ARM".into(), max_group_size: 1, local_memory: 0, ..polaris() }.identified();
    let llvmpipe = Description { name: "llvmpipe (256 bits)".into(), ..cpu(4) }.identified();
    let [all, tiled, packed]: [&[&str]; 3] = [&["tiled", "mma", "wgmma"], &["tiled"], &["packed"]];
    let devices = [(hopper(), all), (tiny, tiled), (llvmpipe, tiled), (cpu(4), packed), (cpu(16), packed)];
    for (device, families) in devices {
        for gemm in problems() {
            let default = gemm.defaults(&device).into_iter().find(|config| gemm.plan(config, &device).is_ok());
            assert!(families.contains(&default.unwrap().family().name));
        }
    }
}

#[test]
fn a_cpu_leaves_no_lane_idle_on_a_tiny_c_with_a_deep_k() {
    let device = cpu(16);
    for transposes in ["nn", "nt", "tn", "tt"] {
        let tiny = gemm(&format!("3x2x700001:{transposes}"));
        let default = tiny.defaults(&device).remove(0).to_string();
        assert!(default.contains("dots=1") && default.contains("split_k=4"), "{default}");

        let wide_panels = Config::parse("packed:vector=16,micro_m=1,micro_vectors=4", &FAMILIES).unwrap();
        assert!(adapt(&tiny, &gemm(&format!("4x4x700001:{transposes}")), &wide_panels, &device).is_none());
    }
}

#[test]
fn one_program_serves_many_shapes() {
    let config = Config::parse("gcn4-ultra", &FAMILIES).unwrap();
    let source = |text: &str| gemm(text).plan(&config, &hopper()).unwrap().source;
    assert_eq!(source("128"), source("4096x12x500000"));
    assert_eq!(source("127x129x125"), source("46341"));
}

#[test]
fn a_device_with_no_double_precision_says_so() {
    let device = Description { has_double: false, ..polaris() };
    for (dtype, fits) in [("f16", true), ("c32", true), ("f64", false), ("c64", false)] {
        let op = Op::Gemm(gemm(&format!("64 dtype={dtype}")));
        assert_eq!(op.check_fits(&device, 1).is_ok(), fits);
        assert!(fits || matches!(op.no_kernel_fits(&device), Error::UnsupportedType { .. }));
    }
}

#[test]
fn split_k_is_one_launch_only_with_a_fence_between_work_groups() {
    let config = Config::parse("float4-small:wave=4", &FAMILIES).unwrap();
    let launches = |text: &str, device: Description| -> Vec<usize> {
        gemm(text).plan(&config, &device).unwrap().launches.iter().map(|launch| launch.groups).collect()
    };
    assert!(matches!(launches("64x64x65536:tn", hopper())[..], [groups] if groups > 132));
    // The second launch has a work-group for each of a thread's 4 vectors, in each of the 4 tiles.
    assert!(matches!(launches("64x64x65536:tn", polaris())[..], [groups, 16] if groups > 36));
    assert_eq!(launches("64x64x8:b7", polaris()), [28]);
}

#[test]
fn a_split_gives_each_compute_unit_the_groups_that_its_registers_hold() {
    let groups = |text: &str, config: &str| {
        let config = Config::parse(&format!("tiled:stages=2,thread_m=8,{config}"), &FAMILIES).unwrap();
        gemm(text).plan(&config, &hopper()).unwrap().launches[0].groups
    };
    // Both have 128 tiles for 132 units. Four splits of the first would need two waves. With no split, the second would
    // leave each unit idle while it waits for memory.
    assert_eq!(groups("8192x64x2048", "tile_m=64,tile_n=64,thread_n=8,slices=2,wave=2"), 2 * 128);
    assert_eq!(groups("32x4096x4096", "tile_m=16,tile_n=64,thread_n=4,slices=8,wave=2"), 2 * 128);
}

#[test]
fn a_winner_for_few_rows_serves_few_columns() {
    let (rows, config) =
        (gemm("8x4096x4096:nt"), Config::parse("tiled:tile_m=8,tile_n=128,wave=2", &FAMILIES).unwrap());
    assert_eq!(adapt(&gemm("4096x7x4096:nt"), &rows, &config, &hopper()).unwrap().config, families::mirrored(&config));
    assert_eq!(adapt(&gemm("7x5000x4096:nt"), &rows, &config, &hopper()).unwrap().config, config);
    assert!(adapt(&gemm("4096"), &rows, &config, &hopper()).is_none());
}

#[test]
fn few_columns_are_swapped_only_where_k_is_deep_enough_to_pay_for_it() {
    let is_swapped = |text: &str| families::swaps(&tiled::defaults(&gemm(text), &hopper())[0]);
    assert!(is_swapped("20000x48x4000") && !is_swapped("20000x48x24"));
    let score = |from: &str, config: &str| {
        let config = Config::parse(config, &FAMILIES).unwrap();
        adapt(&gemm("20000x64x32"), &gemm(from), &config, &hopper()).unwrap().score
    };
    assert!(score("16384x64x128", "tiled:tile_m=64,tile_n=64") < score("64x20000x32:tt", "tiled:tile_m=64,tile_n=64"));
}

#[test]
fn a_transferred_config_is_scored_by_how_its_tiles_fit_and_gains_split_k() {
    let adapted = |to: &str, from: &str, config: &str| {
        adapt(&gemm(to), &gemm(from), &Config::parse(config, &FAMILIES).unwrap(), &hopper()).unwrap()
    };
    let tiles = |side: u32| format!("tiled:tile_m=128,tile_n={side},thread_m=8,thread_n=16");
    let score = |from: &str, side: u32| adapted("4096x528x4096", from, &tiles(side)).score;
    assert!(score("4096x512x4096", 128) < score("4096x512x4096", 256));
    let rows = |m: u32| adapted("3x4096x4096", &format!("{m}x4096x4096"), &format!("tiled:tile_m={m},thread_m={m}"));
    assert!(rows(4).score < rows(2).score && rows(2).score < rows(1).score);
    let is_split = |to: &str| adapted(to, "2048", &tiles(256)).config.to_string().contains("wave=1");
    assert!(!is_split("2040x2040x2000") && is_split("2304x2048x2000"));
}

#[test]
fn loops_are_unrolled_only_by_powers_of_two() {
    let sides = [1, 2, 4, 8, 12, 16];
    let tiles = sides.iter().flat_map(|m| sides.iter().flat_map(move |n| [1, 2, 4].map(|v| (m, n, v))));
    for (rows, columns, vector) in tiles {
        let text = format!("tiled:tile_m=48,tile_n=48,thread_m={rows},thread_n={columns},vector={vector},wave=1");
        let Ok(plan) = gemm("64").plan(&Config::parse(&text, &FAMILIES).unwrap(), &hopper()) else { continue };
        let source = plan.source.render();
        let factors = source.split("UNROLL_BY(").skip(2).filter_map(|rest| rest.split_once(')'));
        assert_eq!(factors.filter(|(name, _)| plan.source.constant(name).is_power_of_two()).count(), 2, "{text}");
    }
}

#[test]
fn a_size_past_the_kernels_counters_is_refused() {
    let huge = Gemm::dense([1, 1, MAX_SIZE + 1], [false; 2], 1, Math::default());
    assert!(Op::Gemm(huge).no_kernel_fits(&hopper()).to_string().contains("1073741824"));
}

#[test]
fn a_launch_of_too_many_work_items_is_refused() {
    let config = Config::parse("tiled", &FAMILIES).unwrap();
    assert!(gemm("131072x131072x8").plan(&config, &hopper()).is_ok());
    assert!(gemm("262144x131072x8").plan(&config, &hopper()).unwrap_err().contains("too many work-items"));
}
