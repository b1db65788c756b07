//! Reductions over any axes.

use ndarray::{IxDyn, arr0};

use crate::engine::memory::operand::OnDevice;
use crate::engine::{Axes, DeviceTensor, OptimizedKernelEngine, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::reduce::{Reduce, Reduction};
use crate::types::{Plain, Value, view};

impl OptimizedKernelEngine {
    /// Starts a reduction of `input` over some axes, and leaves the result on the device. The same call gives the same
    /// bits every time.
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

    /// The same into an array or a tensor of the result's shape, which may share memory with the input. If it is a
    /// [`DeviceTensor`], this returns without waiting for the result.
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
