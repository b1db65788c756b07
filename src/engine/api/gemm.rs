//! The GEMM calls, and their choice between the host and the device.

use ndarray::{Array, ArrayViewMut3};

use super::gemm_call::{GemmCall, check_output};
use crate::engine::dispatch::placement::{Decision, HostProblem, report_host};
use crate::engine::memory::{DeviceTensor, Matrix, MatrixMut, Output, Rank, staged_layout};
use crate::engine::{Backend, Choice, GemmOptions, OptimizedKernelEngine, OutputType};
use crate::error::Result;
use crate::os::float_mode;
use crate::os::logging::{self, warn_once};
use crate::runtime::host;
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Plain, ProductOf};

impl OptimizedKernelEngine {
    /// Returns A · B on the host. Each input may be an array, a view with any strides, or a [`DeviceTensor`]. One may
    /// be a [`QuantizedTensor`](crate::QuantizedTensor).
    pub fn gemm<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<Array<T, D>> {
        let call = GemmCall::of(a, b, self.precision)?;
        if !self.may_run_on_host(&call) {
            return call.start(self.executor()?)?.to_array().map(D::from_batch);
        }
        let mut c = host::zeros::<T>(call.shape)?;
        self.multiply_into_host(&call, c.view_mut())?;
        Ok(D::from_batch(c))
    }

    /// Enqueues A · B, and leaves the result on the device for later calls.
    pub fn gemm_resident<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<DeviceTensor<T, D>> {
        let executor = self.executor()?;
        GemmCall::of(a, b, self.precision)?.start(executor).map(DeviceTensor::new)
    }

    /// Sets C to alpha · A · B + beta · C. If C is a [`DeviceTensor`], this returns without waiting for the result.
    ///
    /// As in BLAS, C is not read when beta is 0, and A and B are not read when alpha is 0. C may share memory with an
    /// input, which is then copied first.
    pub fn gemm_into<T: Element, D: Rank>(
        &self,
        alpha: T,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        beta: T,
        c: &mut (impl MatrixMut<T, D> + ?Sized),
    ) -> Result<()> {
        self.gemm_with(alpha, a, b, beta, c, &GemmOptions::new())
    }

    /// [`gemm_into`](Self::gemm_into), with options such as a bias, an activation, conjugation, or a C of `f32` for
    /// 16-bit inputs.
    pub fn gemm_with<T: Element, O: OutputType<T>, D: Rank>(
        &self,
        alpha: O::Element,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        beta: O::Element,
        c: &mut (impl MatrixMut<O::Element, D> + ?Sized),
        options: &GemmOptions<O>,
    ) -> Result<()> {
        self.multiply([alpha.to_accumulator(), beta.to_accumulator()], a, b, c, options)
    }

    /// Says where [`gemm`](Self::gemm) runs these inputs, with which kernel, and why. A device's kernel is built if it
    /// is not in the cache.
    pub fn explain<T: Element, D: Rank>(
        &self,
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
    ) -> Result<Choice> {
        let call = GemmCall::of(a, b, self.precision)?;
        if self.may_run_on_host(&call) {
            return Ok(self.explain_host_problem(&call.host_problem(false)));
        }
        let executor = self.executor()?;
        call.check_inputs(executor)?;
        executor.memory.check_fits::<T>("C", &call.dense_output())?;
        self.explain_op(&call.host_problem(false).op)
    }

    /// [`gemm_with`](Self::gemm_with), with alpha and beta in the type of the accumulator.
    #[inline]
    pub(crate) fn multiply<T: Element, O: OutputType<T>, D: Rank>(
        &self,
        scalars: [T::Accumulator; 2],
        a: &(impl Matrix<T, D> + ?Sized),
        b: &(impl Matrix<T, D> + ?Sized),
        c: &mut (impl MatrixMut<O::Element, D> + ?Sized),
        options: &GemmOptions<O>,
    ) -> Result<()> {
        let mut call = GemmCall::of(a, b, options.precision.unwrap_or(self.precision))?;
        let math = &mut call.params.math;
        (math.conjugates, math.types.c) = (options.conjugates, O::Element::DTYPE);
        call.params.scalars = scalars;
        call.epilogue = Some(&options.epilogue).filter(|epilogue| !epilogue.is_empty());
        check_output(c.as_input().shape(), call.shape)?;
        match c.as_output() {
            Output::Host(c) => self.multiply_into_host(&call, c),
            resident => call.on_device(self.executor()?, resident),
        }
    }

    /// Runs a GEMM whose C is a host array. If the device fails and was not named, the host computes it instead.
    #[inline]
    fn multiply_into_host<T: Element, U: ProductOf<T>>(
        &self,
        call: &GemmCall<'_, T>,
        mut c: ArrayViewMut3<'_, U>,
    ) -> Result<()> {
        let is_column_major = !staged_layout(&c).is_row_major();
        let Some((inputs, mut decision)) = call.host_inputs().zip(self.decision(call, is_column_major, 1.0)) else {
            return call.on_device(self.executor()?, Output::Host(c));
        };
        if decision.backend() == Backend::OpenCl {
            let result = self.executor().and_then(|executor| call.on_device(executor, Output::Host(c.view_mut())));
            let Err(error) = result else { return Ok(()) };
            warn_once("fallback", format!("a call will run on the host's processor, because {error}"));
            decision = Decision::Refused(error);
        }
        if logging::wants_info() {
            float_mode::with_default(|| report_host(&call.host_problem(is_column_major).op, host::NAME, &decision));
        }
        call.on_host(inputs, c)
    }

    /// Whether both inputs are on the host, and no device or kernel is named.
    #[inline]
    fn may_run_on_host<T: Element>(&self, call: &GemmCall<'_, T>) -> bool {
        self.may_use_host() && call.host_inputs().is_some()
    }

    /// Where a call with a C on the host runs, or `None` if the device is the only choice.
    #[inline]
    pub(in crate::engine) fn decision<T: Element>(
        &self,
        call: &GemmCall<'_, T>,
        is_column_major: bool,
        host_scale: f64,
    ) -> Option<Decision> {
        if !self.may_run_on_host(call) {
            return None;
        }
        if call.ignores_inputs() {
            return Some(Decision::Empty);
        }
        if call.is_small() {
            return Some(Decision::Small);
        }
        Some(self.place(&call.host_problem(is_column_major), host_scale))
    }

    /// The cost model's decision, for which OpenCL is started.
    pub(in crate::engine) fn place(&self, problem: &HostProblem, host_scale: f64) -> Decision {
        float_mode::with_default(|| match self.started() {
            Ok(started) => started.placement.decide(problem, host_scale),
            Err(cause) => Decision::Refused(cause),
        })
    }

    /// What runs a problem on host arrays, with both estimates.
    pub(crate) fn explain_host_problem(&self, problem: &HostProblem) -> Choice {
        let on_host = |decision: &Decision| Choice::host(problem.op.clone(), decision);
        float_mode::with_default(|| match self.started().map(|started| started.placement.explain(problem)) {
            Ok(decision) if decision.backend() == Backend::Host => on_host(&decision),
            decision => decision
                .and_then(|decision| Ok(self.explain_op(&problem.op)?.because(&decision)))
                .unwrap_or_else(|error| on_host(&Decision::Refused(error))),
        })
    }
}
