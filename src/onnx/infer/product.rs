//! Operators that multiply matrices.

use std::collections::BTreeMap;

use super::fact::{Fact, Size, broadcast, product};
use super::step::Step;
use crate::error::quoted;
use crate::ops::gemm::MAX_SIZE;

pub struct Product {
    /// m, n and k.
    pub sizes: [Size; 3],
    pub transposes: [bool; 2],
    pub batch: Size,
    /// That of the node's output.
    pub shape: Vec<Size>,
}

impl Product {
    pub fn gemm(step: &Step) -> Result<Self, String> {
        let transposes = [step.flag("transA"), step.flag("transB")];
        let matrix = |position: usize| match step.input(position)?.shape[..] {
            [rows, columns] => Ok(if transposes[position] { [columns, rows] } else { [rows, columns] }),
            ref shape => Err(format!("its input {position} is {shape:?}, which is no matrix")),
        };
        let ([m, k], [depth, n]) = (matrix(0)?, matrix(1)?);
        if k != depth {
            return Err(mismatch(&[m, k], &[depth, n]));
        }
        Ok(Self { sizes: [m, n, k], transposes, batch: 1, shape: vec![m, n] })
    }

    /// By NumPy's rules: a vector is a row on the left and a column on the right, and the outer axes broadcast.
    pub fn matmul(step: &Step) -> Result<Self, String> {
        let (a, b) = (&step.input(0)?.shape[..], &step.input(1)?.shape[..]);
        let (a_items, m, k) = match a {
            [items @ .., m, k] => (items, Some(*m), *k),
            [k] => (&[][..], None, *k),
            [] => return Err(mismatch(a, b)),
        };
        let (b_items, n) = match b {
            [items @ .., depth, n] if *depth == k => (items, Some(*n)),
            [depth] if *depth == k => (&[][..], None),
            _ => return Err(mismatch(a, b)),
        };
        let items = broadcast(a_items, b_items)?;
        let (batch, rows) = (product(&items), m.unwrap_or(1));
        // As in the engine, items that share their B are rows of one taller product.
        let is_stacked = product(b_items) == 1 && batch * rows <= MAX_SIZE as Size;
        let (batch, rows) = if is_stacked { (1, batch * rows) } else { (batch, rows) };
        let shape = items.into_iter().chain(m).chain(n).collect();
        Ok(Self { sizes: [rows, n.unwrap_or(1), k], transposes: [false; 2], batch, shape })
    }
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
