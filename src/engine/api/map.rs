//! Elementwise calls: expressions and copies.

use std::any::Any;

use ndarray::{IxDyn, Slice};

use crate::engine::memory::{OnDevice, Source};
use crate::engine::{DeviceTensor, OptimizedKernelEngine, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::map::{MAX_ELEMENTS, Map};
use crate::runtime::Scalar;
use crate::types::view::PerAxis;
use crate::types::{Dtype, Expr, Plain, Value, View, view};

/// The inputs of a [`map`](OptimizedKernelEngine::map): each tensor with its variable in the expression.
pub type Named<'a, T> = [(&'a str, &'a dyn Tensor<T>)];

impl OptimizedKernelEngine {
    /// Enqueues one kernel that evaluates `expression` elementwise, and leaves the result on the device.
    ///
    /// The inputs are broadcast against each other as in NumPy, and may have any strides. Their type is `f32`, `f64`,
    /// `f16` or `bf16`, of which the last two are computed in `f32` and rounded once. `i32` and `u32` have `+ - *`,
    /// comparisons, logic, `min`, `max` and `relu`.
    ///
    /// ```
    /// use gemm_tune::{OptimizedKernelEngine, ndarray::array};
    ///
    /// let engine = OptimizedKernelEngine::new()?;
    /// let (x, bias) = (array![[1.0_f32, -2.0], [3.0, 4.0]], array![1.0, -3.0]);
    /// let y = engine.map(&"relu(x + bias)".parse()?, &[("x", &x), ("bias", &bias)])?;
    /// assert_eq!(y.to_array()?, array![[2.0, 0.0], [4.0, 1.0]].into_dyn());
    /// # Ok::<(), gemm_tune::Error>(())
    /// ```
    pub fn map<T: Value>(&self, expression: &Expr, inputs: &Named<'_, T>) -> Result<DeviceTensor<T, IxDyn>> {
        let mut output = OnDevice::allocate(&self.executor()?.memory, "the result", &common_shape(inputs)?)?;
        self.map_into(expression, inputs, &mut output).map(|()| output)
    }

    /// [`map`](Self::map) into an array or a tensor with any strides. The inputs are broadcast to its shape, and may
    /// share memory with it. If it is a [`DeviceTensor`], this returns without waiting for the result.
    pub fn map_into<T: Value>(
        &self,
        expression: &Expr,
        inputs: &Named<'_, T>,
        output: &mut (impl TensorMut<T> + ?Sized),
    ) -> Result<()> {
        let (executor, target) = (self.executor()?, output.as_target());
        let shape = PerAxis::from_slice(target.shape());
        for (at, (name, input)) in inputs.iter().enumerate() {
            if inputs[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::invalid("input", name, "it is given twice"));
            }
            broadcast(name, &View::dense(input.as_source().shape()), &shape)?;
        }
        let stage = |name: &str| {
            let tensor = executor.input("an input", inputs[expression.position(name, inputs)?].1.as_source())?;
            Ok(tensor.viewed(broadcast(name, &tensor.view, &shape)?))
        };
        let inputs = expression.variables().into_iter().map(stage).collect::<Result<Vec<OnDevice<T>>>>()?;
        // Each element is read before it is written, so an input may be the output's very view, but no other overlap.
        let is_unaliased = |output: &OnDevice<T>| {
            inputs.iter().all(|input| input.view.is_same(&output.view) || !input.resident.may_overlap(&output.resident))
        };
        executor
            .output(("the output", &shape), target, is_unaliased, |output| executor.map(expression, &inputs, output))
    }

    /// Enqueues a copy of a tensor of any type and strides. The copy is row-major with no gaps.
    pub fn copy<T: Value>(&self, input: &(impl Tensor<T> + ?Sized)) -> Result<DeviceTensor<T, IxDyn>> {
        match input.as_source() {
            Source::Host(array) => self.upload(&array),
            Source::Device(tensor) => self.map(&Expr::variable("input"), &[("input", &tensor)]),
        }
    }

    /// Copies a tensor into any output that [`map_into`](Self::map_into) would take.
    pub fn copy_into<T: Value>(
        &self,
        input: &(impl Tensor<T> + ?Sized),
        output: &mut (impl TensorMut<T> + ?Sized),
    ) -> Result<()> {
        self.map_into(&Expr::variable("input"), &[("input", &input)], output)
    }

    /// Enqueues a row-major copy in another type. Each of the two may be a real type, `i32`, `u32` or `bool`.
    ///
    /// Reals round to nearest. They become integers by dropping the fraction, and one that is out of range gives any
    /// value. Whatever is not 0 becomes `true`.
    pub fn convert<T: Value, U: Value>(&self, input: &(impl Tensor<T> + ?Sized)) -> Result<DeviceTensor<U, IxDyn>> {
        let (executor, dtypes) = (self.executor()?, [T::Plain::DTYPE, U::Plain::DTYPE]);
        let mut input = executor.input("an input", input.as_source())?;
        if let Some(same) = (&input as &dyn Any).downcast_ref::<OnDevice<U>>() {
            return self.copy(same);
        }
        if dtypes.map(Dtype::size) == [2; 2] {
            return self.convert::<f32, U>(&self.convert::<T, f32>(&input)?);
        }
        let conversion = |length: usize| Map::conversion(dtypes, length).map_err(Error::Shape);
        conversion(1).and_then(|_| executor.memory.context.description().check_dtype(dtypes[1]))?;
        if !input.view.is_dense() {
            input = self.copy(&input)?;
        }
        let (output, count) =
            (OnDevice::allocate(&executor.memory, "a copy", input.shape())?, input.shape().iter().product());
        let (from, to) = (input.reshape(vec![count])?, output.reshape(vec![count])?);
        for start in (0..count).step_by(MAX_ELEMENTS) {
            let length = MAX_ELEMENTS.min(count - start);
            let part = Slice::from(start..start + length);
            let (from, to) = (from.slice_axis(0, part)?, to.slice_axis(0, part)?);
            executor.run(
                &Op::Map(conversion(length)?),
                &[from.binding(), to.binding()],
                &[Scalar::long(1); 2],
                None,
            )?;
        }
        Ok(output)
    }
}

/// The shape to which NumPy would broadcast some inputs.
pub(crate) fn common_shape<T: Value>(inputs: &Named<'_, T>) -> Result<PerAxis<usize>> {
    inputs.iter().try_fold(PerAxis::new(), |shape, (name, input)| {
        let source = input.as_source();
        view::common_shape(&shape, source.shape()).ok_or_else(|| {
            Error::Shape(format!("{name} has shape {:?}, but the inputs before it need {shape:?}", source.shape()))
        })
    })
}

fn broadcast(name: &str, view: &View, shape: &[usize]) -> Result<View> {
    let refusal = || format!("{name} has shape {:?}, which cannot be broadcast to the output's {shape:?}", view.shape);
    view.broadcast(shape).ok_or_else(|| Error::Shape(refusal()))
}
