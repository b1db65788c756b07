//! A GEMM of host arrays whose caller has a BLAS of its own, and so runs it on the host itself.

use std::fmt::Display;
use std::sync::LazyLock;

use ndarray::{ArrayView3, ArrayViewMut3};

use crate::engine::api::gemm_call::GemmCall;
use crate::engine::dispatch::placement::{Verdict, report_host};
use crate::engine::memory::matrix::{Input, Output};
use crate::os::logging;
use crate::store::costs::Costs;
use crate::{Element, OptimizedKernelEngine, Result};

/// C = alpha · A · B + beta · C, on an engine.
pub struct HostCall<'a, T: Element> {
    engine: &'a OptimizedKernelEngine,
    call: GemmCall<'a, T>,
    inputs: [ArrayView3<'a, T>; 2],
    /// Whether C is stored by columns.
    is_column_major: bool,
}

impl<'a, T: Element> HostCall<'a, T> {
    /// `factors` are alpha and beta.
    pub fn new(
        engine: &'a OptimizedKernelEngine,
        factors: [T; 2],
        inputs: [ArrayView3<'a, T>; 2],
        conjugates: [bool; 2],
        is_column_major: bool,
    ) -> Result<Self> {
        let mut call = GemmCall::new(Input::Host(inputs[0]), Input::Host(inputs[1]), engine.precision)?;
        (call.formula.scalars, call.formula.math.conjugates) = (factors.map(T::to_accumulator), conjugates);
        Ok(Self { engine, call, inputs, is_column_major })
    }

    /// Where it should run, or `None` if a device was named. `host_scale` multiplies the host's estimated time.
    pub fn verdict(&self, host_scale: f64) -> Option<Verdict> {
        self.engine.verdict(&self.call, self.is_column_major, host_scale)
    }

    /// The verdict for a typical card, which needs no OpenCL. It is `None` once OpenCL has started.
    pub fn preliminary_verdict(&self, host_scale: f64) -> Option<Verdict> {
        static COSTS: LazyLock<Costs> = LazyLock::new(Costs::cautious);
        (self.engine.may_use_host() && self.engine.started.get().is_none())
            .then(|| Verdict::of_any_card(&self.call.host_problem(self.is_column_major), &COSTS, host_scale))
    }

    /// Runs it on the device. If that fails, and beta is not 0, C is as it was.
    pub fn on_device(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.call.on_device(self.engine.executor()?, Output::Host(c))
    }

    /// Runs it on the host backend.
    pub fn on_host(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.call.on_host(self.inputs, c)
    }

    /// Says at the level `info` that it runs on the host, with which GEMM, and why.
    pub fn report_host(&self, kernel: impl Display, reason: impl Display) {
        if logging::wants_info() {
            report_host(&self.call.host_problem(self.is_column_major).op, kernel, reason);
        }
    }
}
