//! Runs products whose store finishes its results.

use super::launcher::{OpenCl, no_terms};
use crate::engine::api::epilogue::{Finish, broadcast};
use crate::engine::api::gemm::{Formula, Product};
use crate::engine::memory::operand::Source;
use crate::engine::memory::resident::Resident;
use crate::error::{Error, Result};
use crate::ops::epilogue::{Fusion, SIDES, Spread};
use crate::ops::gemm::{Gemm, pose};
use crate::runtime::{Binding, Scalar};
use crate::types::{Element, Plain, ProductOf};

impl OpenCl {
    /// The inputs and C have been checked.
    pub(crate) fn enqueue_fused<T: Element, U: ProductOf<T>>(
        &self,
        product: &Product<'_, T>,
        finish: &Finish,
        c: &Resident<U>,
    ) -> Result<()> {
        let mut sides = [None, None];
        for ((name, given), side) in SIDES.into_iter().zip(finish.sides::<T>()?).zip(&mut sides) {
            let Some(given) = given else { continue };
            let whole = broadcast(name, &self.input(name, Source::Device(given.clone()))?, &product.shape)?.resident;
            *side = Some(if whole.may_overlap(c) { whole.copy(name)? } else { whole });
        }
        let sides = sides.each_ref().map(|side| side.as_ref().map(Resident::binding));
        if product.has_no_terms() {
            let formula = Formula { scalars: [T::Sum::ZERO, product.formula.scalars[1]], ..product.formula };
            return self.launch_fused(formula, finish, no_terms(c.binding()), sides);
        }
        let [a, b] = &product.inputs;
        let (a, b) = (a.stage("A", c)?, b.stage("B", c)?);
        self.launch_fused(product.formula, finish, [a.binding(), b.binding(), c.binding()], sides)
    }

    fn launch_fused<S: Element>(
        &self,
        formula: Formula<S>,
        finish: &Finish,
        [a, b, c]: [Binding<'_>; 3],
        sides: [Option<Binding<'_>>; 2],
    ) -> Result<()> {
        // A side that is absent asks nothing of the product that C does not.
        let mut layouts = [a, b, c, sides[0].unwrap_or(c), sides[1].unwrap_or(c)].map(|operand| operand.layout);
        let (gemm, swapped) = pose(&mut layouts, formula.math);
        let (a, b) = if swapped { (b, a) } else { (a, b) };
        let mut all = [Some(a), Some(b), Some(c), sides[0], sides[1]];
        all.iter_mut().zip(layouts).for_each(|(operand, layout)| *operand = operand.map(|it| Binding { layout, ..it }));
        let [a, b, c, bias, residual] = all;

        let gemm = [bias, residual].iter().flatten().map(|side| &side.layout).fold(gemm, Gemm::beside);
        let spreads = [bias, residual].map(|side| side.map(|side| Spread::of(&side.layout)));
        let op = gemm.fused(Fusion::new(spreads, finish.expression.clone())).map_err(Error::Shape)?;
        if layouts[2].is_empty() {
            return Ok(());
        }
        let operands: Vec<Binding<'_>> = [a, b, bias, residual, c].into_iter().flatten().collect();
        self.run(&op, &operands, &formula.scalars.map(Scalar::new), None)
    }
}
