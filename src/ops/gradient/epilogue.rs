//! The way back through a store: its bias, its residual and its expression.

use super::stream::times_slope;
use super::{Calls, Placed};
use crate::error::{Error, Result};
use crate::ops::epilogue::{self, RESULT, SIDES};
use crate::types::Expr;

#[derive(Debug)]
pub struct Unfinished<B> {
    /// The gradient by the results as they were before the store.
    pub dz: Placed<B>,
    dy: Placed<B>,
    /// All that the store computes, of `variables`.
    formula: Expr,
    /// The sides as they fill the output, and the results if any slope depends on them.
    variables: Vec<(&'static str, Placed<B>)>,
    /// The shape in which each side was given, and the one from which it is broadcast.
    shapes: [Option<[Vec<usize>; 2]>; 2],
}

impl<B: Clone> Unfinished<B> {
    /// `formula` is a [complete](epilogue::Fusion::complete) one. The output has `trailing` axes after those of the bias.
    /// `results` computes them again, and is called only if the store is not linear in them.
    pub fn new(
        calls: &impl Calls<Buffer = B>,
        (formula, sides): (Expr, [Option<Placed<B>>; 2]),
        trailing: usize,
        dy: Placed<B>,
        results: impl FnOnce() -> Result<Placed<B>>,
    ) -> Result<Self> {
        let (mut variables, mut shapes) = (Vec::new(), [None, None]);
        for (at, trailing) in [trailing, 0].into_iter().enumerate() {
            let Some(side) = &sides[at] else { continue };
            let aligned = calls.reshaped(side, &[side.shape(), &vec![1; trailing]].concat())?;
            variables.push((SIDES[at], aligned.viewed(epilogue::fill(SIDES[at], &aligned.view, dy.shape())?)));
            shapes[at] = Some([side.shape().to_vec(), aligned.shape().to_vec()]);
        }
        if formula.variables().into_iter().any(|name| formula.derivative(name).variables().contains(&RESULT)) {
            variables.push((RESULT, results()?));
        }
        let partial = Self { dz: dy.clone(), dy, formula, variables, shapes };
        Ok(Self { dz: partial.by(calls, RESULT)?, ..partial })
    }

    /// The gradient by one of [`SIDES`].
    pub fn side(&self, calls: &impl Calls<Buffer = B>, at: usize) -> Result<Placed<B>> {
        let absent = || Error::Shape(format!("the options hold no {}", SIDES[at]));
        let [given, aligned] = self.shapes[at].as_ref().ok_or_else(absent)?;
        let is_added = self.formula.derivative(SIDES[at]) == self.formula.derivative(RESULT);
        let spread = if is_added { self.dz.clone() } else { self.by(calls, SIDES[at])? };
        calls.sum_to(&spread, aligned)?.reshaped(given)
    }

    /// The gradient by a variable, in the shape of the output.
    fn by(&self, calls: &impl Calls<Buffer = B>, name: &str) -> Result<Placed<B>> {
        let inputs: Vec<_> = self.variables.iter().map(|(name, tensor)| (*name, tensor)).collect();
        Ok(times_slope(calls, &self.formula.derivative(name), &inputs, &self.dy)?.unwrap_or_else(|| self.dy.clone()))
    }
}
