//! A GEMM of host arrays whose caller has a BLAS of its own, and so runs it on the host itself.

use std::fmt::Display;

use ndarray::{ArrayView3, ArrayViewMut3};

use crate::engine::{Input, Output, Product, Verdict, report_host};
use crate::os::logging;
use crate::{Element, OptimizedKernelEngine, Result};

/// C = alpha · A · B + beta · C, on an engine.
pub struct HostCall<'a, T: Element> {
    engine: &'a OptimizedKernelEngine,
    product: Product<'a, T>,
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
        let mut product = Product::new(Input::Host(inputs[0]), Input::Host(inputs[1]), engine.precision())?;
        (product.formula.scalars, product.formula.math.conjugates) = (factors.map(T::to_sum), conjugates);
        Ok(Self { engine, product, inputs, is_column_major })
    }

    /// Where it should run, or `None` if a device was named. `host_scale` multiplies the host's estimated time.
    pub fn verdict(&self, host_scale: f64) -> Option<Verdict> {
        self.engine.verdict(&self.product, self.is_column_major, host_scale)
    }

    /// The verdict for a typical card, which needs no OpenCL. It is `None` once OpenCL has started.
    pub fn preliminary_verdict(&self, host_scale: f64) -> Option<Verdict> {
        self.engine.verdict_before_start(&self.product, self.is_column_major, host_scale)
    }

    /// Runs it on the device. If that fails, and beta is not 0, C is as it was.
    pub fn on_device(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.engine.multiply_on_device(&self.product, Output::Host(c))
    }

    /// Runs it on the host backend.
    pub fn on_host(&self, c: ArrayViewMut3<'_, T>) -> Result<()> {
        self.product.on_host(self.inputs, c)
    }

    /// Says at the level `info` that it runs on the host, with which GEMM, and why.
    pub fn report_host(&self, kernel: impl Display, reason: impl Display) {
        if logging::wants_info() {
            report_host(&self.product.host_problem(self.is_column_major).op, kernel, reason);
        }
    }
}
