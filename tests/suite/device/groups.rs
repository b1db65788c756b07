//! Grouped GEMMs, against a GEMM for each group.

use gemm_tune::ndarray::{Array1, Array2, Array3, Axis, arr1, s};
use gemm_tune::{Complex32, GemmOptions, OptimizedKernelEngine, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::random::seeds_for;
use crate::support::*;

/// The group of each row.
pub fn owners(sizes: &[i32]) -> Vec<usize> {
    sizes.iter().enumerate().flat_map(|(group, &size)| vec![group; size as usize]).collect()
}

/// Some are empty, and some have up to `most` rows.
pub fn random_sizes(rng: &mut SmallRng, most: i32) -> Vec<i32> {
    let size = |rng: &mut SmallRng| {
        let limit = *[0, 2, most].choose(rng).unwrap();
        rng.random_range(0..=limit)
    };
    let mut sizes = Vec::from_iter((0..rng.random_range(2..9)).map(|_| size(rng)));
    sizes[1] += 2;
    sizes
}

fn expected<T: Number>(a: &Array2<T>, b: &Array3<T>, sizes: &[i32]) -> Array2<f64> {
    let ([a, b], owners) =
        ([a.view().insert_axis(Axis(0)), b.view()].map(|it| it.mapv(|x| x.exact().re)), owners(sizes));
    Array2::from_shape_fn((owners.len(), b.dim().2), |(i, j)| {
        (&a.slice(s![0, i, ..]) * &b.slice(s![owners[i], .., j])).sum()
    })
}

/// A and B, of which the bits of `transposes` store the first and the second by columns.
fn operands<T: Number>(sizes: &[i32], [n, k]: [usize; 2], transposes: u32) -> (Array2<T>, Array3<T>) {
    let [a, b] = [((1, owners(sizes).len(), k), 1), ((sizes.len(), k, n), 2)].map(|(dim, bit)| {
        let batch = integer_batch(dim, bit.into());
        if transposes & bit == 0 { batch } else { by_columns(&batch) }
    });
    (a.remove_axis(Axis(0)), b)
}

/// Plain, or with a bias for each group and a residual.
fn check<T: Number>(
    engine: &OptimizedKernelEngine,
    sizes: &[i32],
    [n, k]: [usize; 2],
    transposes: u32,
    is_fused: bool,
) {
    let ((a, b), owners) = (operands::<T>(sizes, [n, k], transposes), owners(sizes));
    let (mut expected, on_device) = (expected(&a, &b, sizes), engine.upload(&arr1(sizes)).unwrap());
    let (bias, residual) = (integer_batch::<T>((sizes.len(), 1, n), 3), integer_batch::<T>((1, owners.len(), n), 4));
    let mut options = GemmOptions::new();
    if is_fused {
        options = options.bias(&engine.upload(&bias).unwrap()).residual(&engine.upload(&residual).unwrap());
        options = options.expression("max(x, x / 2) - residual".parse().unwrap());
        for ((i, j), sum) in expected.indexed_iter_mut() {
            let x = *sum + bias[[owners[i], 0, j]].exact().re;
            *sum = x.max(x / 2.0) - residual[[0, i, j]].exact().re;
        }
    }
    let mut c = engine.upload(&Array2::from_elem(expected.dim(), T::of(f64::NAN, 0.0))).unwrap();
    engine.gemm_grouped_into(&a, &b, &on_device, &mut c, &options).unwrap();
    let is_right = c.to_array().unwrap() == expected.mapv(|sum| T::of(sum, 0.0));
    assert!(is_right, "{} {sizes:?} by {n}x{k}, transposes {transposes}", T::NAME);
}

pub fn check_small_groups(engine: &OptimizedKernelEngine) {
    check::<f32>(engine, &[3, 0, 11, 1], [12, 20], 0b10, true);
}

#[test]
fn each_group_is_multiplied_by_its_own_b() {
    check_small_groups(&untuned(device()).build().unwrap());
}

#[test]
fn surplus_tiles_do_not_spoil_a_kernel_with_sliced_k() {
    let sliced = "tiled:tile_m=2,tile_n=64,tile_k=4,thread_m=2,thread_n=4,slices=4,vector=1,stages=2,unroll=1";
    check::<f32>(&untuned(device()).pin(sliced).build().unwrap(), &[2, 0, 1, 6], [70, 512], 0b10, false);
}

#[test]
fn random_configs_of_every_family() {
    fn check_every_family<T: Number>(step: usize) {
        for family in families_for(device(), &format!("gemm 64x64x64 groups=4 dtype={}", T::NAME)) {
            for seed in seeds_for(family).step_by(step) {
                let rng = &mut SmallRng::seed_from_u64(seed + 100 * step as u64);
                let (sizes, is_fused) = (random_sizes(rng, 150), rng.random());
                // Tensor cores take only aligned rows.
                let (grain, transposes) =
                    if family.ends_with("mma") { (8, 2 * rng.random_range(0..2)) } else { (1, rng.random_range(0..4)) };
                let [n, k] = [200_usize, 900].map(|most| rng.random_range(2..most).next_multiple_of(grain));
                let layout = ["nn", "tn", "nt", "tt"][transposes as usize];
                let problem =
                    format!("gemm {}x{n}x{k}:{layout} groups={} dtype={}", owners(&sizes).len(), sizes.len(), T::NAME);
                check::<T>(&randomly_pinned(device(), &problem, family, rng), &sizes, [n, k], transposes, is_fused);
            }
        }
    }
    check_every_family::<f32>(1);
    check_every_family::<f16>(4);
    check_every_family::<bf16>(8);
    check_every_family::<f64>(8);
}

#[test]
fn sizes_at_the_edges_of_what_is_allowed() {
    let engine = untuned(device()).build().unwrap();
    let mut sparse = vec![0; 4096];
    (sparse[7], sparse[4000]) = (1, 2);
    for (sizes, n_and_k) in
        [(&sparse[..], [4, 8]), (&[5], [4, 8]), (&[0, 0], [4, 8]), (&[2, 3], [4, 0]), (&[2, 3], [0, 8])]
    {
        check::<f32>(&engine, sizes, n_and_k, 0b10, true);
    }
}

#[test]
fn sizes_on_the_device_that_do_not_add_up_leave_no_row_out() {
    let engine = untuned(device()).build().unwrap();
    let (a, b) = operands::<f32>(&[3, 3, 3], [12, 20], 0b10);
    for (given, taken) in [([1, 1, 1], [1, 1, 7]), ([-5, 4, 99], [0, 4, 5]), ([2, i32::MAX, i32::MAX], [2, 7, 0])] {
        let c = engine.gemm_grouped(&a, &b, &engine.upload(&arr1(&given)).unwrap()).unwrap();
        assert_eq!(c.to_array().unwrap().mapv(f64::from), expected(&a, &b, &taken));
    }
}

#[test]
fn c_may_be_a_or_be_stored_by_columns() {
    let (engine, sizes) = (untuned(device()).build().unwrap(), [3, 0, 6]);
    let (a, b) = operands::<f32>(&sizes, [20, 20], 0b10);
    let (mut both, mut transposed) = (engine.upload(&a).unwrap(), Array2::zeros((20, 9)));
    engine.gemm_grouped_into(&both.clone(), &b, &arr1(&sizes), &mut both, &GemmOptions::new()).unwrap();
    engine
        .gemm_grouped_into(&a, &b, &arr1(&sizes), &mut transposed.view_mut().reversed_axes(), &GemmOptions::new())
        .unwrap();
    for c in [both.to_array().unwrap(), transposed.reversed_axes()] {
        assert_eq!(c.mapv(f64::from), expected(&a, &b, &sizes));
    }
    assert_eq!(engine.explain_grouped(&a, &b).unwrap().problem(), "gemm 9x20x20:nt groups=3");
}

#[test]
fn bad_arguments_name_their_cause_and_change_nothing() {
    let (engine, mut c) = (untuned(device()).build().unwrap(), Array2::from_elem((5, 4), 7.0));
    let (a, b) = operands::<f32>(&[2, 3], [4, 8], 0);
    let mut error = |b: &Array3<f32>, sizes: &[i32], options: GemmOptions| {
        engine.gemm_grouped_into(&a, b, &arr1(sizes), &mut c, &options).unwrap_err().to_string()
    };
    let (new, complex) = (GemmOptions::new, b.mapv(Complex32::from));
    for (error, cause) in [
        (error(&b, &[2, 2], new()), "the groups have 4 rows in all, but A has 5"),
        (error(&b, &[6, -1], new()), "a group cannot have -1 rows"),
        (error(&b, &[2, 3, 0], new()), "the sizes have shape [3], but B has 2 groups"),
        (error(&Array3::zeros((2, 7, 4)), &[2, 3], new()), "B has 7 rows"),
        (error(&Array3::zeros((5000, 8, 4)), &[vec![0; 4999], vec![5]].concat(), new()), "must have 1 to 4096"),
        (error(&b, &[2, 3], new().bias(&engine.zeros::<f32, _>((2, 4)).unwrap())), "does not fill [2, 5, 4]"),
        (
            engine.gemm_grouped(&a.mapv(Complex32::from), &complex, &Array1::from(vec![2, 3])).unwrap_err().to_string(),
            "cannot be of c32",
        ),
    ] {
        assert!(error.contains(cause), "{error}");
    }
    assert!(c.iter().all(|value| *value == 7.0));
}
