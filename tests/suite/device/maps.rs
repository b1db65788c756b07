//! Expressions of each element, and copies.

use gemm_tune::ndarray::{Array2, ArrayD, Axis, Slice, arr0, array, s};
use gemm_tune::{Complex64, Expr, OptimizedKernelEngine, Tensor, Value, f16};

use super::tensors::numbered;
use crate::support::*;

pub fn expr(text: &str) -> Expr {
    text.parse().unwrap()
}

/// The device's own choice, and a kernel of the shape that a card takes.
fn engines() -> [OptimizedKernelEngine; 2] {
    [untuned(device()), untuned(device()).pin("packs:group=32,unroll=2,passes=2")].map(|it| it.build().unwrap())
}

/// Small integers with no short period.
pub fn scattered(shape: &[usize]) -> ArrayD<f32> {
    numbered(shape, |at| (at * at % 1009 % 13) as f32 - 6.0)
}

/// Inputs that are whole, in rows, broadcast along rows, and transposed, with and without full vectors in each row.
pub fn check_broadcasts(engine: &OptimizedKernelEngine) {
    for length in [32, 37] {
        let (x, row, channel) = (scattered(&[3, 5, length]), scattered(&[length]), scattered(&[5, 1]));
        let turned = scattered(&[length, 5, 3]);
        let on_device = engine.upload(&turned).unwrap().permuted_axes(&[2, 1, 0]).unwrap();
        let inputs: [(&str, &dyn Tensor<f32>); 5] =
            [("x", &x), ("row", &row), ("channel", &channel), ("turned", &on_device), ("half", &arr0(0.5))];
        let found = engine.map(&expr("relu(x * row + channel) - turned * half"), &inputs).unwrap();
        assert_eq!(found.to_array().unwrap(), (&x * &row + &channel).mapv(|x| x.max(0.0)) - &turned.t() * 0.5);
    }
}

#[test]
fn inputs_are_broadcast_as_in_numpy() {
    engines().iter().for_each(check_broadcasts);
}

#[test]
fn every_real_type_is_rounded_once_at_any_length() {
    fn check<T: Number>(engine: &OptimizedKernelEngine, tolerance: f64) {
        let formula = expr("t = gelu(x) + 1000; t - 1000");
        for length in [1, 15, 5003] {
            let x = numbered(&[length], |at| T::of((at % 97) as f64 / 16.0 - 3.0, 0.0));
            let y = engine.map(&formula, &[("x", &x)]).unwrap().to_array().unwrap();
            for (x, y) in x.iter().zip(&y) {
                let expected = formula.evaluate(&[("x", x.exact().re)]).unwrap();
                assert!((y.exact().re - expected).abs() <= tolerance, "{x} gives {y} in {}", T::NAME);
            }
        }
    }
    let engine = untuned(device()).build().unwrap();
    check::<f16>(&engine, 2e-3);
    check::<gemm_tune::bf16>(&engine, 1e-2);
    check::<f32>(&engine, 1e-4);
    check::<f64>(&engine, 1e-12);
}

#[test]
fn an_output_may_have_gaps_and_share_memory_with_an_input() {
    for engine in engines() {
        let mut expected = integers((9, 48), 1);
        let mut tensor = engine.upload(&expected).unwrap();
        let (same, backwards) = (tensor.clone(), tensor.slice_axis(0, Slice::new(0, None, -1)).unwrap());
        engine.map_into(&expr("2 * x"), &[("x", &same)], &mut tensor).unwrap();
        engine.map_into(&expr("x - y"), &[("x", &same), ("y", &backwards)], &mut tensor).unwrap();
        expected = (&expected - &expected.slice(s![..;-1, ..])) * 2.0;
        for columns in [Slice::from(16..32), Slice::new(1, None, -3)] {
            let (mut part, mut own) =
                (tensor.slice_axis(1, columns).unwrap(), expected.slice_axis_mut(Axis(1), columns));
            let row = scattered(&[16]);
            engine.map_into(&expr("x + row"), &[("x", &part.clone()), ("row", &row)], &mut part).unwrap();
            own += &row;
        }
        assert_eq!(tensor.to_array().unwrap(), expected);

        let mut host = Array2::zeros((48, 11));
        engine.copy_into(&tensor.t(), &mut host.slice_mut(s![.., 1..10])).unwrap();
        engine.map_into(&expr("7"), &[], &mut host.column_mut(0)).unwrap();
        assert_eq!(host.slice(s![.., 1..10]), expected.t());
        assert_eq!([host.column(0).sum(), host.column(10).sum()], [7.0 * 48.0, 0.0]);
    }
}

#[test]
fn every_type_can_be_copied_from_any_view() {
    fn check<T: Value>(value: fn(usize) -> T) {
        let (engine, array) = (untuned(device()).build().unwrap(), numbered(&[4, 3, 2, 16], value));
        let view = engine.upload(&array).unwrap().permuted_axes(&[1, 0, 2, 3]).unwrap();
        let copy = engine.copy(&view.slice_axis(2, Slice::new(0, None, -1)).unwrap()).unwrap();
        let expected = array.slice(s![.., .., ..;-1, ..]).permuted_axes([1, 0, 2, 3]);
        assert_eq!(copy.reshape(array.len()).unwrap().to_array().unwrap(), expected.flatten());
    }
    check(|at| at % 3 == 0);
    check(|at| u32::MAX - at as u32);
    check(|at| Complex64::new(at as f64, 0.5));
}

#[test]
fn an_engine_that_is_pinned_to_a_gemm_kernel_still_maps() {
    let (engine, x) = (untuned(device()).pin("float4-small").build().unwrap(), array![1.0_f32, f32::NAN, -2.0]);
    let y = engine.map(&expr("2 * x"), &[("x", &x), ("unused", &Array2::zeros((2, 1)))]).unwrap().to_array().unwrap();
    assert_eq!(format!("{y}"), "[[2, NaN, -4],\n [2, NaN, -4]]");
    assert_eq!(engine.map(&expr("2 * x"), &[("x", &Array2::<f32>::zeros((0, 3)))]).unwrap().shape(), [0, 3]);
}

#[test]
fn integers_are_exact_and_unsigned_ones_wrap() {
    let engine = untuned(device()).build().unwrap();
    let (a, b) = (array![16_777_217, -7, 3], array![2, 5, 3]);
    let y = engine.map(&expr("a == b ? -1 : max(a * b, -20) - 1"), &[("a", &a), ("b", &b)]).unwrap();
    assert_eq!(y.to_array().unwrap(), array![33_554_433, -21, -1].into_dyn());
    let y = engine.map(&expr("a - 2 + (a > 5)"), &[("a", &array![1, u32::MAX])]).unwrap();
    assert_eq!(y.to_array().unwrap(), array![u32::MAX, u32::MAX - 1].into_dyn());
}

#[test]
fn conversions_round_once_and_integers_drop_the_fraction() {
    use gemm_tune::{bf16, f16};
    let engine = untuned(device()).build().unwrap();
    let x = array![[2_049.000_000_1_f64, -2.9], [0.0, 1e-300]];
    let half = engine.convert::<_, f16>(&x.t()).unwrap();
    assert_eq!(half.to_array().unwrap(), array![[2050.0, 0.0], [-2.9, 0.0]].mapv(f16::from_f32).into_dyn());
    let other = engine.convert::<_, bf16>(&half).unwrap().to_array().unwrap();
    assert_eq!(other, array![[2048.0, 0.0], [-2.9, 0.0]].mapv(bf16::from_f32).into_dyn());
    assert_eq!(engine.convert::<_, i32>(&x).unwrap().to_array().unwrap(), array![[2049, -2], [0, 0]].into_dyn());
    let truths = engine.convert::<_, bool>(&x).unwrap().to_array().unwrap();
    assert_eq!(truths, array![[true, true], [false, true]].into_dyn());
}

#[test]
fn mistakes_are_named() {
    let [engine, other] = engines();
    let (x, sum) = (integers((2, 3), 1), expr("a + b"));
    let (own, foreign) = (engine.upload(&x).unwrap(), other.upload(&x).unwrap());
    let refusals = [
        (engine.map(&sum, &[("a", &x)]).err(), "b is given no value"),
        (engine.map(&sum, &[("a", &x), ("b", &x), ("a", &x)]).err(), "\"a\": it is given twice"),
        (engine.map(&sum, &[("a", &x), ("b", &x.t())]).err(), "b has shape [3, 2]"),
        (engine.map(&sum, &[("a", &x), ("b", &foreign)]).err(), "another engine"),
        (engine.map(&sum, &[("a", &x), ("b", &own.strided(1, (2, 3), (3, 1)))]).err(), "holds 6 elements"),
        (engine.map(&expr("a / b"), &[("a", &array![1]), ("b", &array![2])]).err(), "i32 has only"),
        (engine.convert::<_, gemm_tune::Complex32>(&x).err(), "from f32 to c32"),
        (engine.copy_into(&x, &mut array![0.0, 0.0, 0.0]).err(), "broadcast to the output's [3]"),
        (engine.copy_into(&x, &mut own.strided(0, (2, 3), (0, 1))).err(), "overlap"),
    ];
    for (error, cause) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?}");
    }
}
