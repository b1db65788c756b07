//! The other level 3 routines on the host. Each triangle is halved until it is small, and the rest is GEMM.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, LinalgScalar, s};

use super::{multiply, zeros};
use crate::error::Result;
use crate::ops::level3::{Form, Level3, Term, Triangle};
use crate::os::float_mode;
use crate::types::Element;

/// The order up to which a rank update computes both triangles, and a triangular matrix is applied with plain loops.
const SMALL_UPDATE: usize = 64;
const SMALL_TRIANGLE: usize = 16;

/// A type that is its own accumulator.
pub trait Wide: Element<Accumulator = Self> + LinalgScalar {}

impl<T: Element<Accumulator = T> + LinalgScalar> Wide for T {}

/// Runs a call. The operands have the shapes that it gives them, unless it ignores its inputs.
pub fn run<T: Wide>(
    call: &Level3,
    [alpha, beta]: [T; 2],
    inputs: [ArrayView2<'_, T>; 2],
    c: ArrayViewMut2<'_, T>,
) -> Result<()> {
    if call.changes_nothing([alpha, beta]) {
        return Ok(());
    }
    let (form, transposes) = call.canonicalize(alpha);
    let [a, b] = [0, 1].map(|at| if transposes[at] { inputs[at].reversed_axes() } else { inputs[at] });
    let mut c = if transposes[2] { c.reversed_axes() } else { c };
    float_mode::with_default(|| match form {
        Form::RankUpdate { is_hermitian, conjugates, mut terms } => {
            terms.retain(|_| !call.ignores_inputs(alpha));
            RankUpdate { terms: &terms, inputs: [a, b], conjugates, is_hermitian, beta }.apply(0, c)
        }
        _ if call.ignores_inputs(alpha) => gemm([T::ZERO, beta], [a, b], [false; 2], c),
        Form::Symmetric { is_hermitian, conjugates } => {
            let mut whole = zeros([1, a.nrows(), a.ncols()])?.remove_axis(Axis(0));
            for ((i, j), element) in whole.indexed_iter_mut() {
                let stored = conjugate_if(is_hermitian && j > i, a[[i.max(j), i.min(j)]]);
                *element = real_if(is_hermitian && i == j, stored);
            }
            gemm([alpha, beta], [whole.view(), b], [conjugates, false], c)
        }
        Form::Triangular { solves, triangle } if triangle.is_upper => {
            apply_lower(solves, triangle, alpha, a.slice(s![..;-1, ..;-1]), c.slice_mut(s![..;-1, ..]))
        }
        Form::Triangular { solves, triangle } => apply_lower(solves, triangle, alpha, a, c),
    })
}

struct RankUpdate<'a, T> {
    terms: &'a [Term<T>],
    inputs: [ArrayView2<'a, T>; 2],
    conjugates: [bool; 2],
    is_hermitian: bool,
    beta: T,
}

impl<T: Wide> RankUpdate<'_, T> {
    /// Updates the lower triangle of the diagonal block that starts at row `first`.
    fn apply(&self, first: usize, mut c: ArrayViewMut2<'_, T>) -> Result<()> {
        let (order, half) = (c.nrows(), c.nrows() / 2);
        if order > SMALL_UPDATE {
            self.apply(first, c.slice_mut(s![..half, ..half]))?;
            self.dense([first + half, first], self.beta, c.slice_mut(s![half.., ..half]))?;
            return self.apply(first + half, c.slice_mut(s![half.., half..]));
        }
        let mut acc = zeros([1, order, order])?.remove_axis(Axis(0));
        self.dense([first; 2], T::ZERO, acc.view_mut())?;
        for (i, j) in (0..order).flat_map(|j| (j..order).map(move |i| (i, j))) {
            let result = if self.beta == T::ZERO { acc[[i, j]] } else { acc[[i, j]] + scaled(self.beta, c[[i, j]]) };
            c[[i, j]] = real_if(self.is_hermitian && i == j, result);
        }
        Ok(())
    }

    /// Updates all of the block that starts at `corner`.
    fn dense(&self, corner: [usize; 2], mut beta: T, mut c: ArrayViewMut2<'_, T>) -> Result<()> {
        // A GEMM would apply a real beta as a complex one.
        if self.is_hermitian && beta != T::ZERO && beta != T::ONE {
            c.mapv_inplace(|c| scaled(beta, c));
            beta = T::ONE;
        }
        if self.terms.is_empty() {
            return gemm([T::ZERO, beta], self.inputs, [false; 2], c);
        }
        let shape = [c.nrows(), c.ncols()];
        self.terms.iter().zip([beta, T::ONE]).try_for_each(|(term, beta)| {
            let rows = |at: usize| self.inputs[term.inputs[at]].slice(s![corner[at]..corner[at] + shape[at], ..]);
            gemm([term.alpha, beta], [rows(0), rows(1).reversed_axes()], self.conjugates, c.view_mut())
        })
    }
}

/// Multiplies B by a lower triangle, or solves for it.
fn apply_lower<T: Wide>(
    solves: bool,
    triangle: Triangle,
    alpha: T,
    t: ArrayView2<'_, T>,
    mut b: ArrayViewMut2<'_, T>,
) -> Result<()> {
    let (order, half, conjugates) = (t.nrows(), t.nrows() / 2, [triangle.conjugates, false]);
    if order > SMALL_TRIANGLE {
        let [first, between, second] =
            [s![..half, ..half], s![half.., ..half], s![half.., half..]].map(|it| t.slice(it));
        let (mut top, mut bottom) = b.split_at(Axis(0), half);
        if solves {
            apply_lower(solves, triangle, alpha, first, top.view_mut())?;
            gemm([T::ZERO - T::ONE, alpha], [between.view(), top.view()], conjugates, bottom.view_mut())?;
            return apply_lower(solves, triangle, T::ONE, second, bottom);
        }
        apply_lower(solves, triangle, alpha, second, bottom.view_mut())?;
        gemm([alpha, T::ONE], [between.view(), top.view()], conjugates, bottom)?;
        return apply_lower(solves, triangle, alpha, first, top);
    }
    let at = |i: usize, j: usize| conjugate_if(triangle.conjugates, t[[i, j]]);
    for mut x in b.columns_mut() {
        for i in (0..order).map(|step| if solves { step } else { order - 1 - step }) {
            let acc = (0..i).fold(T::ZERO, |acc, j| acc + at(i, j) * x[j]);
            x[i] = match (solves, triangle.is_unit) {
                (true, true) => scaled(alpha, x[i]) - acc,
                (true, false) => divided(scaled(alpha, x[i]) - acc, at(i, i)),
                (false, true) => scaled(alpha, acc + x[i]),
                (false, false) => scaled(alpha, acc + at(i, i) * x[i]),
            };
        }
    }
    Ok(())
}

fn gemm<T: Wide>(
    scalars: [T; 2],
    inputs: [ArrayView2<'_, T>; 2],
    conjugates: [bool; 2],
    c: ArrayViewMut2<'_, T>,
) -> Result<()> {
    multiply::<T, T>(scalars, inputs.map(|input| input.insert_axis(Axis(0))), conjugates, c.insert_axis(Axis(0)))
}

fn conjugate_if<T: Wide>(conjugates: bool, x: T) -> T {
    if conjugates { T::nearest(x.to_exact().conj()) } else { x }
}

fn real_if<T: Wide>(is_real: bool, x: T) -> T {
    if is_real { T::nearest(x.to_exact().re.into()) } else { x }
}

/// A real factor scales each part alone. Its imaginary 0 would turn an infinite or unset part into NaN in the other.
fn scaled<T: Wide>(factor: T, x: T) -> T {
    if factor.to_exact().im == 0.0 { T::nearest(x.to_exact().scale(factor.to_exact().re)) } else { factor * x }
}

/// The plain complex division squares the divisor, which could overflow.
fn divided<T: Wide>(x: T, divisor: T) -> T {
    if T::DTYPE.is_complex() { T::nearest(x.to_exact().fdiv(divisor.to_exact())) } else { x / divisor }
}
