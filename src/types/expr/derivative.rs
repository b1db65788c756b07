//! The chain rule, and the identities that keep its results short.

use std::collections::HashMap;

use super::function::{Function, Precedence, parameter};
use super::graph::{Builder, Id, Node};
use crate::os::fork::Lazy;
use crate::types::Expr;

impl Expr {
    /// Its derivative with respect to the variable `name`.
    ///
    /// At a kink it follows PyTorch: `relu` and `abs` have the slope 0 at 0, `clamp` has 1 at its limits, and the two
    /// sides of a tie in `min` or `max` have a half each. Comparisons and roundings have 0 everywhere.
    #[must_use]
    pub fn derivative(&self, name: &str) -> Self {
        let mut builder = Builder::default();
        let (zero, one, variable) = (builder.number(0.0), builder.number(1.0), builder.variable(name));
        let mut slopes = HashMap::from([(variable, one)]);
        let root =
            builder.import(&without_overflow(self.nodes()), Builder::variable, |builder, function, arguments| {
                let (mut sum, result) = (zero, builder.call(function, arguments));
                for (at, argument) in arguments.iter().enumerate() {
                    let Some(&slope) = slopes.get(argument) else { continue };
                    let term = chained(builder, (function, arguments, result), at, slope);
                    sum = simplified_call(builder, Function::Add, &[sum, term]);
                }
                if builder.value(sum) != Some(0.0) {
                    slopes.insert(result, sum);
                }
                result
            });
        Self::new(builder.finish(*slopes.get(&root).unwrap_or(&zero)))
    }
}

/// The same function, with each logarithm of a sum of exponentials rewritten by way of `softplus`. So `log1p(exp(x))`
/// has its slope of 1 where `exp(x)` overflows.
fn without_overflow(nodes: &[Node]) -> Vec<Node> {
    let mut builder = Builder::default();
    let root = builder.import(nodes, Builder::variable, |builder, function, arguments| {
        let rewritten = match function {
            Function::Log => logarithm(builder, arguments[0], MAX_EXPONENTIALS),
            Function::Log1p => {
                logarithm(builder, arguments[0], MAX_EXPONENTIALS).map(|it| builder.call(Function::Softplus, &[it]))
            }
            _ => None,
        };
        rewritten.unwrap_or_else(|| builder.call(function, arguments))
    });
    builder.finish(root)
}

/// The longest sum that [`logarithm`] follows, which bounds its recursion.
const MAX_EXPONENTIALS: usize = 8;

/// The logarithm of an exponential, a positive number, or a sum of those.
fn logarithm(builder: &mut Builder, id: Id, depth: usize) -> Option<Id> {
    match *builder.node(id) {
        Node::Call(Function::Exp, [exponent, ..]) => Some(exponent),
        Node::Call(Function::Add, [one, other, _]) if depth > 1 => {
            let (one, other) = (logarithm(builder, one, depth - 1)?, logarithm(builder, other, depth - 1)?);
            // The larger is taken out, so that no slope is the small difference of two large ones.
            let (larger, smaller) =
                (builder.call(Function::Max, &[one, other]), builder.call(Function::Min, &[one, other]));
            let gap = builder.call(Function::Subtract, &[smaller, larger]);
            let rest = builder.call(Function::Softplus, &[gap]);
            Some(builder.call(Function::Add, &[larger, rest]))
        }
        _ => builder.value(id).filter(|value| *value > 0.0).map(|value| builder.number(libm::log(value))),
    }
}

/// The chain rule for one argument: the differential of a call's result, when argument `at` has the derivative `slope`.
///
/// A factor of 0 wins over an infinite one. So `sqrt(relu(x))` has the slope 0 at -4, and `sigmoid(exp(x))` at 1000.
fn chained(builder: &mut Builder, (function, arguments, result): (Function, &[Id], Id), at: usize, slope: Id) -> Id {
    static GUARD: Lazy<Expr> = Lazy::new(|| {
        let text = "d == 0 or (local == 0 and term != term and abs(result) < inf) ? 0 : term";
        text.parse().expect("the tests take derivatives")
    });
    let change = |builder: &mut Builder, d: Id| {
        let bind = |_: &mut Builder, name: &str| *arguments.get(parameter(name)).unwrap_or(&d);
        builder.import(function.differential(at), bind, simplified_call)
    };
    let one = builder.number(1.0);
    let (term, local) = (change(builder, slope), change(builder, one));
    if !function.scales_differentials() || builder.value(slope).is_some() || builder.value(local).is_some() {
        return term;
    }
    let parts = HashMap::from([("d", slope), ("local", local), ("term", term), ("result", result)]);
    builder.import(GUARD.nodes(), |_, name| parts[name], Builder::call)
}

/// Builds a call, or a shorter expression that is equal to it for finite values.
fn simplified_call(builder: &mut Builder, function: Function, arguments: &[Id]) -> Id {
    if let Some(value) = constant(builder, function, arguments) {
        return builder.number(value);
    }
    let [a, b, c] = [0, 1, 2].map(|at| arguments.get(at).and_then(|&id| builder.value(id)));
    let last = arguments[arguments.len() - 1];
    let negated = if let Node::Call(Function::Negate, [inner, ..]) = *builder.node(last) { Some(inner) } else { None };
    let is_comparison = |id| matches!(builder.node(id), Node::Call(f, _) if f.precedence() <= Precedence::Comparison);
    match (function, a, b, negated) {
        (Function::Add, Some(0.0), ..) | (Function::Multiply, Some(1.0), ..) => arguments[1],
        (Function::Add | Function::Subtract, _, Some(0.0), _)
        | (Function::Multiply | Function::Divide | Function::Pow, _, Some(1.0), _) => arguments[0],
        (Function::Multiply | Function::Divide, Some(0.0), ..) | (Function::Multiply, _, Some(0.0), _) => {
            builder.number(0.0)
        }
        (Function::Multiply, Some(-1.0), ..) => simplified_call(builder, Function::Negate, &arguments[1..]),
        (Function::Multiply, _, Some(-1.0), _) => simplified_call(builder, Function::Negate, &arguments[..1]),
        (Function::Negate, .., Some(inner)) => inner,
        (Function::Add, .., Some(inner)) => builder.call(Function::Subtract, &[arguments[0], inner]),
        (Function::Select, Some(condition), ..) => arguments[if condition == 0.0 { 2 } else { 1 }],
        (Function::Select, ..) if arguments[1] == arguments[2] => arguments[1],
        (Function::Select, _, Some(1.0), _) if c == Some(0.0) && is_comparison(arguments[0]) => arguments[0],
        _ => builder.call(function, arguments),
    }
}

/// The value of an operator on numbers. Functions are left alone, since their last bit differs between hosts.
fn constant(builder: &Builder, function: Function, arguments: &[Id]) -> Option<f64> {
    let value = |&id: &Id| builder.value(id).map(|value| Node::Number(value.to_bits()));
    let mut nodes: Vec<Node> = arguments.iter().map(value).collect::<Option<_>>()?;
    nodes.push(Node::Call(function, [0, arguments.len() - 1, 0]));
    let is_operator = function.precedence() != Precedence::Atom;
    is_operator.then(|| Expr::new(nodes).evaluate(&[]).ok())?.filter(|value| value.is_finite())
}
