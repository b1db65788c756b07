//! A product whose store finishes its results: C = expression(alpha · A · B + beta · C, bias, residual).

use std::fmt;

use super::args::{NO_SIDE, operand_args, rebind};
use super::{FAMILIES, Gemm, Math};
use crate::error::{Error, Result};
use crate::ops::epilogue::{Fusion, SIDES, Spread};
use crate::ops::problem::{Borrow, Problem};
use crate::ops::{Op, Operand, SelfTest};
use crate::types::{Config, Description, Dtype, Family, Layout, Plan, Precision};

/// Its operands are A, B, the sides that are given, and C.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fused {
    gemm: Gemm,
    fusion: Fusion,
}

impl Gemm {
    /// The problem of this product with that finish, which may be none.
    pub fn fused(self, fusion: Fusion) -> Result<Op, String> {
        fusion.check(self.math.dtype)?;
        Ok(self.finished_by(fusion.within([self.m, self.n])))
    }

    /// The same for a finish that has been checked, and is to be taken as it is.
    pub(in crate::ops) fn finished_by(self, fusion: Fusion) -> Op {
        let gemm = self.with_sides(fusion.sides());
        if fusion.is_empty() { Op::Gemm(gemm) } else { Op::Fused(Fused { gemm, fusion }) }
    }

    /// The same for a store that also reads `side`, which is indexed as C is.
    pub fn beside(self, side: &Layout) -> Self {
        let alignment = if Spread::of(side).across { side.row_alignment(self.c_alignment) } else { self.c_alignment };
        Self { c_alignment: alignment, ..self }
    }

    /// Reads what follows `gemm`, which may end in a finish.
    pub fn parse_fused(text: &str, math: Math) -> Result<Op> {
        let refuse = |cause: String| Error::invalid("shape", text, cause);
        let (product, fusion) = Fusion::split_off(text, None).map_err(refuse)?;
        Self::parse(&product, math)?.fused(fusion).map_err(refuse)
    }
}

impl Fused {
    /// What it computes before the finish.
    pub fn product(&self) -> &Gemm {
        &self.gemm
    }

    /// The finish.
    pub fn fusion(&self) -> &Fusion {
        &self.fusion
    }

    /// Turns a plan of the product into one of this problem.
    fn bind(&self, mut plan: Plan) -> Plan {
        let ([bias, residual], c) = self.fusion.positions(2);
        let side = |position: Option<usize>| position.map_or(NO_SIDE, operand_args);
        rebind(&mut plan, &[operand_args(0), operand_args(1), operand_args(c), side(bias), side(residual)]);
        self.fusion.define(&mut plan.source);
        plan
    }

    fn side(&self, name: &'static str, spread: Spread) -> Operand {
        let Gemm { m, n, batch, c_alignment, math: Math { dtype, .. }, .. } = self.gemm;
        let shape = spread.shape([m, n]);
        let layout =
            if spread.across { self.gemm.rows(shape, c_alignment, dtype) } else { Layout::dense(batch, shape, false) };
        Operand { name, dtype, layout }
    }
}

impl Problem for Fused {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        self.gemm.dtypes()
    }

    fn flops(&self) -> f64 {
        self.gemm.flops()
    }

    fn operands(&self) -> Vec<Operand> {
        let mut operands = self.gemm.operands();
        let sides =
            SIDES.into_iter().zip(self.fusion.spreads()).filter_map(|(name, side)| Some(self.side(name, side?)));
        operands.splice(2..2, sides);
        operands
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.gemm.plan(config, device).map(|plan| self.bind(plan))
    }

    fn miniature(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        let (gemm, plan) = self.gemm.miniature(config, device)?;
        Ok((Op::Fused(Self { gemm, ..self.clone() }), self.bind(plan)))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        self.gemm.defaults(device)
    }

    fn borrower<'a>(&'a self, device: &'a Description) -> Borrow<'a> {
        self.gemm.borrower(device)
    }

    fn rounded(&self) -> Op {
        Op::Fused(Self { gemm: self.gemm.with_rounded_sizes(), ..self.clone() })
    }

    fn precision(&self) -> Precision {
        self.gemm.precision()
    }

    fn product_sizes(&self) -> Option<[usize; 4]> {
        self.gemm.product_sizes()
    }

    fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        self.gemm.self_test(config, device)
    }

    fn excerpt(&self) -> Option<Op> {
        self.gemm.excerpt().map(|gemm| Op::Fused(Self { gemm, ..self.clone() }))
    }
}

impl fmt::Display for Fused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gemm.fmt(f)?;
        self.fusion.write(f, true)
    }
}
