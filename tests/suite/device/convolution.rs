//! Convolutions against their definition, in every family.

use gemm_tune::internals::{Config, Op, describe};
use gemm_tune::ndarray::{Array1, Array4, ArrayRef4, Slice, s};
use gemm_tune::{ConvOptions, Device, OptimizedKernelEngine, Precision, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::random::{random_config, seeds_for};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    x: [usize; 4],
    /// The filters, and their rows and columns.
    w: [usize; 3],
    stride: [usize; 2],
    padding: [usize; 4],
    dilation: [usize; 2],
    groups: usize,
}

impl Case {
    fn new(x: [usize; 4], w: [usize; 3], padding: usize) -> Self {
        Self { x, w, stride: [1; 2], padding: [padding; 4], dilation: [1; 2], groups: 1 }
    }

    fn options(&self) -> ConvOptions {
        ConvOptions::new().stride(self.stride).padding(self.padding).dilation(self.dilation).groups(self.groups)
    }

    fn operands<T: Number>(&self) -> [Array4<T>; 2] {
        [whole_tensor(self.x, 1), whole_tensor([self.w[0], self.x[1] / self.groups, self.w[1], self.w[2]], 2)]
    }

    fn reference<T: Number>(&self, x: &ArrayRef4<T>, w: &ArrayRef4<T>) -> Array4<f64> {
        let ([batch, _, height, width], [top, left, bottom, right]) = (self.x, self.padding);
        let mut padded = Array4::zeros((batch, self.x[1], top + height + bottom, left + width + right));
        padded.slice_mut(s![.., .., top..top + height, left..left + width]).assign(&x.mapv(|value| value.exact().re));
        let side = |axis: usize| {
            (padded.shape()[2 + axis] - (self.w[1 + axis] - 1) * self.dilation[axis] - 1) / self.stride[axis] + 1
        };
        let w = w.mapv(|value| value.exact().re);
        Array4::from_shape_fn((batch, self.w[0], side(0), side(1)), |(image, filter, row, column)| {
            let first = filter / (self.w[0] / self.groups) * w.dim().1;
            let term = |((channel, i, j), weight): ((usize, usize, usize), &f64)| {
                let at = [row * self.stride[0] + i * self.dilation[0], column * self.stride[1] + j * self.dilation[1]];
                weight * padded[[image, first + channel, at[0], at[1]]]
            };
            w.slice(s![filter, .., .., ..]).indexed_iter().map(term).sum()
        })
    }

    /// Plain, or with every part of an epilogue.
    fn check<T: Number>(&self, engine: &OptimizedKernelEngine, is_fused: bool) {
        let [x, w] = self.operands::<T>();
        let (mut expected, mut options) = (self.reference(&x, &w), self.options());
        if is_fused {
            let bias = Array1::from_shape_fn(self.w[0], |filter| T::of((filter % 13) as f64 - 6.0, 0.0));
            let residual = whole_tensor::<T>(expected.dim().into(), 3);
            options = options.bias(&engine.upload(&bias).unwrap()).residual(&engine.upload(&residual).unwrap());
            options = options.expression("max(x, x / 2) - residual".parse().unwrap());
            for (index, sum) in expected.indexed_iter_mut() {
                let x = *sum + bias[index.1].exact().re;
                *sum = x.max(x / 2.0) - residual[index].exact().re;
            }
        }
        assert!(
            engine.conv2d(&x, &w, &options).unwrap() == expected.mapv(|sum| T::of(sum, 0.0)),
            "{} {self:?}",
            T::NAME
        );
    }
}

fn whole_tensor<T: Number>(shape: [usize; 4], seed: u64) -> Array4<T> {
    integer_batch((shape[0], shape[1], shape[2] * shape[3]), seed).into_shape_with_order(shape).unwrap()
}

fn random_case(rng: &mut SmallRng, most: usize) -> Case {
    let (groups, is_pointwise) = (*[1, 1, 1, 2, 5].choose(rng).unwrap(), rng.random_ratio(1, 3));
    let grain = *[1, 2, 4, 8].choose(rng).unwrap();
    let mut size = |most: usize, grain: usize| rng.random_range(1..=most).next_multiple_of(grain);
    let (x, filters) =
        ([size(4, 1), groups * size(most / 4, grain), size(12, 1), size(12, grain)], groups * size(most, 1));
    if is_pointwise {
        return Case { groups, ..Case::new(x, [filters, 1, 1], 0) };
    }
    let (w, stride, dilation) = ([filters, size(4, 1), size(4, 1)], [size(3, 1), size(2, 1)], [size(2, 1), size(3, 1)]);
    let mut padding = [(); 4].map(|()| size(4, 1).saturating_sub(2));
    for axis in 0..2 {
        padding[axis] += ((w[1 + axis] - 1) * dilation[axis] + 1).saturating_sub(x[2 + axis]);
    }
    Case { x, w, stride, padding, dilation, groups }
}

/// Checks a random config of a family, among those that can gather windows, on a few random convolutions. A family that
/// has no im2col loader gets convolutions that are plain GEMMs.
pub fn check_random_convolutions<T: Number>(
    device: &Device,
    family: &str,
    precision: Precision,
    seed: u64,
    most: usize,
) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let ops: [Op; 3] = ["2x8x8x8:8x3x3", "2x8x8x8:8x1x1", "2x6x3x2:8x1x1"]
        .map(|shape| format!("conv2d {shape} dtype={} precision={precision}", T::NAME).parse().unwrap());
    let gathers = ops[0].fits(&ops[0].parse_config(family).unwrap(), describe(device));
    let takes = |config: &Config| !gathers || ops.iter().all(|op| op.fits(config, describe(device)));
    let configs = std::iter::repeat_with(|| random_config::<T>(device, family, precision, &mut rng));
    let config = configs.take(1000).find(takes).expect("no config of the family has an im2col loader");
    println!("{} {precision} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).precision(precision).pin(config.to_string()).build().unwrap();
    for is_fused in [false, true] {
        let mut cases = std::iter::repeat_with(|| random_case(&mut rng, most));
        let is_matrix =
            |case: &Case| (case.w[1] * case.w[2], case.stride, case.padding, case.groups) == (1, [1; 2], [0; 4], 1);
        cases.find(|case| gathers || is_matrix(case)).unwrap().check::<T>(&engine, is_fused);
    }
}

/// Two that gather their im2col matrix, as A and as B, and a pointwise one, which loads vectors of pixels.
pub fn check_small_layers(engine: &OptimizedKernelEngine) {
    super::convolution_forms::check_small_volume(engine);
    Case { stride: [2, 1], groups: 2, ..Case::new([2, 4, 5, 7], [6, 3, 2], 1) }.check::<f32>(engine, true);
    Case::new([3, 5, 2, 4], [7, 1, 1], 0).check::<f32>(engine, false);
}

/// Each type has an `offset` of its own, so that the types do not all draw the same configs.
fn check_every_family<T: Number>(offset: u64) {
    for family in families::<T>(device(), Precision::Ieee) {
        for seed in seeds_for(family) {
            check_random_convolutions::<T>(device(), family, Precision::Ieee, seed + offset, 150);
        }
    }
}

#[test]
fn random_convolutions_of_f32() {
    for family in families::<f32>(device(), Precision::Ieee) {
        seeds()
            .step_by(3)
            .for_each(|seed| check_random_convolutions::<f32>(device(), family, Precision::Ieee, seed, 150));
    }
}

#[test]
fn random_convolutions_of_other_types_and_precisions() {
    check_every_family::<f16>(1000);
    check_every_family::<bf16>(2000);
    check_every_family::<f64>(3000);
    for family in families::<f32>(device(), Precision::Split).into_iter().filter(|family| family.ends_with("mma")) {
        for (seed, precision) in seeds_for(family).zip([Precision::Split, Precision::Tf32].into_iter().cycle()) {
            check_random_convolutions::<f32>(device(), family, precision, seed, 150);
        }
    }
}

#[test]
fn random_direct_convolutions() {
    for seed in seeds().step_by(3) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let [filters, rows, columns] = [(); 3].map(|()| *[1, 2, 4].choose(&mut rng).unwrap());
        let engine = untuned(device()).pin(format!("direct:filters={filters},rows={rows},columns={columns}"));
        let (engine, case) = (engine.build().unwrap(), random_case(&mut rng, 9));
        if seed % 2 == 0 { case.check::<f32>(&engine, true) } else { case.check::<bf16>(&engine, false) }
    }
}

#[test]
fn layers_at_the_edges_of_what_is_allowed() {
    let pinned = [SPLIT_BOTH_WAYS, "direct:filters=2,rows=2,columns=2"];
    let builders = [untuned(device())].into_iter().chain(pinned.map(|kernel| untuned(device()).pin(kernel)));
    let cases = [
        // Depthwise, with two filters for each channel.
        Case { groups: 6, stride: [2, 2], ..Case::new([2, 6, 9, 7], [12, 3, 3], 1) },
        // Too many taps for masks.
        Case::new([2, 2, 20, 5], [3, 17, 2], 2),
        // Windows that lie wholly in the padding.
        Case::new([1, 3, 2, 2], [5, 1, 1], 3),
        // One image that is a matrix already, in groups.
        Case { groups: 3, ..Case::new([1, 9, 5, 4], [6, 1, 1], 0) },
        Case::new([1, 1, 1, 1], [1, 1, 1], 0),
        Case::new([3, 0, 4, 4], [2, 3, 3], 1),
        Case::new([0, 2, 4, 4], [2, 3, 3], 1),
        Case::new([2, 2, 0, 4], [2, 1, 3], 1),
    ];
    for engine in builders.map(|builder| builder.build().unwrap()) {
        cases.iter().for_each(|case| case.check::<f32>(&engine, true));
        cases[0].check::<f16>(&engine, false);
    }
}

#[test]
fn padding_is_zero_and_no_neighbour_leaks_into_a_window() {
    let case = Case::new([2, 3, 6, 6], [4, 3, 3], 1);
    let [mut x, w] = case.operands::<f32>();
    (x[[0, 2, 5, 5]], x[[1, 0, 2, 0]]) = (f32::NAN, f32::INFINITY);
    let (y, expected) = (untuned(device()).build().unwrap().conv2d(&x, &w, &case.options()), case.reference(&x, &w));
    assert!(y.unwrap().iter().zip(&expected).all(|(y, sum)| f64::from(*y) == *sum || y.is_nan() && sum.is_nan()));
}

#[test]
fn tensors_may_have_any_strides_and_share_memory() {
    let (engine, case) = (untuned(device()).build().unwrap(), Case::new([2, 4, 6, 6], [4, 3, 3], 1));
    let [x, w] = case.operands::<f32>();
    let expected = case.reference(&x, &w).mapv(|sum| sum as f32);
    let channels_last = engine.upload(&x.view().permuted_axes([0, 2, 3, 1])).unwrap();
    let flipped =
        engine.upload(&w.slice(s![.., .., ..;-1, ..])).unwrap().slice_axis(2, Slice::new(0, None, -1)).unwrap();
    let mut y = Array4::zeros((6, 6, 4, 2));
    let images = channels_last.permuted_axes(&[0, 3, 1, 2]).unwrap();
    engine.conv2d_into(&images, &flipped, &mut y.view_mut().reversed_axes(), &case.options()).unwrap();
    assert_eq!(y.t(), expected);

    let mut both = engine.upload(&x).unwrap();
    let options = case.options().residual(&both);
    engine.conv2d_into(&both.clone(), &w, &mut both, &options).unwrap();
    assert_eq!(both.to_array().unwrap(), expected + &x);
}

/// The promise of the manual, for each element: (C + 32) · 570 · u · Σ max|w| · max|x|, with 7600 in place of 570 for
/// 5x5 filters. Typical data stays far below it.
fn check_winograd<T: Number>(engine: &OptimizedKernelEngine, case: Case, roundoff: f64) {
    let mut rng = SmallRng::seed_from_u64(0);
    let [x, w] = case.operands::<T>().map(|tensor| tensor.mapv(|_| T::of(rng.random_range(-1.0..1.0), 0.0)));
    let bias = Array1::from_shape_fn(case.w[0], |filter| T::of(filter as f64 / 64.0, 0.0));
    let mut expected = case.reference(&x, &w);
    let residual = whole_tensor::<T>(expected.dim().into(), 3);
    expected
        .indexed_iter_mut()
        .for_each(|(at, sum)| *sum = (*sum + bias[at.1].exact().re + residual[at].exact().re).abs());
    let options = case.options().winograd(true).expression("abs(x)".parse().unwrap());
    let options = options.bias(&engine.upload(&bias).unwrap()).residual(&engine.upload(&residual).unwrap());
    let kept = engine.keep_filters(&w, &options).unwrap();
    assert!(engine.explain_conv2d(&x, &kept, &options).unwrap().problem().contains("winograd=kept"));
    let roundings = if case.w[1] == 3 { 200.0 } else { 1600.0 };
    for y in [engine.conv2d(&x, &w, &options), engine.conv2d(&x, &kept, &options)] {
        let errors = y.unwrap().mapv(|y| y.exact().re) - &expected;
        assert!(errors.iter().all(|error| error.abs() <= roundings * roundoff * w.dim().1 as f64), "{case:?}");
    }
}

pub fn check_winograd_on(device: &Device, family: &str) {
    let engine = untuned(device).pin(family).build().unwrap();
    for side in [3, 5] {
        check_winograd::<f32>(&engine, Case::new([3, 21, 9, 12], [13, side, side], side / 2), 2_f64.powi(-24));
        let grouped = Case { groups: 3, padding: [2, 0, 1, 3], ..Case::new([2, 6, 5, 6], [15, side, side], 0) };
        check_winograd::<f32>(&engine, grouped, 2_f64.powi(-24));
    }
}

#[test]
fn winograd_stays_within_its_bound_with_filters_kept_or_not() {
    let products = families::<f32>(device(), Precision::Ieee);
    for (family, product) in [("winograd", "tiled"), ("winograd-packed", "packed")] {
        if products.contains(&product) {
            check_winograd_on(device(), family);
        }
    }
    let engine = untuned(device()).pin("winograd:swap=1,wave=2").build().unwrap();
    check_winograd::<f64>(&engine, Case::new([1, 70, 6, 4], [5, 3, 3], 0), 2_f64.powi(-53));
    check_winograd::<f64>(&engine, Case::new([1, 70, 9, 10], [5, 5, 5], 0), 2_f64.powi(-53));
}

#[test]
fn winograd_runs_only_where_it_is_permitted() {
    let (engine, case) = (untuned(device()).build().unwrap(), Case::new([8, 256, 28, 28], [256, 3, 3], 1));
    let [x, w] = case.operands::<f32>();
    let kept = engine.keep_filters(&w, &case.options().winograd(true)).unwrap();
    let is_used =
        |options: ConvOptions| engine.explain_conv2d(&x, &kept, &options).unwrap().config().starts_with("winograd");
    assert!(is_used(case.options().winograd(true)));
    assert!(!is_used(case.options()) && !is_used(case.options().winograd(true).stride([2, 1])));
}

#[test]
fn bad_arguments_name_their_cause_and_change_nothing() {
    let (engine, other) = (untuned(device()).build().unwrap(), untuned(device()).build().unwrap());
    let ([x, w], new) = (Case::new([1, 4, 5, 5], [6, 3, 3], 0).operands::<f32>(), ConvOptions::new);
    let mut y = Array4::from_elem((1, 6, 3, 3), 7.0);
    for (options, cause) in [
        (new().stride([0, 1]), "stride must be at least 1"),
        (new().groups(3), "3 groups do not divide 4 channels"),
        (new().groups(2), "a filter has 4 channels, but a group of x has 2"),
        (new().dilation([3, 1]), "a window of 7x3 does not fit"),
        (new().padding([usize::MAX; 4]), "at most"),
        (new().padding([1; 4]), "y has shape [1, 6, 3, 3], but the result has [1, 6, 5, 5]"),
        (new().bias(&engine.zeros::<f32, _>(5).unwrap()), "the bias has shape [5]"),
        (new().bias(&engine.zeros::<f16, _>(6).unwrap()), "the bias is of f16"),
        (new().residual(&other.zeros::<f32, _>(3).unwrap()), "another engine"),
        (new().expression("x + bias".parse().unwrap()), "names bias, and there is none"),
        (new().expression("y".parse().unwrap()), "names y, which is not x"),
    ] {
        let error = engine.conv2d_into(&x, &w, &mut y, &options).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(y.iter().all(|value| *value == 7.0));
    assert!(engine.conv2d(&integers((2, 2), 0), &w, &new()).unwrap_err().to_string().contains("must have 4 axes"));
}
