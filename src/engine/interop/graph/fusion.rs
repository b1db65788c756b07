//! Fuses a node, the producer, into the only node that reads its result, the consumer.
//!
//! | Producer | Consumer | Becomes |
//! |---|---|---|
//! | Any but a map | A change of type | The producer's output type |
//! | A GEMM | A map | Its epilogue, as for a residual or a gated activation |
//! | A row operation | A product or a sum | Its weight or its bias |
//! | A row operation | One with only later steps | One chain, as RoPE and the write to a KV cache |

use std::sync::Arc;

use super::{GemmEpilogue, Graph, Indexing, Node, Operation, Place, Role, Steps, Tensor};
use crate::ops::epilogue;
use crate::types::{Dtype, Expr, View, view};

impl Graph {
    pub(super) fn fuse(&mut self) {
        let (mut writers, mut reads) = (vec![Vec::new(); self.regions.len()], vec![0; self.regions.len()]);
        for (index, node) in self.nodes.iter().enumerate() {
            writers[node.output.region].push(index);
            node.inputs.iter().for_each(|input| reads[input.region] += 1);
        }
        let mut done: Vec<Option<Node>> = Vec::new();
        for consumer in std::mem::take(&mut self.nodes) {
            let producer_of = |(slot, input): (usize, &Tensor)| match writers[input.region][..] {
                [index] if index < done.len() && reads[input.region] == 1 && self.regions[input.region].is_private => {
                    Some((index, slot))
                }
                _ => None,
            };
            // The latest producer delays its reads the least.
            let mut candidates = Vec::from_iter(consumer.inputs.iter().enumerate().filter_map(producer_of));
            candidates.sort_unstable();
            let can_move =
                self.regions[consumer.output.region].is_private && writers[consumer.output.region].len() == 1;
            let found = candidates.into_iter().rev().find_map(|(index, slot)| {
                let producer = done[index].as_ref()?;
                let overwrites = |node: &Node| producer.inputs.iter().any(|input| self.overlap(input, &node.output));
                let fused = fused(producer, &consumer, slot).filter(|fused| fused.lower().is_ok())?;
                let must_move = self.overwrites_own_input(&fused);
                let is_safe = !done[index + 1..].iter().flatten().any(overwrites) && (can_move || !must_move);
                is_safe.then_some((index, fused, must_move))
            });
            let Some((index, fused, must_move)) = found else {
                done.push(Some(consumer));
                continue;
            };
            if must_move {
                self.regions[fused.output.region].place = Place::Temporary;
            }
            done[index] = None;
            done.push(Some(fused));
        }
        self.nodes = done.into_iter().flatten().collect();
    }

    /// The caller may have put the consumer's output where the producer's input was, since that was free by then. A row
    /// operation may write each element over itself.
    fn overwrites_own_input(&self, Node { operation, inputs, output }: &Node) -> bool {
        let is_elementwise = matches!(operation, Operation::Rows { steps, .. } if steps.indexing.is_none());
        let is_same = |input: &Tensor| {
            self.start(input) == self.start(output) && input.dtype == output.dtype && input.view.is_same(&output.view)
        };
        inputs.iter().any(|input| self.overlap(input, output) && !(is_elementwise && is_same(input)))
    }

    fn start(&self, tensor: &Tensor) -> usize {
        if let Place::Given(_, start) = self.regions[tensor.region].place { start } else { 0 }
    }

    fn overlap(&self, one: &Tensor, other: &Tensor) -> bool {
        let shares_a_buffer = match [one, other].map(|tensor| &self.regions[tensor.region].place) {
            [Place::Given(one, _), Place::Given(other, _)] => Arc::ptr_eq(one, other),
            _ => one.region == other.region,
        };
        let bytes = |tensor: &Tensor| (self.start(tensor), tensor.span());
        let [(one_start, one), (other_start, other)] = [one, other].map(bytes);
        shares_a_buffer
            && one_start + one.start < other_start + other.end
            && other_start + other.start < one_start + one.end
    }
}

/// The node that does the work of both. The consumer's input number `slot` lies in the producer's output.
fn fused(producer: &Node, consumer: &Node, slot: usize) -> Option<Node> {
    let scatters =
        matches!(&producer.operation, Operation::Rows { steps, .. } if steps.indexing == Some(Indexing::Scatter));
    if scatters || producer.output.dtype != Dtype::F32 || consumer.inputs[slot].dtype != Dtype::F32 {
        return None;
    }
    if let Some(output) = retyped(&producer.output, consumer) {
        return Some(Node { output, ..producer.clone() });
    }
    let mut consumer = regrouped(consumer, &producer.output.view.shape)?;
    let result = consumer.inputs.remove(slot);
    if !result.view.is_same(&producer.output.view) {
        return None;
    }
    let operation = match (producer.operation.clone(), consumer.operation) {
        (Operation::Gemm { narrowing, epilogue, is_grouped }, Operation::Map(map)) => {
            Operation::Gemm { narrowing, epilogue: extended(epilogue, &map, slot, &consumer.inputs)?, is_grouped }
        }
        (rows @ Operation::Rows { .. }, Operation::Map(map)) => chained(rows, as_row_step(&map)?)?,
        (rows @ Operation::Rows { .. }, later @ Operation::Rows { .. }) if slot == 0 => chained(rows, later)?,
        _ => return None,
    };
    Some(Node { operation, inputs: [producer.inputs.clone(), consumer.inputs].concat(), output: consumer.output })
}

/// The producer's output in the consumer's place, if the consumer only converts all of it in the order of its memory.
fn retyped(result: &Tensor, consumer: &Node) -> Option<Tensor> {
    let (Operation::Rows { steps, .. }, [input]) = (&consumer.operation, &consumer.inputs[..]) else { return None };
    let is_whole =
        input.span() == result.span() && view::elements(&input.view.shape) == view::elements(&result.view.shape);
    let converts = *steps == Steps::default() && input.view.is_dense() && consumer.output.view.is_dense();
    let view = View { offset: consumer.output.view.offset, ..result.view.clone() };
    (is_whole && converts).then(|| consumer.output.viewed(view))
}

/// The consumer on tensors of another shape, if it does the same to each element there.
fn regrouped(consumer: &Node, shape: &[usize]) -> Option<Node> {
    let (steps, roles) = match &consumer.operation {
        Operation::Map(_) => (Steps::default(), &[][..]),
        Operation::Rows { steps, roles, .. } if steps.indexing != Some(Indexing::Gather) => (*steps, &roles[..]),
        _ => return None,
    };
    let needs_its_rows = Steps { indexing: None, ..steps } != Steps::default();
    if needs_its_rows && consumer.inputs[0].view.shape.last() != shape.last() {
        return None;
    }
    let input = |(slot, input): (usize, &Tensor)| match roles.get(slot) {
        Some(role) if role.is_per_pair() => Some(input.clone()),
        _ => input.view.regrouped(shape).map(|view| input.viewed(view)),
    };
    let table_rows = &consumer.output.view.shape[..usize::from(steps.indexing.is_some())];
    let output = consumer.output.viewed(consumer.output.view.regrouped(&[table_rows, shape].concat())?);
    let inputs = consumer.inputs.iter().enumerate().map(input).collect::<Option<_>>()?;
    Some(Node { operation: consumer.operation.clone(), inputs, output })
}

/// An epilogue followed by a map, whose variable number `slot` is its result, if it has room for the `others`.
fn extended(
    GemmEpilogue { mut roles, expression }: GemmEpilogue,
    map: &Expr,
    slot: usize,
    others: &[Tensor],
) -> Option<GemmEpilogue> {
    let mut values = Vec::new();
    for other in others {
        // Either role takes any tensor. The names only make the problem's text read as it should.
        let rows = other.view.leading(other.view.shape.len() - 1);
        let mut free = epilogue::Role::VARIABLES.into_iter().filter(|role| !roles.contains(role));
        let role = if rows.strides.iter().all(|&stride| stride == 0) { free.next() } else { free.next_back() }?;
        values.push(Expr::variable(role.name()));
        roles.push(role);
    }
    values.insert(slot, expression.unwrap_or_else(|| Expr::variable(epilogue::RESULT)));
    let names = map.variables();
    let expression = map.substitute_all(|name| names.iter().position(|own| *own == name).map(|at| values[at].clone()));
    Some(GemmEpilogue { roles, expression: Some(expression) })
}

/// A product of two tensors as a weight, or a sum as a bias.
fn as_row_step(map: &Expr) -> Option<Operation> {
    let [first, second] = map.variables()[..] else { return None };
    let forms = [(Role::Weight, Expr::variable(first).times(second)), (Role::Bias, Expr::variable(first).plus(second))];
    let (role, _) = forms.into_iter().find(|(_, form)| form == map)?;
    Some(Operation::Rows { steps: Steps::default(), roles: vec![Role::X, role], parameter: 0.0, magnitude: 1.0 })
}

/// Two row operations as one, if all steps of the first come before all of the second.
fn chained(first: Operation, second: Operation) -> Option<Operation> {
    let (
        Operation::Rows { steps: early, roles: early_roles, parameter, magnitude },
        Operation::Rows { steps: late, roles: late_roles, parameter: late_parameter, magnitude: late_magnitude },
    ) = (first, second)
    else {
        return None;
    };
    let present = |steps: Steps, roles: &[Role]| {
        let has = |role| roles.contains(&role);
        [steps.normalization.is_some(), has(Role::Weight), has(Role::Bias), steps.rope.is_some(), steps.is_scaled]
    };
    let last = present(early, &early_roles).iter().rposition(|&is_there| is_there);
    let next = present(late, &late_roles).iter().position(|&is_there| is_there);
    if early.indexing.is_some() || (next.is_some() && next <= last) {
        return None;
    }
    let (normalization, rope) = (early.normalization.or(late.normalization), early.rope.or(late.rope));
    Some(Operation::Rows {
        steps: Steps { normalization, rope, ..late },
        roles: [&early_roles[..], &late_roles[1..]].concat(),
        parameter: if early.normalization.is_some() { parameter } else { late_parameter },
        magnitude: if early.rope.is_some() { magnitude } else { late_magnitude },
    })
}
