use half::f16;
use ndarray::{Array2, array};

use super::kept::{KeptParts, SCALED_NORM};
use crate::ops::Op;
use crate::store::db::{StoredResults, Winner};
use crate::store::select::Selector;
use crate::types::device::samples::{hopper, polaris};
use crate::types::{Arg, Description, Plan};

fn of_architecture(name: &str) -> Description {
    Description { architecture: name.into(), ..hopper() }.identified()
}

fn first_family(selector: &Selector, problem: &str, device: &Description) -> &'static str {
    selector.rank(&problem.parse().unwrap(), device).next().unwrap().config.family().name
}

fn plan(problem: &str, config: &str, device: &Description) -> Result<Plan, String> {
    let op: Op = problem.parse().unwrap();
    op.plan(&op.parse_config(config).unwrap(), device).map_err(|error| error.to_string())
}

#[test]
fn only_a_plain_gemm_of_doubles_keeps_the_precision_split() {
    let text = |problem: &str| problem.parse::<Op>().unwrap().to_string();
    assert_eq!(text("gemm 8 dtype=c64 precision=split"), "gemm 8x8x8 dtype=c64 precision=split");
    assert_eq!(text("gemm 8 dtype=f64 precision=tf32"), "gemm 8x8x8 dtype=f64");
    assert_eq!(text("gemm 8 groups=2 dtype=f64 precision=split"), "gemm 8x8x8 groups=2 dtype=f64");
    assert_eq!(text("conv2d 1x1x4x4:1x1x1 dtype=f64 precision=split"), "conv2d 1x1x4x4:1x1x1 dtype=f64");
    assert_eq!(text("gemm 8 KEPT precision=split bias=n"), "gemm 8x8x8 precision=split kept bias=n");
    for (problem, cause) in [("gemm 8 kept", "precision split"), ("gemm 8:b2 precision=split kept", "no batch")] {
        assert!(problem.parse::<Op>().unwrap_err().to_string().contains(cause), "{problem}");
    }
}

#[test]
fn it_is_the_default_only_where_it_is_estimated_to_be_faster() {
    let [consumer, without_matrix_cores] = ["sm_89", "sm_61"].map(of_architecture);
    for (problem, device, family) in [
        ("gemm 8192 dtype=f64 precision=split", &hopper(), "ozaki-wgmma"),
        ("gemm 8192 dtype=f64", &hopper(), "mma"),
        ("gemm 2048 dtype=f64 precision=split", &hopper(), "mma"),
        ("gemm 8192x8192x256 dtype=f64 precision=split", &hopper(), "mma"),
        ("gemm 512 dtype=c64 precision=split", &consumer, "ozaki-mma"),
        ("gemm 1x4096x4096:nt dtype=f64 precision=split", &consumer, "tiled"),
        ("gemm 4096 dtype=f64 precision=split", &without_matrix_cores, "ozaki-tiled"),
        ("gemm 4096 dtype=f64 precision=split", &polaris(), "tiled"),
        ("gemm 4096 precision=split", &hopper(), "f16x3"),
        ("gemm 1024 precision=split", &hopper(), "wgmma"),
    ] {
        assert_eq!(first_family(&Selector::default(), problem, device), family, "{problem} on {}", device.architecture);
    }
}

#[test]
fn a_winner_of_plain_doubles_still_serves_unless_the_scheme_is_faster() {
    for (side, family) in [(256, "tiled"), (8192, "ozaki-wgmma")] {
        let (problem, driver) = (format!("gemm {side}x{side}x{side} dtype=f64"), hopper().driver.into());
        let winner = Winner { problem, config: "tiled".into(), gflops: 1.0, driver, fingerprint: String::new() };
        let selector = Selector::new(StoredResults { winners: vec![winner], ..StoredResults::default() }).0;
        assert_eq!(first_family(&selector, &format!("gemm {side} dtype=f64 precision=split"), &hopper()), family);
    }
}

#[test]
fn the_slower_plain_doubles_are_the_more_moduli_may_be_used() {
    let most = |device: &Description| {
        let plan = plan("gemm 4096 dtype=f64 precision=split", "ozaki-mma:tile_m=128,tile_n=128", device).unwrap();
        plan.launches.iter().find(|launch| launch.kernel == "decide").unwrap().args.last().copied()
    };
    assert_eq!(most(&of_architecture("sm_89")), Some(Arg::Int(24)));
    let on_hopper = plan("gemm 4096 dtype=f64 precision=split", "ozaki-wgmma:tile_n=256", &hopper()).unwrap();
    assert!(matches!(on_hopper.launches[1].args.last(), Some(Arg::Int(16..=18))));
}

#[test]
fn scratch_keeps_its_limit_even_on_a_card_that_the_operands_nearly_fill() {
    let small = Description { memory: 8 << 30, max_buffer: 2 << 30, ..hopper() };
    let doubles = ["16384 dtype=f64", "8192 dtype=c64", "100x90x60000:tn dtype=f64", "300x200x100:b500 dtype=c64"];
    let cases = doubles.map(|problem| (problem, "ozaki-wgmma")).into_iter();
    for (problem, config) in cases.chain([("8192", "f16x3"), ("64x64x65536", "f16x3"), ("3x3x3", "f16x3")]) {
        let problem = format!("gemm {problem} precision=split");
        let operands = problem.parse::<Op>().unwrap().bytes() as f64;
        let limit = (2.5 * operands).min(small.memory as f64 - operands).clamp(65_536.0, small.max_buffer as f64);
        assert!(plan(&problem, config, &small).unwrap().scratch_bytes as f64 <= limit, "{problem}");
    }
}

#[test]
fn a_smoke_test_has_the_programs_of_the_real_plan() {
    for (problem, config) in [
        ("gemm 5000x300x9000:tn dtype=f64 precision=split bias=n", "ozaki-mma"),
        ("gemm 100x7000x33 dtype=c64 precision=split", "ozaki-tiled"),
        ("gemm 999x3000x2000:nt precision=split kept", "f16x3"),
    ] {
        let op: Op = problem.parse().unwrap();
        let config = op.parse_config(config).unwrap();
        let [real, small] = [op.plan(&config, &hopper()).unwrap(), op.smoke_test(&config, &hopper()).unwrap().1];
        assert!(real.source == small.source && real.is_conditional(), "{problem}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (problem, config, cause) in [
        ("gemm 64 dtype=f64", "ozaki-tiled", "the precision split"),
        ("gemm 64 precision=split", "ozaki-tiled", "only f64 and c64"),
        ("gemm 64 dtype=f64 precision=split", "ozaki-tiled:swap=1", "cannot be swapped"),
        ("gemm 64x64x131000 dtype=f64 precision=split", "ozaki-tiled", "at most 130944"),
        ("gemm 64 dtype=f64 precision=split", "f16x3", "only f32"),
        ("gemm 64 precision=tf32", "wgmma:stream_a=1", "for 3xTF32"),
        ("gemm 63 precision=split", "wgmma:stream_a=1", "aligned"),
    ] {
        assert!(plan(problem, config, &hopper()).unwrap_err().contains(cause), "{problem} with {config}");
    }
}

#[test]
fn kept_parts_add_up_to_their_weights_and_carry_their_survey() {
    let b = array![[3.0, 0.0, 1.0], [-4.0, 0.0, f32::NAN], [0.01, 0.0, 1e-32], [0.0, 0.0, 1e-30]];
    let KeptParts { parts, lines } = KeptParts::of(b.view());
    let unit = lines[(0, 0)];
    assert!((SCALED_NORM / 2.0..=SCALED_NORM).contains(&(5.0 / unit)) && unit.log2().fract() == 0.0);
    for term in 0..4 {
        let sum = (parts[(0, term)].to_f32() + parts[(0, 8 + term)].to_f32()) * unit;
        assert!((sum - b[(term, 0)]).abs() <= b[(term, 0)].abs() * f32::EPSILON, "{term}");
    }
    let expected =
        array![[2.0, 0.0, 4.0], [2.0, 0.0, 4.0], [1.0, 0.0, 4.0], [500.0, 0.0, f32::INFINITY], [0.0, 0.0, 2.0]];
    assert_eq!(lines.slice(ndarray::s![1.., ..]).round(), expected);
    assert_eq!(parts.slice(ndarray::s![1.., ..]), Array2::from_elem((2, 16), f16::ZERO));
}
