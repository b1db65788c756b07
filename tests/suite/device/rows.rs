//! Row operations, attention and sorts: the public calls, and random configs under the checks of a sweep.

use gemm_tune::internals::{Config, Context, Data, Op, Queue, TestOperands, describe, load};
use gemm_tune::ndarray::{Array1, Array2, ArrayD, Axis, Slice, arr0, array};
use gemm_tune::{Device, OptimizedKernelEngine, RopePairs};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::maps::scattered;
use crate::support::*;

pub const ROWS: [&str; 8] = [
    "rows 37x1000 rms_norm weight to=bf16",
    "rows 60x333 softmax mask:f16 axes=4",
    "rows 45x96 layer_norm weight bias rope=64 factors scatter to=f16",
    "rows 7x4104 scaled to=f16",
    "rows 100x24 gather dtype=bf16 to=f32",
    "rows 24x130 rope=126 interleaved dtype=f16",
    "rows 3x20011 layer_norm bias dtype=f64",
    "rows 5x512 rms_norm weight scaled to=f16",
];

pub const ATTENTION: [&str; 4] = [
    "attention 1x2100x64 heads=8/2 mask dtype=f16 to=bf16",
    "attention 70x301x80 heads=6/2 batch=2 mask dtype=f16",
    "attention 5x77x128 heads=3 dtype=bf16",
    "attention 33x520x40 heads=4/1 mask",
];

pub const SORTS: [&str; 4] = ["sort 37x128 descending", "sort 1x1000 groups=60", "sort 3x77", "sort 2x8 groups=300"];

/// Runs the next problem with a random config of each family that takes it, for each seed.
pub fn check_random_configs(device: &'static Device, problems: &[&str], seeds: std::ops::Range<u64>) {
    let context = Context::new(device, Some(shared_cache())).unwrap();
    for seed in seeds {
        let (op, mut rng): (Op, _) =
            (problems[seed as usize % problems.len()].parse().unwrap(), SmallRng::seed_from_u64(seed));
        let fits = |config: &Config| op.fits(config, describe(device));
        let mut bases = Vec::from_iter(op.defaults(describe(device)).into_iter().filter(fits));
        bases.dedup_by_key(|config| config.family().name);
        assert!(!bases.is_empty(), "{op}");
        bases.iter().for_each(|base| check_config(&context, &op, &draw_config(base, &mut rng, fits)));
    }
}

pub fn check_config(context: &Context, op: &Op, config: &Config) {
    println!("{op} with {config}");
    let queue = Queue::new(context).unwrap();
    let executable = load(context, op, config, &op.plan(config, context.description()).unwrap()).unwrap();
    for data in [Data::Integers, Data::Random] {
        let fixture = TestOperands::new(context, &queue, op, data).unwrap();
        fixture.check(&queue, |call| executable.submit(context, &queue, call)).unwrap();
    }
}

#[test]
fn random_configs_of_rows_are_right() {
    check_random_configs(device(), &ROWS, seeds());
}

#[test]
fn random_configs_of_attention_are_right() {
    check_random_configs(device(), &ATTENTION, seeds());
}

#[test]
fn random_configs_of_sorts_are_right() {
    check_random_configs(device(), &SORTS, seeds());
}

fn engine() -> OptimizedKernelEngine {
    untuned(device()).build().unwrap()
}

fn assert_near(found: &ArrayD<f32>, expected: &ArrayD<f64>) {
    assert_eq!(found.shape(), expected.shape());
    for (&found, &expected) in found.iter().zip(expected) {
        assert!((f64::from(found) - expected).abs() <= 2e-6 * (1.0 + expected.abs()), "{found} is not {expected}");
    }
}

#[test]
fn a_view_is_normalized_with_operands_that_are_broadcast() {
    let (engine, x) = (engine(), scattered(&[3, 21, 5, 2]));
    let view = engine.upload(&x).unwrap().permuted_axes(&[2, 3, 0, 1]).unwrap();
    let (x, weight, bias) = (x.permuted_axes(vec![2, 3, 0, 1]).mapv(f64::from), scattered(&[2, 1, 21]), arr0(0.5_f32));
    let mean = |x: &ArrayD<f64>| x.mean_axis(Axis(3)).unwrap().insert_axis(Axis(3));
    let centred = &x - mean(&x);
    let expected = &centred / (mean(&centred.pow2()) + 0.25).sqrt() * weight.mapv(f64::from) + 0.5;
    assert_near(&engine.layer_norm(&view, Some(&weight), Some(&bias), 0.25).unwrap().to_array().unwrap(), &expected);
}

#[test]
fn softmax_survives_large_scores_and_passes_on_nan() {
    let x = array![
        [3e38_f32, 3e38, -3e38],
        [f32::NEG_INFINITY; 3],
        [0.0, f32::NAN, 0.0],
        [-1e30, -1e30, f32::NEG_INFINITY]
    ];
    let y = engine().softmax::<f32>(&x, 1.0, None).unwrap().to_array().unwrap();
    assert_eq!(y.select(Axis(0), &[0, 3]), array![[0.5, 0.5, 0.0], [0.5, 0.5, 0.0]].into_dyn());
    assert!(y.select(Axis(0), &[1, 2]).iter().all(|value| value.is_nan()));
}

#[test]
fn rope_turns_each_pair_and_copies_the_rest() {
    let (x, quarter) = (array![[1.0_f32, 2.0, 3.0, 4.0, 5.0]], array![std::f32::consts::FRAC_PI_4, 0.0]);
    let turned = |pairs| engine().rope(&x, &arr0(2), &quarter, pairs).unwrap().to_array().unwrap();
    assert_near(&turned(RopePairs::Halves), &array![[-3.0, 2.0, 1.0, 4.0, 5.0]].into_dyn());
    assert_near(&turned(RopePairs::Interleaved), &array![[-2.0, 1.0, 3.0, 4.0, 5.0]].into_dyn());
}

#[test]
fn an_index_on_the_device_never_leaves_its_table() {
    let engine = engine();
    let (whole, indices) =
        (engine.zeros::<f32, _>((5, 2)).unwrap(), engine.upload(&array![-1, 1, 3, i32::MAX]).unwrap());
    let mut table = whole.slice_axis(0, Slice::from(1..4)).unwrap();
    engine.scatter_rows(&array![7.0, 8.0], &indices, &mut table).unwrap();
    assert_eq!(whole.to_array().unwrap(), array![[0.0, 0.0], [0.0, 0.0], [7.0, 8.0], [0.0, 0.0], [0.0, 0.0]]);
    let rows = engine.gather_rows(&table.t(), &indices).unwrap().to_array().unwrap();
    assert_eq!(rows.index_axis(Axis(0), 1), array![0.0, 8.0, 0.0].into_dyn());
    assert!(rows.select(Axis(0), &[0, 2, 3]).iter().all(|value| value.is_nan()));
}

#[test]
fn a_table_can_be_scattered_into_itself() {
    let engine = engine();
    let table = engine.upload(&Array1::range(0.0_f32, 3000.0, 1.0)).unwrap();
    engine.scatter_rows(&table, &Array1::from_iter((0..3000).rev()), &mut table.clone()).unwrap();
    assert_eq!(table.to_array().unwrap(), Array1::range(2999.0, -1.0, -1.0));
}

#[test]
fn mistakes_are_named() {
    let (engine, x) = (engine(), Array2::<f32>::ones((2, 6)));
    let mut table = engine.upload(&x).unwrap();
    let failures = [
        (engine.softmax(&arr0(1_f32), 1.0, None).map(drop), "x is one number"),
        (engine.softmax(&array![[1, 2]], 1.0, None).map(drop), "x must be of f32, f64, f16 or bf16, not i32"),
        (
            engine.rms_norm(&x, Some(&array![1.0, 2.0]), 0.1).map(drop),
            "weight of shape [2] cannot be broadcast to [2, 6]",
        ),
        (engine.rms_norm(&x, None, -1.0).map(drop), "it must be finite, and at least 0"),
        (
            engine.rope(&x, &arr0(0), &Array1::<f32>::ones(4), RopePairs::Halves).map(drop),
            "cannot rotate 8 of a row's 6",
        ),
        (engine.rope(&x, &arr0(0), &array![1_f64], RopePairs::Halves).map(drop), "frequencies is of f64"),
        (engine.gather_rows(&x, &array![0, 2]).map(drop), "the table has 2 rows"),
        (engine.scatter_rows(&x, &array![1, 1], &mut table), "would be written twice"),
    ];
    for (result, cause) in failures {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(engine.rms_norm(&Array2::<f32>::ones((0, 6)), None, 0.1).unwrap().shape(), [0, 6]);
}
