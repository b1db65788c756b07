//! A product as the tuner sees it.

use super::{Borrower, FAMILIES, Gemm};
use crate::config::{Config, Family};
use crate::device::Description;
use crate::dtype::Dtype;
use crate::element::Precision;
use crate::ops::problem::{Borrow, Problem};
use crate::ops::{Op, Operand, SelfTest};
use crate::plan::Plan;

impl Problem for Gemm {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.dtype, self.math.output()]
    }

    fn flops(&self) -> f64 {
        self.flops()
    }

    fn operands(&self) -> Vec<Operand> {
        self.operands()
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.plan(config, device)
    }

    fn miniature(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        self.miniature(config, device).map(|(small, plan)| (Op::Gemm(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        self.defaults(device)
    }

    fn borrower<'a>(&'a self, device: &'a Description) -> Borrow<'a> {
        let borrower = Borrower::new(self, device);
        Box::new(move |other, winner| match other {
            Op::Gemm(other) => borrower.borrow(other, winner),
            Op::Fused(other) => borrower.borrow(other.product(), winner),
            _ => None,
        })
    }

    fn precision(&self) -> Precision {
        self.math.precision
    }

    fn product_sizes(&self) -> Option<[usize; 4]> {
        Some([self.m, self.n, self.k, self.batch])
    }

    fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        self.self_test(config, device)
    }

    fn excerpt(&self) -> Option<Op> {
        self.excerpt().map(Op::Gemm)
    }
}
