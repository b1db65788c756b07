//! The convolution calls.

use ndarray::{Array4, Array5, Ix4, Ix5};

use super::conv_options::ConvSettings;
use super::epilogue::EpilogueOptions;
use crate::engine::dispatch::Executor;
use crate::engine::memory::{OnDevice, OwnedBinding, Source, Target};
use crate::engine::{Choice, ConvOptions, DeviceTensor, OptimizedKernelEngine, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::conv::{Conv, Geometry, Window, transform_filters};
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
    /// K × (C / groups) × R × S. As in ONNX and PyTorch, the filters are not flipped. The options can put the channels
    /// [last](ConvOptions::channels_last), and make it a [transposed](ConvOptions::transposed) convolution.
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
        self.convolve(x, w, &options.0)?.into_dimensionality()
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
        self.convolve_into(x, w, y.as_target(), &options.0)
    }

    /// Says which kernel [`conv2d`](Self::conv2d) runs for these arguments, and why. A transposed convolution has one
    /// for each phase of its stride, and this is of the phase with the most work.
    pub fn explain_conv2d<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<Choice> {
        self.explain_convolution(x, w, &options.0)
    }

    /// Like [`conv2d`](Self::conv2d), for images of N × C × D × H × W and filters of K × (C / groups) × T × R × S.
    pub fn conv3d<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions<3>,
    ) -> Result<Array5<T>> {
        self.conv3d_resident(x, w, options)?.to_array()
    }

    /// Like [`conv2d_resident`](Self::conv2d_resident), in three dimensions.
    pub fn conv3d_resident<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions<3>,
    ) -> Result<DeviceTensor<T, Ix5>> {
        self.convolve(x, w, &options.0)?.into_dimensionality()
    }

    /// Like [`conv2d_into`](Self::conv2d_into), in three dimensions.
    pub fn conv3d_into<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        y: &mut (impl TensorMut<T> + ?Sized),
        options: &ConvOptions<3>,
    ) -> Result<()> {
        self.convolve_into(x, w, y.as_target(), &options.0)
    }

    /// Like [`explain_conv2d`](Self::explain_conv2d), in three dimensions.
    pub fn explain_conv3d<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions<3>,
    ) -> Result<Choice> {
        self.explain_convolution(x, w, &options.0)
    }

    /// Copies filters to the device, for many convolutions with these options. If the options permit Winograd's
    /// algorithm and it applies, the filters are also transformed once. The transform takes four times the memory of
    /// 3x3 filters, and 2.56 times that of 5x5 filters.
    pub fn keep_filters<T: Element>(
        &self,
        w: &(impl Tensor<T> + ?Sized),
        options: &ConvOptions,
    ) -> Result<KeptFilters<T>> {
        let (executor, source, settings) = (self.executor()?, w.as_source(), &options.0);
        let given = settings.geometry.with_filters(source.shape()).map_err(Error::Shape)?;
        // Whether Winograd applies does not depend on the image, so any image that the filters fit will do.
        let windows = given.windows.changed(|_, it| Window { input: it.filter.saturating_mul(it.dilation), ..it });
        let (groups, channels) = (given.groups, source.shape()[given.channel_axis()].saturating_mul(given.groups));
        let conv = self.conv_problem::<T>(Geometry { channels, windows, ..given }, settings)?;
        let has_transform = conv.permits_winograd() && settings.transposed.is_none();
        let w = match source {
            Source::Host(array) => array.to_owned(),
            device => executor.input("w", device)?.to_array()?,
        };
        let transform = |w| transform_filters(w, groups).into_dyn();
        let transformed = w.view().into_dimensionality().ok().filter(|_| has_transform).map(transform);
        let transformed = transformed.map(|array| OnDevice::upload(&executor.memory, "w", array.view())).transpose()?;
        Ok(KeptFilters {
            filters: OnDevice::upload(&executor.memory, "w", w.view())?,
            transformed: transformed.map(|tensor| (groups, tensor)),
        })
    }

    fn convolve<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        settings: &ConvSettings,
    ) -> Result<OnDevice<T>> {
        let shape = settings.layer(x.as_source().shape(), w.as_source().shape())?.output_shape();
        let y = OnDevice::allocate(&self.executor()?.memory, "y", &shape)?;
        self.convolve_into(x, w, Target::Device(y.clone()), settings).map(|()| y)
    }

    pub(crate) fn convolve_into<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        y: Target<'_, T>,
        settings: &ConvSettings,
    ) -> Result<()> {
        let layer = settings.layer(x.as_source().shape(), w.as_source().shape())?;
        let call = self.conv_call(layer.geometry, x, w, settings)?;
        match layer.is_transposed {
            true => self.convolve_transposed(layer.geometry, call.inputs, y, settings),
            false => call.run(self.executor()?, y),
        }
    }

    fn explain_convolution<T: Element>(
        &self,
        x: &(impl Tensor<T> + ?Sized),
        w: &(impl Tensor<T> + ?Sized),
        settings: &ConvSettings,
    ) -> Result<Choice> {
        let layer = settings.layer(x.as_source().shape(), w.as_source().shape())?;
        let work = |geometry: &Geometry| geometry.areas()[0] * geometry.areas()[2];
        let largest = layer.convolutions().into_iter().max_by_key(work);
        let largest = largest.ok_or_else(|| Error::Shape("no product reaches the output".to_owned()))?;
        self.explain_op(&Op::Conv(self.conv_call(largest, x, w, settings)?.conv))
    }

    /// The problem with no epilogue.
    fn conv_problem<T: Element>(&self, geometry: Geometry, settings: &ConvSettings) -> Result<Conv> {
        let math = Math::new(T::DTYPE, settings.precision.unwrap_or(self.precision));
        Conv::new(geometry, math, settings.winograd).map_err(Error::Shape)
    }

    fn conv_call<'a, T: Element>(
        &self,
        geometry: Geometry,
        x: &'a (impl Tensor<T> + ?Sized),
        w: &'a (impl Tensor<T> + ?Sized),
        settings @ ConvSettings { epilogue, .. }: &'a ConvSettings,
    ) -> Result<ConvCall<'a, T>> {
        let conv = self.conv_problem::<T>(geometry, settings)?;
        let conv = conv.with_epilogue(epilogue.of_convolution()).map_err(Error::Shape)?;
        let takes_transform = conv.permits_winograd() && settings.transposed.is_none();
        let transformed = w.transformed(geometry.groups).filter(|_| takes_transform);
        let conv = if transformed.is_some() { conv.with_kept_filters() } else { conv };
        Ok(ConvCall { conv, inputs: [x.as_source(), w.as_source()], epilogue, transformed })
    }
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
        let (shape, filters) = (conv.geometry().y_shape(), [conv.geometry().filters]);
        let (x, w) = (executor.dense_input("x", x)?, executor.dense_input("w", w)?);
        let shape_of = |role: Role| if role == Role::Bias { &filters[..] } else { &shape };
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
