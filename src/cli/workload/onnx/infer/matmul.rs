//! Operators that multiply matrices.

use std::collections::BTreeMap;

use super::context::NodeContext;
use super::tensor::{Size, TensorInfo, broadcast, product};
use crate::error::quoted;
use crate::onnx::element::ElementType;
use crate::ops::gemm::MAX_SIZE;

pub struct MatMul {
    /// m, n and k.
    pub sizes: [Size; 3],
    pub transposes: [bool; 2],
    pub batch: Size,
    /// The shape of the node's output.
    pub shape: Vec<Size>,
    /// The types of A and B.
    pub elements: [ElementType; 2],
}

impl MatMul {
    /// A GEMM inside a larger operator, such as attention. It has no output shape.
    pub fn part(sizes: [Size; 3], transposes: [bool; 2], batch: Size, elements: [ElementType; 2]) -> Self {
        Self { sizes, transposes, batch, shape: Vec::new(), elements }
    }

    /// The GEMM of a `Gemm`, a `MatMul`, or any fused or quantized form of them.
    ///
    /// By NumPy's rules, a vector is a row on the left and a column on the right, and the outer axes broadcast.
    pub fn of(ctx: &NodeContext) -> Result<Self, String> {
        // A scale and a zero point may follow A.
        let second = if matches!(ctx.node.operator(), "QLinearMatMul" | "QGemm") { 3 } else { 1 };
        let inputs = [ctx.input(0)?, ctx.input(second)?];
        let [(a, trans_a), (b, trans_b)] = [(inputs[0], "A"), (inputs[1], "B")].map(|(input, name)| {
            let (mut shape, rank) = (input.shape.clone(), input.rank());
            let is_transposed = rank > 1 && ctx.flag(&format!("trans{name}"));
            if rank > 2 && ctx.flag(&format!("transBatch{name}")) {
                shape[..rank - 1].rotate_left(1);
            }
            if is_transposed {
                shape.swap(rank - 2, rank - 1);
            }
            (shape, is_transposed)
        });
        let (a_outer, m, k) = match &a[..] {
            [outer @ .., m, k] => (outer, Some(*m), *k),
            [k] => (&[][..], None, *k),
            [] => return Err(mismatch(&a, &b)),
        };
        let (b_outer, n) = match &b[..] {
            [outer @ .., inner, n] if *inner == k => (outer, Some(*n)),
            [inner] if *inner == k => (&[][..], None),
            _ => return Err(mismatch(&a, &b)),
        };
        let outer = broadcast(a_outer, b_outer)?;
        let (batch, rows) = (product(&outer), m.unwrap_or(1));
        // As in the engine, a batch whose entries share one B is folded into the m of a single GEMM.
        let is_folded = product(b_outer) == 1 && !trans_a && batch * rows <= MAX_SIZE as Size;
        let (batch, rows) = if is_folded { (1, batch * rows) } else { (batch, rows) };
        let (shape, elements) = (outer.into_iter().chain(m).chain(n).collect(), inputs.map(|input| input.element));
        Ok(Self { sizes: [rows, n.unwrap_or(1), k], transposes: [trans_a, trans_b], batch, shape, elements })
    }

    /// Its output, which has the type of the inputs unless one is given.
    pub fn output(self, element: Option<ElementType>) -> Result<TensorInfo, String> {
        let [a, b] = self.elements;
        TensorInfo::new(element.unwrap_or(if a == ElementType::UNDEFINED { b } else { a }), self.shape)
    }
}

/// The first input with its last dimension replaced by `length`: the output of a GEMM with packed weights.
pub fn projected(ctx: &NodeContext, length: Size) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    input.shaped([&input.shape[..input.rank().saturating_sub(1)], &[length]].concat())
}

/// `GroupedMatMul`: each row times the weights of each expert that it is routed to.
pub fn grouped(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let ([_, k, n], [rows, choices]) = (ctx.shape(1)?, ctx.shape(2)?);
    TensorInfo::new(ctx.element(1)?, vec![rows, choices, if ctx.flag("transB") { k } else { n }])
}

fn mismatch(a: &[Size], b: &[Size]) -> String {
    format!("{a:?} cannot be multiplied by {b:?}")
}

pub fn einsum(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let equation = ctx.node.text("equation").unwrap_or_default();
    let shape = einsum_shape(&equation.replace(' ', "").replace("...", "."), ctx);
    ctx.input(0)?.shaped(shape.ok_or_else(|| format!("the equation {} does not suit its inputs", quoted(equation)))?)
}

/// A dot stands for an ellipsis. It is a label like the others, but for any number of axes.
fn einsum_shape(equation: &str, ctx: &NodeContext) -> Option<Vec<Size>> {
    let (terms, result) = equation.split_once("->").map_or((equation, None), |(terms, result)| (terms, Some(result)));
    let mut labels = BTreeMap::<u8, (Vec<Size>, usize)>::new();
    for (position, term) in terms.split(',').enumerate() {
        let mut rest = &ctx.optional(position)?.shape[..];
        let elided = (rest.len() + 1).checked_sub(term.len())?;
        for label in term.bytes() {
            let (sizes, uses) = labels.entry(label).or_default();
            *sizes = broadcast(sizes, rest.split_off(..if label == b'.' { elided } else { 1 })?).ok()?;
            *uses += 1;
        }
        rest.is_empty().then_some(())?;
    }
    // In implicit mode, the output has the ellipsis and then the labels that are used once, which is their ASCII order.
    let implied = labels.iter().filter(|(label, (_, uses))| **label == b'.' || *uses == 1).map(|(label, _)| *label);
    let result = result.map_or_else(|| implied.collect(), |result| result.as_bytes().to_vec());
    (result.len() <= labels.len()).then_some(())?;
    Some(result.iter().map(|label| Some(&labels.get(label)?.0[..])).collect::<Option<Vec<_>>>()?.concat())
}
