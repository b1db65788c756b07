//! Scalar expressions: what `map` computes, and the activation of an epilogue.

mod bound;
mod derivative;
mod function;
mod graph;
mod integer;
mod parse;
mod print;
mod render;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use graph::{Builder, Node};
use once_cell::race::OnceBox;
#[cfg(feature = "export")]
pub use render::{Steps, Syntax};

use crate::error::{Error, Result};

/// A formula in named variables, such as `relu(x + bias)`, or `t = x + bias; t * sigmoid(t)` in steps.
///
/// It has numbers, `+ - * /`, comparisons, `and`, `or`, `not`, `c ? a : b`, and the usual functions and activations,
/// which `docs/reference/operations.md` lists. It prints with no spaces, and parses back to an equal value. Clones are
/// cheap.
///
/// ```
/// let square: gemm_tune::Expr = "t = x + 1; t * t".parse()?;
/// assert_eq!(square.evaluate(&[("x", 2.0)])?, 9.0);
/// assert_eq!(square.derivative("x").evaluate(&[("x", 2.0)])?, 6.0);
/// # Ok::<(), gemm_tune::Error>(())
/// ```
#[derive(Clone)]
pub struct Expr(Arc<Forms>);

struct Forms {
    /// In the one order that [`Builder::finish`] gives, so that equal formulas are equal lists.
    written: Vec<Node>,
    /// `written`, with each function that has a definition replaced by it.
    primitive: OnceBox<Vec<Node>>,
}

impl Expr {
    fn new(written: Vec<Node>) -> Self {
        Self(Arc::new(Forms { written, primitive: OnceBox::new() }))
    }

    fn nodes(&self) -> &[Node] {
        &self.0.written
    }

    fn primitive_nodes(&self) -> &[Node] {
        self.0.primitive.get_or_init(|| Box::new(graph::expand(self.nodes())))
    }

    /// The expression that is one variable, whose name the caller knows to be valid.
    pub(crate) fn variable(name: &str) -> Self {
        Self::new(vec![Node::Variable(name.into())])
    }

    /// Its sum with a variable.
    pub(crate) fn plus(&self, name: &str) -> Self {
        self.combined(function::Function::Add, name)
    }

    /// Its product with a variable.
    #[cfg(feature = "bindings")]
    pub(crate) fn times(&self, name: &str) -> Self {
        self.combined(function::Function::Multiply, name)
    }

    fn combined(&self, function: function::Function, name: &str) -> Self {
        let mut builder = Builder::default();
        let terms = [builder.import(self.nodes(), Builder::variable, Builder::call), builder.variable(name)];
        let root = builder.call(function, &terms);
        Self::new(builder.finish(root))
    }

    /// Whether it is the number 1.
    pub(crate) fn is_one(&self) -> bool {
        self.nodes() == [Node::Number(1.0_f64.to_bits())]
    }

    /// The names of its variables, each once, in the order in which it first uses them.
    pub fn variables(&self) -> Vec<&str> {
        self.nodes().iter().filter_map(Node::name).collect()
    }

    /// Its value in `f64`. Fails if one of its variables has no value. Other names are ignored.
    pub fn evaluate(&self, values: &[(&str, f64)]) -> Result<f64> {
        let mut results: Vec<f64> = Vec::new();
        for node in self.primitive_nodes() {
            results.push(match node {
                Node::Number(bits) => f64::from_bits(*bits),
                Node::Variable(name) => values[self.position(name, values)?].1,
                Node::Call(function, arguments) => function.primitive().apply(arguments.map(|at| results[at])),
            });
        }
        Ok(results[results.len() - 1])
    }

    /// The index of a variable among a caller's values.
    pub(crate) fn position<V>(&self, variable: &str, values: &[(&str, V)]) -> Result<usize> {
        let missing = || Error::invalid("expression", &self.to_string(), format!("{variable} is given no value"));
        values.iter().position(|(name, _)| *name == variable).ok_or_else(missing)
    }

    /// A copy with `replacement` wherever the variable `name` stood.
    #[must_use]
    pub fn substitute(&self, name: &str, replacement: &Self) -> Self {
        self.substitute_all(|variable| (variable == name).then(|| replacement.clone()))
    }

    /// Replaces many variables at once, so that two can exchange names.
    pub(crate) fn substitute_all(&self, replacement: impl Fn(&str) -> Option<Self>) -> Self {
        let mut builder = Builder::default();
        let bind = |builder: &mut Builder, name: &str| match replacement(name) {
            Some(other) => builder.import(other.nodes(), Builder::variable, Builder::call),
            None => builder.variable(name),
        };
        let root = builder.import(self.nodes(), bind, Builder::call);
        Self::new(builder.finish(root))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.nodes() == other.nodes()
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nodes().hash(state);
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({self})")
    }
}
