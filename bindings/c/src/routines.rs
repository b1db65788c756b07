//! The routines that are built on GEMM, for any element type. They check arguments in the same order as CLBlast.
//!
//! Their safety conditions are CLBlast's: every handle must be null or live, and every pointer null or valid.

use std::ffi::c_int;
use std::ops::RangeInclusive;

use gemm_tune::bindings::{BorrowedQueue, Buffer, Layout, Level3, Routine, nearest, warn_once};
use gemm_tune::{Complex64, Element};

use crate::handles::{Handle, Target, binding, checked_buffer};
use crate::shape::{COLUMN_MAJOR, CONJUGATE_TRANSPOSE, NO_TRANSPOSE, ROW_MAJOR, matrix};
use crate::status::Status;

const UPPER: c_int = 121;
const LOWER: c_int = 122;
const NON_UNIT: c_int = 131;
const UNIT: c_int = 132;
const LEFT: c_int = 141;
const RIGHT: c_int = 142;

/// The operands, as [`Status`] numbers them.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
const X: usize = 3;
const Y: usize = 4;

/// A buffer, an offset, and a leading dimension or an increment.
pub type Operand = (Handle, usize, usize);

/// A call's enumerators.
#[derive(Clone, Copy)]
pub struct Options {
    pub layout: c_int,
    pub side: c_int,
    pub triangle: c_int,
    pub transpose: c_int,
    pub diagonal: c_int,
}

impl Options {
    /// The values for those that a routine lacks.
    pub const PLAIN: Self =
        Self { layout: ROW_MAJOR, side: LEFT, triangle: LOWER, transpose: NO_TRANSPOSE, diagonal: NON_UNIT };

    /// An unknown enumerator is only a warning, since CLBlast has no status for it.
    fn check(&self, sizes: [usize; 2]) -> Result<(), Status> {
        let all: [(&str, c_int, RangeInclusive<c_int>); 5] = [
            ("layout", self.layout, ROW_MAJOR..=COLUMN_MAJOR),
            ("side", self.side, LEFT..=RIGHT),
            ("triangle", self.triangle, UPPER..=LOWER),
            ("transpose", self.transpose, NO_TRANSPOSE..=CONJUGATE_TRANSPOSE),
            ("diagonal", self.diagonal, NON_UNIT..=UNIT),
        ];
        if let Some((name, value, _)) = all.iter().find(|(_, value, known)| !known.contains(value)) {
            warn_once("enumerator", format!("{name} {value} is not a valid CLBlast call"));
        }
        Status::INVALID_DIMENSION.unless(!sizes.contains(&0))
    }

    /// Checks an operand. A vector is a matrix with one column, whose leading dimension is its increment.
    unsafe fn open<T>(
        &self,
        queue: &BorrowedQueue,
        which: usize,
        shape: [usize; 2],
        (buffer, offset, leading): Operand,
    ) -> Result<(Buffer, Layout), Status> {
        let (layout, is_valid) = matrix(shape, which >= X || self.layout == ROW_MAJOR, leading);
        Status::INVALID_LEADING[which].unless(is_valid)?;
        let layout = Layout { offset, ..layout };
        // SAFETY: the caller guarantees the buffer.
        unsafe { checked_buffer::<T>(queue, which, buffer, layout) }.map(|buffer| (buffer, layout))
    }
}

/// y = alpha · op(A) · x + beta · y, as a GEMM with one column.
pub unsafe fn gemv<T: Element>(
    options: Options,
    sizes: [usize; 2],
    scalars: [T; 2],
    [a, x, y]: [Operand; 3],
    target: Target,
) -> Result<(), Status> {
    // SAFETY: the caller guarantees its handles and pointers.
    unsafe {
        let queue = target.open::<T>()?;
        options.check(sizes)?;
        let (buffer, stored) = options.open::<T>(&queue, A, sizes, a)?;
        let a = (buffer, if options.transpose == NO_TRANSPOSE { stored } else { stored.t() });
        let [m, n] = a.1.shape;
        let opened = [a, options.open::<T>(&queue, X, [n, 1], x)?, options.open::<T>(&queue, Y, [m, 1], y)?];
        let conjugates = [options.transpose == CONJUGATE_TRANSPOSE, false];
        target.enqueue(|wants_event| queue.gemm(scalars, conjugates, opened.each_ref().map(binding), wants_event))
    }
}

/// A = alpha · x · yᵀ + A, or with yᴴ if it `conjugates`, as a GEMM whose k is 1.
pub unsafe fn ger<T: Element>(
    options: Options,
    sizes @ [m, n]: [usize; 2],
    (alpha, conjugates): (T, bool),
    [x, y, a]: [Operand; 3],
    target: Target,
) -> Result<(), Status> {
    // SAFETY: the caller guarantees its handles and pointers.
    unsafe {
        let queue = target.open::<T>()?;
        options.check(sizes)?;
        let a = options.open::<T>(&queue, A, sizes, a)?;
        let (x, (y, column)) = (options.open::<T>(&queue, X, [m, 1], x)?, options.open::<T>(&queue, Y, [n, 1], y)?);
        let (opened, scalars) = ([x, (y, column.t()), a], [alpha, nearest(Complex64::ONE)]);
        let operands = opened.each_ref().map(binding);
        target.enqueue(|wants_event| queue.gemm(scalars, [false, conjugates], operands, wants_event))
    }
}

/// Any other level 3 routine. `operands` are those in its argument list, of which the last is the result.
pub unsafe fn level3<T: Element>(
    (routine, options): (Routine, Options),
    sizes: [usize; 2],
    scalars: [T; 2],
    operands: &[Operand],
    target: Target,
) -> Result<(), Status> {
    let call = Level3 {
        routine,
        sizes,
        is_right: options.side != LEFT,
        is_upper: options.triangle == UPPER,
        is_transposed: options.transpose != NO_TRANSPOSE,
        conjugates: options.transpose == CONJUGATE_TRANSPOSE,
        is_unit: options.diagonal == UNIT,
    };
    // SAFETY: the caller guarantees its handles and pointers.
    unsafe {
        let queue = target.open::<T>()?;
        options.check(sizes)?;
        let open = |which: usize, at: usize| options.open::<T>(&queue, which, call.shapes()[which], operands[at]);
        let (a, b) = (open(A, 0)?, (routine.inputs() > 1).then(|| open(B, 1)).transpose()?);
        let result = open(if routine.is_triangular() { B } else { C }, routine.inputs())?;
        let operands = [&a, b.as_ref().unwrap_or(&a), &result].map(binding);
        target.enqueue(|wants_event| queue.level3(&call, scalars, operands, wants_event))
    }
}
