//! A call in the terms of Fortran's BLAS, which is column-major.
//!
//! Every routine lists its arguments in one order: options, sizes, alpha, the inputs, beta if it has one, and the
//! result. Each matrix is followed by its leading dimension.

use std::array;
use std::ffi::c_int;

use gemm_tune::bindings::{HostCall, HostLevel3, Level3, Routine, Wide};
use gemm_tune::ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMut3, Axis, ShapeBuilder};
use gemm_tune::{Complex32, Complex64, OptimizedKernelEngine};

/// A type of BLAS's.
pub trait Number: Wide + Default {
    const IS_COMPLEX: bool = false;

    fn conjugate(self) -> Self {
        self
    }
}

impl Number for f32 {}
impl Number for f64 {}

macro_rules! complex {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const IS_COMPLEX: bool = true;

            fn conjugate(self) -> Self {
                self.conj()
            }
        }
    )*};
}
complex!(Complex32, Complex64);

/// An argument that is a letter in Fortran, and an enumerator in C.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    Side,
    Triangle,
    Transpose,
    Diagonal,
}

impl Flag {
    /// Its letters, and CBLAS's value for the first of them.
    fn letters(self) -> (&'static [u8], c_int) {
        match self {
            Self::Transpose => (b"NTC", 111),
            Self::Triangle => (b"UL", 121),
            Self::Diagonal => (b"NU", 131),
            Self::Side => (b"LR", 141),
        }
    }

    /// The letter of an enumerator, or 0.
    #[inline]
    pub fn letter(self, value: c_int) -> u8 {
        let (letters, first) = self.letters();
        letters.get(value.wrapping_sub(first) as usize).copied().unwrap_or(0)
    }
}

/// A matrix, and its leading dimension.
pub type Matrix<T> = (*const T, c_int);

/// All arguments but alpha and beta. Each array starts with as many as the routine has.
#[derive(Clone, Copy)]
pub struct Arguments<T> {
    /// `None` is GEMM.
    pub routine: Option<Routine>,
    flags: &'static [Flag],
    pub letters: [u8; 4],
    pub sizes: [c_int; 3],
    pub inputs: [Matrix<T>; 2],
    pub result: Matrix<T>,
}

/// Legal arguments, and alpha and beta.
pub type Call<T> = (Arguments<T>, [T; 2]);

impl<T: Number> Arguments<T> {
    #[inline]
    pub fn new(
        (routine, flags): (Option<Routine>, &'static [Flag]),
        letters: &[u8],
        sizes: &[c_int],
        inputs: &[Matrix<T>],
        result: Matrix<T>,
    ) -> Self {
        let letters = array::from_fn(|at| letters.get(at).map_or(0, u8::to_ascii_uppercase));
        let sizes = array::from_fn(|at| sizes.get(at).copied().unwrap_or(0));
        Self { routine, flags, letters, sizes, inputs: [inputs[0], inputs[inputs.len() - 1]], result }
    }

    /// The m, n and k of a GEMM with as much work.
    #[inline]
    pub fn gemm_sizes(&self) -> [usize; 3] {
        self.level3().map_or(self.lengths(), |call| call.gemm_sizes())
    }

    /// Whether the result has no elements.
    pub fn is_empty(&self) -> bool {
        self.shapes()[2].contains(&0)
    }

    /// The position of the first illegal option.
    pub fn illegal_flag(&self) -> Option<c_int> {
        let other_transpose = match self.routine {
            Some(routine) if routine.is_rank_update() && routine.is_hermitian() => b'T',
            Some(routine) if routine.is_rank_update() && T::IS_COMPLEX => b'C',
            _ => 0,
        };
        let is_legal = |flag: Flag, letter: u8| flag.letters().0.contains(&letter) && letter != other_transpose;
        (1..).zip(self.flags).zip(self.letters).find(|((_, flag), letter)| !is_legal(**flag, *letter)).map(|it| it.0.0)
    }

    /// The position of the first illegal size or leading dimension.
    pub fn illegal_size(&self) -> Option<c_int> {
        let (first_size, first_leading) = self.positions();
        let inputs = self.routine.map_or(2, Routine::inputs);
        let has_beta = !self.routine.is_some_and(Routine::is_triangular);
        let last = first_leading + 2 * inputs as c_int + c_int::from(has_beta);
        let [a, b, c] = self.shapes().map(|[rows, _]| rows.max(1) as i64);
        let sizes = (first_size..).zip(self.sizes).map(|(position, size)| (position, size, 0));
        let leading = [(first_leading, self.inputs[0].1, a), (first_leading + 2, self.inputs[1].1, b)];
        let mut limits = sizes.chain(leading.into_iter().take(inputs)).chain([(last, self.result.1, c)]);
        limits.find(|&(_, value, least)| i64::from(value) < least).map(|(position, ..)| position)
    }

    /// The column-major call that computes the transpose of this row-major one's result. The alpha of `her2k` must
    /// also be conjugated.
    pub fn transposed(mut self) -> Self {
        let flip = |letter: &mut u8, [one, other]: [u8; 2]| *letter = if *letter == one { other } else { one };
        match self.routine {
            None => {
                self.letters.swap(0, 1);
                self.inputs.swap(0, 1);
            }
            Some(routine) if routine.is_rank_update() => {
                flip(&mut self.letters[0], *b"UL");
                flip(&mut self.letters[1], if routine.is_hermitian() { *b"NC" } else { *b"NT" });
                return self;
            }
            Some(_) => {
                flip(&mut self.letters[0], *b"LR");
                flip(&mut self.letters[1], *b"UL");
            }
        }
        self.sizes.swap(0, 1);
        self
    }

    /// Where the size or leading dimension at this position was, before the call was [`transposed`](Self::transposed).
    pub fn position_before_transposing(&self, position: c_int) -> c_int {
        let (m, lda) = self.positions();
        let exchanges: &[[c_int; 2]] = match self.routine {
            None => &[[m, m + 1], [lda, lda + 2]],
            Some(routine) if routine.is_rank_update() => &[],
            Some(_) => &[[m, m + 1]],
        };
        exchanges.iter().find(|pair| pair.contains(&position)).map_or(position, |[one, other]| one + other - position)
    }

    /// Gives `work` the same call on an engine, and its result. `scalars` are alpha and beta.
    ///
    /// # Safety
    /// The arguments must be legal, the matrices that BLAS would touch must be there, and the result must not be empty
    /// and must share no element with the inputs.
    pub unsafe fn with_call<R>(
        &self,
        engine: &OptimizedKernelEngine,
        scalars: [T; 2],
        work: impl FnOnce(&HostCall<'_, T>, ArrayViewMut3<'_, T>) -> gemm_tune::Result<R>,
    ) -> gemm_tune::Result<R> {
        let mut shapes = self.shapes();
        if scalars[0] == T::default() {
            let without_k = Self { sizes: [self.sizes[0], self.sizes[1], 0], ..*self };
            shapes = if self.routine.is_none() { without_k.shapes() } else { [[0; 2], [0; 2], shapes[2]] };
        }
        let read = self.routine.map_or(2, Routine::inputs);
        // SAFETY: the sizes are legal, and the caller guarantees the memory.
        let inputs = [0, read - 1].map(|at| unsafe { view(self.inputs[at], shapes[at]) });
        let c_shape = (shapes[2][0], shapes[2][1]).strides((1, self.result.1 as usize));
        // SAFETY: as above.
        let c = unsafe { ArrayViewMut2::from_shape_ptr(c_shape, self.result.0.cast_mut()) };
        let call = match self.level3() {
            Some(call) => HostCall::level3(engine, HostLevel3 { call, scalars, inputs }),
            None => {
                let inputs =
                    [0, 1].map(|at| if self.letters[at] == b'N' { inputs[at] } else { inputs[at].reversed_axes() });
                let conjugates = [0, 1].map(|at| self.letters[at] == b'C');
                HostCall::gemm(engine, scalars, inputs.map(|it| it.insert_axis(Axis(0))), conjugates, c.nrows() > 1)?
            }
        };
        work(&call, c.insert_axis(Axis(0)))
    }

    #[inline]
    fn level3(&self) -> Option<Level3> {
        let letter = |flag: Flag| self.flags.iter().position(|own| *own == flag).map(|at| self.letters[at]);
        let [m, n, _] = self.lengths();
        Some(Level3 {
            routine: self.routine?,
            sizes: [m, n],
            is_right: letter(Flag::Side) == Some(b'R'),
            is_upper: letter(Flag::Triangle) == Some(b'U'),
            is_transposed: matches!(letter(Flag::Transpose), Some(b'T' | b'C')),
            conjugates: letter(Flag::Transpose) == Some(b'C'),
            is_unit: letter(Flag::Diagonal) == Some(b'U'),
        })
    }

    #[inline]
    fn lengths(&self) -> [usize; 3] {
        self.sizes.map(|size| size.unsigned_abs() as usize)
    }

    /// The shapes of A, B and the result, as they are stored.
    fn shapes(&self) -> [[usize; 2]; 3] {
        let [m, n, k] = self.lengths();
        let stored = |at: usize, rows: usize, columns: usize| match self.letters[at] {
            b'N' => [rows, columns],
            _ => [columns, rows],
        };
        self.level3().map_or([stored(0, m, k), stored(1, k, n), [m, n]], |call| call.shapes())
    }

    /// The positions of the first size, and of A's leading dimension. They count from 1.
    fn positions(&self) -> (c_int, c_int) {
        let first_size = self.flags.len() as c_int + 1;
        (first_size, first_size + if self.routine.is_none() { 3 } else { 2 } + 2)
    }
}

/// # Safety
/// The leading dimension must be legal, and the matrix must be there unless it is empty.
unsafe fn view<'a, T>((start, leading): Matrix<T>, [rows, columns]: [usize; 2]) -> ArrayView2<'a, T> {
    // A caller need not point at a matrix that is never read.
    let (start, strides) =
        if rows.min(columns) == 0 { (std::ptr::dangling(), (0, 0)) } else { (start, (1, leading as usize)) };
    // SAFETY: these are the elements that BLAS may read, and the caller leaves them alone meanwhile.
    unsafe { ArrayView2::from_shape_ptr((rows, columns).strides(strides), start) }
}
