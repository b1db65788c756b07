//! Rounds a GEMM's activations to 16 bits, where its node allows that and a faster kernel needs it.
//!
//! The rounding is a node of its own, which fusion then merges into the node that makes the activations.

use std::collections::HashMap;

use super::{GemmEpilogue, Graph, Narrowing, Node, Operation, Place, Region, Role, Steps, Tensor};
use crate::ops::rows::SCALE_PADDING;
use crate::ops::{Op, epilogue};
use crate::types::{Description, Dtype, Expr, View};

impl Graph {
    pub(super) fn narrow(&mut self, device: &Description) {
        // The roundings whose input has not been written since. GEMMs of the same activations share one.
        let mut roundings: Vec<Node> = Vec::new();
        let mut verdicts = HashMap::new();
        for node in std::mem::take(&mut self.nodes) {
            let narrowed = narrow_type(&node).and_then(|dtype| {
                let a = &node.inputs[0];
                let known = roundings.iter().find(|it| it.inputs[0] == *a && it.output.dtype == dtype).cloned();
                let is_new = known.is_none();
                let rounding = known.unwrap_or_else(|| rounding(a, dtype, self.regions.len()));
                let narrowed = with_a(&node, &rounding.output);
                let [wide, narrow] = [&node, &narrowed].map(|node| Some(node.lower().ok()?.swap_remove(0).op));
                let pays =
                    *verdicts.entry((wide?, narrow?)).or_insert_with_key(|(wide, narrow)| pays(wide, narrow, device));
                (pays && rounding.lower().is_ok()).then_some(())?;
                if is_new {
                    let bytes = rounding.output.span().end + SCALE_PADDING * dtype.size();
                    self.add(Region { place: Place::Temporary, bytes, is_private: true });
                    self.nodes.push(rounding.clone());
                    roundings.push(rounding);
                }
                Some(narrowed)
            });
            roundings.retain(|rounding| rounding.inputs[0].region != node.output.region);
            self.nodes.push(narrowed.unwrap_or(node));
        }
    }
}

/// The type that goes with a GEMM's weights, if it is allowed. A batch of them is attention's K or V, whose other factor
/// can be too large to copy.
fn narrow_type(node: &Node) -> Option<Dtype> {
    let (Operation::Gemm { narrowing, .. }, [a, b]) = (&node.operation, &node.inputs[..]) else { return None };
    let is_one_matrix =
        b.view.leading(b.view.shape.len() - 2).axes().all(|(length, stride)| length == 1 || stride == 0);
    match (narrowing, b.dtype) {
        _ if a.dtype != Dtype::F32 || !is_one_matrix => None,
        (Narrowing::Bf16 | Narrowing::Any, Dtype::Bf16 | Dtype::Quantized(_)) => Some(Dtype::Bf16),
        (Narrowing::Any, Dtype::F16) => Some(Dtype::F16),
        _ => None,
    }
}

/// Whether the best default of the narrow problem is a kernel that the wide one cannot use.
fn pays(wide: &Op, narrow: &Op, device: &Description) -> bool {
    let best = narrow.defaults(device).into_iter().find(|config| narrow.fits(config, device));
    best.is_some_and(|config| !wide.fits(&config, device))
}

/// The node that copies activations to a new region. Rows of `f16` are scaled to fit it.
fn rounding(a: &Tensor, dtype: Dtype, region: usize) -> Node {
    let (is_scaled, mut padded) = (dtype == Dtype::F16, a.view.shape.clone());
    padded.last_mut().into_iter().for_each(|k| *k += usize::from(is_scaled) * SCALE_PADDING);
    let output = Tensor { region, dtype, view: View { shape: a.view.shape.clone(), ..View::dense(&padded) } };
    Node::rows(Steps { is_scaled, ..Steps::default() }, vec![(Role::X, a.clone())], output)
}

/// A GEMM on the rounded activations. Its epilogue multiplies by their scales, if they have any.
fn with_a(gemm: &Node, a: &Tensor) -> Node {
    let (mut inputs, mut epilogue) = (vec![a.clone(), gemm.inputs[1].clone()], GemmEpilogue::default());
    if a.dtype == Dtype::F16 {
        let (rank, role) = (a.view.shape.len(), epilogue::Role::Bias);
        let rows = View { offset: a.view.shape[rank - 1] / 2, ..a.view.leading(rank - 1) };
        let rows = View { strides: rows.strides.iter().map(|stride| stride / 2).collect(), ..rows };
        let view = rows.with_last_axis((gemm.output.view.shape[rank - 1], 0));
        inputs.push(Tensor { region: a.region, dtype: Dtype::F32, view });
        epilogue =
            GemmEpilogue { roles: vec![role], expression: Some(Expr::variable(epilogue::RESULT).times(role.name())) };
    }
    Node { operation: Operation::Gemm { narrowing: Narrowing::Never, epilogue }, inputs, output: gemm.output.clone() }
}
