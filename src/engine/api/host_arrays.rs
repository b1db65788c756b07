//! Runs a GEMM of host arrays on the host or on the device, as the module `placement` decides.

use ndarray::ArrayViewMut3;

use super::gemm::Product;
use crate::engine::dispatch::placement::{HostProblem, Verdict, report_host};
use crate::engine::memory::matrix::{Output, staged_layout};
use crate::engine::{Backend, Choice, OptimizedKernelEngine};
use crate::error::Result;
use crate::os::float_mode;
use crate::os::logging::{self, warn_once};
use crate::runtime::host;
use crate::types::{Element, ProductOf};

impl OptimizedKernelEngine {
    /// Unless a device was named, the host answers where the device fails.
    #[inline]
    pub(crate) fn multiply_into_host<T: Element, U: ProductOf<T>>(
        &self,
        product: &Product<'_, T>,
        mut c: ArrayViewMut3<'_, U>,
    ) -> Result<()> {
        let is_column_major = !staged_layout(&c).runs_along_rows();
        let Some((inputs, mut verdict)) = product.host_inputs().zip(self.verdict(product, is_column_major, 1.0)) else {
            return self.multiply_on_device(product, Output::Host(c));
        };
        if verdict.backend() == Backend::OpenCl {
            let Err(error) = self.multiply_on_device(product, Output::Host(c.view_mut())) else { return Ok(()) };
            warn_once("fallback", format!("a call will run on the host's processor, because {error}"));
            verdict = Verdict::Refused(error);
        }
        if logging::wants_info() {
            float_mode::with_default(|| report_host(&product.host_problem(is_column_major).op, host::NAME, &verdict));
        }
        product.on_host(inputs, c)
    }

    /// Whether both inputs are on the host, and no device or kernel is named.
    #[inline]
    pub(crate) fn may_run_on_host<T: Element>(&self, product: &Product<'_, T>) -> bool {
        self.may_use_host() && product.host_inputs().is_some()
    }

    /// Where a call with a C on the host runs, or `None` if the device is the only choice.
    #[inline]
    pub(crate) fn verdict<T: Element>(
        &self,
        product: &Product<'_, T>,
        is_column_major: bool,
        host_scale: f64,
    ) -> Option<Verdict> {
        if !self.may_run_on_host(product) {
            return None;
        }
        if product.has_no_terms() {
            return Some(Verdict::Empty);
        }
        if product.is_small() {
            return Some(Verdict::Small);
        }
        Some(float_mode::with_default(|| match self.started() {
            Ok(started) => started.placement.decide(&product.host_problem(is_column_major), host_scale),
            Err(cause) => Verdict::Refused(cause),
        }))
    }

    /// What a typical card would get, if this engine has yet to start OpenCL and may use the host.
    #[cfg(feature = "bindings")]
    pub(crate) fn verdict_before_start<T: Element>(
        &self,
        product: &Product<'_, T>,
        is_column_major: bool,
        host_scale: f64,
    ) -> Option<Verdict> {
        static COSTS: std::sync::LazyLock<crate::store::costs::Costs> =
            std::sync::LazyLock::new(crate::store::costs::Costs::cautious);
        (self.may_use_host() && self.started.get().is_none())
            .then(|| Verdict::of_any_card(&product.host_problem(is_column_major), &COSTS, host_scale))
    }

    /// What runs a problem on host arrays, with both estimates.
    pub(crate) fn explain_host_problem(&self, problem: &HostProblem) -> Choice {
        let on_host = |verdict: &Verdict| Choice::host(problem.op.clone(), verdict);
        float_mode::with_default(|| match self.started().map(|started| started.placement.explain(problem)) {
            Ok(verdict) if verdict.backend() == Backend::Host => on_host(&verdict),
            verdict => verdict
                .and_then(|verdict| Ok(self.explain_op(&problem.op)?.because(&verdict)))
                .unwrap_or_else(|error| on_host(&Verdict::Refused(error))),
        })
    }
}
