//! The convolution calls.

use ndarray::{Array4, Ix4};

use super::epilogue::EpilogueOptions;
use crate::engine::dispatch::Executor;
use crate::engine::memory::{OnDevice, OwnedBinding, Source, Target};
use crate::engine::{Choice, ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Conv, Geometry, transform_filters};
use crate::ops::epilogue::Role;
use crate::ops::gemm::Math;
use crate::runtime::{Binding, Scalar};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Plain};

/// Constant filters on the device, with their Winograd transform if they have one. Calls accept them in place of a
/// tensor of filters. [`keep_filters`](OptimizedKernelEngine::keep_filters) makes them.
#[derive(Clone, Debug)]
pub struct KeptFilters<T> {
    filters: OnDevice<T>,
    /// The number of groups that the transform was made for, and the transform.
    transformed: Option<(usize, OnDevice<T>)>,
}

impl<T: Element> Tensor<T> for KeptFilters<T> {
    fn as_source(&self) -> Source<'_, T> {
        Source::Device(self.filters.clone())
    }

    fn transformed(&self, groups: usize) -> Option<&OnDevice<T>> {
        self.transformed.as_ref().filter(|(its_groups, _)| *its_groups == groups).map(|(_, tensor)| tensor)
    }
}

impl OptimizedKernelEngine {
    /// Returns the convolution of the images `x`, which are N × C × H × W, with the filters `w`, which are
    /// K × (C / groups) × R × S. As in ONNX and PyTorch, the filters are not flipped.
    ///
    /// It always runs on the device. Each input may be an array or a [`DeviceTensor`] with any strides; one that has
    /// gaps is copied first.
    pub fn conv2d<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<Array4<T>> {
        self.conv2d_resident(x, w, options)?.to_array()
    }

    /// Enqueues [`conv2d`](Self::conv2d), and leaves the result on the device for later calls.
    pub fn conv2d_resident<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<DeviceTensor<T, Ix4>> {
        let (executor, call) = (self.executor()?, self.conv_call(x, w, options)?);
        let y = DeviceTensor::allocate(&executor.memory, "y", &call.conv.geometry().y_shape())?;
        call.run(executor, Target::Device(y.clone().into_dyn())).map(|()| y)
    }

    /// Sets `y` to [`conv2d`](Self::conv2d). If `y` is a [`DeviceTensor`], this returns without waiting. It may share
    /// memory with an input or the residual, at the cost of a copy.
    pub fn conv2d_into<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        y: &mut (impl TensorMut<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<()> {
        self.conv_call(x, w, options)?.run(self.executor()?, y.as_target())
    }

    /// Says which kernel [`conv2d`](Self::conv2d) runs for these arguments, and why.
    pub fn explain_conv2d<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<Choice> {
        self.explain_op(&Op::Conv(self.conv_call(x, w, options)?.conv))
    }

    /// Copies filters to the device, for many convolutions with these options. If the options permit Winograd's
    /// algorithm and it applies, the filters are also transformed once. The transform takes four times their memory.
    pub fn keep_filters<T: Element>(
        &self,
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<KeptFilters<T>> {
        let (executor, source) = (self.executor()?, w.as_source());
        let [_, channels, rows, columns] = four_axes("w", source.shape())?;
        // Whether Winograd applies does not depend on the image, so any image that the filters fit will do.
        let extent = |axis: usize, taps: usize| taps.saturating_mul(options.dilation[axis]);
        let image = [1, channels.saturating_mul(options.groups), extent(0, rows), extent(1, columns)];
        let conv = self.conv_problem::<T>(&image, source.shape(), options)?;
        let w = match source {
            Source::Host(array) => array.to_owned(),
            device => executor.input("w", device)?.to_array()?,
        };
        let transform = |w| transform_filters(w, options.groups).into_dyn();
        let transformed = w.view().into_dimensionality().ok().filter(|_| conv.permits_winograd()).map(transform);
        let transformed = transformed.map(|array| OnDevice::upload(&executor.memory, "w", array.view())).transpose()?;
        Ok(KeptFilters {
            filters: OnDevice::upload(&executor.memory, "w", w.view())?,
            transformed: transformed.map(|tensor| (options.groups, tensor)),
        })
    }

    /// The convolution of tensors of these shapes, with no epilogue.
    fn conv_problem<T: Element>(&self, x: &[usize], w: &[usize], options: &ConvOptions) -> Result<Conv> {
        let math = Math::new(T::DTYPE, options.precision.unwrap_or(self.precision));
        Conv::new(options.geometry(x, w)?, math, options.winograd).map_err(Error::Shape)
    }

    fn conv_call<'a, T: Element>(
        &self,
        x: &'a (impl Tensor<T> + ?Sized),
        w: &'a (impl Tensor<T> + ?Sized),
        options: &'a ConvOptions,
    ) -> Result<ConvCall<'a, T>> {
        let (inputs, epilogue) = ([x.as_source(), w.as_source()], &options.epilogue);
        let conv = self.conv_problem::<T>(inputs[0].shape(), inputs[1].shape(), options)?;
        let conv = conv.with_epilogue(epilogue.of_convolution()).map_err(Error::Shape)?;
        let transformed = w.transformed(options.groups).filter(|_| conv.permits_winograd());
        let conv = if transformed.is_some() { conv.with_kept_filters() } else { conv };
        Ok(ConvCall { conv, inputs, epilogue, transformed })
    }
}

impl ConvOptions {
    /// The geometry of the convolution of an x and a w of these shapes.
    pub(crate) fn geometry(&self, x: &[usize], w: &[usize]) -> Result<Geometry> {
        let (x, [filters, channels, rows, columns]) = (four_axes("x", x)?, four_axes("w", w)?);
        let Self { stride, padding, dilation, groups, .. } = *self;
        let geometry = Geometry { stride, padding, dilation, groups, ..Geometry::plain(x, [filters, rows, columns]) };
        geometry.check().map_err(Error::Shape)?;
        match geometry.w_shape()[1] {
            needed if needed == channels => Ok(geometry),
            needed => Err(Error::Shape(format!("a filter has {channels} channels, but a group of x has {needed}"))),
        }
    }
}

fn four_axes(name: &str, shape: &[usize]) -> Result<[usize; 4]> {
    shape.try_into().map_err(|_| Error::Shape(format!("{name} has shape {shape:?}, but must have 4 axes")))
}

/// A convolution's inputs, once x and w are known to agree.
struct ConvCall<'a, T> {
    conv: Conv,
    inputs: [Source<'a, T>; 2],
    epilogue: &'a EpilogueOptions,
    transformed: Option<&'a OnDevice<T>>,
}

impl<T: Element> ConvCall<'_, T> {
    fn run(self, executor: &Executor, y: Target<'_, T>) -> Result<()> {
        let Self { conv, inputs: [x, w], epilogue, transformed } = self;
        executor.memory.context.description().check_dtype(T::DTYPE)?;
        let shape = conv.geometry().y_shape();
        let (x, w) = (executor.dense_input("x", x)?, executor.dense_input("w", w)?);
        let shape_of = |role: Role| if role == Role::Bias { &shape[1..2] } else { &shape };
        let bound = epilogue.inputs().map(|(role, input)| input.bind(executor, role, shape_of(role), true));
        let bound = bound.collect::<Result<Vec<OwnedBinding>>>()?;
        let mut inputs = vec![x.binding(), w.binding()];
        inputs.extend(bound.iter().map(OwnedBinding::binding).chain(transformed.map(OnDevice::binding)));
        executor.dense_output(("y", &shape), y, &inputs, |y| {
            if shape.contains(&0) {
                return Ok(());
            }
            let operands: Vec<Binding<'_>> = [&inputs[..], &[y.binding()]].concat();
            let scalars = [T::Accumulator::ONE, T::Accumulator::ZERO].map(Scalar::new);
            executor.run(&Op::Conv(conv), &operands, &scalars, None)
        })
    }
}
