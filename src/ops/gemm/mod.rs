//! The matrix product, C = alpha · A · B + beta · C, for each item of a batch.

pub(super) mod args;
#[cfg(feature = "bindings")]
pub mod batch_gather;
mod canonical;
pub(super) mod distance;
pub(super) mod example;
pub(super) mod families;
mod fused;
pub(super) mod im2col;
pub(super) mod packed;
mod problem;
pub(super) mod split_k;
#[cfg(test)]
mod tests;
mod text;
pub(super) mod tiled;

pub use canonical::pose;
pub(super) use distance::Borrower;
pub use example::example;
pub use families::FAMILIES;
pub(super) use families::{Methods, interleaved};
pub use fused::Fused;
use im2col::Windows;
pub use text::parse_size;

use super::epilogue::{Sides, Spread};
use super::group::round_up;
use super::problem::require;
use crate::types::{Description, Dtype, Layout, Precision};

/// The largest m, n, k or batch. Kernels count in `int`, and step a tile past the end. Addresses have 64 bits.
pub const MAX_SIZE: usize = 1 << 30;

/// The work-items that a GPU runs together, and the 32-bit registers of one of its compute units.
pub(super) const WARP: u32 = 32;
pub(super) const REGISTERS: u32 = 1 << 16;

/// How a product's elements are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Math {
    /// The type of the inputs.
    pub dtype: Dtype,
    /// Whether C has the type of the sums, where that is wider.
    pub widens: bool,
    /// The arithmetic that is permitted.
    pub precision: Precision,
    /// Whether A and B are conjugated.
    pub conjugates: [bool; 2],
}

impl Math {
    /// Drops what means nothing for the type, so that one problem has one key.
    #[inline]
    pub(super) fn canonical(self) -> Self {
        Self {
            widens: self.widens && self.dtype.sum() != self.dtype,
            precision: if self.dtype == Dtype::F32 { self.precision } else { Precision::default() },
            conjugates: if self.dtype.is_complex() { self.conjugates } else { [false; 2] },
            ..self
        }
    }

    /// The type of C.
    #[inline]
    pub fn output(self) -> Dtype {
        if self.widens { self.dtype.sum() } else { self.dtype }
    }

    /// The same with C of this type, if there is such a product.
    pub fn with_output(self, output: Dtype) -> Result<Self, String> {
        let Self { dtype, .. } = self;
        require(output == dtype || output == dtype.sum(), || format!("a product of {dtype} cannot give {output}"))?;
        Ok(Self { widens: output != dtype, ..self })
    }

    /// That of the transposed product, in which A and B have changed places.
    #[inline]
    pub fn swapped(self) -> Self {
        Self { conjugates: [self.conjugates[1], self.conjugates[0]], ..self }
    }
}

/// What a kernel may assume about an input, whose axes are x (m for A, n for B) and k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    /// Whether neighbours in memory differ in k, rather than in x.
    pub(super) along_k: bool,
    /// The widest aligned load along that axis, in elements. At 1, nothing is assumed about the strides.
    pub(super) alignment: u32,
}

impl Access {
    #[inline]
    fn of(x_by_k: Layout, widest: u32) -> Self {
        let along_k = x_by_k.runs_along_rows();
        Self { along_k, alignment: if along_k { x_by_k } else { x_by_k.t() }.row_alignment(widest) }
    }
}

/// A product's sizes, and the class of its operands' layouts. A is m × k, B is k × n, and C is m × n.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gemm {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) batch: usize,
    pub(super) a: Access,
    pub(super) b: Access,
    pub(super) c_alignment: u32,
    /// The same down its columns. It is 1 but in a swapped product, whose columns are the caller's rows.
    pub(super) c_column_alignment: u32,
    pub(super) math: Math,
    /// What the store reads beside C, if it finishes its results.
    pub(super) sides: Option<Sides>,
    /// How B is gathered, if it is the windows of a convolution.
    pub(super) windows: Option<Windows>,
}

impl Gemm {
    /// The problem that these operands pose. Their shapes must agree.
    #[inline]
    pub fn of([a, b, c]: [Layout; 3], math: Math) -> Self {
        let ([m, n], k, widest) = (c.shape, a.shape[1], math.dtype.widest_load());
        let (a, b) = (Access::of(a, widest), Access::of(b.t(), widest));
        let c_alignment = c.row_alignment(math.output().widest_load());
        let (batch, math) = (c.items, math.canonical());
        Self { m, n, k, batch, a, b, c_alignment, c_column_alignment: 1, math, sides: None, windows: None }
    }

    /// The problem for operands with no gaps. A transposed input is stored by columns, and all else by rows.
    pub fn dense(sizes: [usize; 3], transposes: [bool; 2], batch: usize, math: Math) -> Self {
        Self::pitched(sizes, transposes, batch, Default::default(), math)
    }

    /// The same, with the leading dimensions of BLAS where they are given.
    ///
    /// `item_strides` are the steps between the matrices of a batch. It is the problem that such a call would pose.
    pub fn pitched(
        [m, n, k]: [usize; 3],
        [trans_a, trans_b]: [bool; 2],
        batch: usize,
        (leading, item_strides): ([Option<usize>; 3], [Option<usize>; 3]),
        math: Math,
    ) -> Self {
        let layout = |at: usize, [rows, columns]: [usize; 2], transposed: bool| {
            let packed = match transposed {
                true => Layout::pitched(batch, [columns, rows], leading[at].unwrap_or(rows)).t(),
                false => Layout::pitched(batch, [rows, columns], leading[at].unwrap_or(columns)),
            };
            let item_stride = item_strides[at].filter(|_| batch > 1).and_then(|stride| stride.try_into().ok());
            Layout { item_stride: item_stride.unwrap_or(packed.item_stride), ..packed }
        };
        let mut layouts = [layout(0, [m, k], trans_a), layout(1, [k, n], trans_b), layout(2, [m, n], false)];
        if layouts[1].item_stride == 0 { pose(&mut layouts, math).0 } else { Self::of(layouts, math) }
    }

    /// The same in buffers that start anywhere.
    pub fn unaligned(self) -> Self {
        let [a, b] = [self.a, self.b].map(|input| Access { alignment: 1, ..input });
        Self { a, b, c_alignment: 1, ..self }
    }

    /// Its [group](super::Group). Where the operands are so small that the launch takes most of the time, the sizes from 2
    /// to 16 count as one.
    fn with_rounded_sizes(self) -> Self {
        const FEW_ELEMENTS: f64 = (1 << 18) as f64;
        let sizes = [self.m, self.n, self.k, self.batch].map(round_up);
        let coarse = sizes.map(|size| if size > 1 { size.max(16) } else { size });
        let [m, n, k, batch] = coarse.map(|size| size as f64);
        let [m, n, k, batch] = if ((m + n) * k + m * n) * batch <= FEW_ELEMENTS { coarse } else { sizes };
        Self { m, n, k, batch, ..self.unaligned() }
    }

    /// The same with a store that finishes its results, if there are `sides`.
    pub(super) fn with_sides(self, sides: Option<Sides>) -> Self {
        Self { sides, ..self }
    }

    /// m, n and k.
    pub fn sizes(&self) -> [usize; 3] {
        [self.m, self.n, self.k]
    }

    /// The number of products.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// How its elements are multiplied.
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
        let (math, sides) = (self.math.swapped(), self.sides.map(|sides| sides.map(|side| side.map(Spread::t))));
        let (c_alignment, c_column_alignment) = (self.c_column_alignment, self.c_alignment);
        Self { m: self.n, n: self.m, a: self.b, b: self.a, c_alignment, c_column_alignment, math, sides, ..*self }
    }

    /// Whether it may be best seen as its transpose, which has few rows. A swap writes C across its rows, and that can
    /// pay only here.
    fn has_few_columns(&self) -> bool {
        self.n < self.m && self.n <= 64 && self.windows.is_none()
    }

    /// The most scratch that a plan for a GPU may use: 2.5 times the operands if that fits beside them, or a little
    /// if they are tiny.
    pub(super) fn scratch_limit(&self, device: &Description) -> usize {
        const LEAST: f64 = (64 << 10) as f64;
        let [m, n, k, batch] = [self.m, self.n, self.k, self.batch].map(|size| size as f64);
        let item = (m + n) * k * self.math.dtype.size() as f64 + m * n * self.math.output().size() as f64;
        let room = (device.memory as f64 - batch * item).min(device.max_buffer as f64);
        (2.5 * batch * item).min(room).max(LEAST) as usize
    }

    pub(super) fn check_sizes(&self) -> Result<(), String> {
        require([self.m, self.n, self.k, self.batch].iter().all(|&size| size <= MAX_SIZE), || {
            format!("m, n, k and the batch must be at most {MAX_SIZE}")
        })
    }

    /// A batch that is stored by rows. They are moved and padded only if they would be better aligned than is asked.
    fn rows(&self, shape: [usize; 2], alignment: u32, dtype: Dtype) -> Layout {
        let natural = Layout::dense(self.batch, shape, false).row_alignment(dtype.widest_load());
        let skew = if natural == alignment { 0 } else { alignment as usize };
        Layout { offset: skew, ..Layout::pitched(self.batch, shape, shape[1] + skew) }
    }

    /// Two items of the same class, each a little larger than these sizes: by the least that the alignments allow.
    fn just_over(&self, [m, n, k]: [u32; 3]) -> Self {
        let rest = |input: Access, along_k: bool| if input.along_k == along_k { input.alignment } else { 1 };
        let size = |whole: u32, rest: u32| (whole.next_multiple_of(rest) + rest) as usize;
        Self {
            m: size(m, rest(self.a, false).max(self.c_column_alignment)),
            n: size(n, rest(self.b, false).max(self.c_alignment)),
            k: size(k, rest(self.a, true).max(rest(self.b, true))),
            batch: 2,
            ..*self
        }
    }

    /// The first sixteenth of k. It keeps m and n, so it fills the device as the whole does.
    pub(super) fn excerpt(&self) -> Option<Self> {
        let k = self.k / 16 / 8 * 8;
        (k >= 16).then_some(Self { k, ..*self })
    }
}
