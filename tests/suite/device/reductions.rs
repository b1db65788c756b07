//! Reductions of every kind, over any axes.

use gemm_tune::Reduction::{All, Any, Max, Mean, Min, Product, Sum};
use gemm_tune::ndarray::{Array1, Array2, ArrayD, Axis, Slice, array};
use gemm_tune::{Axes, OptimizedKernelEngine, Reduction, Value, f16};

use super::maps::scattered;
use super::tensors::numbered;
use crate::support::*;

/// The device's own choice, and a kernel with teams, as a card takes.
fn engines() -> [OptimizedKernelEngine; 2] {
    [untuned(device()), untuned(device()).pin("tree:group=32,team=4,unroll=2")].map(|it| it.build().unwrap())
}

/// Compares a reduction with `combine`, which is folded over each of `axes`. They ascend.
fn check<T: Value>(
    engine: &OptimizedKernelEngine,
    (reduction, combine): (Reduction, fn(T, T) -> T),
    x: &ArrayD<T>,
    axes: &[isize],
) {
    let fold = |x: ArrayD<T>, &axis: &isize| {
        x.map_axis(Axis(axis as usize), |lane| lane.iter().copied().reduce(combine).unwrap())
    };
    let found = engine.reduce(reduction, x, axes).unwrap().to_array().unwrap();
    assert_eq!(found, axes.iter().rev().fold(x.clone(), fold), "{reduction} of {:?} over {axes:?}", x.shape());
}

/// Sums whose terms or outputs take several axes, and long ones that take stages.
pub fn check_sums(engine: &OptimizedKernelEngine, length: usize) {
    let cases: [(&[usize], &[isize]); 4] =
        [(&[5, 6, 7, 9], &[1, 3]), (&[5, 6, 7, 16], &[0, 2]), (&[length, 4], &[0, 1]), (&[length, 3], &[0])];
    cases.iter().for_each(|(shape, axes)| check(engine, (Sum, |a, b| a + b), &scattered(shape), axes));
}

#[test]
fn sums_are_exact_over_any_axes() {
    engines().iter().for_each(|engine| check_sums(engine, 70_001));
}

#[test]
fn integers_wrap_around_and_keep_their_sign() {
    let [engine, teams] = engines();
    let unsigned = numbered(&[19, 48], |at| (at as u32).wrapping_mul(2_654_435_761) | 1);
    let signed = unsigned.mapv(|bits| bits as i32);
    check(&engine, (Sum, i32::wrapping_add), &signed, &[1]);
    check(&teams, (Product, i32::wrapping_mul), &signed, &[0]);
    check(&engine, (Max, i32::max), &signed, &[0]);
    check(&teams, (Min, u32::min), &unsigned, &[1]);
}

#[test]
fn one_truth_decides_any_and_all() {
    let [engine, teams] = engines();
    let few = numbered(&[40, 48], |at| at % 97 == 0);
    check(&engine, (Any, |a, b| a | b), &few, &[1]);
    check(&engine, (Max, bool::max), &few, &[1]);
    check(&teams, (All, |a, b| a & b), &few.mapv(|truth| !truth), &[0]);
}

#[test]
fn a_nan_anywhere_gives_nan() {
    let mut x = Array2::from_elem((33, 32), 1.0);
    x.diag_mut().fill(f64::NAN);
    for (engine, reduction) in engines().iter().zip([Max, Min]) {
        let found = engine.reduce(reduction, &x, 1).unwrap().to_array().unwrap();
        assert!(found.iter().take(32).all(|result| result.is_nan()) && found[32] == 1.0, "{found}");
    }
}

#[test]
fn sums_keep_their_precision() {
    let engine = untuned(device()).build().unwrap();
    let halves = Array2::from_elem((4099, 8), f16::from_f32(100.0));
    assert_eq!(engine.reduce(Mean, &halves, 0).unwrap().to_array().unwrap(), halves.row(0).into_dyn());
    let tenths = Array1::from_elem(3_000_001, 0.1_f32);
    let mean = engine.reduce(Mean, &tenths, Axes::ALL).unwrap().to_array().unwrap()[[]];
    assert!((mean - 0.1).abs() < 1e-5, "{mean}");
}

#[test]
fn empty_axes_give_what_onnx_says() {
    fn of_none<T: Value>(reductions: &[Reduction]) -> String {
        let engine = untuned(device()).build().unwrap();
        let none = engine.zeros::<T, _>((2, 0)).unwrap();
        assert_eq!(engine.reduce(reductions[0], &none, 0).unwrap().shape(), [0]);
        let result = |&reduction| engine.reduce(reduction, &none, 1).unwrap().to_array().unwrap()[1].to_string();
        reductions.iter().map(result).collect::<Vec<_>>().join(" ")
    }
    assert_eq!(of_none::<f32>(&[Sum, Product, Max, Min, Mean]), "0 1 -inf inf NaN");
    assert_eq!(of_none::<i32>(&[Max, Min]), "-2147483648 2147483647");
    assert_eq!(of_none::<bool>(&[All, Any, Max, Min]), "true false false true");
}

#[test]
fn inputs_and_outputs_may_be_views_of_one_tensor() {
    let (engine, mut expected) = (untuned(device()).build().unwrap(), integers((6, 9), 1));
    let tensor = engine.upload(&expected).unwrap();
    let (rest, mut first) = (tensor.slice_axis(1, Slice::from(1..)).unwrap(), tensor.slice_axis(1, ..1).unwrap());
    engine.reduce_into(Sum, &rest, Axes::from(-1).keep_dims(true), &mut first).unwrap();
    expected.rows_mut().into_iter().for_each(|mut row| row[0] = row.sum() - row[0]);
    assert_eq!(tensor.to_array().unwrap(), expected);
    assert_eq!(engine.reduce(Max, &tensor, []).unwrap().to_array().unwrap(), expected.into_dyn());
}

#[test]
fn mistakes_are_named() {
    let (engine, x) = (untuned(device()).build().unwrap(), integers((2, 3), 1));
    let refusals = [
        (engine.reduce(Sum, &x, -3).err(), "[2, 3] has no axis -3"),
        (engine.reduce(Sum, &x, [1, -1]).err(), "named twice"),
        (engine.reduce(Any, &x, 0).err(), "any takes bool, not f32"),
        (engine.reduce(Sum, &array![true], 0).err(), "not bool"),
        (engine.reduce(Mean, &array![1, 2], 0).err(), "not i32"),
        (engine.reduce_into(Sum, &x, 0, &mut Array1::zeros(2)).err(), "has shape [2], but the result has [3]"),
    ];
    for (error, cause) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?}");
    }
}
