//! An expression as a DAG in a flat list, in which each distinct subexpression occurs once. So no pass recurses on what
//! a user wrote, and none repeats the work for a subexpression that is used twice.

use std::collections::HashMap;
use std::sync::Arc;

use super::function::{Function, parameter};

/// An index into a list of nodes.
pub type Id = usize;

/// One subexpression. It follows its arguments in the list, and the root is last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of an `f64` that is not NaN.
    Number(u64),
    Variable(Arc<str>),
    /// Entries past the function's arity repeat the first.
    Call(Function, [Id; 3]),
}

impl Node {
    pub fn name(&self) -> Option<&str> {
        if let Self::Variable(name) = self { Some(name) } else { None }
    }

    pub fn arguments(&self) -> &[Id] {
        if let Self::Call(function, arguments) = self { &arguments[..function.arity()] } else { &[] }
    }
}

/// Builds a list of nodes, and merges equal ones.
#[derive(Default)]
pub struct Builder {
    nodes: Vec<Node>,
    indices: HashMap<Node, Id>,
}

impl Builder {
    fn add(&mut self, node: Node) -> Id {
        *self.indices.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id]
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn value(&self, id: Id) -> Option<f64> {
        if let Node::Number(bits) = self.nodes[id] { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.add(Node::Number(value.to_bits()))
    }

    pub fn variable(&mut self, name: &str) -> Id {
        self.add(Node::Variable(name.into()))
    }

    /// The negation of a number is a number, since the two are written alike.
    pub fn call(&mut self, function: Function, arguments: &[Id]) -> Id {
        match (function, self.value(arguments[0])) {
            (Function::Negate, Some(value)) => self.number(-value),
            _ => self.add(Node::Call(function, [0, 1, 2].map(|at| *arguments.get(at).unwrap_or(&arguments[0])))),
        }
    }

    /// Adds another list, whose variables and calls become what `variable` and `call` make of them.
    pub fn import(
        &mut self,
        nodes: &[Node],
        mut variable: impl FnMut(&mut Self, &str) -> Id,
        mut call: impl FnMut(&mut Self, Function, &[Id]) -> Id,
    ) -> Id {
        let mut indices: Vec<Id> = Vec::with_capacity(nodes.len());
        for node in nodes {
            indices.push(match node {
                Node::Number(_) => self.add(node.clone()),
                Node::Variable(name) => variable(self, name),
                Node::Call(function, ids) => call(self, *function, &ids.map(|at| indices[at])[..function.arity()]),
            });
        }
        indices[nodes.len() - 1]
    }

    /// Builds a call from primitive functions alone.
    fn expanded_call(&mut self, function: Function, arguments: &[Id]) -> Id {
        match function.definition() {
            Some(body) => self.import(body, |_, name| arguments[parameter(name)], Self::expanded_call),
            // A device's `pow` takes a hundred instructions.
            None if function == Function::Pow && self.value(arguments[1]) == Some(2.0) => {
                self.call(Function::Multiply, &[arguments[0]; 2])
            }
            None => self.call(function, arguments),
        }
    }

    /// The nodes that `root` needs, depth first and from the left.
    pub fn finish(self, root: Id) -> Vec<Node> {
        let mut indices: Vec<Option<Id>> = vec![None; self.nodes.len()];
        let (mut ordered, mut path) = (Vec::new(), vec![root]);
        while let Some(&id) = path.last() {
            if let Some(&argument) = self.nodes[id].arguments().iter().find(|&&at| indices[at].is_none()) {
                path.push(argument);
                continue;
            }
            indices[id] = Some(ordered.len());
            ordered.push(match &self.nodes[id] {
                Node::Call(function, ids) => Node::Call(*function, ids.map(|at| indices[at].expect("it came first"))),
                leaf => leaf.clone(),
            });
            path.pop();
        }
        ordered
    }
}

/// Rewrites an expression in primitive functions alone.
pub fn expand(nodes: &[Node]) -> Vec<Node> {
    let mut builder = Builder::default();
    let root = builder.import(nodes, Builder::variable, Builder::expanded_call);
    builder.finish(root)
}
