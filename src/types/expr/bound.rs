//! Error bounds for an expression on a device, by interval arithmetic with OpenCL's accuracy limit for each function.

use super::function::Function;
use super::graph::Node;
use crate::types::Expr;

/// The values that a device may compute for a subexpression.
#[derive(Clone, Copy, Debug)]
enum Range {
    /// A number from the first to the second, where −0 is less than +0.
    Between(f64, f64),
    Nan,
    Anything,
}

/// The type in which a device computes.
#[derive(Clone, Copy)]
struct Format {
    unit_roundoff: f64,
    is_double: bool,
}

impl Expr {
    /// The value, and the most by which a conforming device may miss it.
    ///
    /// `variable` gives each variable's value, and the most by which the device's may differ. The device computes in
    /// `f64` if `unit_roundoff` is that of `f64`, and otherwise in `f32`. The bound is 0 where every step is exact, and
    /// infinite where the device may hold anything, NaN included. NaN with a bound of 0 must be NaN.
    pub(crate) fn evaluate_within(&self, variable: impl Fn(&str) -> (f64, f64), unit_roundoff: f64) -> (f64, f64) {
        let format = Format { unit_roundoff, is_double: unit_roundoff <= f64::EPSILON };
        let mut parts: Vec<(f64, Range)> = Vec::with_capacity(self.primitive_nodes().len());
        for node in self.primitive_nodes() {
            parts.push(match node {
                Node::Number(bits) => (f64::from_bits(*bits), format.point(f64::from_bits(*bits))),
                Node::Variable(name) => {
                    let (value, error) = variable(name);
                    (value, format.around(value, error))
                }
                Node::Call(function, arguments) => (
                    function.primitive().apply(arguments.map(|at| parts[at].0)),
                    format.call(*function, arguments.map(|at| parts[at].1)),
                ),
            });
        }
        let (value, range) = parts[parts.len() - 1];
        let distance = |end: f64| if end == value { 0.0 } else { (end - value).abs() };
        match range {
            Range::Nan if value.is_nan() => (value, 0.0),
            Range::Between(low, high) if !value.is_nan() => (value, distance(low).max(distance(high))),
            _ => (value, f64::INFINITY),
        }
    }
}

impl Range {
    fn of(value: f64) -> Self {
        if value.is_nan() { Self::Nan } else { Self::Between(value, value) }
    }

    fn or(self, other: Self) -> Self {
        use std::cmp::{max_by, min_by};
        match (self, other) {
            (Self::Between(a, b), Self::Between(c, d)) => {
                Self::Between(min_by(a, c, f64::total_cmp), max_by(b, d, f64::total_cmp))
            }
            (Self::Nan, Self::Nan) => Self::Nan,
            _ => Self::Anything,
        }
    }

    fn only_value(self) -> Option<f64> {
        if let Self::Between(low, high) = self { (low == high).then_some(low) } else { None }
    }

    /// The ends of the range, and any zeros between them. A function that is monotonic on each side of 0 has its
    /// extremes there.
    fn critical_points(self) -> Vec<f64> {
        match self {
            Self::Between(low, high) if low.to_bits() == high.to_bits() => vec![low],
            Self::Between(low, high) if low.is_sign_negative() == high.is_sign_negative() => vec![low, high],
            Self::Between(low, high) => vec![low, -0.0, 0.0, high],
            Self::Nan => vec![f64::NAN],
            Self::Anything => vec![f64::NEG_INFINITY, -0.0, 0.0, f64::INFINITY, f64::NAN],
        }
    }
}

impl Format {
    fn holds(self, value: f64) -> bool {
        self.is_double || f64::from(value as f32) == value
    }

    fn point(self, value: f64) -> Range {
        self.rounded(Range::of(value), if self.holds(value) { 0.0 } else { 0.5 })
    }

    fn around(self, value: f64, error: f64) -> Range {
        match (value, error) {
            _ if !error.is_finite() => Range::Anything,
            // The sign of a sum that is 0 depends on the order of its terms.
            (0.0, 0.0) => Range::Between(-0.0, 0.0),
            (_, 0.0) => self.point(value),
            _ => self.rounded(Range::of(value - error).or(Range::of(value + error)), 0.5),
        }
    }

    fn call(self, function: Function, [a, b, c]: [Range; 3]) -> Range {
        let primitive = function.primitive();
        let second = if function.arity() == 2 { b.critical_points() } else { vec![0.0] };
        let pairs = a.critical_points().into_iter().flat_map(|a| second.iter().map(move |&b| [a, b, 0.0]));
        let sampled = pairs.map(|pair| Range::of(primitive.apply(pair))).reduce(Range::or).unwrap_or(Range::Anything);
        let range = match (function, a, b) {
            (Function::Select, ..) => {
                let branches = a.critical_points().into_iter().map(|condition| if condition == 0.0 { c } else { b });
                branches.reduce(Range::or).unwrap_or(Range::Anything)
            }
            (Function::Equal, Range::Anything, _) | (Function::Equal, _, Range::Anything) => Range::Between(0.0, 1.0),
            (Function::Equal, Range::Between(p, q), Range::Between(r, s)) if p <= s && r <= q => {
                sampled.or(Range::of(1.0))
            }
            // Their slope is at most 1.
            (Function::Sin | Function::Cos, Range::Between(from, to), _) if from != to => match sampled {
                Range::Between(low, high) => Range::Between((low - (to - from)).max(-1.0), (high + to - from).min(1.0)),
                _ => Range::Anything,
            },
            // A negative number has powers only at integer exponents.
            (Function::Pow, Range::Between(low, _), _) if low.is_sign_positive() => sampled,
            (Function::Pow, ..) if b.only_value().is_none() => Range::Anything,
            (Function::Pow, Range::Between(f64::NEG_INFINITY, _), _) if a.only_value().is_none() => Range::Anything,
            _ => sampled,
        };
        self.rounded(range, if self.is_exact(function, a, b) { 0.0 } else { primitive.ulps })
    }

    /// A product must be exact even before it is rounded, since a compiler may fuse it with a sum.
    fn is_exact(self, function: Function, a: Range, b: Range) -> bool {
        match (function, a.only_value(), b.only_value()) {
            (Function::Add, Some(a), Some(b)) => self.holds(a + b),
            (Function::Subtract, Some(a), Some(b)) => self.holds(a - b),
            (Function::Multiply, Some(a), Some(b)) => self.holds(a * b) && a.mul_add(b, -(a * b)) == 0.0,
            _ => false,
        }
    }

    /// Widens a range by a function's error, by overflow, and by the flushing of subnormals.
    fn rounded(self, range: Range, ulps: f64) -> Range {
        let Range::Between(low, high) = range else { return range };
        let (least, greatest) =
            if self.is_double { (f64::MIN_POSITIVE, f64::MAX) } else { (f32::MIN_POSITIVE.into(), f32::MAX.into()) };
        // An ulp is up to two unit roundoffs, and the host's own functions are off too.
        let share = 4.0 * ulps * self.unit_roundoff;
        let raised = |end: f64| match end * (1.0 + share.copysign(end)) {
            end if end > greatest => f64::INFINITY,
            end if end != 0.0 && end.abs() < least => least.copysign(end).max(-0.0),
            end => end,
        };
        Range::Between(-raised(-low), raised(high))
    }
}
