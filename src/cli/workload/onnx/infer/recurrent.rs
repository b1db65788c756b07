//! LSTM, GRU and RNN.

use super::context::Step;
use super::matmul::Product;
use super::tensor::{Fact, Size};
use crate::onnx::element::ElementType;

pub struct Recurrent {
    elements: [ElementType; 2],
    steps: Size,
    batch: Size,
    features: Size,
    directions: Size,
    hidden: Size,
    /// The rows of the weights: `hidden` for each gate.
    gates: Size,
    is_batch_first: bool,
}

impl Recurrent {
    pub fn of(step: &Step) -> Result<Self, String> {
        let ([first, second, features], [directions, rows, columns]) = (step.shape(0)?, step.shape(2)?);
        // ONNX Runtime's quantized form has its weights transposed.
        let [gates, hidden] = if step.node.domain().is_some() { [columns, rows] } else { [rows, columns] };
        let (elements, is_batch_first) = ([step.element(0)?, step.element(2)?], step.flag("layout"));
        let [steps, batch] = if is_batch_first { [second, first] } else { [first, second] };
        Ok(Self { elements, steps, batch, features, directions, hidden, gates, is_batch_first })
    }

    /// Every step's state, the last state, and the last cell.
    pub fn outputs(&self) -> Result<Vec<Fact>, String> {
        let Self { steps, batch, directions, hidden, .. } = *self;
        let (all, last) = match self.is_batch_first {
            true => (vec![batch, steps, directions, hidden], vec![batch, directions, hidden]),
            false => (vec![steps, directions, batch, hidden], vec![directions, batch, hidden]),
        };
        [all, last.clone(), last].into_iter().map(|shape| Fact::new(self.elements[0], shape)).collect()
    }

    /// With their numbers of calls. The inputs of all steps are one GEMM, and the state takes one in each step.
    pub fn products(&self) -> [(Product, Size); 2] {
        let Self { steps, batch, features, directions, hidden, gates, elements, .. } = *self;
        [([steps * batch, gates, features], directions), ([batch, gates, hidden], directions * steps)]
            .map(|(sizes, calls)| (Product::part(sizes, [false, true], 1, elements), calls))
    }
}
