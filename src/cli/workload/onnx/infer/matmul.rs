//! Operators that multiply matrices.

use std::collections::BTreeMap;

use super::context::Step;
use super::tensor::{Fact, Size, broadcast, product};
use crate::error::quoted;
use crate::onnx::element::ElementType;
use crate::ops::gemm::MAX_SIZE;

pub struct Product {
    /// m, n and k.
    pub sizes: [Size; 3],
    pub transposes: [bool; 2],
    pub batch: Size,
    /// That of the node's output.
    pub shape: Vec<Size>,
    /// The types of A and B.
    pub elements: [ElementType; 2],
}

impl Product {
    /// One that is a part of a larger operator.
    pub fn part(sizes: [Size; 3], transposes: [bool; 2], batch: Size, elements: [ElementType; 2]) -> Self {
        Self { sizes, transposes, batch, shape: Vec::new(), elements }
    }

    /// That of `Gemm`, `MatMul`, or any fused or quantized form of them.
    ///
    /// By NumPy's rules, a vector is a row on the left and a column on the right, and the outer axes broadcast.
    pub fn of(step: &Step) -> Result<Self, String> {
        // A scale and a zero point may follow A.
        let second = if matches!(step.node.operator(), "QLinearMatMul" | "QGemm") { 3 } else { 1 };
        let inputs = [step.input(0)?, step.input(second)?];
        let [(a, trans_a), (b, trans_b)] = [(inputs[0], "A"), (inputs[1], "B")].map(|(input, name)| {
            let (mut shape, rank) = (input.shape.clone(), input.rank());
            let is_transposed = rank > 1 && step.flag(&format!("trans{name}"));
            if rank > 2 && step.flag(&format!("transBatch{name}")) {
                shape[..rank - 1].rotate_left(1);
            }
            if is_transposed {
                shape.swap(rank - 2, rank - 1);
            }
            (shape, is_transposed)
        });
        let (a_items, m, k) = match &a[..] {
            [items @ .., m, k] => (items, Some(*m), *k),
            [k] => (&[][..], None, *k),
            [] => return Err(mismatch(&a, &b)),
        };
        let (b_items, n) = match &b[..] {
            [items @ .., depth, n] if *depth == k => (items, Some(*n)),
            [depth] if *depth == k => (&[][..], None),
            _ => return Err(mismatch(&a, &b)),
        };
        let items = broadcast(a_items, b_items)?;
        let (batch, rows) = (product(&items), m.unwrap_or(1));
        // As in the engine, items that share their B are rows of one taller product.
        let is_stacked = product(b_items) == 1 && !trans_a && batch * rows <= MAX_SIZE as Size;
        let (batch, rows) = if is_stacked { (1, batch * rows) } else { (batch, rows) };
        let (shape, elements) = (items.into_iter().chain(m).chain(n).collect(), inputs.map(|input| input.element));
        Ok(Self { sizes: [rows, n.unwrap_or(1), k], transposes: [trans_a, trans_b], batch, shape, elements })
    }

    /// Its output, which has the type of the inputs unless one is given.
    pub fn output(self, element: Option<ElementType>) -> Result<Fact, String> {
        let [a, b] = self.elements;
        Fact::new(element.unwrap_or(if a == ElementType::UNDEFINED { b } else { a }), self.shape)
    }
}

/// The first input with another length of its last axis, as a GEMM with packed weights gives it.
pub fn projected(step: &Step, length: Size) -> Result<Fact, String> {
    let input = step.input(0)?;
    input.shaped([&input.shape[..input.rank().saturating_sub(1)], &[length]].concat())
}

/// Each row times the weights of each expert that it has chosen.
pub fn grouped(step: &Step) -> Result<Fact, String> {
    let ([_, k, n], [rows, choices]) = (step.shape(1)?, step.shape(2)?);
    Fact::new(step.element(1)?, vec![rows, choices, if step.flag("transB") { k } else { n }])
}

fn mismatch(a: &[Size], b: &[Size]) -> String {
    format!("{a:?} cannot be multiplied by {b:?}")
}

pub fn einsum(step: &Step) -> Result<Fact, String> {
    let equation = step.node.text("equation").unwrap_or_default();
    let shape = einsum_shape(&equation.replace(' ', "").replace("...", "."), step);
    step.input(0)?.shaped(shape.ok_or_else(|| format!("the equation {} does not suit its inputs", quoted(equation)))?)
}

/// A dot stands for an ellipsis. It is a label like the others, but for any number of axes.
fn einsum_shape(equation: &str, step: &Step) -> Option<Vec<Size>> {
    let (terms, result) = equation.split_once("->").map_or((equation, None), |(terms, result)| (terms, Some(result)));
    let mut labels = BTreeMap::<u8, (Vec<Size>, usize)>::new();
    for (position, term) in terms.split(',').enumerate() {
        let mut rest = &step.optional(position)?.shape[..];
        let elided = (rest.len() + 1).checked_sub(term.len())?;
        for label in term.bytes() {
            let (sizes, uses) = labels.entry(label).or_default();
            (*sizes, *uses) =
                (broadcast(sizes, rest.split_off(..if label == b'.' { elided } else { 1 })?).ok()?, *uses + 1);
        }
        rest.is_empty().then_some(())?;
    }
    // With no result given, it has the ellipsis and then the labels that are used once, which is their order in ASCII.
    let implied = labels.iter().filter(|(label, (_, uses))| **label == b'.' || *uses == 1).map(|(label, _)| *label);
    let result = result.map_or_else(|| implied.collect(), |result| result.as_bytes().to_vec());
    (result.len() <= labels.len()).then_some(())?;
    Some(result.iter().map(|label| Some(&labels.get(label)?.0[..])).collect::<Option<Vec<_>>>()?.concat())
}
