//! Rounds a GEMM's activations to 16 bits, where its node allows that and a faster kernel needs it.
//!
//! The rounding is a node of its own, which fusion then merges into the node that makes the activations.

use std::collections::{HashMap, HashSet};

use super::{GemmEpilogue, Graph, Narrowing, Node, Operation, Place, Region, Role, Steps, Tensor};
use crate::ops::rows::SCALE_PADDING;
use crate::ops::{Op, epilogue};
use crate::types::{Description, Dtype, Expr, View};

impl Graph {
    pub(super) fn narrow(&mut self, device: &Description) {
        let mut verdicts = HashMap::new();
        let mut gain = |node: &Node| {
            let rounding = rounding(&node.inputs[0], narrow_type(node)?, 0);
            let first_problem = |node: &Node| Some(node.lower().ok()?.swap_remove(0).op);
            let problems = (first_problem(node)?, first_problem(&with_a(node, &rounding.output))?);
            let gains = verdicts.entry(problems).or_insert_with_key(|(wide, narrow)| pays(wide, narrow, device));
            (*gains && rounding.lower().is_ok()).then(|| (node.inputs[0].clone(), rounding.output.dtype))
        };
        // Once one GEMM gains, the others of the same activations follow it, so that nothing needs the wide ones.
        let wanted: HashSet<(Tensor, Dtype)> = self.nodes.iter().filter_map(&mut gain).collect();

        // The roundings whose input has not been written since.
        let mut copies: HashMap<(Tensor, Dtype), Tensor> = HashMap::new();
        for mut node in std::mem::take(&mut self.nodes) {
            let key = narrow_type(&node).map(|dtype| (node.inputs[0].clone(), dtype));
            if let Some(key) = key.filter(|key| wanted.contains(key)) {
                node = with_a(&node, copies.entry(key).or_insert_with_key(|(a, dtype)| self.add_rounding(a, *dtype)));
            }
            copies.retain(|(a, _), _| a.region != node.output.region);
            self.nodes.push(node);
        }
    }

    fn add_rounding(&mut self, a: &Tensor, dtype: Dtype) -> Tensor {
        let rounding = rounding(a, dtype, self.regions.len());
        let (copy, bytes) = (rounding.output.clone(), rounding.output.span().end + SCALE_PADDING * dtype.size());
        self.add(Region { place: Place::Temporary, bytes, is_private: true });
        self.nodes.push(rounding);
        copy
    }
}

/// The type that goes with a GEMM's weights, if it is allowed. A batch of them is attention's K or V, whose other
/// factor can be too large to copy.
fn narrow_type(node: &Node) -> Option<Dtype> {
    let (Operation::Gemm { narrowing, is_grouped, .. }, [a, b, ..]) = (&node.operation, &node.inputs[..]) else {
        return None;
    };
    match (narrowing, b.dtype) {
        _ if a.dtype != Dtype::F32 || !(*is_grouped || b.is_one_matrix()) => None,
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
    let (mut inputs, mut epilogue) = ([std::slice::from_ref(a), &gemm.inputs[1..]].concat(), GemmEpilogue::default());
    if a.dtype == Dtype::F16 {
        let (rank, role) = (a.view.shape.len(), epilogue::Role::Bias);
        let rows = View { offset: a.view.shape[rank - 1] / 2, ..a.view.leading(rank - 1) };
        let rows = View { strides: rows.strides.iter().map(|stride| stride / 2).collect(), ..rows };
        let view = rows.with_last_axis((gemm.output.view.shape[rank - 1], 0));
        inputs.push(Tensor { region: a.region, dtype: Dtype::F32, view });
        epilogue =
            GemmEpilogue { roles: vec![role], expression: Some(Expr::variable(epilogue::RESULT).times(role.name())) };
    }
    let is_grouped = matches!(gemm.operation, Operation::Gemm { is_grouped: true, .. });
    let operation = Operation::Gemm { narrowing: Narrowing::Never, epilogue, is_grouped };
    Node { operation, inputs, output: gemm.output.clone() }
}
