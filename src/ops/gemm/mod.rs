//! The matrix product, C = alpha · A · B + beta · C.

mod args;
mod example;
mod packed;
#[cfg(test)]
mod tests;
mod text;
mod tiled;

pub use example::example;

use super::Operand;
use crate::config::{Config, Family};
use crate::device::Description;
use crate::element::Precision;
use crate::layout::Layout;
use crate::plan::Plan;

/// The families that can compute a product.
pub static FAMILIES: [&Family; 2] = [&tiled::FAMILY, &packed::FAMILY];

/// The largest m, n or k. Kernels count in `int`, and step a tile past the end. Addresses have 64 bits.
pub const MAX_SIZE: usize = 1 << 30;

/// What a kernel may assume about an input, whose axes are x (m for A, n for B) and k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Access {
    /// Whether neighbours in memory differ in k, rather than in x.
    along_k: bool,
    /// The widest aligned load along that axis, in elements. At 1, nothing is assumed about the strides.
    alignment: u32,
}

impl Access {
    #[inline]
    fn of(x_by_k: Layout) -> Self {
        let along_k = x_by_k.runs_along_rows();
        Self { along_k, alignment: if along_k { x_by_k } else { x_by_k.t() }.row_alignment() }
    }
}

/// A product's sizes, and the class of its operands' layouts. A is m × k, B is k × n, and C is m × n.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    a: Access,
    b: Access,
    c_alignment: u32,
    precision: Precision,
}

impl Gemm {
    /// The problem that these operands pose. Their shapes must agree.
    #[inline]
    pub fn of([a, b, c]: [Layout; 3], precision: Precision) -> Self {
        let ([m, n], k) = (c.shape, a.shape[1]);
        Self { m, n, k, a: Access::of(a), b: Access::of(b.t()), c_alignment: c.row_alignment(), precision }
    }

    /// The problem for operands with no gaps. A transposed input is stored by columns, and all else by rows.
    pub fn dense([m, n, k]: [usize; 3], [trans_a, trans_b]: [bool; 2], precision: Precision) -> Self {
        Self::of(
            [Layout::dense([m, k], trans_a), Layout::dense([k, n], trans_b), Layout::dense([m, n], false)],
            precision,
        )
    }

    /// m, n and k.
    pub fn sizes(&self) -> [usize; 3] {
        [self.m, self.n, self.k]
    }

    /// Whether A and B are stored by columns. A single row or column is the same either way, and counts as by rows.
    pub fn transposes(&self) -> [bool; 2] {
        [!self.a.along_k && self.m > 1 && self.k > 1, self.b.along_k && self.n > 1 && self.k > 1]
    }

    fn alignments(&self) -> [u32; 3] {
        [self.a.alignment, self.b.alignment, self.c_alignment]
    }

    pub(super) fn flops(&self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64
    }

    pub(super) fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        require(self.sizes().iter().all(|&size| size <= MAX_SIZE), || {
            format!("m, n and k must be at most {MAX_SIZE}")
        })?;
        if self.m == 0 || self.n == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), ..*self }.plan(config, device)?;
            return Ok(Plan { launches: Vec::new(), ..smallest });
        }
        if is_packed(config) { packed::plan(self, config, device) } else { tiled::plan(self, config, device) }
    }

    pub(super) fn defaults(&self, device: &Description) -> Vec<Config> {
        [packed::defaults(self, device), tiled::defaults(self, device)].concat()
    }

    /// The unit is a doubling of m or n, which decide how tiles fill the device. k matters far less.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        let doublings = |one: usize, two: usize| (one.max(1) as f64 / two.max(1) as f64).log2().abs();
        let differ = |same: bool, weight: f64| if same { 0.0 } else { weight };
        doublings(self.m, other.m)
            + doublings(self.n, other.n)
            + doublings(self.k, other.k) / 4.0
            + differ(self.a.along_k == other.a.along_k, 0.5)
            + differ(self.b.along_k == other.b.along_k, 0.5)
            + differ(self.alignments() == other.alignments(), 0.5)
            + differ(self.precision == other.precision, 0.1)
    }

    pub(super) fn operands(&self) -> Vec<Operand> {
        // Rows are moved and padded only where the dense layout would be better aligned than the problem says.
        let rows = |shape: [usize; 2], alignment: u32| {
            let dense = Layout::dense(shape, false);
            let skew = if dense.row_alignment() == alignment { 0 } else { alignment as usize };
            Layout { offset: skew, shape, strides: [(shape[1] + skew) as isize, 1] }
        };
        let input = |x: usize, Access { along_k, alignment }: Access| {
            if along_k { rows([x, self.k], alignment) } else { rows([self.k, x], alignment).t() }
        };
        vec![
            Operand { name: "A", layout: input(self.m, self.a) },
            Operand { name: "B", layout: input(self.n, self.b).t() },
            Operand { name: "C", layout: rows([self.m, self.n], self.c_alignment) },
        ]
    }

    /// One whole tile and two whole steps of k, each with the smallest remainder that the alignments allow.
    pub(super) fn miniature(&self, config: &Config) -> Self {
        let [m, n, k] = if is_packed(config) { packed::tile(config) } else { tiled::tile(config) };
        let rest = |input: Access, along_k: bool| if input.along_k == along_k { input.alignment } else { 1 };
        let size = |whole: u32, rest: u32| (whole.next_multiple_of(rest) + rest) as usize;
        Self {
            m: size(m, rest(self.a, false)),
            n: size(n, rest(self.b, false).max(self.c_alignment)),
            k: size(2 * k, rest(self.a, true).max(rest(self.b, true))),
            ..*self
        }
    }

    /// The first sixteenth of k. It keeps m and n, so it fills the device as the whole does.
    pub(super) fn excerpt(&self) -> Option<Self> {
        let k = self.k / 16 / 4 * 4;
        (k >= 16).then_some(Self { k, ..*self })
    }
}

fn is_packed(config: &Config) -> bool {
    config.family().name == packed::FAMILY.name
}

/// Passes if `holds`, and otherwise refuses a config with the reason.
fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}
