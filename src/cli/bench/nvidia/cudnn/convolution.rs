//! A convolution as a cuDNN operation graph.

use super::backend::{Backend, Descriptor, Value};
use super::constants::*;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Geometry, Window};
use crate::types::Dtype;
use crate::types::view::View;

/// The numbers by which a variant pack refers to x, w and y.
pub const TENSOR_IDS: [i64; 3] = [b'x' as i64, b'w' as i64, b'y' as i64];

/// The graph of one forward convolution. `alignments` are those of x, w and y, in bytes.
pub fn operation_graph<'a>(backend: &'a Backend, op: &Op, alignments: [u64; 3]) -> Result<Descriptor<'a>> {
    let (geometry, dtype) = match op {
        Op::Conv(conv) if conv.epilogue().is_empty() => (conv.geometry(), op.dtype()),
        _ => return Err(Error::Environment("it runs only convolutions with no epilogue".to_owned())),
    };
    let tensor = |index: usize, shape: &[usize]| {
        let (dimensions, strides) = axes(geometry, shape);
        let attributes = [
            (TENSOR_DATA_TYPE, data_type(dtype)),
            (TENSOR_DIMENSIONS, Value::Integers(&dimensions)),
            (TENSOR_STRIDES, Value::Integers(&strides)),
            (TENSOR_UNIQUE_ID, Value::Integers(&[TENSOR_IDS[index]])),
            (TENSOR_BYTE_ALIGNMENT, Value::Integers(&[alignments[index] as i64])),
        ];
        backend.build(TENSOR, &attributes)
    };
    let scalar = |value: f32| if dtype.is_double() { Value::Double(value.into()) } else { Value::Float(value) };
    let attributes = [
        (FORWARD_X, Value::Descriptor(&tensor(0, &geometry.x_shape())?)),
        (FORWARD_W, Value::Descriptor(&tensor(1, &geometry.w_shape())?)),
        (FORWARD_Y, Value::Descriptor(&tensor(2, &geometry.y_shape())?)),
        (FORWARD_CONV_DESC, Value::Descriptor(&convolution(backend, geometry, dtype.accumulator())?)),
        (FORWARD_ALPHA, scalar(1.0)),
        (FORWARD_BETA, scalar(0.0)),
    ];
    let operation = backend.build(OPERATION_CONVOLUTION_FORWARD, &attributes)?;
    let attributes = [(OPERATIONGRAPH_OPS, Value::Descriptor(&operation)), (OPERATIONGRAPH_HANDLE, Value::Handle)];
    backend.build(OPERATIONGRAPH, &attributes)
}

/// The groups are not among the settings, since cuDNN infers them from the channels of x and w.
fn convolution<'a>(backend: &'a Backend, geometry: &Geometry, accumulator: Dtype) -> Result<Descriptor<'a>> {
    let per_axis = |size: fn(Window) -> usize| geometry.windows.sizes(size).map(|it| it as i64).collect::<Vec<_>>();
    let attributes = [
        (CONVOLUTION_COMP_TYPE, data_type(accumulator)),
        (CONVOLUTION_CONV_MODE, Value::ConvolutionMode(CROSS_CORRELATION)),
        (CONVOLUTION_SPATIAL_DIMS, Value::Integers(&[geometry.windows.len() as i64])),
        (CONVOLUTION_PRE_PADDINGS, Value::Integers(&per_axis(|it| it.padding[0]))),
        (CONVOLUTION_POST_PADDINGS, Value::Integers(&per_axis(|it| it.padding[1]))),
        (CONVOLUTION_DILATIONS, Value::Integers(&per_axis(|it| it.dilation))),
        (CONVOLUTION_FILTER_STRIDES, Value::Integers(&per_axis(|it| it.stride))),
    ];
    backend.build(CONVOLUTION, &attributes)
}

/// The dimensions and strides of a dense tensor. cuDNN lists the channels second, wherever they are in memory.
fn axes(geometry: &Geometry, shape: &[usize]) -> (Vec<i64>, Vec<i64>) {
    let mut axes: Vec<_> = View::dense(shape).axes().map(|(length, stride)| (length as i64, stride as i64)).collect();
    axes[1..=geometry.channel_axis()].rotate_right(1);
    axes.into_iter().unzip()
}

fn data_type<'v, 'a>(dtype: Dtype) -> Value<'v, 'a> {
    Value::DataType(match dtype {
        Dtype::F64 => DATA_DOUBLE,
        Dtype::F16 => DATA_HALF,
        Dtype::Bf16 => DATA_BFLOAT16,
        _ => DATA_FLOAT,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_last_changes_only_the_strides() {
        let x_and_w = |text: &str| {
            let Ok(Op::Conv(conv)) = text.parse() else { panic!("{text}") };
            [conv.geometry().x_shape(), conv.geometry().w_shape()].map(|shape| axes(conv.geometry(), &shape))
        };
        let [x, w] = x_and_w("conv2d 2x6x5x7:4x3x2 groups=2");
        assert_eq!([x.0, x.1, w.0, w.1], [[2, 6, 5, 7], [210, 35, 7, 1], [4, 3, 3, 2], [18, 6, 2, 1]]);
        let [x, w] = x_and_w("conv2d 2x6x5x7:4x3x2 groups=2 channels_last");
        assert_eq!([x.0, x.1, w.0, w.1], [[2, 6, 5, 7], [210, 1, 42, 6], [4, 3, 3, 2], [18, 1, 6, 3]]);
        let [x, _] = x_and_w("conv3d 2x3x4x5x6:1x1x1x1 channels_last");
        assert_eq!([x.0, x.1], [[2, 3, 4, 5, 6], [360, 1, 90, 18, 3]]);
    }
}
