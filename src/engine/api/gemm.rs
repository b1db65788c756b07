//! A call's inputs, once their shapes are known to agree.

use ndarray::{ArrayView3, ArrayViewMut3};

use super::epilogue::Finish;
use crate::engine::dispatch::placement::{HostProblem, SMALL};
use crate::engine::memory::matrix::Input;
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::gemm::{Math, pose};
use crate::runtime::host;
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Layout, Plain, Precision, ProductOf};

/// What a call does with its operands, whose products are summed in `S`.
#[derive(Clone, Copy)]
pub struct Formula<S> {
    /// alpha and beta.
    pub scalars: [S; 2],
    pub math: Math,
}

/// alpha · A · B + beta · C, for a C that is yet to be given.
#[derive(Clone, Copy)]
pub struct Product<'a, T: Element> {
    pub inputs: [Input<'a, T>; 2],
    pub formula: Formula<T::Sum>,
    /// What the store makes of the results, if anything.
    pub finish: Option<&'a Finish>,
    /// The items, rows and columns of C.
    pub shape: [usize; 3],
}

impl<'a, T: Element> Product<'a, T> {
    /// A · B. An input of one item serves every item of the other.
    #[inline]
    pub fn new(a: Input<'a, T>, b: Input<'a, T>, precision: Precision) -> Result<Self> {
        let ([a_items, m, k], [b_items, b_rows, n]) = (a.shape(), b.shape());
        if k != b_rows {
            return Err(Error::InnerMismatch { a: (m, k), b: (b_rows, n) });
        }
        if a_items != b_items && a_items != 1 && b_items != 1 {
            return Err(Error::BatchMismatch { operands: ("A", "B"), items: (a_items, b_items) });
        }
        let math = Math { dtype: T::DTYPE, precision, ..Math::default() };
        let shape = [if a_items == 1 { b_items } else { a_items }, m, n];
        let formula = Formula { scalars: [T::Sum::ONE, T::Sum::ZERO], math };
        Ok(Self { inputs: [a, b], formula, finish: None, shape })
    }

    #[inline]
    pub fn check_output(&self, [items, rows, columns]: [usize; 3]) -> Result<()> {
        let [own_items, m, n] = self.shape;
        if (rows, columns) != (m, n) {
            return Err(Error::OutputMismatch { c: (rows, columns), product: (m, n) });
        }
        if items != own_items {
            return Err(Error::BatchMismatch { operands: ("C", "the product"), items: (items, own_items) });
        }
        Ok(())
    }

    /// The inputs, if both are on the host, and the host could multiply them.
    #[inline]
    pub fn host_inputs(&self) -> Option<[ArrayView3<'a, T>; 2]> {
        match self.inputs {
            [Input::Host(a), Input::Host(b)] if self.finish.is_none() => Some([a, b]),
            _ => None,
        }
    }

    /// Multiplies on the host, with `inputs` in place of its own.
    #[inline]
    pub fn on_host<U: ProductOf<T>>(&self, inputs: [ArrayView3<'_, T>; 2], c: ArrayViewMut3<'_, U>) -> Result<()> {
        host::multiply(self.formula.scalars, inputs, self.formula.math.conjugates, c)
    }

    /// Whether the inputs play no part in the result.
    #[inline]
    pub fn has_no_terms(&self) -> bool {
        self.formula.scalars[0] == T::Sum::ZERO || self.inputs[0].shape()[2] == 0 || self.shape.contains(&0)
    }

    /// The layout of a C that the engine makes.
    pub fn dense_output(&self) -> Layout {
        Layout::dense(self.shape[0], [self.shape[1], self.shape[2]], false)
    }

    /// The problem that it poses with such a C.
    pub fn op(&self) -> Op {
        self.host_problem(false).op
    }

    /// The problem that it poses with a C on the host, and what has to be copied for it.
    pub fn host_problem(&self, is_column_major: bool) -> HostProblem {
        let ([items, m, n], math) = (self.shape, self.formula.math);
        let mut layouts =
            [self.inputs[0].layout(), self.inputs[1].layout(), Layout::dense(items, [m, n], is_column_major)];
        // A C that is read travels both ways, and is then copied once more on the host.
        let copies = [1, 1, if self.formula.scalars[1] == T::Sum::ZERO { 1 } else { 3 }];
        let sizes = [math.dtype, math.dtype, math.output()].map(|dtype| dtype.size() as u128);
        let bytes = (0..3).map(|at| layouts[at].elements().saturating_mul(copies[at] * sizes[at]));
        HostProblem { bytes: bytes.fold(0, u128::saturating_add), op: Op::Gemm(pose(&mut layouts, math).0) }
    }

    /// Whether it is too small for any device to gain on it.
    #[inline]
    pub fn is_small(&self) -> bool {
        let [items, m, n] = self.shape;
        crate::types::view::elements(&[items, m, n, self.inputs[0].shape()[2]]) <= SMALL
    }
}
