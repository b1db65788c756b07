use ndarray::Array4;

use super::*;
use crate::ops::Data;
use crate::types::DeviceKind;
use crate::types::device::samples::{hopper, polaris};

fn op(text: &str) -> Op {
    let axes = text.split(':').next().unwrap().split(['x', 'X']).count() - 2;
    format!("conv{axes}d {text}").parse().unwrap()
}

fn devices() -> [Description; 3] {
    let cpu = Description { kind: DeviceKind::Cpu, reported_units: 6, vector_width: 8, ..polaris() }.identified();
    [hopper(), polaris(), cpu]
}

/// Every form and alignment, and sizes of 1.
fn problems() -> Vec<Op> {
    let shapes = [
        "32x64x56x56:64x3x3 pad=1",
        "8x96x27x27:256x5x5 pad=2 groups=2",
        "1x3x224x224:64x7x7 stride=2 pad=3",
        "4x256x14x14:1024x1x1",
        "1x6x5x7:9x1x1 groups=3",
        "3x5x7x7:1x1x1",
        "2x12x33x20:12x3x3 pad=0x1x2x0 groups=12",
        "2x2x40x9:3x17x1 pad=2 dilation=2 stride=3x1",
        "2x1x1x1:1x1x1",
        "3x4x200x99:8x100x46 pad=1 dilation=2",
        "32x64x56x56:64x3x3 pad=1 channels_last",
        "1x3x224x224:62x7x7 stride=2 pad=3 channels_last",
        "4x6x5x7:9x1x1 groups=3 channels_last",
        "2x12x33x20:12x3x3 pad=0x1x2x0 groups=12 channels_last",
        "2x16x9x28x28:32x3x3x3 pad=1x0x2 stride=1x2x2",
        "2x6x30x20x19:4x27x3x1 pad=1x0x0x2x0x0 groups=2 channels_last",
    ];
    let kinds =
        ["", " winograd bias", " winograd=kept unaligned", " dtype=f16 residual expr=relu(x)", " precision=tf32"];
    shapes.iter().flat_map(|shape| kinds.map(|kind| op(&format!("{shape}{kind}")))).collect()
}

#[test]
fn texts_are_canonical_and_omit_defaults() {
    let text = |given: &str| op(given).to_string();
    assert_eq!(text("2X4x8x8:6x3x3 stride=1x1 pad=1x2x1x2 groups=1"), "conv2d 2x4x8x8:6x3x3 pad=1x2");
    assert_eq!(text("1x1x8x8:1x3x3 bias winograd expr=relu( x )"), "conv2d 1x1x8x8:1x3x3 winograd bias expr=relu(x)");
    assert_eq!(text("1x1x8x8:1x3x3 winograd=kept stride=2"), "conv2d 1x1x8x8:1x3x3 stride=2");
    assert_eq!(text("1x1x8x8:1x3x3 winograd dtype=f16"), "conv2d 1x1x8x8:1x3x3 dtype=f16");
    assert_eq!(text("1x1x8x8:1x5x5 winograd=kept"), "conv2d 1x1x8x8:1x5x5 winograd=kept");
    for filter in ["3x5", "5x3", "4x4", "7x7"] {
        assert_eq!(text(&format!("1x1x8x8:1x{filter} winograd")), format!("conv2d 1x1x8x8:1x{filter}"));
    }
    let volume = "1x1x4x8x8:1x3x3x3 channels_last pad=1x2x1x1x2x1 dilation=1x1x1 winograd";
    assert_eq!(text(volume), "conv3d 1x1x4x8x8:1x3x3x3 pad=1x2x1 channels_last");
    for op in problems() {
        assert_eq!(op.to_string().parse::<Op>().unwrap(), op);
    }
}

#[test]
fn bad_texts_name_their_cause() {
    for (text, cause) in [
        ("1x3x8x8", "NxCxHxW:KxRxS"),
        ("1x3x8x8:4x9x3", "a window of 9x3 does not fit"),
        ("1x3x8x8:4x3x3 pad=1x2x3", "pad is \"1x2x3\""),
        ("1x3x8x8:4x3x3 bias=n", "bias takes no value"),
        ("1x3x8x8:4x3x3 dtype=c32", "cannot be of c32"),
        ("1x3x8x8:4x3x3 expr=relu(", "column"),
        ("1024x1024x1024x1024:4x3x3", "the limit is"),
    ] {
        let error = format!("conv2d {text}").parse::<Op>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_default_fits_everywhere_and_its_smoke_test_has_its_program() {
    for (op, device) in problems().iter().flat_map(|op| devices().map(|device| (op, device))) {
        let fitting: Vec<Config> = op.defaults(&device).into_iter().filter(|config| op.fits(config, &device)).collect();
        assert!(!fitting.is_empty(), "{op} on {}", device.name);
        for config in &fitting {
            let (small, plan) = op.smoke_test(config, &device).unwrap();
            assert!(plan.source == op.plan(config, &device).unwrap().source, "{op} under {config} became {small}");
        }
    }
}

#[test]
fn only_a_family_with_an_im2col_loader_is_given_an_implicit_gemm() {
    let (implicit, plain) = (op("2x8x8x8:8x3x3 dtype=f16"), op("2x8x8x8:8x1x1 dtype=f16"));
    for family in gemm::FAMILIES.iter() {
        let config = family.config("").unwrap();
        let is_refused = |op: &Op| {
            op.plan(&config, &hopper()).is_err_and(|error| error.to_string().contains("has no im2col loader"))
        };
        assert_eq!(is_refused(&implicit), !gemm::GemmFamily::of(&config).unwrap().supports_im2col, "{config}");
        assert!(!is_refused(&plain), "{config}");
    }
}

#[test]
fn wgmma_gathers_only_16_bit_inputs_that_tma_cannot_load() {
    let gathers = |text: &str, config: &str| {
        let plan = op(text).plan(&op(text).parse_config(config).unwrap(), &hopper());
        plan.ok().map(|plan| plan.source.constant("B_GATHERED") == 1)
    };
    assert_eq!(gathers("8x64x8x8:64x1x1 dtype=f16", "wgmma"), Some(false));
    assert_eq!(gathers("8x64x7x7:64x1x1 dtype=f16", "wgmma"), Some(true));
    assert_eq!(gathers("8x6x6x6:64x1x1 dtype=f16", "wgmma"), Some(true));
    assert_eq!(gathers("8x64x7x7:64x1x1 dtype=f16", "wgmma:swap=1"), Some(false));
    assert_eq!(gathers("8x64x7x7:64x1x1 precision=tf32", "wgmma"), Some(false));
    assert_eq!(gathers("8x64x8x8:64x3x3 precision=tf32", "wgmma"), None);
}

#[test]
fn the_groups_stay_batch_entries_when_they_have_no_channels() {
    for channels_last in [false, true] {
        let windows = Windows::Plane([Window { input: 4, ..Window::UNIT }; 2]);
        let geometry = Geometry { batch: 2, channels: 0, filters: 6, groups: 2, windows, channels_last };
        let conv = Conv::new(geometry, Math::default(), false).unwrap();
        let gemm = conv.gemm(conv.portable_form());
        assert_eq!((gemm.batch(), gemm.sizes()), (2, if channels_last { [32, 3, 0] } else { [3, 32, 0] }));
    }
}

#[test]
fn the_smoke_test_of_a_filter_as_large_as_an_image_is_small() {
    let op = op("16x8x1024x1024:32x1024x1024");
    let (small, _) = op.smoke_test(&op.parse_config("tiled").unwrap(), &polaris()).unwrap();
    assert!(small.bytes() < 4 << 20, "{small}");
}

#[test]
fn an_empty_image_is_not_tuned_and_has_a_smoke_test_with_pixels() {
    let window = |input, filter| Window { input, filter, padding: [1; 2], ..Window::UNIT };
    let geometry = Geometry::new(Windows::Plane([window(0, 1), window(4, 3)]));
    let op = Op::Conv(Conv::new(geometry, Math::default(), false).unwrap());
    let (small, _) = op.smoke_test(&op.parse_config("tiled").unwrap(), &polaris()).unwrap();
    assert!(op.flops() == 0.0 && small.flops() > 0.0);
}

#[test]
fn the_first_default_follows_the_estimates() {
    let first = |text: &str| {
        let fitting = op(text).defaults(&hopper()).into_iter().find(|config| op(text).fits(config, &hopper()));
        fitting.unwrap().family().name
    };
    assert_eq!(first("32x256x28x28:256x3x3 pad=1"), "tiled");
    assert_eq!(first("32x256x28x28:256x3x3 pad=1 winograd"), "winograd");
    assert_eq!(first("32x3x224x224:32x3x3 pad=1 winograd"), "tiled");
    assert_eq!(first("32x96x27x27:256x5x5 pad=2 winograd"), "winograd");
    assert_eq!(first("32x1x224x224:32x5x5 pad=2 winograd"), "tiled");
    assert_eq!(first("32x256x28x28:256x3x3 pad=1 dtype=f16"), "wgmma");
    assert_eq!(first("32x256x28x28:256x3x3 pad=1 dtype=f16 groups=256"), "direct");
    assert_eq!(first("32x256x28x28:256x3x3 pad=1 dtype=f16 channels_last"), "wgmma");
    assert_eq!(first("32x16x160x160:16x3x3 pad=1 dtype=f16"), "mma");
    assert_eq!(first("32x256x28x28:256x1x1 dtype=f16 channels_last"), "wgmma");
}

#[test]
fn a_winner_is_transferred_only_where_its_algorithm_is_permitted() {
    let (device, won) = (hopper(), op("32x256x28x28:256x3x3 pad=1 winograd"));
    let winner = won.defaults(&device).into_iter().find(|config| won.fits(config, &device)).unwrap();
    let adapt = |text: &str| op(text).config_adapter(&device)(&won, &winner).map(|transferred| transferred.config);
    assert_eq!(adapt("30x256x28x28:256x3x3 pad=1 winograd bias"), Some(winner.clone()));
    assert_eq!(adapt("30x256x28x28:256x3x3 pad=1"), None);
}

#[test]
fn an_example_is_exact_unless_winograd_competes() {
    let tolerance = |text: &str| {
        let (y, example) = (op(text).operands()[2], op(text).example::<f32, f32>(Data::Integers));
        example.answer.period(y.line(0)).0[0].tolerance
    };
    assert_eq!(tolerance("2x512x6x6:4x3x3"), 0.0);
    // It still shows one dropped product, which is 1 at least.
    assert!((0.01..0.5).contains(&tolerance("2x512x6x6:4x3x3 winograd")));
    assert!((0.01..0.5).contains(&tolerance("2x128x6x6:4x5x5 winograd")));
}

#[test]
fn transformed_filters_keep_their_corners_and_are_padded_with_zeros() {
    let w = Array4::from_shape_fn((2, 1, 3, 3), |(filter, _, row, column)| (9 * filter + 3 * row + column + 1) as f64);
    let transformed = transform_filters(w.view(), 2);
    assert_eq!(transformed.dim(), (36, 2, 1, 4));
    assert_eq!([0, 1].map(|group| transformed[[35, group, 0, 0]]), [9.0, 18.0]);
    assert!((transformed[[0, 1, 0, 0]] * (0.625_f64 * 1.5).powi(4) - 10.0).abs() < 1e-12);
    assert_eq!(transformed[[7, 1, 0, 3]], 0.0);
}

#[test]
fn only_pocls_tiled_kernels_go_without_masks() {
    let [hopper, polaris, cpu] = devices();
    let pocl = Description { platform: "Portable Computing Language".into(), ..cpu.clone() }.identified();
    let op = op("2x8x9x9:8x3x3 pad=1");
    let has_masks = |family: &str, device: &Description| {
        let source = op.plan(&op.parse_config(family).unwrap(), device).unwrap().source;
        source.constant("BORDER") == source.constant("BY_MASKS")
    };
    assert!([hopper, polaris, cpu].iter().all(|device| has_masks("tiled", device)));
    assert!(has_masks("packed", &pocl) && !has_masks("tiled", &pocl));
}

#[test]
fn a_padded_copy_that_32_bit_offsets_cannot_reach_is_left_to_another_family() {
    for (images, fits) in [(8, true), (288, false)] {
        let op = op(&format!("{images}x3x1024x1024:64x7x7 stride=4 pad=3 channels_last dtype=f16"));
        assert_eq!(op.fits(&op.parse_config("mma").unwrap(), &hopper()), fits);
        assert!(op.defaults(&hopper()).iter().any(|config| op.fits(config, &hopper())));
    }
}
