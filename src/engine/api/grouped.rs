//! The grouped GEMM calls.

use ndarray::{Ix2, Ix3};

use super::gemm_call::{GemmCall, check_output};
use crate::engine::memory::{Matrix, MatrixMut, OnDevice, Source};
use crate::engine::{Choice, DeviceTensor, GemmOptions, OptimizedKernelEngine, OutputType, Tensor};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::gemm::Gemm;
use crate::types::{Element, Plain, Precision};

impl OptimizedKernelEngine {
    /// Enqueues a grouped GEMM, as a mixture of experts needs, in one launch. The first `sizes[0]` rows of `a` are
    /// multiplied by entry 0 of `b`, the next `sizes[1]` by entry 1, and so on. A group may be empty, and `b` may be a
    /// [`QuantizedTensor`](crate::QuantizedTensor).
    ///
    /// Sizes on the host must add up to the rows of `a`. Sizes on the device are read only there, so the call does not
    /// wait for them and cannot check them: each is clamped to the rows that are left, and the last group takes the
    /// rest.
    pub fn gemm_grouped<T: Element>(
        &self,
        a: &(impl Matrix<T, Ix2> + ?Sized),
        b: &(impl Matrix<T, Ix3> + ?Sized),
        sizes: &(impl Tensor<i32> + ?Sized),
    ) -> Result<DeviceTensor<T>> {
        let call = grouped_call(a, b, self.precision)?;
        let sizes = self.group_sizes(&call, sizes)?;
        GemmCall { group_sizes: Some(&sizes), ..call }.start(self.executor()?).map(DeviceTensor::new)
    }

    /// Sets C to [`gemm_grouped`](Self::gemm_grouped), with options such as an activation. A bias or a residual is
    /// broadcast to (groups, m, n), so one of the shape (groups, 1, n) has a row for each group.
    pub fn gemm_grouped_into<T: Element, O: OutputType<T>>(
        &self,
        a: &(impl Matrix<T, Ix2> + ?Sized),
        b: &(impl Matrix<T, Ix3> + ?Sized),
        sizes: &(impl Tensor<i32> + ?Sized),
        c: &mut (impl MatrixMut<O::Element, Ix2> + ?Sized),
        options: &GemmOptions<O>,
    ) -> Result<()> {
        let mut call = grouped_call(a, b, options.precision.unwrap_or(self.precision))?;
        check_output(c.as_input().shape(), call.shape)?;
        let sizes = self.group_sizes(&call, sizes)?;
        (call.params.math.types.c, call.group_sizes) = (O::Element::DTYPE, Some(&sizes));
        call.epilogue = Some(&options.epilogue);
        call.on_device(self.executor()?, c.as_output())
    }

    /// Says which kernel [`gemm_grouped`](Self::gemm_grouped) runs for these inputs, and why.
    pub fn explain_grouped<T: Element>(
        &self,
        a: &(impl Matrix<T, Ix2> + ?Sized),
        b: &(impl Matrix<T, Ix3> + ?Sized),
    ) -> Result<Choice> {
        let call = grouped_call(a, b, self.precision)?;
        call.check_inputs(self.executor()?)?;
        let ([a, b], groups) = (call.inputs.map(|input| input.layout()), call.inputs[1].shape()[0]);
        let gemm = Gemm::of([a, b, call.dense_output()], call.params.math).grouped(groups);
        self.explain_op(&Op::Gemm(gemm.map_err(Error::Shape)?))
    }

    /// Puts the sizes on the device, once they are checked as far as the host can.
    fn group_sizes<T: Element>(
        &self,
        call: &GemmCall<T>,
        sizes: &(impl Tensor<i32> + ?Sized),
    ) -> Result<OnDevice<i32>> {
        let (sizes, groups, rows) = (sizes.as_source(), call.inputs[1].shape()[0], call.shape[1]);
        if sizes.shape() != [groups] {
            return Err(Error::Shape(format!("the sizes have shape {:?}, but B has {groups} groups", sizes.shape())));
        }
        if let Source::Host(sizes) = &sizes {
            if let Some(size) = sizes.iter().find(|size| **size < 0) {
                return Err(Error::Shape(format!("a group cannot have {size} rows")));
            }
            let total: u64 = sizes.iter().map(|&size| size as u64).sum();
            if total != rows as u64 {
                return Err(Error::Shape(format!("the groups have {total} rows in all, but A has {rows}")));
            }
        }
        self.executor()?.dense_input("the sizes", sizes)
    }
}

/// The call with its one C, and no sizes yet.
fn grouped_call<'a, T: Element>(
    a: &'a (impl Matrix<T, Ix2> + ?Sized),
    b: &'a (impl Matrix<T, Ix3> + ?Sized),
    precision: Precision,
) -> Result<GemmCall<'a, T>> {
    let mut call = GemmCall::new(a.as_input(), b.as_input(), precision)?;
    call.shape[0] = 1;
    Ok(call)
}
