//! Reductions over any axes.

use ndarray::{IxDyn, arr0};

use crate::engine::memory::OnDevice;
use crate::engine::{DeviceTensor, OptimizedKernelEngine, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::reduce::{Reduce, Reduction};
use crate::types::view::PerAxis;
use crate::types::{Plain, Value, view};

impl OptimizedKernelEngine {
    /// Enqueues a reduction of `input` over some axes, and leaves the result on the device. The same call gives the
    /// same bits every time.
    ///
    /// ```
    /// use gemm_tune::{Axes, OptimizedKernelEngine, Reduction, ndarray::array};
    ///
    /// let engine = OptimizedKernelEngine::new()?;
    /// let x = array![[1, 5], [7, 2]];
    /// assert_eq!(engine.reduce(Reduction::Max, &x, -1)?.to_array()?, array![5, 7].into_dyn());
    /// assert_eq!(engine.reduce(Reduction::Sum, &x, Axes::ALL.keep_dims(true))?.to_array()?, array![[15]].into_dyn());
    /// # Ok::<(), gemm_tune::Error>(())
    /// ```
    pub fn reduce<T: Value>(
        &self,
        reduction: Reduction,
        input: &(impl Tensor<T> + ?Sized),
        axes: impl Into<Axes>,
    ) -> Result<DeviceTensor<T, IxDyn>> {
        let axes = axes.into();
        let shape = axes.reduce(input.as_source().shape())?;
        let mut output = OnDevice::allocate(&self.executor()?.memory, "the result", &shape)?;
        self.reduce_into(reduction, input, axes, &mut output).map(|()| output)
    }

    /// [`reduce`](Self::reduce) into an array or a tensor of the result's shape, which may share memory with the input.
    /// If it is a [`DeviceTensor`], this returns without waiting for the result.
    pub fn reduce_into<T: Value>(
        &self,
        reduction: Reduction,
        input: &(impl Tensor<T> + ?Sized),
        axes: impl Into<Axes>,
        output: &mut (impl TensorMut<T> + ?Sized),
    ) -> Result<()> {
        let (executor, axes, dtype) = (self.executor()?, axes.into(), T::Plain::DTYPE);
        let invalid = |cause| Error::invalid("reduction", &reduction.to_string(), cause);
        let reduction = reduction.on(dtype).map_err(invalid)?;
        let input = executor.dense_input("the input", input.as_source())?;
        let (marked, shape) = (axes.mark(input.shape())?, axes.reduce(input.shape())?);
        executor.dense_output(("the output", &shape), output.as_target(), &[input.binding()], |output| {
            if input.view.is_empty() {
                let of_none = if reduction == Reduction::Mean { f64::NAN } else { reduction.identity(dtype).0 };
                self.copy_into(&arr0(T::from_plain(Plain::nearest(of_none.into()))), &mut output.clone())
            } else if view::elements(input.shape()) == view::elements(&shape) {
                executor.copy(&input.reshape(&shape[..])?, output)
            } else {
                let op = Op::Reduce(Reduce::new(reduction, dtype, &marked).map_err(invalid)?);
                executor.run(&op, &[input.binding(), output.binding()], &[], None)
            }
        })
    }
}

/// The axes to reduce over, made from one number or a list. A negative axis counts from the end, as in NumPy, and an
/// empty list reduces nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` is all of them.
    listed: Option<PerAxis<isize>>,
    keeps_dims: bool,
}

impl Axes {
    /// Every axis.
    pub const ALL: Self = Self { listed: None, keeps_dims: false };

    /// Whether the reduced axes stay in the result, with a length of 1. By default they do not.
    #[must_use]
    pub fn keep_dims(self, keep: bool) -> Self {
        Self { keeps_dims: keep, ..self }
    }

    /// The length of each axis of `shape`, and whether it is reduced.
    pub(crate) fn mark(&self, shape: &[usize]) -> Result<PerAxis<(usize, bool)>> {
        let mut marked: PerAxis<_> = shape.iter().map(|&length| (length, self.listed.is_none())).collect();
        for &axis in self.listed.iter().flatten() {
            let index = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
            match index.and_then(|index| marked.get_mut(index)) {
                None => return Err(Error::Shape(format!("a tensor of shape {shape:?} has no axis {axis}"))),
                Some((_, true)) => return Err(Error::Shape(format!("axis {axis} of {shape:?} is named twice"))),
                Some((_, is_reduced)) => *is_reduced = true,
            }
        }
        Ok(marked)
    }

    /// The shape of the result, for an input of `shape`.
    pub(crate) fn reduce(&self, shape: &[usize]) -> Result<PerAxis<usize>> {
        let left = |(length, is_reduced)| if is_reduced { self.keeps_dims.then_some(1) } else { Some(length) };
        Ok(self.mark(shape)?.into_iter().filter_map(left).collect())
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self { listed: Some(axes.into()), keeps_dims: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        axes.to_vec().into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes.to_vec().into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}
