//! LSTM, GRU and RNN.

use super::context::NodeContext;
use super::matmul::MatMul;
use super::tensor::{Size, TensorInfo};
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
    pub fn of(ctx: &NodeContext) -> Result<Self, String> {
        let ([first, second, features], [directions, rows, columns]) = (ctx.shape(0)?, ctx.shape(2)?);
        // ONNX Runtime's quantized form has its weights transposed.
        let [gates, hidden] = if ctx.node.domain().is_some() { [columns, rows] } else { [rows, columns] };
        let (elements, is_batch_first) = ([ctx.element(0)?, ctx.element(2)?], ctx.flag("layout"));
        let [steps, batch] = if is_batch_first { [second, first] } else { [first, second] };
        Ok(Self { elements, steps, batch, features, directions, hidden, gates, is_batch_first })
    }

    /// Y, Y_h and Y_c: the hidden state of every time step, the last hidden state, and the last cell state.
    pub fn outputs(&self) -> Result<Vec<TensorInfo>, String> {
        let Self { steps, batch, directions, hidden, .. } = *self;
        let (all, last) = match self.is_batch_first {
            true => (vec![batch, steps, directions, hidden], vec![batch, directions, hidden]),
            false => (vec![steps, directions, batch, hidden], vec![directions, batch, hidden]),
        };
        [all, last.clone(), last].into_iter().map(|shape| TensorInfo::new(self.elements[0], shape)).collect()
    }

    /// The GEMMs and their numbers of calls: one for the inputs of all time steps, and one per step for the state.
    pub fn gemms(&self) -> [(MatMul, Size); 2] {
        let Self { steps, batch, features, directions, hidden, gates, elements, .. } = *self;
        [([steps * batch, gates, features], directions), ([batch, gates, hidden], directions * steps)]
            .map(|(sizes, calls)| (MatMul::part(sizes, [false, true], 1, elements), calls))
    }
}
