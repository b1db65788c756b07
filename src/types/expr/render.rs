//! Expressions as the statements of a kernel.

use super::graph::{Builder, Node};
use crate::types::Expr;

/// The constructs that kernel languages spell differently.
pub trait Syntax {
    /// Whether numbers and variables are written where they are used, and so get no step of their own.
    const INLINES_LEAVES: bool = false;

    fn number(&self, value: f64) -> String;
    fn variable(&self, name: &str) -> String;
    fn choice(&self, condition: &str, then: &str, otherwise: &str) -> String;
}

/// Some expressions in primitive functions, with what they have in common computed once.
pub struct Steps {
    /// Each step's name, which starts with `e_`, and its value.
    pub steps: Vec<(String, String)>,
    /// The value of each expression.
    pub results: Vec<String>,
}

impl Steps {
    pub fn new<S: Syntax>(expressions: &[Expr], syntax: &S) -> Self {
        let mut builder = Builder::default();
        let mut import =
            |expression: &Expr| builder.import(expression.primitive_nodes(), Builder::variable, Builder::call);
        let roots: Vec<usize> = expressions.iter().map(&mut import).collect();
        let constants = [0.0, 1.0].map(|value| syntax.number(value));
        let (mut steps, mut values) = (Vec::new(), Vec::<String>::new());
        for node in builder.nodes() {
            let value = match node {
                Node::Number(bits) => syntax.number(f64::from_bits(*bits)),
                Node::Variable(name) => syntax.variable(name),
                Node::Call(function, ids) => {
                    let texts = ids.iter().map(|&id| &values[id]).chain(&constants);
                    let placeholders = ["{a}", "{b}", "{c}", "{0}", "{1}"].into_iter().zip(texts);
                    placeholders
                        .fold(spelt(function.primitive().code, syntax), |code, (name, text)| code.replace(name, text))
                }
            };
            if S::INLINES_LEAVES && !matches!(node, Node::Call(..)) {
                values.push(value);
            } else {
                let name = format!("e_{}", steps.len());
                values.push(name.clone());
                steps.push((name, value));
            }
        }
        Self { steps, results: roots.into_iter().map(|root| values[root].clone()).collect() }
    }
}

fn spelt(code: &str, syntax: &impl Syntax) -> String {
    match code.split_once(" ? ").and_then(|(condition, rest)| Some((condition, rest.split_once(" : ")?))) {
        Some((condition, (then, otherwise))) => syntax.choice(condition, then, otherwise),
        None => code.to_owned(),
    }
}

/// The language of `kernels/`, on a type `T`. The field is the function that spells variables.
struct Vectors<F>(F);

impl<F: Fn(&str) -> String> Syntax for Vectors<F> {
    /// A device with no doubles reads a literal with no suffix as a float, which is then all that `Real` can hold.
    fn number(&self, value: f64) -> String {
        if value.is_infinite() {
            format!("(T)((Real){}INFINITY)", if value < 0.0 { "-" } else { "" })
        } else if f64::from(value as f32) == value && (value == 0.0 || (value as f32).is_normal()) {
            format!("(T)((Real){value:?}f)")
        } else {
            format!("(T)((Real){value:?})")
        }
    }

    fn variable(&self, name: &str) -> String {
        format!("(T)({})", self.0(name))
    }

    fn choice(&self, condition: &str, then: &str, otherwise: &str) -> String {
        format!("SELECT({condition}, {then}, {otherwise})")
    }
}

impl Expr {
    /// One line of a kernel that ends in `return ...;`, for the body of a function or a macro.
    ///
    /// It computes in `T`, which is `Real` or a vector of them. `name_of_variable` gives the C for each variable, which
    /// may also be a scalar. The names that it declares start with `e_`, and none of the user's text is in it.
    pub(crate) fn render(&self, name_of_variable: impl Fn(&str) -> String) -> String {
        let Steps { steps, results } = Steps::new(std::slice::from_ref(self), &Vectors(name_of_variable));
        let statements: String = steps.iter().map(|(name, value)| format!("const T {name} = {value}; ")).collect();
        format!("{statements}return {};", results[0])
    }
}
