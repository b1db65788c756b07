//! The way back through a store: its bias, its residual and its expression.

use crate::element::Element;
use crate::engine::finish::{Finish, broadcast};
use crate::engine::operand::OnDevice;
use crate::engine::{OptimizedKernelEngine, Tensor};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::ops::fusion::{Fusion, RESULT, SIDES, Spread};

#[derive(Debug)]
pub struct Unfinished<T> {
    /// The gradient by the results as they were before the store.
    pub dz: OnDevice<T>,
    dy: OnDevice<T>,
    /// All that the store computes, of `variables`.
    formula: Expr,
    /// The sides as they fill the output, and the results if any slope depends on them.
    variables: Vec<(&'static str, OnDevice<T>)>,
    /// The shape in which each side was given, and the one from which it is broadcast.
    shapes: [Option<[Vec<usize>; 2]>; 2],
}

impl<T: Element> Unfinished<T> {
    /// The output has `trailing` axes after those of the bias. `results` computes them again, and is called only if the
    /// store is not linear in them.
    pub fn new(
        engine: &OptimizedKernelEngine,
        (finish, trailing): (&Finish, usize),
        dy: OnDevice<T>,
        results: impl FnOnce() -> Result<OnDevice<T>>,
    ) -> Result<Self> {
        let sides = finish.sides::<T>()?;
        let fusion =
            Fusion::new(sides.map(|side| side.map(|_| Spread { down: true, across: true })), finish.expression.clone());
        fusion.check(T::DTYPE).map_err(Error::Shape)?;
        let (formula, mut variables, mut shapes) = (fusion.complete(), Vec::new(), [None, None]);
        for (at, trailing) in [trailing, 0].into_iter().enumerate() {
            let Some(side) = sides[at] else { continue };
            let aligned = engine.reshaped(side, &[side.shape(), &vec![1; trailing]].concat())?;
            variables.push((SIDES[at], broadcast(SIDES[at], &aligned, dy.shape())?));
            shapes[at] = Some([side.shape().to_vec(), aligned.shape().to_vec()]);
        }
        if formula.variables().into_iter().any(|name| formula.derivative(name).variables().contains(&RESULT)) {
            variables.push((RESULT, results()?));
        }
        let partial = Self { dz: dy.clone(), dy, formula, variables, shapes };
        Ok(Self { dz: partial.by(engine, RESULT)?, ..partial })
    }

    /// The gradient by one of [`SIDES`].
    pub fn side(&self, engine: &OptimizedKernelEngine, at: usize) -> Result<OnDevice<T>> {
        let absent = || Error::Shape(format!("the options hold no {}", SIDES[at]));
        let [given, aligned] = self.shapes[at].as_ref().ok_or_else(absent)?;
        let is_added = self.formula.derivative(SIDES[at]) == self.formula.derivative(RESULT);
        let spread = if is_added { self.dz.clone() } else { self.by(engine, SIDES[at])? };
        engine.sum_to(&spread, aligned)?.reshape(&given[..])
    }

    /// The gradient by a variable, in the shape of the output.
    fn by(&self, engine: &OptimizedKernelEngine, name: &str) -> Result<OnDevice<T>> {
        let inputs: Vec<_> = self.variables.iter().map(|(name, tensor)| (*name, tensor as &dyn Tensor<T>)).collect();
        Ok(engine.times_slope(&self.formula.derivative(name), &inputs, &self.dy)?.unwrap_or_else(|| self.dy.clone()))
    }
}
