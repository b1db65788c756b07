//! BLAS's level 3 routines other than GEMM. As in BLIS, transposes of the operands reduce all their variants to three
//! [`Form`]s, and each form is GEMMs and a little work on the diagonal.

pub mod blocks;
pub mod kernels;

use std::fmt;

use crate::types::Plain;

/// A routine, by its name in BLAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// C = alpha · A · B + beta · C, for a symmetric A.
    Symm,
    /// The same for a Hermitian A.
    Hemm,
    /// C = alpha · A · Aᵀ + beta · C, in one triangle of C.
    Syrk,
    /// The same with Aᴴ.
    Herk,
    /// C = alpha · A · Bᵀ + alpha · B · Aᵀ + beta · C, in one triangle of C.
    Syr2k,
    /// The same with Bᴴ and Aᴴ, and the second alpha conjugated.
    Her2k,
    /// B = alpha · A · B, for a triangular A.
    Trmm,
    /// B = alpha · A⁻¹ · B, for a triangular A.
    Trsm,
}

impl Routine {
    /// Whether its result is one triangle of C.
    #[inline]
    pub fn is_rank_update(self) -> bool {
        matches!(self, Self::Syrk | Self::Herk | Self::Syr2k | Self::Her2k)
    }

    /// Whether it is one of those for Hermitian matrices.
    #[inline]
    pub fn is_hermitian(self) -> bool {
        matches!(self, Self::Hemm | Self::Herk | Self::Her2k)
    }

    /// Whether its A is triangular. Its result then replaces B.
    #[inline]
    pub fn is_triangular(self) -> bool {
        matches!(self, Self::Trmm | Self::Trsm)
    }

    /// The operands that it only reads: A, and maybe B.
    #[inline]
    pub fn inputs(self) -> usize {
        if matches!(self, Self::Symm | Self::Hemm | Self::Syr2k | Self::Her2k) { 2 } else { 1 }
    }
}

/// A call's routine, sizes and options. A routine ignores the options that BLAS does not give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Level3 {
    /// What it computes.
    pub routine: Routine,
    /// m and n, or for a rank update n and k.
    pub sizes: [usize; 2],
    /// Whether A multiplies B from the right.
    pub is_right: bool,
    /// Whether the stored triangle is the upper one: that of C in a rank update, and otherwise that of A.
    pub is_upper: bool,
    /// Whether A is transposed first. In a rank update, so is B.
    pub is_transposed: bool,
    /// Whether that transpose also conjugates.
    pub conjugates: bool,
    /// Whether the diagonal of a triangular A counts as ones.
    pub is_unit: bool,
}

/// What a call computes, on operands that are transposed as [`Level3::canonicalize`] says.
#[derive(Clone, Debug)]
pub enum Form<S> {
    /// C = alpha · A · B + beta · C, where the lower triangle of A stands for all of it.
    Symmetric { is_hermitian: bool, conjugates: bool },
    /// The lower triangle of C becomes the sum of the terms, plus beta · C.
    RankUpdate { is_hermitian: bool, conjugates: [bool; 2], terms: Vec<Term<S>> },
    /// C = alpha · A · C, or with the inverse of A if it `solves`.
    Triangular { solves: bool, triangle: Triangle },
}

/// alpha · X · Yᵀ, where each of X and Y is one of the inputs.
#[derive(Clone, Copy, Debug)]
pub struct Term<S> {
    pub alpha: S,
    pub inputs: [usize; 2],
}

/// How a triangular matrix is read.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    pub is_upper: bool,
    pub conjugates: bool,
    pub is_unit: bool,
}

impl Level3 {
    /// The shapes of A, B and the result, as they are stored.
    #[inline]
    pub fn shapes(&self) -> [[usize; 2]; 3] {
        let [m, n] = self.sizes;
        if self.routine.is_rank_update() {
            let input = if self.is_transposed { [n, m] } else { [m, n] };
            return [input, input, [m, m]];
        }
        [[self.sizes[usize::from(self.is_right)]; 2], [m, n], [m, n]]
    }

    /// The m, n and k of a GEMM with as many multiply-adds.
    #[inline]
    pub fn gemm_sizes(&self) -> [usize; 3] {
        let [a, _, [m, n]] = self.shapes();
        let k = if self.routine.is_rank_update() { self.sizes[1] } else { a[0] };
        [m, n, (k * self.routine.inputs()).div_ceil(2)]
    }

    /// Whether the inputs play no part in the result.
    pub fn ignores_inputs<S: Plain>(&self, alpha: S) -> bool {
        alpha == S::ZERO || self.sizes.contains(&0)
    }

    /// How many of A and B are read as inputs.
    pub fn inputs_read<S: Plain>(&self, alpha: S) -> usize {
        if self.ignores_inputs(alpha) { 0 } else { self.routine.inputs() }
    }

    /// Whether the call leaves every bit as it is. As in BLAS, that includes the diagonal of a Hermitian C.
    pub fn changes_nothing<S: Plain>(&self, [alpha, beta]: [S; 2]) -> bool {
        self.shapes()[2].contains(&0) || (self.ignores_inputs(alpha) && beta.to_exact() == 1.0.into())
    }

    /// The call's form, and which of A, B and the result must be transposed for it.
    pub fn canonicalize<S: Plain>(&self, alpha: S) -> (Form<S>, [bool; 3]) {
        let Self { routine, is_right, is_upper, is_transposed, conjugates, is_unit, .. } = *self;
        let is_hermitian = routine.is_hermitian();
        if routine.is_rank_update() {
            let mut conjugates = if is_hermitian { [is_transposed, !is_transposed] } else { [conjugates, false] };
            let second = if is_hermitian { S::nearest(alpha.to_exact().conj()) } else { alpha };
            let mut terms = match routine.inputs() {
                1 => vec![Term { alpha, inputs: [0, 0] }],
                _ => vec![Term { alpha, inputs: [0, 1] }, Term { alpha: second, inputs: [1, 0] }],
            };
            // The upper triangle of X · Yᵀ is the lower one of Y · Xᵀ.
            if is_upper {
                conjugates.reverse();
                terms.iter_mut().for_each(|term| term.inputs.reverse());
            }
            return (Form::RankUpdate { is_hermitian, conjugates, terms }, [is_transposed, is_transposed, is_upper]);
        }
        // A goes to the left, since (B · A)ᵀ = Aᵀ · Bᵀ.
        if routine.is_triangular() {
            let transposes = is_transposed != is_right;
            let triangle = Triangle { is_upper: is_upper != transposes, conjugates, is_unit };
            return (Form::Triangular { solves: routine == Routine::Trsm, triangle }, [transposes, is_right, is_right]);
        }
        // The transpose of a Hermitian matrix is its conjugate.
        let conjugates = is_hermitian && is_upper != is_right;
        (Form::Symmetric { is_hermitian, conjugates }, [is_upper, is_right, is_right])
    }
}

impl fmt::Display for Level3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}x{}", format!("{:?}", self.routine).to_lowercase(), self.sizes[0], self.sizes[1])
    }
}
