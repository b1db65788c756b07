//! Shape inference, and the GEMMs and convolutions that it finds in a model.
//!
//! The nodes are visited once, in order. A tensor's shape is known in full or not at all. The values of small tensors
//! are propagated too (ONNX's data propagation), since exporters compute shapes in the graph. A tensor whose shape is
//! unknown carries the cause of the first failure upstream.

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

use std::collections::HashMap;
use std::mem;

use context::{Cause, Domain, NodeContext};
use tensor::{MAX_VALUES, TensorInfo};

use super::model::{Function, Graph, Model, Node, ValueInfo};
use crate::cli::workload::counts::OrderedMap;
use crate::cli::workload::{Dims, Sink};
use crate::error::quoted;
use crate::types::Dtype;

/// The most nodes and tensors in a model. Each costs far more memory than the few bytes that it may take in a file.
const MAX_PARTS: usize = 1 << 20;
/// The deepest nesting of `If` branches and function calls.
const MAX_DEPTH: usize = 16;
/// The budget for propagated values is this many, plus one for each byte of the file.
const BASE_VALUES: usize = 1 << 16;

type Inferred = Result<TensorInfo, Cause>;
type Call<'a> = (Node<'a>, Function<'a>);

pub(super) struct Inference<'a, 'b> {
    opset: i64,
    dims: &'b Dims,
    model_dtype: Option<Dtype>,
    sink: Sink<'b>,
    /// A subgraph sees the outer names and may not reuse them, so one map serves all graphs. A function gets its own.
    tensors: HashMap<&'a str, Inferred>,
    functions: HashMap<[&'a str; 3], Function<'a>>,
    call_stack: Vec<Call<'a>>,
    declared: HashMap<&'a str, ValueInfo<'a>>,
    /// Each cause of failure, with the labels of the nodes whose problems are skipped because of it.
    unresolved: OrderedMap<Cause, Vec<String>>,
    parts: usize,
    value_budget: usize,
}

impl<'a, 'b> Inference<'a, 'b> {
    /// Infers all shapes, and passes each problem to `sink`. A problem that `sink` rejects becomes a note.
    pub fn run(model: &Model<'a>, dims: &'b Dims, model_dtype: Option<Dtype>, sink: Sink<'b>) -> Result<Self, String> {
        symbols::check(model.graph, dims)?;
        let flag = symbols::missing_flag(model.graph.inputs(), dims).unwrap_or_default();
        let unbound = Cause::UnboundDims(format!("the model has symbolic dimensions. Give them with {flag}").into());
        let mut inference = Self {
            opset: model.opset,
            dims,
            model_dtype,
            sink,
            tensors: HashMap::new(),
            functions: model.functions().map(|function| (function.key(), function)).collect(),
            call_stack: Vec::new(),
            declared: HashMap::new(),
            unresolved: OrderedMap::new(),
            parts: 0,
            value_budget: BASE_VALUES + model.bytes,
        };
        for input in model.graph.inputs() {
            let error = |cause: &str| Cause::new(format!("of the input {}, {cause}", quoted(input.name())));
            let inferred = match symbols::bind(input, dims) {
                Some(info) => info.map_err(|cause| error(&cause)),
                None if input.tensor().is_some() => Err(unbound.clone()),
                None => Err(error("the model gives no shape")),
            };
            inference.define(input.name(), inferred)?;
        }
        inference.graph(model.graph, 0)?;
        Ok(inference)
    }

    /// The notes that name the nodes that were skipped, and why.
    pub fn into_notes(self) -> Vec<String> {
        self.unresolved.entries.iter().map(|(cause, skipped)| cause.note(skipped)).collect()
    }

    fn graph(&mut self, graph: Graph<'a>, depth: usize) -> Result<(), String> {
        for tensor in graph.initializers() {
            self.define(tensor.name, TensorInfo::stored(&tensor).map_err(Cause::new))?;
        }
        for tensor in graph.value_info().chain(graph.outputs()).filter(|declared| declared.tensor().is_some()) {
            self.count_part()?;
            self.declared.insert(tensor.name(), tensor);
        }
        graph.nodes().try_for_each(|node| self.node(node, depth))
    }

    fn node(&mut self, node: Node<'a>, depth: usize) -> Result<(), String> {
        self.count_part()?;
        let (mut outputs, mut cause) = match self.outputs(node, depth)? {
            Ok(outputs) => (outputs.into_iter(), None),
            Err(cause) => (Vec::new().into_iter(), Some(cause)),
        };
        for name in node.outputs() {
            let no_rule = || self.failure_cause(node, "there is no rule for its later outputs");
            let inferred = outputs.next().unwrap_or_else(|| Err(cause.get_or_insert_with(no_rule).clone()));
            // The model's `value_info` is only a fallback, since it is often stale after the graph was edited.
            let declared = || symbols::bind(*self.declared.get(name)?, self.dims)?.ok();
            self.define(name, inferred.or_else(|cause| declared().ok_or(cause)))?;
        }
        Ok(())
    }

    /// Infers a node's outputs, and records its problems or its failure. The outer error rejects the whole model.
    fn outputs(&mut self, node: Node<'a>, depth: usize) -> Result<Result<Vec<Inferred>, Cause>, String> {
        let ctx = context(node.within(&self.call_stack), self.opset, &self.tensors)?;
        let is_nested = ctx.operator() == (Domain::Onnx, "If") || self.functions.contains_key(&node.key());
        let skipped = || (is_nested || problem::kind(&ctx).is_some()).then(|| node.label());
        let outcome = if is_nested && depth == MAX_DEPTH {
            Ok(Err(format!("it is nested more than {MAX_DEPTH} deep")))
        } else if let Some(&function) = self.functions.get(&node.key()) {
            let inputs = ctx.inputs.iter().map(|input| input.map_or(Err(Cause::Omitted), Inferred::clone));
            return self.call((node, function), inputs.take(MAX_VALUES).collect(), depth + 1).map(Ok);
        } else if is_nested {
            match ctx.apply(|ctx| ctx.scalar(0)) {
                Ok(Ok(condition)) => return self.branch(node, condition != 0.0, depth + 1).map(Ok),
                failure => failure.map(|condition| condition.map(|_| Vec::new())),
            }
        } else {
            ctx.apply(rules::outputs)
        };
        Ok(match outcome {
            Ok(Ok(outputs)) => {
                let offer = |found: problem::Found| found.and_then(|(item, calls)| (self.sink)(item, calls)).err();
                // Every problem is offered, even after one has been rejected. The first cause is the one reported.
                let causes = match ctx.apply(|ctx| problem::of_node(ctx, self.model_dtype)) {
                    Ok(found) => found.into_iter().filter_map(offer).map(Cause::new).collect(),
                    Err(cause) => vec![cause],
                };
                if let Some(cause) = causes.first() {
                    self.unresolved.entry(cause).extend(skipped());
                }
                Ok(outputs.into_iter().map(Ok).collect())
            }
            Ok(Err(failure)) => {
                let cause = self.failure_cause(node, &failure);
                self.unresolved.entry(&cause);
                Err(cause)
            }
            Err(cause) => {
                skipped().into_iter().for_each(|label| self.unresolved.entry(&cause).push(label));
                Err(cause)
            }
        })
    }

    fn call(&mut self, call: Call<'a>, inputs: Vec<Inferred>, depth: usize) -> Result<Vec<Inferred>, String> {
        let (outer, (node, function)) = ((mem::take(&mut self.tensors), mem::take(&mut self.declared)), call);
        let mut inputs = inputs.into_iter();
        for name in function.inputs() {
            self.define(name, inputs.next().unwrap_or(Err(Cause::Omitted)))?;
        }
        self.call_stack.push(call);
        function.nodes().try_for_each(|node| self.node(node, depth))?;
        self.call_stack.pop();
        let output = |name| look_up(name, node, &self.tensors).cloned();
        let outputs = function.outputs().take(MAX_VALUES).map(output).collect();
        (self.tensors, self.declared) = outer;
        outputs
    }

    fn branch(&mut self, node: Node<'a>, condition: bool, depth: usize) -> Result<Vec<Inferred>, String> {
        let name = if condition { "then_branch" } else { "else_branch" };
        let graph = node.graph(name).ok_or_else(|| format!("the node {} has no {name}", node.label()))??;
        self.graph(graph, depth)?;
        let output = |output: ValueInfo| look_up(output.name(), node, &self.tensors).cloned();
        graph.outputs().take(MAX_VALUES).map(output).collect()
    }

    /// The cause for a node whose rule failed. It suggests `--dim` if that would complete the output's declared shape.
    fn failure_cause(&self, node: Node, failure: &str) -> Cause {
        let operator = quoted(&node.domain().map_or(node.operator().into(), |d| format!("{d}.{}", node.operator())));
        let declared = node.outputs().take(1).filter_map(|name| self.declared.get(name).copied());
        let flag = symbols::missing_flag(declared, self.dims);
        let advice = flag.map(|flag| format!(". Its shape can be given with {flag}")).unwrap_or_default();
        let operator = operator.trim_matches('"');
        Cause::new(format!("cannot resolve the {operator} node {}: {failure}{advice}", node.label()))
    }

    fn define(&mut self, name: &'a str, mut inferred: Inferred) -> Result<(), String> {
        self.count_part()?;
        if let Ok(info) = &mut inferred {
            info.values.take_if(|values| values.len() > self.value_budget);
            self.value_budget -= info.values.as_ref().map_or(0, Vec::len);
        }
        self.tensors.insert(name, inferred);
        Ok(())
    }

    fn count_part(&mut self) -> Result<(), String> {
        self.parts += 1;
        if self.parts > MAX_PARTS { Err(format!("it has more than {MAX_PARTS} nodes and tensors")) } else { Ok(()) }
    }
}

fn context<'a>(node: Node<'a>, opset: i64, tensors: &'a HashMap<&str, Inferred>) -> Result<NodeContext<'a>, String> {
    if node.inputs().nth(MAX_PARTS).is_some() {
        return Err(format!("the node {} has more than {MAX_PARTS} inputs", node.label()));
    }
    let is_given = |inferred: &&Inferred| !matches!(inferred, Err(Cause::Omitted));
    let input = |name: &str| Ok((!name.is_empty()).then(|| look_up(name, node, tensors)).transpose()?.filter(is_given));
    node.inputs().map(input).collect::<Result<_, String>>().map(|inputs| NodeContext::new(node, opset, inputs))
}

fn look_up<'a>(name: &str, node: Node, tensors: &'a HashMap<&str, Inferred>) -> Result<&'a Inferred, String> {
    let error = || format!("the node {} reads {}, which is not defined before it", node.label(), quoted(name));
    tensors.get(name).ok_or_else(error)
}
