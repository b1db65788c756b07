//! Shape inference, and the problems that it finds in a model.
//!
//! The nodes are visited once, in order. A tensor's shape is known in full or not at all, and the values of small ones
//! are followed too, since exporters compute shapes in the graph. A tensor that is not known carries the first cause.

mod elementwise;
mod fact;
mod gaps;
mod generate;
mod index;
mod layout;
mod problem;
mod product;
mod reduce;
mod rules;
mod step;
mod symbols;
#[cfg(test)]
mod tests;
mod window;

use std::collections::HashMap;

use fact::Fact;
use gaps::{Cause, Gaps};
pub use problem::Problem;
use step::Step;
pub use symbols::Given;

use super::model::{Declared, Graph, Model, Node};
use crate::dtype::Dtype;
use crate::error::quoted;

/// The most nodes and names in a model. Each costs far more memory than the few bytes that it may take in a file.
const MAX_PARTS: usize = 1 << 20;
/// The deepest branch that is entered.
const MAX_DEPTH: usize = 16;
/// The values that are kept of any model. One more is kept for each byte of its file.
const FREE_VALUES: usize = 1 << 16;

/// Offers each problem to `take`, which may refuse it. Returns notes that name the nodes that were left out, and why.
pub fn problems(
    model: &Model,
    given: &Given,
    mut take: impl FnMut(Problem, Dtype) -> Result<(), String>,
) -> Result<Vec<String>, String> {
    Ok(Inference::run(model, given, &mut take)?.gaps.into_notes())
}

type Known = Result<Fact, Cause>;
type Take<'a> = dyn FnMut(Problem, Dtype) -> Result<(), String> + 'a;

struct Inference<'a, 'b> {
    opset: i64,
    given: &'b Given,
    take: &'b mut Take<'b>,
    /// A branch sees the names around it and may not reuse them, so one map serves all graphs.
    tensors: HashMap<&'a str, Known>,
    declared: HashMap<&'a str, Declared<'a>>,
    gaps: Gaps<'a>,
    parts: usize,
    spare_values: usize,
}

impl<'a, 'b> Inference<'a, 'b> {
    fn run(model: &Model<'a>, given: &'b Given, take: &'b mut Take<'b>) -> Result<Self, String> {
        symbols::check(model.graph, given)?;
        let remedy = symbols::remedy(model.graph.inputs(), given).unwrap_or_default();
        let open = Cause::from(format!("the model leaves sizes open. Give them with {remedy}"));
        let (tensors, declared) = Default::default();
        let (gaps, spare_values) = (Gaps::new(open.clone()), FREE_VALUES + model.bytes);
        let mut inference = Self { opset: model.opset, given, take, tensors, declared, gaps, parts: 0, spare_values };
        for input in model.graph.inputs() {
            let blame = |cause: &str| Cause::from(format!("of the input {}, {cause}", quoted(input.name())));
            let known = match symbols::fact(input, given) {
                Some(fact) => fact.map_err(|cause| blame(&cause)),
                None if input.tensor().is_some() => Err(open.clone()),
                None => Err(blame("the model gives no shape")),
            };
            inference.define(input.name(), known)?;
        }
        inference.graph(model.graph, 0)?;
        Ok(inference)
    }

    fn graph(&mut self, graph: Graph<'a>, depth: usize) -> Result<(), String> {
        for tensor in graph.initializers() {
            self.define(tensor.name, Fact::stored(&tensor).map_err(Cause::from))?;
        }
        for tensor in graph.value_info().chain(graph.outputs()).filter(|declared| declared.tensor().is_some()) {
            self.count_part()?;
            self.declared.insert(tensor.name(), tensor);
        }
        graph.nodes().try_for_each(|node| self.node(node, depth))
    }

    fn node(&mut self, node: Node<'a>, depth: usize) -> Result<(), String> {
        self.count_part()?;
        let (outputs, cause) = match self.outputs(node, depth)? {
            Ok(outputs) => (outputs, None),
            Err(cause) => (Vec::new(), Some(cause)),
        };
        let (mut outputs, mut cause) = (outputs.into_iter(), cause);
        for name in node.outputs() {
            let inferred = outputs.next().unwrap_or_else(|| {
                Err(cause.get_or_insert_with(|| self.blame(node, "there is no rule for its later outputs")).clone())
            });
            // What the file declares comes second, since it is often left over from before an edit.
            let declared = || symbols::fact(*self.declared.get(name)?, self.given)?.ok();
            let known = inferred.or_else(|cause| declared().ok_or(cause));
            self.define(name, known)?;
        }
        Ok(())
    }

    /// Also records the node's problem, or its failure. The outer error is the whole file's.
    fn outputs(&mut self, node: Node<'a>, depth: usize) -> Result<Result<Vec<Known>, Cause>, String> {
        let is_branch = (node.domain(), node.operator()) == (None, "If");
        let lost = (is_branch || problem::is_posed_by(node)).then_some(node);
        let step = match step(node, self.opset, &self.tensors)? {
            Ok(step) => step,
            Err(cause) => {
                lost.inspect(|_| self.gaps.add(&cause, lost));
                return Ok(Err(cause));
            }
        };
        let failure = match is_branch {
            true => match step.scalar(0) {
                Ok(_) if depth == MAX_DEPTH => format!("it is nested more than {MAX_DEPTH} deep"),
                Ok(condition) => return self.branch(node, condition != 0.0, depth + 1).map(Ok),
                Err(cause) => cause,
            },
            false => match rules::outputs(&step) {
                Ok(facts) => {
                    let posed = lost.map(|_| problem::pose(&step).and_then(|(found, dtype)| (self.take)(found, dtype)));
                    if let Some(Err(cause)) = posed {
                        self.gaps.add(&cause.into(), lost);
                    }
                    return Ok(Ok(facts.into_iter().map(Ok).collect()));
                }
                Err(cause) => cause,
            },
        };
        let cause = self.blame(node, &failure);
        self.gaps.add(&cause, None);
        Ok(Err(cause))
    }

    fn branch(&mut self, node: Node<'a>, condition: bool, depth: usize) -> Result<Vec<Known>, String> {
        let name = if condition { "then_branch" } else { "else_branch" };
        let graph = node.graph(name).ok_or_else(|| format!("the node {} has no {name}", node.label()))??;
        self.graph(graph, depth)?;
        let output = |output: Declared| look_up(output.name(), node, &self.tensors).cloned();
        graph.outputs().take(fact::MAX_VALUES).map(output).collect()
    }

    fn blame(&self, node: Node, failure: &str) -> Cause {
        let operator = quoted(&node.domain().map_or(node.operator().into(), |d| format!("{d}.{}", node.operator())));
        let declared = node.outputs().take(1).filter_map(|name| self.declared.get(name).copied());
        let remedy = symbols::remedy(declared, self.given).map(|flag| format!(". Its shape can be given with {flag}"));
        let (operator, remedy) = (operator.trim_matches('"'), remedy.unwrap_or_default());
        format!("cannot resolve the {operator} node {}: {failure}{remedy}", node.label()).into()
    }

    fn define(&mut self, name: &'a str, mut known: Known) -> Result<(), String> {
        self.count_part()?;
        if let Ok(fact) = &mut known {
            fact.values.take_if(|values| values.len() > self.spare_values);
            self.spare_values -= fact.values.as_ref().map_or(0, Vec::len);
        }
        self.tensors.insert(name, known);
        Ok(())
    }

    fn count_part(&mut self) -> Result<(), String> {
        self.parts += 1;
        if self.parts > MAX_PARTS { Err(format!("it has more than {MAX_PARTS} nodes and tensors")) } else { Ok(()) }
    }
}

/// The inner error is that of the first input that is not known.
fn step<'a>(node: Node<'a>, opset: i64, tensors: &'a HashMap<&str, Known>) -> Result<Result<Step<'a>, Cause>, String> {
    if node.inputs().nth(MAX_PARTS).is_some() {
        return Err(format!("the node {} has more than {MAX_PARTS} inputs", node.label()));
    }
    let inputs = node.inputs().map(|name| (!name.is_empty()).then(|| look_up(name, node, tensors)).transpose());
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?.into_iter().map(|known| known.map(Known::as_ref).transpose());
    Ok(inputs.collect::<Result<_, _>>().map(|inputs| Step { node, opset, inputs }).map_err(Cause::clone))
}

fn look_up<'a>(name: &str, node: Node, tensors: &'a HashMap<&str, Known>) -> Result<&'a Known, String> {
    tensors
        .get(name)
        .ok_or_else(|| format!("the node {} reads {}, which nothing before it makes", node.label(), quoted(name)))
}
