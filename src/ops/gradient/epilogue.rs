//! The backward pass of an epilogue: its bias, its residual and its activation.

use super::stream::times_slope;
use super::{Calls, Placed};
use crate::error::{Error, Result};
use crate::ops::epilogue::{RESULT, Role};
use crate::types::Expr;

#[derive(Debug)]
pub struct EpilogueBackward<B> {
    /// The gradient by the results as they were before the epilogue.
    pub dz: Placed<B>,
    dy: Placed<B>,
    /// The complete epilogue, as an expression of `variables`.
    formula: Expr,
    /// The epilogue inputs, broadcast to the output, and the results before the epilogue if a derivative needs them.
    variables: Vec<(&'static str, Placed<B>)>,
    /// The shape in which each input was given, and the one from which it is broadcast.
    shapes: [Option<[Vec<usize>; 2]>; 2],
}

impl<B: Clone> EpilogueBackward<B> {
    /// `formula` is a [complete](crate::ops::epilogue::Epilogue::complete) epilogue. The output has `trailing` axes
    /// after those of the bias. `results` recomputes the results before the epilogue, and is called only if a
    /// derivative depends on them.
    pub fn new(
        calls: &impl Calls<Buffer = B>,
        (formula, inputs): (Expr, [Option<Placed<B>>; 2]),
        trailing: usize,
        dy: Placed<B>,
        results: impl FnOnce() -> Result<Placed<B>>,
    ) -> Result<Self> {
        let (mut variables, mut shapes) = (Vec::new(), [None, None]);
        for (role, trailing) in Role::VARIABLES.into_iter().zip([trailing, 0]) {
            let Some(input) = &inputs[role as usize] else { continue };
            let aligned = calls.reshaped(input, &[input.shape(), &vec![1; trailing]].concat())?;
            variables.push((role.name(), aligned.viewed(role.broadcast(&aligned.view, dy.shape())?)));
            shapes[role as usize] = Some([input.shape().to_vec(), aligned.shape().to_vec()]);
        }
        if formula.variables().into_iter().any(|name| formula.derivative(name).variables().contains(&RESULT)) {
            variables.push((RESULT, results()?));
        }
        let partial = Self { dz: dy.clone(), dy, formula, variables, shapes };
        Ok(Self { dz: partial.by(calls, RESULT)?, ..partial })
    }

    /// The gradient by an epilogue input.
    pub fn input(&self, calls: &impl Calls<Buffer = B>, role: Role) -> Result<Placed<B>> {
        let absent = || Error::Shape(format!("the options hold no {}", role.name()));
        let [given, aligned] = self.shapes[role as usize].as_ref().ok_or_else(absent)?;
        let is_added = self.formula.derivative(role.name()) == self.formula.derivative(RESULT);
        let spread = if is_added { self.dz.clone() } else { self.by(calls, role.name())? };
        calls.sum_to(&spread, aligned)?.reshaped(given)
    }

    /// The gradient by a variable, in the shape of the output.
    fn by(&self, calls: &impl Calls<Buffer = B>, name: &str) -> Result<Placed<B>> {
        let inputs: Vec<_> = self.variables.iter().map(|(name, tensor)| (*name, tensor)).collect();
        Ok(times_slope(calls, &self.formula.derivative(name), &inputs, &self.dy)?.unwrap_or_else(|| self.dy.clone()))
    }
}
