//! Test data for convolutions, whose every result the host knows.
//!
//! Images, groups and a group's filters repeat, so the output does too. Nothing repeats within an image or a filter.

use ndarray::{Array2, Array4, Array5, ArrayD, ArrayView3, Axis, Zip, s};
use num_complex::Complex64;

use super::{Conv, Geometry, winograd};
use crate::ops::epilogue::Role;
use crate::ops::gemm::example::{accumulation_error, extreme_scales};
use crate::ops::{Answer, Data, Example, Pattern};
use crate::types::{Element, ProductOf};

/// Primes that divide no tile, for images, groups and filters. Very large images get the least that shows a mix-up.
const PERIODS: [usize; 3] = [3, 5, 11];
const SHORT_PERIODS: [usize; 3] = [2, 2, 3];
const VERY_LARGE: usize = 1 << 17;

/// The channels of one image or of one filter.
type Planes<'a> = ArrayView3<'a, f64>;

impl Conv {
    pub(in crate::ops) fn example<T: Element, U: ProductOf<T>>(&self, data: Data) -> Example<T, U> {
        let Geometry { batch, groups, input: [height, width], filter: [rows, columns], .. } = self.geometry;
        let ([filters, channels], outputs) = (self.geometry.per_group(), self.geometry.areas()[2]);
        let periods = if outputs < VERY_LARGE { PERIODS } else { SHORT_PERIODS };
        let [images, groups, filters] = [0, 1, 2].map(|axis| [batch, groups, filters][axis].clamp(1, periods[axis]));

        let (mut number, scale) = (data.numbers(), self.epilogue.test_scale(self.geometry.gemm_k()));
        let mut draw = |scale: f64| T::nearest((number() * scale).into()).to_exact().re;
        let mut x = Array5::from_shape_simple_fn((images, groups, channels, height, width), || draw(1.0));
        let mut w = Array5::from_shape_simple_fn((groups, filters, channels, rows, columns), || draw(scale));
        for (channel, factor) in extreme_scales(if data == Data::Extreme { channels } else { 0 }) {
            x.index_axis_mut(Axis(2), channel).mapv_inplace(|value| value * factor);
            w.index_axis_mut(Axis(2), channel).mapv_inplace(|value| value / factor);
        }
        // An epilogue input's type holds every `T`.
        let [has_bias, has_residual] = Role::VARIABLES.map(|role| self.epilogue.input(role).is_some());
        let bias = has_bias.then(|| Array2::from_shape_simple_fn((groups, filters), || draw(1.0)));
        let y_shape = (images, groups, filters, outputs);
        let residual = has_residual.then(|| Array4::from_shape_simple_fn(y_shape, || draw(1.0)));

        let reference = self.epilogue.reference(self.math.types.accumulator);
        let mut answer = Array4::from_elem(y_shape, Answer { value: Complex64::ZERO, tolerance: 0.0 });
        for (image, group, filter) in ndarray::indices((images, groups, filters)) {
            let sums =
                self.convolve(x.slice(s![image, group, .., .., ..]), w.slice(s![group, filter, .., .., ..]), data);
            let bias = bias.as_ref().map_or(0.0, |bias| bias[[group, filter]]);
            for (pixel, sum) in sums.into_iter().enumerate() {
                let residual = residual.as_ref().map_or(0.0, |residual| residual[[image, group, filter, pixel]]);
                answer[[image, group, filter, pixel]] = reference(sum, [bias, residual]).stored_as(U::DTYPE);
            }
        }

        let narrow = |value: &f64| T::nearest((*value).into());
        let (x, w) = (x.map(narrow), w.map(narrow));
        let kept = self.keeps_filters().then(|| {
            let all = w.to_shape((groups * filters, channels, rows, columns)).into_iter().next();
            all.map(|all| winograd::transform_filters(all.view(), groups).slice(s![.., .., .., ..filters]).to_owned())
        });
        let tiles = [Some(flattened(x)), Some(flattened(w))]
            .into_iter()
            .chain([bias.map(|bias| bias.map(narrow).into_dyn()), residual.map(|tile| tile.map(narrow).into_dyn())])
            .chain([kept.flatten().map(Array4::into_dyn)]);
        let tensors = self.tensors();
        let y_shape = &tensors[tensors.len() - 1].2;
        Example {
            inputs: tiles.flatten().zip(&tensors).map(|(tile, (.., shape))| Pattern::tiled(&tile, shape)).collect(),
            output: Pattern::tiled(&ArrayD::from_elem(vec![1; 4], U::nearest(f64::NAN.into())), y_shape),
            scalars: vec![U::ONE, U::ZERO],
            answer: Pattern::tiled(&answer.into_dyn(), y_shape),
        }
    }

    /// The output of one filter on its channels of one image, before the epilogue.
    fn convolve(&self, x: Planes<'_>, w: Planes<'_>, data: Data) -> Array2<Answer> {
        let largest = |planes: Planes<'_>, channel: usize| {
            planes.index_axis(Axis(0), channel).fold(0.0, |most: f64, value| most.max(value.abs()))
        };
        let winograd_error = match self.permits_winograd() {
            true => (0..x.dim().0).map(|channel| largest(x, channel) * largest(w, channel)).sum::<f64>(),
            false => 0.0,
        } * (winograd::ROUNDINGS * self.math.types.a.unit_roundoff());
        let sums = correlate(&self.geometry, x, w, |product| product);
        let sizes = match data {
            Data::Random => correlate(&self.geometry, x, w, f64::abs),
            _ => Array2::zeros(sums.dim()),
        };
        let share = accumulation_error(self.math);
        let answer = |sum: &f64, size: &f64| Answer { value: sum.into(), tolerance: share * size + winograd_error };
        Zip::from(&sums).and(&sizes).map_collect(answer)
    }
}

/// For each output pixel, the sum of `of(weight * pixel)` over its taps.
fn correlate(geometry: &Geometry, x: Planes<'_>, w: Planes<'_>, of: impl Fn(f64) -> f64) -> Array2<f64> {
    let (Geometry { input, stride, dilation, padding, .. }, output) = (geometry, geometry.output());
    // The output pixels for which this tap lies in the image, and the input pixel that the first of them reads.
    let inside = |axis: usize, tap: usize| {
        let first = padding[axis].saturating_sub(tap * dilation[axis]).div_ceil(stride[axis]);
        let end = (padding[axis] + input[axis]).saturating_sub(tap * dilation[axis]).div_ceil(stride[axis]);
        (first..end.min(output[axis]), first * stride[axis] + tap * dilation[axis] - padding[axis])
    };
    let mut sums = Array2::zeros(output);
    for ((channel, row, column), weight) in w.indexed_iter() {
        let ((rows, top), (columns, left)) = (inside(0, row), inside(1, column));
        if !rows.is_empty() && !columns.is_empty() {
            let pixels = x.slice(s![channel, top..; stride[0], left..; stride[1]]);
            let pixels = pixels.slice(s![..rows.len(), ..columns.len()]);
            sums.slice_mut(s![rows, columns]).zip_mut_with(&pixels, |sum, pixel| *sum += of(weight * pixel));
        }
    }
    sums
}

/// A tile of planes with its last three axes made one. A tile cannot be empty, so that axis has at least one element.
fn flattened<T: Element>(tile: Array5<T>) -> ArrayD<T> {
    let (outer, inner, channels, rows, columns) = tile.dim();
    let (length, mut elements) = (channels * rows * columns, tile.into_iter());
    ArrayD::from_shape_simple_fn(vec![outer, inner, length.max(1)], || elements.next().unwrap_or(T::ZERO))
}
