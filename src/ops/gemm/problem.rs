//! A product as the tuner sees it.

use super::families::{bind, interleaved};
use super::{Access, Borrower, FAMILIES, Gemm};
use crate::ops::problem::{Borrow, Problem, check_work_items};
use crate::ops::{Op, Operand, SelfTest};
use crate::types::{Config, Description, Dtype, Family, Plan, Precision};

impl Problem for Gemm {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.dtype, self.math.output()]
    }

    fn flops(&self) -> f64 {
        let per_term = if self.math.dtype.is_complex() { 8.0 } else { 2.0 };
        per_term * self.m as f64 * self.n as f64 * self.k as f64 * self.batch as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let (dtype, output) = (self.math.dtype, self.math.output());
        let input = |x: usize, Access { along_k, alignment }: Access| match along_k {
            true => self.rows([x, self.k], alignment, dtype),
            false => self.rows([self.k, x], alignment, dtype).t(),
        };
        vec![
            Operand { name: "A", dtype, layout: input(self.m, self.a) },
            Operand { name: "B", dtype, layout: input(self.n, self.b).t() },
            Operand { name: "C", dtype: output, layout: self.rows([self.m, self.n], self.c_alignment, output) },
        ]
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.check_sizes()?;
        let (methods, seen) = self.hand_to(config)?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), batch: 1, ..*self }.plan(config, device)?;
            return Ok(Plan { launches: Vec::new(), ..smallest });
        }
        check_work_items(bind((methods.plan)(&seen, config, device)?, config))
    }

    fn miniature(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        self.miniature(config, device).map(|(small, plan)| (Op::Gemm(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        interleaved(self.baseline_defaults(device), self.rival_defaults(device), |config| self.time(config, device))
    }

    fn borrower<'a>(&'a self, device: &'a Description) -> Borrow<'a> {
        let borrower = Borrower::new(self, device);
        Box::new(move |other, winner| match other {
            Op::Gemm(other) => borrower.borrow(other, winner),
            Op::Fused(other) => borrower.borrow(other.product(), winner),
            _ => None,
        })
    }

    fn rounded(&self) -> Op {
        Op::Gemm(self.with_rounded_sizes())
    }

    fn precision(&self) -> Precision {
        self.math.precision
    }

    fn product_sizes(&self) -> Option<[usize; 4]> {
        Some([self.m, self.n, self.k, self.batch])
    }

    fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        let (methods, seen) = self.hand_to(config).ok()?;
        (methods.self_test)(&seen, config, device)
    }

    fn excerpt(&self) -> Option<Op> {
        self.excerpt().map(Op::Gemm)
    }
}
