//! What a store makes of its results. The host's side of `kernels/fusion/finish.cl`.

use std::fmt;
use std::sync::LazyLock;

use num_complex::Complex64;

use super::Answer;
use super::problem::require;
use crate::error::Error;
use crate::types::{Dtype, Expr, Layout, Source, View, plan};

/// The inputs that a store reads beside its output, as an expression names them.
pub const SIDES: [&str; 2] = ["bias", "residual"];

/// The variable that holds a result.
pub const RESULT: &str = "x";

/// Along which axes of the output a side varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// From row to row.
    pub down: bool,
    /// From column to column.
    pub across: bool,
}

/// The spread of each of [`SIDES`] that is given.
pub type Sides = [Option<Spread>; 2];

const SPREADS: [(&str, Spread); 4] = [
    ("1", Spread { down: false, across: false }),
    ("m", Spread { down: true, across: false }),
    ("n", Spread { down: false, across: true }),
    ("mn", Spread { down: true, across: true }),
];

impl Spread {
    /// That of a side which has been broadcast to the shape of the output.
    pub fn of(side: &Layout) -> Self {
        let [down, across] = [0, 1].map(|axis| side.shape[axis] > 1 && side.strides[axis] != 0);
        Self { down, across }
    }

    /// That of its transpose.
    pub fn t(self) -> Self {
        Self { down: self.across, across: self.down }
    }

    /// The shape of a side for an output of this one.
    pub fn shape(self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        [if self.down { rows } else { 1 }, if self.across { columns } else { 1 }]
    }
}

/// A side, repeated as NumPy would to fill the result's `shape`.
pub fn fill(name: &str, side: &View, shape: &[usize]) -> Result<View, Error> {
    let refusal = || Error::Shape(format!("the {name} has shape {:?}, which does not fill {shape:?}", side.shape));
    side.broadcast(shape).ok_or_else(refusal)
}

/// The macros of `sides.h`.
pub fn constants(sides: Sides) -> Vec<(String, u32)> {
    let of_side = |(prefix, side): (&str, Option<Spread>)| {
        let Spread { down, across } = side.unwrap_or(SPREADS[0].1);
        plan::constants(prefix, [("GIVEN", side.is_some().into()), ("DOWN", down.into()), ("ACROSS", across.into())])
    };
    ["BIAS_", "RESIDUAL_"].into_iter().zip(sides).flat_map(of_side).collect()
}

/// A bias, a residual and an expression, each of which may be absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fusion {
    sides: Sides,
    expression: Option<Expr>,
}

impl Fusion {
    /// A side that the expression does not name is added to its `x`.
    pub fn new(sides: Sides, expression: Option<Expr>) -> Self {
        Self { sides, expression }
    }

    /// Whether it leaves the results as they are.
    pub fn is_empty(&self) -> bool {
        self.sides == [None; 2] && self.expression.is_none()
    }

    /// The spread of each side that is given.
    pub fn spreads(&self) -> Sides {
        self.sides
    }

    /// The expression as it was given.
    pub fn expression(&self) -> Option<&Expr> {
        self.expression.as_ref()
    }

    /// The spreads, unless it is empty.
    pub(super) fn sides(&self) -> Option<Sides> {
        (!self.is_empty()).then_some(self.sides)
    }

    /// The same for an output of this shape, along whose axes of length 1 nothing varies.
    pub(super) fn within(self, [rows, columns]: [usize; 2]) -> Self {
        let cut = |Spread { down, across }: Spread| Spread { down: down && rows > 1, across: across && columns > 1 };
        Self { sides: self.sides.map(|side| side.map(cut)), ..self }
    }

    /// Refuses a type that it cannot finish, and a variable that has no value.
    pub fn check(&self, dtype: Dtype) -> Result<(), String> {
        require(self.is_empty() || !dtype.is_complex(), || {
            format!("a bias, a residual and an expression cannot be of {dtype}")
        })?;
        for name in self.expression.iter().flat_map(Expr::variables).filter(|name| *name != RESULT) {
            let side = SIDES.iter().position(|side| *side == name);
            let side = side.ok_or_else(|| format!("the expression names {name}, which is not x, bias or residual"))?;
            require(self.sides[side].is_some(), || format!("the expression names {name}, and there is none"))?;
        }
        Ok(())
    }

    /// All that it does, as one expression.
    pub fn complete(&self) -> Expr {
        static SUMS: LazyLock<[Option<Expr>; 4]> =
            LazyLock::new(|| ["x", "x+bias", "x+residual", "x+bias+residual"].map(|text| text.parse().ok()));
        let given = self.expression.clone().unwrap_or_else(|| Expr::variable(RESULT));
        let is_added = |side: usize| self.sides[side].is_some() && !given.variables().contains(&SIDES[side]);
        let sum = &SUMS[usize::from(is_added(0)) + 2 * usize::from(is_added(1))];
        given.substitute_all(|name| sum.clone().filter(|_| name == RESULT))
    }

    /// Where the sides are among a call's operands, if they follow so many inputs, and where the output then is.
    pub fn positions(&self, inputs: usize) -> ([Option<usize>; 2], usize) {
        let mut next = inputs..;
        (self.sides.map(|side| side.and_then(|_| next.next())), next.start)
    }

    /// Gives a program the expression that `finish.cl` needs.
    pub(super) fn define(&self, source: &mut Source) {
        // The variables have been checked, and are named as the kernel's are.
        source.definitions.push(("EXPRESSION(T)", self.complete().render(str::to_owned)));
    }

    /// A power of two by which a sum of so many small whole numbers is scaled, so that it is near 1 and no function
    /// hides its errors by levelling off.
    pub(super) fn test_scale(&self, terms: usize) -> f64 {
        let halvings = if self.expression.is_some() { (terms.max(1).ilog2() / 2 + 2).min(10) } else { 0 };
        0.5_f64.powi(halvings as i32)
    }

    /// A function from a result in `dtype` and its sides to what must be stored, before that is rounded to an element.
    pub(super) fn finisher(&self, dtype: Dtype) -> impl Fn(Answer, [f64; 2]) -> Answer {
        let (expression, roundoff) = (self.complete(), dtype.sum().unit_roundoff());
        let is_empty = self.is_empty();
        move |result, sides| {
            if is_empty {
                return result;
            }
            let variable = |name: &str| match SIDES.iter().position(|side| *side == name) {
                Some(side) => (sides[side], 0.0),
                None => (result.value.re, result.tolerance),
            };
            let (value, tolerance) = expression.evaluate_within(variable, roundoff);
            Answer { value: Complex64::from(value), tolerance }
        }
    }

    /// Takes a finish off a problem's text, and returns the rest. The expression comes last, since it may hold spaces.
    /// If the spreads are `fixed`, a side is just its name.
    pub(super) fn split_off(text: &str, fixed: Option<[Spread; 2]>) -> Result<(String, Self), String> {
        let (fields, expression) = text.split_once(" expr=").map_or((text, None), |(head, tail)| (head, Some(tail)));
        let expression = expression.map(str::parse).transpose().map_err(|error: Error| error.to_string())?;
        let (mut rest, mut sides) = (Vec::new(), [None; 2]);
        for field in fields.split_whitespace() {
            let (name, value) = field.split_once('=').unwrap_or((field, ""));
            match (SIDES.iter().position(|side| side.eq_ignore_ascii_case(name)), fixed) {
                (None, _) => rest.push(field),
                (Some(side), Some(spreads)) if value.is_empty() => sides[side] = Some(spreads[side]),
                (Some(_), Some(_)) => return Err(format!("{name} takes no value")),
                (Some(side), None) => {
                    let found = SPREADS.iter().find(|(text, _)| text.eq_ignore_ascii_case(value));
                    let refusal = || format!("{name} is {value:?}, but must say what it varies with: m, n, mn or 1");
                    sides[side] = Some(found.ok_or_else(refusal)?.1);
                }
            }
        }
        Ok((rest.join(" "), Self { sides, expression }))
    }

    /// What [`split_off`](Self::split_off) reads.
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, with_spreads: bool) -> fmt::Result {
        for (name, side) in SIDES.into_iter().zip(self.sides) {
            match SPREADS.iter().find(|(_, spread)| Some(*spread) == side) {
                Some((spread, _)) if with_spreads => write!(f, " {name}={spread}")?,
                Some(_) => write!(f, " {name}")?,
                None => {}
            }
        }
        self.expression.iter().try_for_each(|expression| write!(f, " expr={expression}"))
    }
}
