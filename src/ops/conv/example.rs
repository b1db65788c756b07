//! Test data for convolutions, whose every result the host knows.
//!
//! Images, groups and a group's filters repeat, so the output does too. Nothing repeats within an image or a filter.

use ndarray::{Array2, Array3, Array4, Array6, ArrayD, ArrayView4, Axis, Slice, Zip, s};
use num_complex::Complex64;

use super::{Conv, Geometry, Window, winograd};
use crate::ops::epilogue::Role;
use crate::ops::gemm::example::{accumulation_error, extreme_scales};
use crate::ops::{Answer, Data, Example, Pattern};
use crate::types::{Element, ProductOf};

/// Primes that divide no tile, for images, groups and filters. Very large images get the least that shows a mix-up.
const PERIODS: [usize; 3] = [3, 5, 11];
const SHORT_PERIODS: [usize; 3] = [2, 2, 3];
const VERY_LARGE: usize = 1 << 17;

/// The channels of one image or of one filter, each with a depth, a height and a width.
type Planes<'a> = ArrayView4<'a, f64>;

impl Conv {
    pub(in crate::ops) fn example<T: Element, U: ProductOf<T>>(&self, data: Data) -> Example<T, U> {
        let (Geometry { batch, groups, .. }, windows) = (self.geometry, self.geometry.windows.as_volume());
        let ([depth, height, width], [layers, rows, columns]) =
            (windows.map(|it| it.input), windows.map(|it| it.filter));
        let ([filters, channels], outputs) = (self.geometry.per_group(), self.geometry.areas()[2]);
        let periods = if outputs < VERY_LARGE { PERIODS } else { SHORT_PERIODS };
        let [images, groups, filters] = [0, 1, 2].map(|axis| [batch, groups, filters][axis].clamp(1, periods[axis]));

        let (mut number, scale) = (data.numbers(), self.epilogue.test_scale(self.geometry.gemm_k()));
        let mut draw = |scale: f64| T::nearest((number() * scale).into()).to_exact().re;
        let mut x = Array6::from_shape_simple_fn((images, groups, channels, depth, height, width), || draw(1.0));
        let mut w = Array6::from_shape_simple_fn((groups, filters, channels, layers, rows, columns), || draw(scale));
        for (channel, factor) in extreme_scales(channels, data) {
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
            let (x, w) = (x.slice(s![image, group, .., .., .., ..]), w.slice(s![group, filter, .., .., .., ..]));
            let sums = self.convolve(x, w, data);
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
        let residual = residual.map(|tile| self.like_y(tile.map(narrow)));
        let [x, w] = match self.geometry.channels_last {
            true => {
                let x = flattened(x.permuted_axes([0, 3, 4, 5, 1, 2]), [1, 4]);
                [x, flattened(w.permuted_axes([0, 1, 3, 4, 5, 2]), [1, 2])]
            }
            false => [x, w].map(|tile| flattened(tile, [1, 2])),
        };
        let bias = bias.map(|bias| bias.map(narrow).into_dyn());
        let tiles = [Some(x), Some(w), bias, residual, kept.flatten().map(Array4::into_dyn)].into_iter();
        let tensors = self.tensors();
        let y_shape = &tensors[tensors.len() - 1].2;
        Example {
            inputs: tiles.flatten().zip(&tensors).map(|(tile, (.., shape))| Pattern::tiled(&tile, shape)).collect(),
            output: Pattern::tiled(&ArrayD::from_elem(vec![1; y_shape.len()], U::nearest(f64::NAN.into())), y_shape),
            scalars: vec![U::ONE, U::ZERO],
            answer: Pattern::tiled(&self.like_y(answer), y_shape),
        }
    }

    /// Puts a tile of images, groups, filters and pixels in the layout of y. In NHWC the groups and the filters are one
    /// axis, which repeats only after whole groups.
    fn like_y<T: Copy>(&self, tile: Array4<T>) -> ArrayD<T> {
        if !self.geometry.channels_last {
            return tile.into_dyn();
        }
        let (images, groups, period, pixels) = tile.dim();
        let filters = if self.geometry.groups > 1 { self.geometry.per_group()[0].max(1) } else { period };
        let element =
            |(image, pixel, at): (usize, usize, usize)| tile[[image, at / filters, at % filters % period, pixel]];
        Array3::from_shape_fn((images, pixels, groups * filters), element).into_dyn()
    }

    /// The output of one filter on its channels of one image, before the epilogue.
    fn convolve(&self, x: Planes<'_>, w: Planes<'_>, data: Data) -> Array3<Answer> {
        let largest = |planes: Planes<'_>, channel: usize| {
            planes.index_axis(Axis(0), channel).fold(0.0, |most: f64, value| most.max(value.abs()))
        };
        let winograd_error = match self.permits_winograd() {
            true => (0..x.dim().0).map(|channel| largest(x, channel) * largest(w, channel)).sum::<f64>(),
            false => 0.0,
        } * (winograd::roundings(&self.geometry) * self.math.types.a.unit_roundoff());
        let sums = correlate(&self.geometry, x, w, |product| product);
        let sizes = match data {
            Data::Random => correlate(&self.geometry, x, w, f64::abs),
            _ => Array3::zeros(sums.dim()),
        };
        let share = accumulation_error(self.math);
        let answer = |sum: &f64, size: &f64| Answer { value: sum.into(), tolerance: share * size + winograd_error };
        Zip::from(&sums).and(&sizes).map_collect(answer)
    }
}

/// For each output pixel, the sum of `of(weight * pixel)` over its taps.
fn correlate(geometry: &Geometry, x: Planes<'_>, w: Planes<'_>, of: impl Fn(f64) -> f64) -> Array3<f64> {
    let windows = geometry.windows.as_volume();
    // For each tap along an axis: the output pixels for which it lies in the image, and the pixels that it reads.
    let [layers, rows, columns] = windows.map(|window @ Window { input, filter, stride, dilation, padding }| {
        let inside = |tap: usize| {
            let first = padding[0].saturating_sub(tap * dilation).div_ceil(stride);
            let end = (padding[0] + input).saturating_sub(tap * dilation).div_ceil(stride).min(window.output());
            let pixel = |output: usize| output * stride + tap * dilation - padding[0];
            (first < end).then(|| (first..end, Slice::from(pixel(first)..=pixel(end - 1)).step_by(stride as isize)))
        };
        Vec::from_iter((0..filter).map(inside))
    });
    let mut sums = Array3::zeros(windows.map(Window::output));
    for ((channel, layer, row, column), weight) in w.indexed_iter() {
        if let (Some(layers), Some(rows), Some(columns)) = (&layers[layer], &rows[row], &columns[column]) {
            let mut sums = sums.slice_mut(s![layers.0.clone(), rows.0.clone(), columns.0.clone()]);
            let pixels = x.slice(s![channel, layers.1, rows.1, columns.1]);
            sums.zip_mut_with(&pixels, |sum, pixel| *sum += of(weight * pixel));
        }
    }
    sums
}

/// Merges a tile's axes into three, of which the second and the third start at `cuts`. A tile cannot be empty, so each
/// has at least one element.
fn flattened<T: Element>(tile: Array6<T>, cuts: [usize; 2]) -> ArrayD<T> {
    let shape =
        [0..cuts[0], cuts[0]..cuts[1], cuts[1]..6].map(|axes| tile.shape()[axes].iter().product::<usize>().max(1));
    let mut elements = tile.into_iter();
    ArrayD::from_shape_simple_fn(&shape[..], || elements.next().unwrap_or(T::ZERO))
}
