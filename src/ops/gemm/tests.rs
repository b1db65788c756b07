use super::*;
use crate::device::DeviceKind;
use crate::device::samples::{hopper, polaris};
use crate::ops::Op;

fn gemm(text: &str) -> Gemm {
    text.parse().unwrap()
}

fn cpu(vector_width: u32) -> Description {
    Description { kind: DeviceKind::Cpu, vendor: "AuthenticAMD".into(), compute_units: 6, vector_width, ..polaris() }
}

/// Sizes of every alignment, single rows and columns, all transposes, and views that are less aligned than their sizes.
fn problems() -> Vec<Gemm> {
    let sizes = ["256", "1000x999x1001", "6x10x14", "1x64x32", "64x1x32", "64x32x1", "1x1x8", "1"];
    let mut all = Vec::new();
    for size in sizes {
        for transposes in ["nn", "nt", "tn", "tt"] {
            all.extend(["4/4/4", "1/2/4", "2/1/1"].map(|align| gemm(&format!("{size}:{transposes} align={align}"))));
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
    for op in problems().into_iter().map(Op::Gemm) {
        assert_eq!(op.to_string().parse::<Op>().unwrap(), op);
    }
}

#[test]
fn bad_shapes_name_their_cause() {
    for (text, cause) in [
        ("8x8x4o96", "k is \"4o96\", which is not a whole number"),
        ("8x8", "MxNxK"),
        ("0", "must be from 1"),
        ("-4x4x4", "m is \"-4\""),
        ("4x99999999999999999999x4", "n is 99999999999999999999"),
        ("", "not a whole number"),
        ("8:nx", "\"nx\" is not one of"),
        ("8:nt:b32", "batches are not supported"),
        ("8:nt:tn", "twice"),
        ("8 align=3/4/4", "1, 2 or 4"),
    ] {
        let error = text.parse::<Gemm>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn test_operands_pose_the_problem_that_they_were_made_for() {
    for gemm in problems() {
        let operands = gemm.operands();
        assert_eq!(Gemm::of([0, 1, 2].map(|index| operands[index].layout), Precision::Ieee), gemm);
    }
}

#[test]
fn a_miniature_and_an_excerpt_run_the_same_program() {
    for device in [hopper(), cpu(8), cpu(16)] {
        for (gemm, config) in problems().iter().flat_map(|gemm| gemm.defaults(&device).into_iter().map(|c| (*gemm, c)))
        {
            let Ok(plan) = gemm.plan(&config, &device) else { continue };
            let miniature = gemm.miniature(&config);
            for other in [Some(miniature), gemm.excerpt()].into_iter().flatten() {
                assert_eq!(other.plan(&config, &device).unwrap().source, plan.source, "{gemm} under {config}");
            }
            let operands = miniature.operands();
            assert_eq!(Gemm::of([0, 1, 2].map(|index| operands[index].layout), Precision::Ieee), miniature);
        }
    }
}

#[test]
fn every_preset_fits_polaris_in_every_layout() {
    let presets: Vec<_> = tiled::FAMILY.preset_configs().collect();
    assert_eq!(presets.len(), 7);
    for (name, config) in presets {
        for gemm in problems() {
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
    let tiny = Description { vendor: "ARM".into(), max_group_size: 1, local_memory: 0, ..polaris() };
    let llvmpipe = Description { name: "llvmpipe (256 bits)".into(), ..cpu(4) };
    let devices = [(hopper(), "tiled"), (tiny, "tiled"), (llvmpipe, "tiled"), (cpu(4), "packed"), (cpu(16), "packed")];
    for (device, family) in devices {
        for gemm in problems() {
            let default = gemm.defaults(&device).into_iter().find(|config| gemm.plan(config, &device).is_ok());
            assert_eq!(default.unwrap().family().name, family);
        }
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
fn a_size_past_the_kernels_counters_is_refused() {
    let huge = Gemm::dense([1, 1, MAX_SIZE + 1], [false; 2], Precision::Ieee);
    assert!(Op::Gemm(huge).no_kernel_fits(&hopper()).to_string().contains("1073741824"));
}
