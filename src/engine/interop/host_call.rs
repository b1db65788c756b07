//! A GEMM of host arrays, for a caller that has a BLAS of its own to run it with if it stays on the host.

use std::fmt::Display;

use ndarray::{ArrayView3, ArrayViewMut3};

use crate::engine::api::gemm_call::GemmCall;
use crate::engine::dispatch::placement::{Decision, report_host};
use crate::engine::memory::{Input, Output};
use crate::os::fork::Lazy;
use crate::os::logging;
use crate::store::costs::Costs;
use crate::{Element, OptimizedKernelEngine, Result};

/// C = alpha · A · B + beta · C, on an engine.
pub struct HostCall<'a, T: Element> {
    engine: &'a OptimizedKernelEngine,
    call: GemmCall<'a, T>,
    inputs: [ArrayView3<'a, T>; 2],
    is_column_major: bool,
}

impl<'a, T: Element> HostCall<'a, T> {
    /// `scalars` are alpha and beta.
    pub fn new(
        engine: &'a OptimizedKernelEngine,
        scalars: [T; 2],
        inputs: [ArrayView3<'a, T>; 2],
        conjugates: [bool; 2],
        is_column_major: bool,
    ) -> Result<Self> {
        let mut call = GemmCall::new(Input::Host(inputs[0]), Input::Host(inputs[1]), engine.precision)?;
        (call.params.scalars, call.params.math.conjugates) = (scalars.map(T::to_accumulator), conjugates);
        Ok(Self { engine, call, inputs, is_column_major })
    }

    /// Where the GEMM should run, or `None` if a device was named. `host_scale` multiplies the host's estimated time.
    pub fn decision(&self, host_scale: f64) -> Option<Decision> {
        self.engine.decision(&self.call, self.is_column_major, host_scale)
    }

    /// The decision for a typical GPU, which needs no OpenCL. It is `None` once OpenCL has started.
    pub fn preliminary_decision(&self, host_scale: f64) -> Option<Decision> {
        static COSTS: Lazy<Costs> = Lazy::new(Costs::cautious);
        (self.engine.may_use_host() && self.engine.started.get().is_none())
            .then(|| Decision::for_typical_gpu(&self.call.host_problem(self.is_column_major), &COSTS, host_scale))
    }

    /// Runs the GEMM on the device. If that fails and beta is not 0, C is intact.
    pub fn on_device(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.call.on_device(self.engine.executor()?, Output::Host(c))
    }

    /// Runs the GEMM on this crate's host backend.
    pub fn on_host(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.call.on_host(self.inputs, c)
    }

    /// Logs at the level `info` that the GEMM runs on the host, with which library, and why.
    pub fn report_host(&self, kernel: impl Display, reason: impl Display) {
        if logging::wants_info() {
            report_host(&self.call.host_problem(self.is_column_major).op, kernel, reason);
        }
    }
}
