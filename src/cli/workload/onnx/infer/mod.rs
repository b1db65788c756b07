//! Shape inference, and the problems that it finds in a model.
//!
//! The nodes are visited once, in order. A tensor's shape is known in full or not at all, and the values of small ones
//! are followed too, since exporters compute shapes in the graph. A tensor that is not known carries the first cause.

mod attention;
mod context;
mod contrib;
mod elementwise;
mod generate;
mod index;
mod layout;
mod matmul;
mod problem;
mod recurrent;
mod reduce;
mod rules;
mod signal;
mod spatial;
mod symbols;
mod tensor;
#[cfg(test)]
mod tests;
mod unresolved;

use std::collections::HashMap;
use std::mem;
use std::rc::Rc;

use context::{Domain, Step};
pub use problem::Problem;
pub use symbols::Given;
use tensor::Fact;
use unresolved::{Cause, Gaps};

use super::model::{Declared, Function, Graph, Model, Node};
use crate::error::quoted;
use crate::types::Dtype;

/// The most nodes and names in a model. Each costs far more memory than the few bytes that it may take in a file.
const MAX_PARTS: usize = 1 << 20;
/// The deepest branch or function that is entered.
const MAX_DEPTH: usize = 16;
/// The values that are kept of any model. One more is kept for each byte of its file.
const FREE_VALUES: usize = 1 << 16;

/// Offers each problem and its number of calls to `take`, which may refuse it. Returns notes that name the nodes that
/// were left out, and why.
pub fn problems(
    model: &Model,
    given: &Given,
    mut take: impl FnMut(Problem, Dtype, u64) -> Result<(), String>,
) -> Result<Vec<String>, String> {
    Ok(Inference::run(model, given, &mut take)?.gaps.into_notes())
}

type Known = Result<Fact, Cause>;
type Take<'a> = dyn FnMut(Problem, Dtype, u64) -> Result<(), String> + 'a;

struct Inference<'a, 'b> {
    opset: i64,
    given: &'b Given,
    take: &'b mut Take<'b>,
    /// A branch sees the names around it and may not reuse them, so one map serves all graphs. A function gets its own.
    tensors: HashMap<&'a str, Known>,
    functions: HashMap<[&'a str; 3], Function<'a>>,
    /// The calls of functions that are being followed.
    calls: Vec<(Node<'a>, Function<'a>)>,
    /// What stands for an input that a call leaves out.
    absent: Cause,
    declared: HashMap<&'a str, Declared<'a>>,
    gaps: Gaps,
    parts: usize,
    spare_values: usize,
}

impl<'a, 'b> Inference<'a, 'b> {
    fn run(model: &Model<'a>, given: &'b Given, take: &'b mut Take<'b>) -> Result<Self, String> {
        symbols::check(model.graph, given)?;
        let remedy = symbols::remedy(model.graph.inputs(), given).unwrap_or_default();
        let open = Cause::from(format!("the model leaves sizes open. Give them with {remedy}"));
        let (tensors, declared, calls) = Default::default();
        let (functions, absent) = (model.functions().map(|it| (it.key(), it)).collect(), "it is left out".into());
        let (gaps, spare_values) = (Gaps::new(open.clone()), FREE_VALUES + model.bytes);
        let mut inference = Self {
            opset: model.opset,
            given,
            take,
            tensors,
            functions,
            calls,
            absent,
            declared,
            gaps,
            parts: 0,
            spare_values,
        };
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
        let step = step(node.within(&self.calls), self.opset, &self.tensors, &self.absent)?;
        let is_nested = step.operator() == (Domain::Onnx, "If") || self.functions.contains_key(&node.key());
        let lost = || (is_nested || problem::is_posed_by(&step)).then(|| node.label());
        let outcome = if is_nested && depth == MAX_DEPTH {
            Ok(Err(format!("it is nested more than {MAX_DEPTH} deep")))
        } else if let Some(&function) = self.functions.get(&node.key()) {
            let inputs = step.inputs.iter().map(|input| input.map_or(Err(self.absent.clone()), Known::clone));
            return self.call((node, function), inputs.take(tensor::MAX_VALUES).collect(), depth + 1).map(Ok);
        } else if is_nested {
            match step.apply(|step| step.scalar(0)) {
                Ok(Ok(condition)) => return self.branch(node, condition != 0.0, depth + 1).map(Ok),
                failure => failure.map(|condition| condition.map(|_| Vec::new())),
            }
        } else {
            step.apply(rules::outputs)
        };
        Ok(match outcome {
            Ok(Ok(facts)) => {
                let offer =
                    |posed: problem::Posed| posed.and_then(|(found, dtype, calls)| (self.take)(found, dtype, calls));
                // Every problem is offered, even after one has been refused.
                let refusals = step.apply(problem::of_node).map(|all| Vec::from_iter(all.into_iter().map(offer)));
                if let Err(cause) =
                    refusals.and_then(|all| all.into_iter().collect::<Result<(), _>>().map_err(Cause::from))
                {
                    self.gaps.add(&cause, lost());
                }
                Ok(facts.into_iter().map(Ok).collect())
            }
            Ok(Err(failure)) => {
                let cause = self.blame(node, &failure);
                self.gaps.add(&cause, None);
                Err(cause)
            }
            Err(cause) => {
                lost().into_iter().for_each(|label| self.gaps.add(&cause, Some(label)));
                Err(cause)
            }
        })
    }

    fn call(&mut self, call: (Node<'a>, Function<'a>), inputs: Vec<Known>, depth: usize) -> Result<Vec<Known>, String> {
        let (outer, (node, function)) = ((mem::take(&mut self.tensors), mem::take(&mut self.declared)), call);
        let mut inputs = inputs.into_iter();
        for name in function.inputs() {
            self.define(name, inputs.next().unwrap_or_else(|| Err(self.absent.clone())))?;
        }
        self.calls.push(call);
        function.nodes().try_for_each(|node| self.node(node, depth))?;
        self.calls.pop();
        let output = |name| look_up(name, node, &self.tensors).cloned();
        let outputs = function.outputs().take(tensor::MAX_VALUES).map(output).collect();
        (self.tensors, self.declared) = outer;
        outputs
    }

    fn branch(&mut self, node: Node<'a>, condition: bool, depth: usize) -> Result<Vec<Known>, String> {
        let name = if condition { "then_branch" } else { "else_branch" };
        let graph = node.graph(name).ok_or_else(|| format!("the node {} has no {name}", node.label()))??;
        self.graph(graph, depth)?;
        let output = |output: Declared| look_up(output.name(), node, &self.tensors).cloned();
        graph.outputs().take(tensor::MAX_VALUES).map(output).collect()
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

fn step<'a>(node: Node<'a>, opset: i64, tensors: &'a HashMap<&str, Known>, absent: &Cause) -> Result<Step<'a>, String> {
    if node.inputs().nth(MAX_PARTS).is_some() {
        return Err(format!("the node {} has more than {MAX_PARTS} inputs", node.label()));
    }
    let is_given = |known: &&Known| !matches!(known, Err(cause) if Rc::ptr_eq(cause, absent));
    let input = |name: &str| Ok((!name.is_empty()).then(|| look_up(name, node, tensors)).transpose()?.filter(is_given));
    node.inputs().map(input).collect::<Result<_, String>>().map(|inputs| Step::new(node, opset, inputs))
}

fn look_up<'a>(name: &str, node: Node, tensors: &'a HashMap<&str, Known>) -> Result<&'a Known, String> {
    tensors
        .get(name)
        .ok_or_else(|| format!("the node {} reads {}, which nothing before it makes", node.label(), quoted(name)))
}
