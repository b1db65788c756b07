//! Batches, and split-K.

use gemm_tune::Error;
use gemm_tune::internals::{Op, describe};
use gemm_tune::ndarray::{Array2, Array3, Axis, s};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn batch(dim: (usize, usize, usize), seed: u64) -> Array3<f32> {
    integer_batch(dim, seed)
}

fn product_of(a: &gemm_tune::ndarray::ArrayRef3<f32>, b: &gemm_tune::ndarray::ArrayRef3<f32>) -> Array3<f32> {
    let c = Array3::zeros((a.dim().0.max(b.dim().0), a.dim().1, b.dim().2));
    reference([1.0, 0.0], [a, b, &c], [false; 2])
}

#[test]
fn arrays_of_three_dimensions_in_any_order() {
    let (a, b) = (batch((5, 12, 20), 1), batch((5, 20, 36), 2));
    let (items_last, wide) = (batch((12, 20, 5), 3).permuted_axes([2, 0, 1]), batch((10, 12, 40), 4));
    for engine in engines() {
        for a in [a.view(), items_last.view(), wide.slice(s![..;-2, .., ..;2])] {
            assert_eq!(engine.gemm(&a, &b).unwrap(), product_of(&a, &b));
        }
        let mut c = Array3::ones((12, 5, 36)).permuted_axes([1, 0, 2]);
        engine.gemm_into(2.0, &a, &engine.upload(&b).unwrap(), 3.0, &mut c).unwrap();
        assert_eq!(c, product_of(&a, &b) * 2.0 + 3.0);
    }
}

#[test]
fn one_matrix_serves_a_whole_batch() {
    let (many, one) = (batch((7, 12, 12), 1), batch((1, 12, 12), 2));
    let (repeated, rows) = (one.broadcast((7, 12, 12)).unwrap(), batch((7, 1, 12), 3));
    for engine in engines() {
        let pairs =
            [(many.view(), one.view()), (one.view(), many.view()), (rows.view(), repeated), (repeated, repeated)];
        for (a, b) in pairs {
            assert_eq!(engine.gemm(&a, &b).unwrap(), product_of(&a, &b));
        }
        let shape = |a, b| engine.explain(a, b).unwrap().problem().replace(" precision=split", "");
        assert_eq!([shape(&many, &one), shape(&one, &many)], ["gemm 84x12x12", "gemm 12x12x12:b7"]);
    }
}

#[test]
fn attention_heads_are_views_of_one_matrix() {
    let (tokens, heads, width) = (24, 3, 8);
    let q = batch((tokens, heads, width), 1);
    let on_host = q.view().permuted_axes([1, 0, 2]);
    for engine in engines() {
        let (dim, strides) = ((heads, tokens, width), (width as isize, (heads * width) as isize, 1));
        let on_device = engine.upload(&q).unwrap().strided_batch(0, dim, strides);
        let scores = engine.gemm_resident(&on_device, &on_device.t()).unwrap();
        assert_eq!(scores.dim(), (heads, tokens, tokens));
        let merged = engine.zeros((tokens, heads * width)).unwrap();
        engine.gemm_into(1.0, &scores, &on_device, 0.0, &mut merged.strided_batch(0, dim, strides)).unwrap();

        let expected = product_of(&product_of(&on_host, &on_host.permuted_axes([0, 2, 1])), &on_host);
        let merged = merged.to_array().unwrap().into_shape_with_order((tokens, heads, width)).unwrap();
        assert_eq!(merged.permuted_axes([1, 0, 2]), expected);
    }
}

#[test]
fn batches_that_disagree_or_collide_are_refused() {
    let engine = untuned(device()).build().unwrap();
    let (three, four) = (batch((3, 4, 4), 1), batch((4, 4, 4), 2));
    assert_eq!(engine.gemm(&three, &four).unwrap_err().to_string(), "A holds 3 matrices, but B holds 4");
    let error = engine.gemm_into(1.0, &three, &three, 0.0, &mut four.clone()).unwrap_err();
    assert_eq!(error.to_string(), "C holds 4 matrices, but the product holds 3");
    let buffer = engine.upload(&three).unwrap();
    let into = |step| engine.gemm_into(1.0, &three, &three, 0.0, &mut buffer.strided_batch(0, (3, 4, 4), (step, 4, 1)));
    assert!(matches!(into(8), Err(Error::OverlappingOutput { operand: "C", .. })));
    assert!(matches!(into(17), Err(Error::OutOfBounds { operand: "C", last: 49, .. })));
    let none = three.slice(s![..0, .., ..]);
    assert_eq!(engine.gemm(&none, &three.slice(s![..1, .., ..])).unwrap().len_of(Axis(0)), 0);
}

#[test]
fn a_split_of_k_is_one_launch_and_gives_the_same_bits_every_time() {
    const CONFIG: &str = "tiled:tile_m=8,tile_n=8,thread_m=4,thread_n=4,slices=8,wave=16";
    let op: Op = "gemm 8x8x300000:nt".parse().unwrap();
    let plan = op.plan(&op.parse_config(CONFIG).unwrap(), describe(device())).unwrap();
    assert!(plan.launches[0].groups > 1 && (plan.launches.len() == 1) == (plan.counters > 0));

    let mut rng = SmallRng::seed_from_u64(1);
    let a = Array2::from_shape_simple_fn((8, 300_000), || rng.random_range(-1.0..1.0_f32));
    let engine = untuned(device()).pin(CONFIG).build().unwrap();
    let resident = engine.upload(&a).unwrap();
    let first = engine.gemm(&resident, &resident.t()).unwrap();
    assert!((&first - host_gemm(&a, &a.t())).abs().iter().all(|&error| error < 0.5));
    for _ in 0..200 {
        assert_eq!(engine.gemm(&resident, &resident.t()).unwrap(), first);
    }
}

#[test]
fn few_rows_or_columns_in_every_layout() {
    let engine = untuned(device()).build().unwrap();
    for few in [1, 3, 8, 20, 32] {
        for variant in 0..4 {
            super::types::check_product::<f32>(&engine, [1, few, 260, 1100], variant);
            super::types::check_product::<f32>(&engine, [2, 260, few, 1100], variant);
        }
    }
}
