//! Convolutions in NHWC, in three dimensions and transposed, with their gradients, against their definition.

use gemm_tune::internals::{Op, describe};
use gemm_tune::ndarray::{Array1, ArrayD, Dimension, IxDyn, indices};
use gemm_tune::{ConvOptions, Device, DeviceKind, DeviceTensor, OptimizedKernelEngine, Precision, Result, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::random::{random_config, seeds_for};
use crate::support::*;

/// The input, the filter, the stride, the dilation, and the padding before and after, along one axis.
type Axis = [usize; 6];

/// The sizes are those of the convolution. Its transpose takes y back to the shape of x.
#[derive(Clone, Debug)]
struct Case {
    batch: usize,
    groups: usize,
    /// The channels and the filters of a group.
    each: [usize; 2],
    axes: Vec<Axis>,
    channels_last: bool,
    is_transposed: bool,
}

/// How many pixels lie beyond the first window, in the padded input.
fn room([input, filter, _, dilation, before, after]: Axis) -> usize {
    before + input + after - ((filter - 1) * dilation + 1)
}

/// Evaluates `$body` with the case's options, and with the call that takes them in two dimensions or in three.
macro_rules! with_options {
    ($case:expr, [$in_2d:ident, $in_3d:ident], |$call:ident, $options:ident| $body:expr) => {{
        let padding = [4, 5].map(|at| Vec::from_iter($case.axes.iter().map(|axis| axis[at]))).concat();
        if let Ok(padding) = padding.clone().try_into() {
            let ($call, $options) = (OptimizedKernelEngine::$in_2d, $case.options(ConvOptions::new().padding(padding)));
            $body
        } else {
            let padded = ConvOptions::new_3d().padding(padding.try_into().unwrap());
            let ($call, $options) = (OptimizedKernelEngine::$in_3d, $case.options(padded));
            $body
        }
    }};
}

impl Case {
    fn new(each: [usize; 2], axes: &[Axis], channels_last: bool) -> Self {
        Self { batch: 2, groups: 1, each, axes: axes.into(), channels_last, is_transposed: false }
    }

    fn options<const AXES: usize>(&self, padded: ConvOptions<AXES>) -> ConvOptions<AXES> {
        let each_axis = |size: fn(Axis) -> usize| std::array::from_fn(|at| size(self.axes[at]));
        let options = padded.stride(each_axis(|axis| axis[2])).dilation(each_axis(|axis| axis[3]));
        let options = options.groups(self.groups).channels_last(self.channels_last);
        if self.is_transposed { options.transposed(each_axis(|axis| room(axis) % axis[2])) } else { options }
    }

    /// A shape or an index, in the order of the layout.
    fn ordered(&self, outer: usize, channel: usize, spatial: impl Iterator<Item = usize>) -> IxDyn {
        let mut all = Vec::from_iter([outer].into_iter().chain(spatial));
        all.insert(if self.channels_last { all.len() } else { 1 }, channel);
        IxDyn(&all)
    }

    /// The shapes of x, w and y.
    fn shapes(&self) -> [IxDyn; 3] {
        let (&Self { batch, groups, each: [channels, filters], .. }, axes) = (self, || self.axes.iter());
        [
            self.ordered(batch, groups * channels, axes().map(|axis| axis[0])),
            self.ordered(groups * filters, channels, axes().map(|axis| axis[1])),
            self.ordered(batch, groups * filters, axes().map(|axis| room(*axis) / axis[2] + 1)),
        ]
    }

    /// The definition pairs elements of x, w and y. Each result sums, over those pairings, the other two's product.
    fn sums(&self, tensors: [&ArrayD<f64>; 3]) -> [ArrayD<f64>; 3] {
        let mut sums = self.shapes().map(ArrayD::zeros);
        let [outputs, taps] = [|axis: Axis| room(axis) / axis[2] + 1, |axis: Axis| axis[1]]
            .map(|size| Vec::from_iter(indices(Vec::from_iter(self.axes.iter().copied().map(size)))));
        for (output, tap) in outputs.iter().flat_map(|output| taps.iter().map(move |tap| (output, tap))) {
            let pixel = self.axes.iter().enumerate().map(|(at, &[input, _, stride, dilation, before, _])| {
                (output[at] * stride + tap[at] * dilation).checked_sub(before).filter(|&pixel| pixel < input)
            });
            let Some(pixel) = pixel.collect::<Option<Vec<_>>>() else { continue };
            let [channels, filters] = self.each;
            for (image, group, channel, filter) in indices((self.batch, self.groups, channels, filters)) {
                let places = [
                    self.ordered(image, group * channels + channel, pixel.iter().copied()),
                    self.ordered(group * filters + filter, channel, tap.slice().iter().copied()),
                    self.ordered(image, group * filters + filter, output.slice().iter().copied()),
                ];
                let [x, w, y] = [0, 1, 2].map(|at| tensors[at][&places[at]]);
                for ((sum, place), product) in sums.iter_mut().zip(&places).zip([w * y, x * y, x * w]) {
                    sum[place] += product;
                }
            }
        }
        sums
    }

    /// The input, the filters and `dy`, and then the result and the gradients of the first two.
    fn example(&self) -> [[ArrayD<f64>; 3]; 2] {
        let [x, w, y] = [0, 1, 2].map(|at| whole(&self.shapes()[at], at as u64));
        let [of_x, of_w, of_y] = self.sums([&x, &w, &y]);
        if self.is_transposed { [[y, w, x], [of_x, of_y, of_w]] } else { [[x, w, y], [of_y, of_x, of_w]] }
    }

    /// Plain, or with every part of an epilogue.
    fn check<T: Number>(&self, engine: &OptimizedKernelEngine, is_fused: bool) {
        let [[x, w, _], [mut expected, ..]] = self.example();
        let channel_axis = if self.channels_last { x.ndim() - 1 } else { 1 };
        let bias = Array1::from_shape_fn(expected.shape()[channel_axis], |at| (at % 13) as f64 - 6.0).into_dyn();
        let residual = whole(&expected.raw_dim(), 3);
        for (index, sum) in expected.indexed_iter_mut().filter(|_| is_fused) {
            let x = *sum + bias[index[channel_axis]];
            *sum = x.max(x / 2.0) - residual[index];
        }
        let [x, w, bias, residual] = [x, w, bias, residual].map(|array| engine.upload(&typed::<T>(&array)).unwrap());
        let found = with_options!(self, [conv2d_resident, conv3d_resident], |convolve, options| {
            let fused = options.clone().bias(&bias).residual(&residual);
            let fused = fused.expression("max(x, x / 2) - residual".parse().unwrap());
            host(convolve(engine, &x, &w, if is_fused { &fused } else { &options }))
        });
        assert!(found == typed(&expected), "{} {self:?}", T::NAME);
    }

    /// The activation is not linear, so the forward pass is computed again.
    fn check_gradients(&self, engine: &OptimizedKernelEngine) {
        let [[x, w, dy], [y, ..]] = self.example();
        let channel_axis = if self.channels_last { x.ndim() - 1 } else { 1 };
        let dz = &dy * &y.mapv(|sum| f64::from(sum > 0.0));
        let [of_x, dw, of_y] = self.sums(if self.is_transposed { [&dz, &w, &x] } else { [&x, &w, &dz] });
        let dbias = Array1::from_iter(dz.axis_iter(gemm_tune::ndarray::Axis(channel_axis)).map(|part| part.sum()));
        let expected = [if self.is_transposed { of_y } else { of_x }, dw, dbias.into_dyn()];
        let bias = engine.upload(&Array1::from_elem(y.shape()[channel_axis], -0.5_f32)).unwrap();
        let [x, w, dy] = [x, w, dy].map(|array| typed::<f32>(&array));
        let found = with_options!(self, [conv2d_backward, conv3d_backward], |backward, options| {
            let options = options.bias(&bias).expression("relu(x)".parse().unwrap());
            let pass = backward(engine, &x, &w, &options, &dy).unwrap();
            [host(pass.input()), host(pass.filters()), host(pass.bias())]
        });
        assert!(found == expected.map(|array| typed::<f32>(&array)), "{self:?}");
    }
}

fn whole(shape: &IxDyn, seed: u64) -> ArrayD<f64> {
    let mut rng = SmallRng::seed_from_u64(seed);
    ArrayD::from_shape_simple_fn(shape.clone(), || f64::from(rng.random_range(-3..=3)))
}

fn typed<T: Number>(array: &ArrayD<f64>) -> ArrayD<T> {
    array.mapv(|value| T::of(value, 0.0))
}

fn host<T: Number, D: Dimension>(tensor: Result<DeviceTensor<T, D>>) -> ArrayD<T> {
    tensor.unwrap().to_array().unwrap().into_dyn()
}

/// A group has up to `most` channels and filters.
fn random_case(rng: &mut SmallRng, axes: usize, channels_last: bool, most: usize) -> Case {
    let (groups, is_pointwise) = (*[1, 1, 2, 3].choose(rng).unwrap(), rng.random_ratio(1, 6));
    let each = [(); 2].map(|()| rng.random_range(1..=most).next_multiple_of(*[1, 2, 4, 8].choose(rng).unwrap()));
    let mut axis = || {
        let [input, filter, stride, dilation, before, after] =
            [18 / axes, 4, 3, 2, 3, 3].map(|most| rng.random_range(1..=most));
        let before = before - 1 + ((filter - 1) * dilation + 1).saturating_sub(input);
        if is_pointwise { [input, 1, 1, 1, 0, 0] } else { [input, filter, stride, dilation, before, after - 1] }
    };
    Case { groups, ..Case::new(each, &Vec::from_iter((0..axes).map(|_| axis())), channels_last) }
}

/// NHWC in two and three dimensions, and NCHW in three.
const FORMS: [(usize, bool); 3] = [(2, true), (3, false), (3, true)];

/// Checks a random config of a family on one form, unless the family has no im2col loader.
pub fn check_random_form<T: Number>(device: &Device, family: &str, seed: u64) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let shapes = ["2d 2x8x8x8:8x3x3 channels_last", "2d 2x6x8x8:7x3x3 channels_last", "3d 2x3x8x8x8:8x3x3x3"];
    let ops: [Op; 3] = shapes.map(|shape| format!("conv{shape} dtype={}", T::NAME).parse().unwrap());
    let fits = |config: &_| ops.iter().all(|op| op.fits(config, describe(device)));
    let (axes, channels_last) = FORMS[seed as usize % FORMS.len()];
    if !fits(&ops[0].parse_config(family).unwrap()) {
        let engine = untuned(device).pin(family).build().unwrap();
        return Case::new([24, 40], &[[5, 1, 1, 1, 0, 0]; 3][..axes], true).check::<T>(&engine, true);
    }
    let mut configs = std::iter::repeat_with(|| random_config::<T>(device, family, Precision::Ieee, &mut rng));
    let config = configs.find(fits).unwrap();
    println!("{} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).pin(config.to_string()).build().unwrap();
    random_case(&mut rng, axes, channels_last, 40).check::<T>(&engine, seed.is_multiple_of(2));
}

/// One with padding and groups, in NHWC and three dimensions.
pub fn check_small_volume(engine: &OptimizedKernelEngine) {
    let axes = [[3, 2, 1, 1, 1, 0], [4, 3, 2, 1, 1, 1], [5, 2, 1, 2, 0, 1]];
    Case { groups: 2, ..Case::new([8, 6], &axes, true) }.check::<f32>(engine, true);
}

#[test]
fn a_volume_in_nhwc() {
    check_small_volume(&untuned(device()).build().unwrap());
}

#[test]
fn random_configs_of_every_family() {
    fn check_every_family<T: Number>(step: usize) {
        for family in families::<T>(device(), Precision::Ieee) {
            seeds_for(family)
                .step_by(step)
                .for_each(|seed| check_random_form::<T>(device(), family, seed + step as u64));
        }
    }
    check_every_family::<f32>(2);
    check_every_family::<f16>(4);
}

#[test]
fn random_configs_of_the_direct_family() {
    for (seed, (axes, channels_last)) in seeds().step_by(2).zip(FORMS.into_iter().cycle()) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let [filters, rows, columns] = [(); 3].map(|()| *[1, 2].choose(&mut rng).unwrap());
        let engine = untuned(device()).pin(format!("direct:filters={filters},rows={rows},columns={columns}"));
        let (engine, case) = (engine.build().unwrap(), random_case(&mut rng, axes, channels_last, 3));
        if seed % 4 == 0 { case.check::<f32>(&engine, true) } else { case.check::<bf16>(&engine, false) }
    }
}

#[test]
fn layers_at_the_edges_of_what_is_allowed() {
    let (engine, plain) = (untuned(device()).build().unwrap(), [4, 3, 1, 1, 1, 1]);
    for case in [
        // Too many taps for masks, in three dimensions only.
        Case::new([5, 5], &[[12, 11, 1, 1, 2, 2], plain, [2, 1, 1, 1, 0, 0]], false),
        // A plain GEMM for each group.
        Case { groups: 3, ..Case::new([5, 7], &[[3, 1, 1, 1, 0, 0]; 2], true) },
        Case::new([0, 5], &[plain; 2], true),
        Case { batch: 0, ..Case::new([5, 5], &[plain; 3], true) },
        Case { is_transposed: true, ..Case::new([5, 0], &[plain; 2], false) },
    ] {
        case.check::<f32>(&engine, true);
    }
}

/// Its stride is longer than its filter along one axis, so that some pixels get only the epilogue.
#[test]
fn a_transposed_convolution() {
    let case = Case { groups: 2, ..Case::new([5, 6], &[[9, 2, 3, 1, 1, 0], [6, 2, 2, 1, 0, 0]], false) };
    Case { is_transposed: true, ..case }.check::<f32>(&untuned(device()).build().unwrap(), true);
}

/// The pixels that no phase writes get a convolution of no channels.
#[test]
fn a_transposed_convolution_with_groups_whose_phases_leave_gaps() {
    let engine = untuned(device()).pin("float4-small").build().unwrap();
    for channels_last in [true, false] {
        let case = Case::new([8, 1], &[[4, 1, 3, 2, 2, 2], [4, 2, 2, 2, 1, 2]], channels_last);
        Case { groups: 2, is_transposed: true, ..case }.check::<f32>(&engine, true);
    }
}

#[test]
fn random_transposed_convolutions_and_gradients() {
    let engine = untuned(device()).pin(if device().kind() == DeviceKind::Cpu { "packed" } else { "tiled" });
    let (engine, forms) = (engine.build().unwrap(), [(2, false)].into_iter().chain(FORMS).cycle());
    for (seed, (axes, channels_last)) in seeds().zip(forms) {
        let case = random_case(&mut SmallRng::seed_from_u64(seed), axes, channels_last, 5);
        let case = Case { is_transposed: seed % 8 < 4, ..case };
        case.check::<f32>(&engine, true);
        case.check_gradients(&engine);
    }
}

#[test]
fn a_transposed_convolution_may_overwrite_its_input_and_its_residual() {
    let engine = untuned(device()).build().unwrap();
    let case = Case { is_transposed: true, ..Case::new([5, 5], &[[4, 3, 1, 1, 1, 1]; 2], false) };
    let [[x, w, _], [y, ..]] = case.example().map(|arrays| arrays.map(|array| typed::<f32>(&array)));
    let mut both = engine.upload(&x).unwrap();
    let options = case.options(ConvOptions::new().padding([1; 4])).residual(&both);
    let problem = engine.explain_conv2d(&x, &w, &options).unwrap().problem().to_owned();
    assert_eq!(problem, "conv2d 2x5x4x4:5x3x3 pad=1 residual");
    engine.conv2d_into(&both.clone(), &engine.keep_filters(&w, &options).unwrap(), &mut both, &options).unwrap();
    assert_eq!(both.to_array().unwrap(), y + x);
}

#[test]
fn bad_arguments_name_their_cause_and_change_nothing() {
    let (engine, new) = (untuned(device()).build().unwrap(), || ConvOptions::new().transposed([0; 2]));
    let [x, w, mut y] = [[1, 4, 3, 3], [4, 2, 3, 3], [1, 2, 5, 5]].map(|shape| ArrayD::from_elem(&shape[..], 7.0_f32));
    for (options, cause) in [
        (new().channels_last(true), "w has filters for 4 channels, but x has 3"),
        (new().transposed([1, 0]), "the output padding is 1, but must be under the stride, 1"),
        (new().padding([3; 4]), "a padding of 3 and 3 crops more than the output's 5 pixels"),
        (new().stride([1 << 30; 2]), "too large"),
        (new().groups(3), "3 groups do not divide 4 channels"),
        (new().groups(2), "y has shape [1, 2, 5, 5], but the result has [1, 4, 5, 5]"),
        (new().bias(&engine.zeros::<f32, _>(4).unwrap()), "the bias has shape [4]"),
        (new().residual(&engine.zeros::<f16, _>(5).unwrap()), "the residual is of f16"),
        (ConvOptions::new().channels_last(true).dilation([1, 2]), "a window of 2x5 does not fit in an image of 4x3"),
    ] {
        let error = engine.conv2d_into(&x, &w, &mut y, &options).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(y.iter().all(|value| *value == 7.0));
    assert!(engine.conv3d(&x, &w, &ConvOptions::new_3d()).unwrap_err().to_string().contains("must have 5 axes"));
}
