//! The host backend: the `gemm` crate, on our own pool of threads.

#[cfg(feature = "bindings")]
pub mod level3;

use std::sync::Once;

use bytemuck::Zeroable;
use gemm::Parallelism;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, Ix3, LinalgScalar, Zip};

use crate::error::Result;
use crate::os::{float_mode, fork, threads};
use crate::types::element::sealed::Sealed;
use crate::types::value::zeros_of;
use crate::types::{Element, Plain, ProductOf};

/// The backend's name in messages.
pub const NAME: &str = "the gemm crate";

/// A GEMM with fewer real multiply-adds than this is not worth waking the thread pool for.
const MIN_PARALLEL: usize = 1 << 20;

/// Sets C to alpha · A · B + beta · C. The shapes must agree, but an input with one batch entry is broadcast.
///
/// C is not read when beta is 0, and A and B are not read when alpha is 0.
pub fn multiply<T: Element, U: ProductOf<T>>(
    [alpha, beta]: [T::Accumulator; 2],
    [a, b]: [ArrayView3<'_, T>; 2],
    conjugates: [bool; 2],
    mut c: ArrayViewMut3<'_, U>,
) -> Result<()> {
    float_mode::with_default(move || {
        if c.is_empty() {
            return Ok(());
        }
        if alpha == T::Accumulator::ZERO || a.is_empty() {
            if beta != T::Accumulator::ONE {
                c.mapv_inplace(|c| {
                    if beta == T::Accumulator::ZERO { U::ZERO } else { U::from_accumulator(beta * c.to_accumulator()) }
                });
            }
            return Ok(());
        }
        if let (Some(a), Some(b), Some(c)) = (as_wide(a), as_wide(b), as_wide_mut(c.view_mut())) {
            multiply_batch([alpha, beta], [a, b], conjugates, c);
            return Ok(());
        }
        // Narrow elements are widened first, so that no partial sum is rounded to their type.
        let (a, b, mut accumulators) = (widened(a)?, widened(b)?, widened(c.view())?);
        multiply_batch([alpha, beta], [a.view(), b.view()], conjugates, accumulators.view_mut());
        Zip::from(c).and(&accumulators).for_each(|c, sum| *c = U::from_accumulator(*sum));
        Ok(())
    })
}

/// A batch of zeros.
pub fn zeros<T: Zeroable>([entries, rows, columns]: [usize; 3]) -> Result<Array3<T>> {
    zeros_of(Ix3(entries, rows, columns))
}

/// A matrix that is broadcast over a batch is widened once.
fn widened<T: Element>(mut array: ArrayView3<'_, T>) -> Result<Array3<T::Accumulator>> {
    if array.stride_of(Axis(0)) == 0 {
        array.collapse_axis(Axis(0), 0);
    }
    let mut wide = zeros(array.dim().into())?;
    Zip::from(&mut wide).and(array).for_each(|wide, element| *wide = element.to_accumulator());
    Ok(wide)
}

/// The array itself, if its elements already have the accumulator's type.
fn as_wide<T: Element>(array: ArrayView3<'_, T>) -> Option<ArrayView3<'_, T::Accumulator>> {
    // SAFETY: the two types are one, and the view keeps its lifetime.
    (T::DTYPE == T::Accumulator::DTYPE).then(|| unsafe { array.raw_view().cast().deref_into_view() })
}

fn as_wide_mut<T: Element>(mut array: ArrayViewMut3<'_, T>) -> Option<ArrayViewMut3<'_, T::Accumulator>> {
    // SAFETY: the two types are one, and the new view takes the place of the old.
    (T::DTYPE == T::Accumulator::DTYPE).then(|| unsafe { array.raw_view_mut().cast().deref_into_view_mut() })
}

fn multiply_batch<S: Element + LinalgScalar>(
    scalars: [S; 2],
    inputs: [ArrayView3<'_, S>; 2],
    conjugates: [bool; 2],
    mut c: ArrayViewMut3<'_, S>,
) {
    read_cache_sizes();
    let ((_, m, n), k) = (c.dim(), inputs[0].len_of(Axis(2)));
    let mut run = |parallelism: Parallelism| {
        for (entry, c) in c.outer_iter_mut().enumerate() {
            let inputs = inputs.map(|input| input.index_axis_move(Axis(0), entry.min(input.len_of(Axis(0)) - 1)));
            multiply_matrices(scalars, inputs, conjugates, c, parallelism);
        }
    };
    let work = (m * n).saturating_mul(k).saturating_mul(if S::DTYPE.is_complex() { 4 } else { 1 });
    // The crate runs a GEMV on one thread in any case.
    match (work >= MIN_PARALLEL && m.min(n) > 1).then(threads::pool).flatten() {
        Some(pool) => pool.install(|| run(Parallelism::Rayon(0))),
        None => run(Parallelism::None),
    }
}

/// The `gemm` crate reads the cache sizes in its first GEMM, under a lock that a child of `fork` must not inherit.
fn read_cache_sizes() {
    static READ: Once = Once::new();
    if !READ.is_completed() {
        let (a, mut c) = (Array2::<f32>::zeros((32, 32)), Array2::zeros((32, 32)));
        let first = || multiply_matrices([1.0, 0.0], [a.view(); 2], [false; 2], c.view_mut(), Parallelism::None);
        fork::without_fork(|| READ.call_once(first));
    }
}

fn multiply_matrices<S: Element>(
    [alpha, beta]: [S; 2],
    [a, b]: [ArrayView2<'_, S>; 2],
    [conjugate_a, conjugate_b]: [bool; 2],
    mut c: ArrayViewMut2<'_, S>,
    parallelism: Parallelism,
) {
    let ((m, n), k) = (c.dim(), a.ncols());
    let [[a_down, a_across], [b_down, b_across], [c_down, c_across]] =
        [a.strides(), b.strides(), c.strides()].map(|strides| [strides[0], strides[1]]);
    #[rustfmt::skip]
    // SAFETY: each pointer and its strides are a live view of these sizes, C is borrowed exclusively, and the crate
    // supports every accumulator type. Its alpha scales C and its beta scales A · B, the reverse of BLAS.
    unsafe {
        gemm::gemm(
            m, n, k,
            c.as_mut_ptr(), c_across, c_down, beta != S::ZERO,
            a.as_ptr(), a_across, a_down,
            b.as_ptr(), b_across, b_down,
            beta, alpha, false, conjugate_a, conjugate_b, parallelism,
        );
    };
}
