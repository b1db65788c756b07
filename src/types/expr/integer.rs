//! Expressions of 32-bit integers, which have only the functions that are exact on them.

use super::function::Function;
use super::graph::Node;
use crate::types::Expr;

/// A kernel spells every number as a real, and `f32` holds the integers up to this.
const MAX_CONSTANT: f64 = (1 << 24) as f64;

impl Expr {
    /// Whether it has only small integers, `+ - *`, comparisons, logic, `min`, `max` and `relu`.
    pub(crate) fn suits_integers(&self, is_signed: bool) -> bool {
        use Function::*;
        let range = if is_signed { -MAX_CONSTANT } else { 0.0 }..=MAX_CONSTANT;
        self.primitive_nodes().iter().all(|node| match node {
            Node::Number(bits) => f64::from_bits(*bits).fract() == 0.0 && range.contains(&f64::from_bits(*bits)),
            Node::Variable(_) => true,
            Node::Call(function, _) => {
                [Add, Subtract, Multiply, Negate, Less, AtMost, Equal, Select, Min, Max, Relu].contains(function)
            }
        })
    }

    /// Its value in `i32`, or if not `is_signed` in `u32`. Every step wraps.
    pub(crate) fn evaluate_integer(&self, variable: impl Fn(&str) -> f64, is_signed: bool) -> f64 {
        let mut results: Vec<f64> = Vec::new();
        for node in self.primitive_nodes() {
            let exact = match node {
                Node::Number(bits) => f64::from_bits(*bits) as i64,
                Node::Variable(name) => variable(name) as i64,
                Node::Call(Function::Multiply, [a, b, _]) => (results[*a] as i64).wrapping_mul(results[*b] as i64),
                Node::Call(function, arguments) => function.primitive().apply(arguments.map(|at| results[at])) as i64,
            };
            results.push(if is_signed { f64::from(exact as i32) } else { f64::from(exact as u32) });
        }
        results[results.len() - 1]
    }
}
