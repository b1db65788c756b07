//! The level 3 routines other than GEMM, on a device. Their GEMMs are selected and tuned like any other.

mod diagonal;
mod staged;

use diagonal::Kernels;
pub use staged::HostLevel3;

use crate::engine::dispatch::{Executor, GemmParams};
use crate::engine::memory::{OwnedBinding, Resident};
use crate::error::{Error, Result};
use crate::ops::gemm::{MAX_SIZE, Math};
use crate::ops::level3::blocks::{self, Blocks};
use crate::ops::level3::kernels::BLOCK;
use crate::ops::level3::{Form, Level3, Term, Triangle};
use crate::runtime::{Binding, Executable, Scalar};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, Layout, Plain, Precision};

/// Enqueues a call whose operands have the shapes that it gives them, and lie inside their buffers. A routine with one
/// input ignores the second, and a triangular one has a beta of 0.
pub fn enqueue<T: Element>(
    executor: &Executor,
    call: &Level3,
    scalars @ [alpha, beta]: [T::Accumulator; 2],
    [a, b, c]: [Binding<'_>; 3],
    precision: Precision,
) -> Result<()> {
    if call.sizes.iter().any(|size| *size > MAX_SIZE) {
        return Err(Error::Shape(format!("the sizes of {call} must be at most {MAX_SIZE}")));
    }
    if call.changes_nothing(scalars) {
        return Ok(());
    }
    let (math, ignores_inputs) = (Math::new(T::DTYPE, precision), call.ignores_inputs(alpha));
    if ignores_inputs && !call.routine.is_rank_update() {
        return executor.gemm(GemmParams { scalars, math }, None, None, c, None);
    }
    let (mut copies, mut inputs) = ([None, None], [a, b]);
    let read = call.inputs_read(alpha);
    for ((name, input), copy) in ["A", "B"].into_iter().zip(&mut inputs).zip(&mut copies).take(read) {
        *input = executor.unaliased(c, (name, T::DTYPE, *input), copy)?;
    }
    let (form, transposes) = call.canonicalize(alpha);
    let [a, b, c] = [0, 1, 2]
        .map(|at| ([inputs[0], inputs[1], c][at], transposes[at]))
        .map(|(operand, transposes)| if transposes { with_layout(operand, Layout::t) } else { operand });
    let steps = Steps::<T> { executor, kernels: Kernels::new(&executor.memory, &executor.diagonal_kernels), math };
    match form {
        Form::Symmetric { is_hermitian, conjugates } => steps.symmetric(is_hermitian, conjugates, scalars, [a, b, c]),
        Form::RankUpdate { is_hermitian, .. } if ignores_inputs => steps.kernels.update(None, c, beta, is_hermitian),
        Form::RankUpdate { is_hermitian, conjugates, terms } => {
            steps.rank_update(is_hermitian, conjugates, &terms, beta, [a, b, c])
        }
        Form::Triangular { solves: false, triangle } => steps.multiply(triangle, alpha, a, c),
        Form::Triangular { solves: true, triangle } => {
            let kernel = steps.kernels.triangular(true, triangle, [BLOCK, c.layout.shape[1]])?;
            steps.solve(&kernel, triangle, alpha, a, c)
        }
    }
}

/// The launches of one call. No input overlaps the result.
struct Steps<'a, T> {
    executor: &'a Executor,
    kernels: Kernels<'a, T>,
    math: Math,
}

impl<T: Element> Steps<'_, T> {
    fn gemm(&self, scalars: [T::Accumulator; 2], conjugates: [bool; 2], operands: [Binding<'_>; 3]) -> Result<()> {
        self.executor.launch(GemmParams { scalars, math: Math { conjugates, ..self.math } }, operands, None)
    }

    fn symmetric(
        &self,
        is_hermitian: bool,
        conjugates: bool,
        scalars: [T::Accumulator; 2],
        [a, b, c]: [Binding<'_>; 3],
    ) -> Result<()> {
        let whole = Resident::<T>::allocate(&self.executor.memory, "A", Layout::dense(1, a.layout.shape, false))?;
        self.kernels.symmetrize(a, whole.binding(), is_hermitian)?;
        self.gemm(scalars, [conjugates, false], [whole.binding(), b, c])
    }

    /// The blocks below the diagonal go straight to C. Those on it go to scratch, and a kernel adds half of each to C.
    fn rank_update(
        &self,
        is_hermitian: bool,
        conjugates: [bool; 2],
        terms: &[Term<T::Accumulator>],
        beta: T::Accumulator,
        operands @ [a, _, c]: [Binding<'_>; 3],
    ) -> Result<()> {
        let (memory, [order, k]) = (&self.executor.memory, a.layout.shape);
        let size = blocks::diagonal_size([order, k * terms.len()], T::DTYPE, memory.context.description());
        let sum = |blocks: Blocks, beta: T::Accumulator, math: Math, target: Binding<'_>| {
            terms.iter().zip([beta, T::Accumulator::ONE]).try_for_each(|(term, beta)| {
                let [x, y] = [0, 1].map(|at| with_layout(operands[term.inputs[at]], |it| blocks.rows_of(it, at)));
                let params = GemmParams { scalars: [term.alpha, beta], math: Math { conjugates, ..math } };
                self.executor.launch(params, [x, with_layout(y, Layout::t), target], None)
            })
        };
        for blocks in blocks::below_diagonal(order, size) {
            sum(blocks, beta, self.math, with_layout(c, |c| blocks.of(c)))?;
        }
        let acc = Resident::<T::Accumulator>::allocate(memory, "C", Layout::dense(1, [order, size], false))?;
        let mut wide = self.math;
        wide.types.c = wide.types.accumulator;
        for blocks in blocks::on_diagonal(order, size) {
            let target = with_layout(acc.binding(), |acc| Layout { shape: blocks.shape, ..blocks.rows_of(acc, 0) });
            sum(blocks, T::Accumulator::ZERO, wide, target)?;
        }
        self.kernels.update(Some(acc.binding()), c, beta, is_hermitian)
    }

    /// The diagonal blocks are applied in place. The others then add their part, from a copy of B.
    fn multiply(&self, triangle: Triangle, alpha: T::Accumulator, t: Binding<'_>, b: Binding<'_>) -> Result<()> {
        let (memory, order) = (&self.executor.memory, b.layout.shape[0]);
        let copy = (order > BLOCK).then(|| OwnedBinding::copy_of(memory, "B", b, size_of::<T>())).transpose()?;
        let kernel = self.kernels.triangular(false, triangle, b.layout.shape)?;
        self.kernels.launch(&kernel, [t, b], &[Scalar::long(order as i64), Scalar::plain(alpha)])?;
        let Some(copy) = copy else { return Ok(()) };
        blocks::below_diagonal(order, BLOCK).try_for_each(|blocks| {
            let blocks = if triangle.is_upper { blocks.t() } else { blocks };
            self.add_blocks(blocks, triangle, [alpha, T::Accumulator::ONE], [t, copy.binding(), b])
        })
    }

    /// Solves for one part of the rows, subtracts their share from the others, and then solves for those.
    fn solve(
        &self,
        kernel: &Executable,
        triangle: Triangle,
        alpha: T::Accumulator,
        t: Binding<'_>,
        b: Binding<'_>,
    ) -> Result<()> {
        let order = b.layout.shape[0];
        if order <= BLOCK {
            return self.kernels.launch(kernel, [t, b], &[Scalar::long(order as i64), Scalar::plain(alpha)]);
        }
        // A cut at a power of two gives few distinct GEMMs.
        let cut = order.next_power_of_two() / 2;
        let below = Blocks::one([cut, 0], [order - cut, cut]);
        let between = if triangle.is_upper { below.t() } else { below };
        let solve_part = |axis: usize, alpha: T::Accumulator| {
            let part = Blocks::one([between.corner[axis]; 2], [between.shape[axis]; 2]);
            self.solve(kernel, triangle, alpha, with_layout(t, |t| part.of(t)), with_layout(b, |b| part.rows_of(b, 0)))
        };
        solve_part(1, alpha)?;
        self.add_blocks(between, triangle, [T::Accumulator::ZERO - T::Accumulator::ONE, alpha], [t, b, b])?;
        solve_part(0, T::Accumulator::ONE)
    }

    /// B = alpha · T · X + beta · B, for some blocks of T and the rows of X and B that they meet.
    fn add_blocks(
        &self,
        blocks: Blocks,
        triangle: Triangle,
        scalars: [T::Accumulator; 2],
        [t, x, b]: [Binding<'_>; 3],
    ) -> Result<()> {
        let [x, b] = [(x, 1), (b, 0)].map(|(operand, axis)| with_layout(operand, |it| blocks.rows_of(it, axis)));
        self.gemm(scalars, [triangle.conjugates, false], [with_layout(t, |t| blocks.of(t)), x, b])
    }
}

fn with_layout(operand: Binding<'_>, change: impl FnOnce(Layout) -> Layout) -> Binding<'_> {
    Binding { layout: change(operand.layout), ..operand }
}
