//! Graphs of operations on memory that the caller manages, as an inference runtime has them.
//!
//! [`Runner::compile`] expands mixtures of experts, narrows the activations of GEMMs that are faster so, fuses and
//! merges nodes, and binds each launch to its buffers. The result can be run again and again, at the cost of the
//! launches alone.

mod compiled;
mod experts;
mod fusion;
mod lowering;
mod merging;
mod narrowing;
mod runner;

use std::ops::Range;
use std::sync::Arc;

pub use compiled::Compiled;
pub use runner::{DeviceFacts, Runner};

use crate::ops::epilogue;
pub use crate::ops::rows::{Indexing, Normalization, Role, Rope, Steps};
pub use crate::ops::sort::Order;
use crate::runtime::Buffer;
use crate::types::Expr;
pub use crate::types::quantized::{GgufRows, RowLayout};
pub use crate::types::{BlockFormat, Dtype, View};

/// A region starts at a multiple of this many bytes of its buffer.
pub const ALIGNMENT: usize = 128;

/// Nodes, in an order in which they can run, and the memory that they use.
#[derive(Default)]
#[allow(missing_docs, reason = "each field is named for its type")]
pub struct Graph {
    pub regions: Vec<Region>,
    pub nodes: Vec<Node>,
}

/// The memory of one tensor and its views. Two regions may share memory if they are not in use at the same time.
pub struct Region {
    /// Where it lies.
    pub place: Place,
    /// Its size.
    pub bytes: usize,
    /// Whether only this graph reads it. It may then be moved, or never be written.
    pub is_private: bool,
}

/// Where a region lies.
pub enum Place {
    /// In the caller's buffer, from this byte on.
    Given(Arc<Buffer>, usize),
    /// In a buffer of the graph's own, with these contents.
    Constant(Vec<f32>),
    /// In a buffer that the graph holds only from its first use to its last.
    Temporary,
}

/// Elements in a region. Those of quantized weights are the bytes of their repacked rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    /// Its region's index in the graph.
    pub region: usize,
    /// The type of its elements.
    pub dtype: Dtype,
    /// Where they lie within the region. It is not empty.
    pub view: View,
}

/// One operation on some tensors.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the operation describes them")]
pub struct Node {
    pub operation: Operation,
    pub inputs: Vec<Tensor>,
    pub output: Tensor,
}

/// What a node computes.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Operation {
    /// C = A · Bᵀ. The shapes are `[.., m, k]`, `[.., n, k]` and `[.., m, n]`, with the same leading axes. After A and
    /// B come the epilogue's inputs, which have the shape of C.
    ///
    /// If it is grouped, the shapes are `[m, k]`, `[groups, n, k]` and `[m, n]`. The groups' sizes, `[1, groups]`, then
    /// come between B and the epilogue's inputs.
    Gemm { narrowing: Narrowing, epilogue: GemmEpilogue, is_grouped: bool },
    /// The GEMM of a mixture of experts. The inputs are `[tokens, choices, k]`, the weights `[experts, n, k]`, and each
    /// choice's expert, `[tokens, choices]`. The output is `[tokens, choices, n]`, with zeros where there is no such
    /// expert.
    Experts { narrowing: Narrowing },
    /// An elementwise expression, with an input of the output's shape and type for each of its variables, in order.
    Map(Expr),
    /// A row operation, with the role of each input. The parameter is softmax's scale or a normalization's epsilon, and
    /// the magnitude multiplies what RoPE rotates.
    Rows { steps: Steps, roles: Vec<Role>, parameter: f32, magnitude: f32 },
    /// The inputs are q, k, v and perhaps a mask.
    Attention { scale: f32 },
    /// A sort along the last axis of a dense tensor.
    Sort(Order),
}

/// What fusion has added to a GEMM. A caller gives the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GemmEpilogue {
    /// One for each of the last inputs. The expression names them all.
    roles: Vec<epilogue::Role>,
    expression: Option<Expr>,
}

/// The types to which a GEMM's A of `f32` may be rounded. Neither can overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrowing {
    /// None.
    Never,
    /// `bf16`.
    Bf16,
    /// `bf16`, or `f16` with a scale for each row.
    Any,
}

impl Graph {
    /// Adds a vector of constants, unless the graph has it already.
    pub fn constant(&mut self, values: Vec<f32>) -> Tensor {
        let (view, bytes) = (View::dense(&[values.len()]), size_of_val(&values[..]));
        let bits = |values: &[f32]| Vec::from_iter(values.iter().map(|value| value.to_bits()));
        let is_same = |region: &Region| matches!(&region.place, Place::Constant(own) if bits(own) == bits(&values));
        let known = self.regions.iter().position(is_same);
        let region =
            known.unwrap_or_else(|| self.add(Region { place: Place::Constant(values), bytes, is_private: false }));
        Tensor { region, dtype: Dtype::F32, view }
    }

    /// Adds a region, and returns its index.
    pub fn add(&mut self, region: Region) -> usize {
        self.regions.push(region);
        self.regions.len() - 1
    }
}

impl Tensor {
    /// Another view of the same region.
    #[must_use]
    pub fn viewed(&self, view: View) -> Self {
        Self { view, ..*self }
    }

    /// Whether it is the same matrix all along its leading axes.
    fn is_one_matrix(&self) -> bool {
        self.view.leading(self.view.shape.len() - 2).axes().all(|(length, stride)| length == 1 || stride == 0)
    }

    /// The bytes that it reaches, within its region.
    fn span(&self) -> Range<usize> {
        let elements = self.view.span("", usize::MAX / 16).unwrap_or(0..usize::MAX / 16);
        elements.start * self.dtype.size()..elements.end * self.dtype.size()
    }
}

impl Node {
    /// A row operation that needs no parameters.
    pub fn rows(steps: Steps, inputs: Vec<(Role, Tensor)>, output: Tensor) -> Self {
        let (roles, inputs) = inputs.into_iter().unzip();
        Self { operation: Operation::Rows { steps, roles, parameter: 0.0, magnitude: 1.0 }, inputs, output }
    }

    /// The inputs, and then the output.
    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.inputs.iter().chain([&self.output])
    }
}
