//! Tensors of any rank and type, and their views.

use gemm_tune::ndarray::{Array, ArrayD, Axis, Ix2, Ix3, IxDyn, NewAxis, Slice, arr0, s};
use gemm_tune::{Complex64, Value, f16};

use crate::support::*;

/// Each element is `value` of its place in the order of the axes.
pub fn numbered<T>(shape: &[usize], value: impl FnMut(usize) -> T) -> ArrayD<T> {
    Array::from_iter((0..shape.iter().product()).map(value)).into_shape_with_order(shape).unwrap()
}

#[test]
fn every_rank_and_type_comes_back_as_it_went() {
    fn check<T: Value>(value: fn(usize) -> T) {
        let engine = untuned(device()).build().unwrap();
        for shape in [&[][..], &[7], &[3, 0, 2, 5], &[2, 3, 4, 5], &[2, 1, 3, 2, 1, 2, 3]] {
            let array = numbered(shape, value);
            for view in [array.view(), array.t()] {
                assert_eq!(engine.upload(&view).unwrap().to_array().unwrap(), view);
            }
            assert_eq!(engine.zeros::<T, _>(shape).unwrap().to_array().unwrap(), array.mapv(|_| value(0)));
        }
    }
    check(|at| f16::from_f32(at as f32));
    check(|at| Complex64::new(at as f64, -(at as f64)));
    check(|at| -(at as i32));
    check(|at| at as u32);
    check(|at| at % 3 == 1);
}

#[test]
fn views_show_what_those_of_ndarray_do() {
    let engine = untuned(device()).build().unwrap();
    let array = numbered(&[2, 3, 4, 5], |at| at as f32);
    let tensor = engine.upload(&array).unwrap().permuted_axes(&[2, 0, 3, 1]).unwrap();
    for slice in [Slice::from(1..3), Slice::new(0, None, -2), Slice::new(-4, Some(-1), 2), Slice::new(3, Some(1), 1)] {
        let expected = array.view().permuted_axes(IxDyn(&[2, 0, 3, 1])).slice_axis_move(Axis(2), slice);
        assert_eq!(tensor.slice_axis(2, slice).unwrap().to_array().unwrap(), expected, "{slice:?}");
    }
    assert_eq!(engine.upload(&arr0(1.5_f32)).unwrap().reshape((1, 1)).unwrap().dim(), (1, 1));
}

#[test]
fn indices_new_axes_and_reshapes_of_views_do_too() {
    let engine = untuned(device()).build().unwrap();
    let array = numbered(&[4, 3, 6], |at| at as i32).into_dimensionality::<Ix3>().unwrap();
    let (tensor, parts) = (engine.upload(&array).unwrap(), s![-1, NewAxis, ..;-1, 1..;2]);
    assert_eq!(tensor.slice(parts).unwrap().to_array().unwrap(), array.slice(parts));
    let heads = tensor.slice(s![..;2, .., 2..]).unwrap().reshape((2, 3, 2, 2)).unwrap().swapped_axes(1, 2).unwrap();
    let expected = array.slice(s![..;2, .., 2..]).to_shape((2, 3, 2, 2)).unwrap().into_owned();
    assert_eq!(heads.to_array().unwrap(), expected.permuted_axes([0, 2, 1, 3]));
    let repeated = tensor.slice(s![0, .., ..1]).unwrap().broadcast((2, 3, 5)).unwrap();
    assert_eq!(repeated.to_array().unwrap(), array.slice(s![0, .., ..1]).broadcast((2, 3, 5)).unwrap());
}

#[test]
fn a_view_of_a_larger_tensor_can_be_multiplied() {
    let engine = untuned(device()).build().unwrap();
    let rows = integers((12, 20), 1);
    let tensor = engine.upload(&rows.to_shape((4, 3, 4, 5)).unwrap()).unwrap();
    let half = tensor.slice_axis(0, 2..).unwrap().reshape(IxDyn(&[6, 20])).unwrap();
    let (half, expected) = (half.into_dimensionality::<Ix2>().unwrap(), rows.slice(s![6.., ..]));
    assert_eq!(engine.gemm(&half, &half.t()).unwrap(), host_gemm(&expected, &expected.t()));
}

#[test]
fn impossible_views_are_refused() {
    let tensor = untuned(device()).build().unwrap().zeros::<f32, _>((2, 3)).unwrap();
    let refusals = [
        (tensor.reshape((4, 2)).err(), "number of elements"),
        (tensor.t().reshape(6).err(), "copy it first"),
        (tensor.slice(s![2, ..]).err(), "no index 2 in an axis of length 2"),
        (tensor.clone().into_dyn().slice(s![0]).err(), "needs 2 indices, not 1"),
        (tensor.swapped_axes(0, 2).err(), "no axis 2"),
        (tensor.broadcast((4, 3)).err(), "cannot broadcast [2, 3] to [4, 3]"),
        (tensor.permuted_axes(&[0, 0]).err(), "each axis"),
        (tensor.slice_axis(1, 0..4).err(), "of axis 1 of [2, 3]"),
        (tensor.slice_axis(2, ..).err(), "of axis 2 of [2, 3]"),
        (tensor.clone().into_dimensionality::<Ix3>().err(), "does not have 3 axes"),
        (tensor.strided(1, (2, 3), (3, 1)).reshape((1, 1, 2, 3)).unwrap().to_array().err(), "holds 6 elements"),
    ];
    for (error, cause) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?}");
    }
}
