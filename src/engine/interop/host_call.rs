//! A call on host arrays, for a caller that has a BLAS of its own to run it with if it stays on the host.

use std::fmt::Display;

use ndarray::{ArrayView3, ArrayViewMut3, Axis};

use super::HostLevel3;
use crate::engine::api::gemm_call::GemmCall;
use crate::engine::dispatch::placement::{Decision, HostProblem, report_host};
use crate::engine::memory::{Input, Output};
use crate::os::fork::Lazy;
use crate::os::logging;
use crate::runtime::host::{self, level3::Wide};
use crate::store::costs::Costs;
use crate::{Element, OptimizedKernelEngine, Result};

/// A call on an engine, whose result is yet to be given.
pub struct HostCall<'a, T: Element> {
    engine: &'a OptimizedKernelEngine,
    work: Work<'a, T>,
}

enum Work<'a, T: Element> {
    Gemm { call: GemmCall<'a, T>, inputs: [ArrayView3<'a, T>; 2], is_column_major: bool },
    Level3(HostLevel3<'a, T>),
}

impl<'a, T: Element> HostCall<'a, T> {
    /// C = alpha · A · B + beta · C. `scalars` are alpha and beta.
    pub fn gemm(
        engine: &'a OptimizedKernelEngine,
        scalars: [T; 2],
        inputs: [ArrayView3<'a, T>; 2],
        conjugates: [bool; 2],
        is_column_major: bool,
    ) -> Result<Self> {
        let mut call = GemmCall::new(Input::Host(inputs[0]), Input::Host(inputs[1]), engine.precision)?;
        (call.params.scalars, call.params.math.conjugates) = (scalars.map(T::to_accumulator), conjugates);
        Ok(Self { engine, work: Work::Gemm { call, inputs, is_column_major } })
    }

    /// Another level 3 routine. Its result is a batch of one.
    pub fn level3(engine: &'a OptimizedKernelEngine, call: HostLevel3<'a, T>) -> Self {
        Self { engine, work: Work::Level3(call) }
    }

    /// Where the call should run, or `None` if a device was named. `host_scale` multiplies the host's estimated time.
    pub fn decision(&self, host_scale: f64) -> Option<Decision> {
        match &self.work {
            Work::Gemm { call, is_column_major, .. } => self.engine.decision(call, *is_column_major, host_scale),
            _ if !self.engine.may_use_host() => None,
            Work::Level3(it) if it.call.ignores_inputs(it.scalars[0]) => Some(Decision::Empty),
            Work::Level3(_) => Some(self.engine.place(&self.problem(), host_scale)),
        }
    }

    /// The decision for a typical GPU, which needs no OpenCL. It is `None` once OpenCL has started.
    pub fn preliminary_decision(&self, host_scale: f64) -> Option<Decision> {
        static COSTS: Lazy<Costs> = Lazy::new(Costs::cautious);
        (self.engine.may_use_host() && self.engine.started.get().is_none())
            .then(|| Decision::for_typical_gpu(&self.problem(), &COSTS, host_scale))
    }

    /// Runs the call on the device. If that fails and the call reads C, C is intact.
    pub fn on_device(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        let executor = self.engine.executor()?;
        match &self.work {
            Work::Gemm { call, .. } => call.on_device(executor, Output::Host(c)),
            Work::Level3(call) => call.on_device(executor, self.engine.precision, c.remove_axis(Axis(0))),
        }
    }

    /// Runs the call on this crate's host backend.
    pub fn on_host(&self, c: ArrayViewMut3<'_, T>) -> Result<()>
    where
        T: Wide,
    {
        match &self.work {
            Work::Gemm { call, inputs, .. } => call.on_host(*inputs, c),
            Work::Level3(it) => host::level3::run(&it.call, it.scalars, it.inputs, c.remove_axis(Axis(0))),
        }
    }

    /// Logs at the level `info` that the call runs on the host, with which library, and why.
    pub fn report_host(&self, kernel: impl Display, reason: impl Display) {
        match &self.work {
            _ if !logging::wants_info() => {}
            Work::Gemm { .. } => report_host(&self.problem().op, kernel, reason),
            Work::Level3(it) => report_host(&format!("{} dtype={}", it.call, T::DTYPE), kernel, reason),
        }
    }

    fn problem(&self) -> HostProblem {
        match &self.work {
            Work::Gemm { call, is_column_major, .. } => call.host_problem(*is_column_major),
            Work::Level3(call) => call.problem(self.engine.precision),
        }
    }
}
