//! GEMM: C = epilogue(alpha · A · B + beta · C), for each entry of a batch.

pub(super) mod args;
#[cfg(feature = "bindings")]
pub mod batch_gather;
mod canonical;
pub(super) mod cost;
pub(super) mod distance;
pub(super) mod emulation;
pub(super) mod example;
pub(super) mod families;
mod groups;
pub(super) mod im2col;
pub(super) mod packed;
mod problem;
mod qdots;
mod qgemv;
pub(super) mod quantized;
pub(super) mod split_k;
#[cfg(test)]
mod tests;
mod text;
pub(super) mod tiled;
mod zero_points;

pub use super::vendors::can_use_kept_parts;
pub use canonical::{canonicalize, canonicalize_with_epilogue, grouped_problem};
use emulation::Nested;
pub use emulation::kept::KeptParts;
pub use example::{example, example_with, example_within};
pub use families::FAMILIES;
pub(super) use families::{GemmFamily, interleaved};
use groups::Groups;
use im2col::Im2col;
pub use text::parse_size;

use super::epilogue::{Epilogue, EpilogueInput};
use super::problem::require;
use crate::types::quantized::RowLayout;
use crate::types::{Description, Dtype, GemmTypes, Layout, Precision};

/// The largest m, n, k or batch. Kernels count in `int`, and step a tile past the end. Addresses have 64 bits.
pub const MAX_SIZE: usize = 1 << 30;

/// How a GEMM's elements are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Math {
    pub types: GemmTypes,
    pub precision: Precision,
    pub conjugates: [bool; 2],
}

impl Math {
    /// For operands of one type.
    #[inline]
    pub fn new(dtype: Dtype, precision: Precision) -> Self {
        Self { types: GemmTypes::uniform(dtype), precision, conjugates: [false; 2] }
    }

    /// Drops what means nothing for the types, so that one problem has one key.
    #[inline]
    pub(super) fn canonical(self) -> Self {
        let GemmTypes { a, b, .. } = self.types;
        Self {
            precision: match self.precision {
                Precision::Split if a.is_double() => Precision::Split,
                precision if [a, b] == [Dtype::F32; 2] => precision,
                _ => Precision::default(),
            },
            conjugates: if a.is_complex() { self.conjugates } else { [false; 2] },
            ..self
        }
    }

    /// For the operations in which doubles are never emulated: convolutions and grouped GEMMs.
    pub(super) fn with_plain_doubles(self) -> Self {
        if self.types.a.is_double() { Self { precision: Precision::default(), ..self } } else { self }
    }

    /// The math of the transposed GEMM, in which A and B have changed places.
    #[inline]
    pub fn swapped(self) -> Self {
        let types = GemmTypes { a: self.types.b, b: self.types.a, ..self.types };
        Self { types, conjugates: [self.conjugates[1], self.conjugates[0]], ..self }
    }
}

/// The layout class of an input: what a kernel may assume about it. Its axes are x (m for A, n for B) and k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    /// Whether it is K-major: neighbours in memory differ in k, rather than in x.
    pub(super) along_k: bool,
    /// The widest aligned load along that axis, in elements. At 1, nothing is assumed about the strides.
    pub(super) alignment: u32,
}

impl Access {
    #[inline]
    fn of(x_by_k: Layout, widest: u32) -> Self {
        let along_k = x_by_k.is_row_major();
        Self { along_k, alignment: if along_k { x_by_k } else { x_by_k.t() }.row_alignment(widest) }
    }
}

/// A GEMM's sizes, and the class of its operands' layouts. A is m × k, B is k × n, and C is m × n.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gemm {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) batch: usize,
    pub(super) a: Access,
    pub(super) b: Access,
    pub(super) c_alignment: u32,
    /// The alignment down C's columns. It is above 1 only in a swapped GEMM, whose columns are the caller's rows.
    pub(super) c_column_alignment: u32,
    pub(super) math: Math,
    pub(super) epilogue: Epilogue,
    /// How an input is gathered, if this is the implicit GEMM of a convolution.
    pub(super) im2col: Option<Im2col>,
    /// The groups, if it has any. m is then the rows of the average one, and the batch the most that can have rows.
    pub(super) groups: Option<Groups>,
    /// Whether the call also gives the [parts](emulation::kept) of B.
    pub(super) keeps_parts: bool,
    /// Its place in an emulated GEMM, if it is a part of one. No caller's problem is.
    pub(super) nested: Option<Nested>,
}

impl Gemm {
    /// The problem of these operands, with no epilogue. Their shapes must agree.
    #[inline]
    pub fn of([a, b, c]: [Layout; 3], math: Math) -> Self {
        let ([m, n], k, types) = (c.shape, a.shape[1], math.types);
        let (a, b) = (Access::of(a, types.a.widest_load()), Access::of(b.t(), types.b.widest_load()));
        let c_alignment = c.row_alignment(types.c.widest_load());
        let (batch, math, epilogue) = (c.entries, math.canonical(), Epilogue::default());
        let (c_column_alignment, im2col, groups, keeps_parts, nested) = (1, None, None, false, None);
        Self {
            m,
            n,
            k,
            batch,
            a,
            b,
            c_alignment,
            c_column_alignment,
            math,
            epilogue,
            im2col,
            groups,
            keeps_parts,
            nested,
        }
    }

    pub fn with_epilogue(self, epilogue: &Epilogue) -> Result<Self, String> {
        epilogue.check(self.math.types)?;
        let epilogue = epilogue.with_axes(|[down, across]| [down && self.m > 1, across && self.n > 1]);
        Self { epilogue, ..self }.checked()
    }

    /// The same GEMM, unless its k does not suit its types.
    pub fn checked(self) -> Result<Self, String> {
        self.check_k().map(|()| self)
    }

    fn check_k(&self) -> Result<(), String> {
        match self.math.types.b {
            Dtype::Quantized(format) => format.check_k(self.k),
            Dtype::I8 => zero_points::check_k(self),
            _ => Ok(()),
        }
    }

    pub fn is_quantized(&self) -> bool {
        self.math.types.b.block_format().is_some()
    }

    /// Lowers the alignment of C, so that the store's vectors also suit an epilogue input with this layout.
    pub fn aligned_with(self, input: &EpilogueInput, layout: &Layout) -> Self {
        let c_alignment = if input.varies[1] { layout.row_alignment(self.c_alignment) } else { self.c_alignment };
        Self { c_alignment, ..self }
    }

    /// The problem for operands with no gaps. A transposed input is stored by columns, and all else by rows. A
    /// quantized B is always transposed.
    pub fn dense(sizes: [usize; 3], transposes: [bool; 2], batch: usize, math: Math) -> Self {
        Self::pitched(sizes, transposes, batch, Default::default(), math)
    }

    /// Like [`dense`](Self::dense), with BLAS's leading dimensions and the batch strides where they are given. It is
    /// the problem to which such a call would canonicalize.
    pub fn pitched(
        [m, n, k]: [usize; 3],
        [trans_a, trans_b]: [bool; 2],
        batch: usize,
        (leading, batch_strides): ([Option<usize>; 3], [Option<usize>; 3]),
        math: Math,
    ) -> Self {
        let layout = |at: usize, [rows, columns]: [usize; 2], transposed: bool| {
            let pitched = match transposed {
                true => Layout::pitched(batch, [columns, rows], leading[at].unwrap_or(rows)).t(),
                false => Layout::pitched(batch, [rows, columns], leading[at].unwrap_or(columns)),
            };
            let batch_stride = batch_strides[at].filter(|_| batch > 1).and_then(|stride| stride.try_into().ok());
            Layout { batch_stride: batch_stride.unwrap_or(pitched.batch_stride), ..pitched }
        };
        let mut layouts = [layout(0, [m, k], trans_a), layout(1, [k, n], trans_b), layout(2, [m, n], false)];
        // An empty B has a batch stride of 0 too, but the caller's batch must stay one.
        let is_shared = batch == 1 || batch_strides[1] == Some(0);
        if let Some(format) = math.types.b.block_format() {
            layouts[1] = Layout::dense(if is_shared { 1 } else { batch }, [RowLayout { format, k }.bytes(), n], true);
        }
        if is_shared { canonicalize(&mut layouts, math).0 } else { Self::of(layouts, math) }
    }

    /// The same GEMM in buffers that may start at any element.
    pub fn unaligned(self) -> Self {
        let [a, b] = [self.a, self.b].map(|input| Access { alignment: 1, ..input });
        Self { a, b, c_alignment: 1, ..self }
    }

    pub fn epilogue(&self) -> &Epilogue {
        &self.epilogue
    }

    /// m, n and k, with the rows of all groups together.
    pub fn sizes(&self) -> [usize; 3] {
        let mut sizes = [self.m, self.n, self.k];
        self.groups.iter().for_each(|groups| sizes[groups.axis] = groups.rows);
        sizes
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    pub fn math(&self) -> Math {
        self.math
    }

    /// Whether A and B are stored by columns. A single row or column is the same either way, and counts as by rows.
    pub fn transposes(&self) -> [bool; 2] {
        [!self.a.along_k && self.m > 1 && self.k > 1, self.b.along_k && self.n > 1 && self.k > 1]
    }

    fn alignments(&self) -> [u32; 3] {
        [self.a.alignment, self.b.alignment, self.c_alignment]
    }

    /// Cᵀ = Bᵀ · Aᵀ on the same operands, which leaves C stored by columns.
    fn swapped(&self) -> Self {
        let (math, epilogue) = (self.math.swapped(), self.epilogue.swapped());
        let (c_alignment, c_column_alignment) = (self.c_column_alignment, self.c_alignment);
        let (m, n, groups) = (self.n, self.m, self.groups.map(|groups| Groups { axis: 1 - groups.axis, ..groups }));
        Self { m, n, a: self.b, b: self.a, c_alignment, c_column_alignment, math, epilogue, groups, ..*self }
    }

    /// Whether it may run best as its transpose, which has few rows. A swap scatters the writes to C, and can pay only
    /// for such a GEMM.
    pub(super) fn has_few_columns(&self) -> bool {
        self.n < self.m && self.n <= 64 && self.im2col.is_none() && !self.is_quantized()
    }

    /// The most scratch for a GPU's plan: 2.5 times the operands if that fits beside them, and at least 64 KiB.
    pub(super) fn scratch_limit(&self, device: &Description) -> usize {
        const LEAST: f64 = (64 << 10) as f64;
        if let Some(nested) = self.nested {
            return nested.scratch_limit;
        }
        let [m, n, k, batch] = [self.m, self.n, self.k, self.batch].map(|size| size as f64);
        let GemmTypes { a, b, c, .. } = self.math.types;
        let entry = (m * a.size() as f64 + n * b.size() as f64) * k + m * n * c.size() as f64;
        let room = (device.memory as f64 - batch * entry).min(device.max_buffer as f64);
        (2.5 * batch * entry).min(room).max(LEAST) as usize
    }

    pub(super) fn check_sizes(&self) -> Result<(), String> {
        require([self.m, self.n, self.k, self.batch].iter().all(|&size| size <= MAX_SIZE), || {
            format!("m, n, k and the batch must be at most {MAX_SIZE}")
        })?;
        self.check_k()
    }

    /// A row-major test operand with exactly this `alignment`. Its rows are offset and padded only if they would
    /// otherwise be better aligned.
    fn rows(&self, shape: [usize; 2], alignment: u32, dtype: Dtype) -> Layout {
        let natural = Layout::dense(self.batch, shape, false).row_alignment(dtype.widest_load());
        let skew = if natural == alignment { 0 } else { alignment as usize };
        Layout { offset: skew, ..Layout::pitched(self.batch, shape, shape[1] + skew) }
    }

    /// The GEMM of a smoke test: a batch of two if it can have one, with the same layout classes, and sizes that exceed
    /// these by the least that the alignments allow.
    fn just_over(&self, [m, n, k]: [u32; 3]) -> Self {
        let rest = |input: Access, along_k: bool| if input.along_k == along_k { input.alignment } else { 1 };
        let block = self.math.types.b.block_format().map_or(1, |format| format.block_size() as u32);
        let size = |whole: u32, rest: u32| (whole.next_multiple_of(rest) + rest) as usize;
        let small = Self {
            m: size(m, rest(self.a, false).max(self.c_column_alignment)),
            n: size(n, rest(self.b, false).max(self.c_alignment)),
            k: size(k, rest(self.a, true).max(rest(self.b, true)).max(block)),
            batch: if self.keeps_parts { 1 } else { 2 },
            ..self.clone()
        };
        self.groups.iter().fold(small, |small, groups| small.with_test_groups(groups.axis))
    }
}
