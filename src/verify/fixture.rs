//! An example on the device, and the comparison of a whole output with its answer.

use super::Comparison;
use super::guarded::Guarded;
use crate::backend::{Binding, Call, Context, Queue};
use crate::error::{Error, Result};
use crate::ops::{Data, Example, Op};

/// Around the output: a number that no example can produce. Around inputs lies NaN, which spoils any sum it enters.
const OUTPUT_GUARD: f32 = -1.234_567_8e30;

/// A problem's operands, filled with an example.
#[derive(Debug)]
pub struct Fixture {
    operands: Vec<Guarded>,
    example: Example,
}

impl Fixture {
    /// Allocates the operands and fills them.
    pub fn new(context: &Context, queue: &Queue, op: &Op, data: Data) -> Result<Self> {
        let (example, wanted) = (op.example(data), op.operands());
        let mut operands = Vec::new();
        for (index, (operand, pattern)) in wanted.iter().zip(&example.patterns).enumerate() {
            let filler = if index + 1 == wanted.len() { OUTPUT_GUARD } else { f32::NAN };
            let guarded = Guarded::new(context, *operand, filler)?;
            guarded.fill(queue, pattern)?;
            operands.push(guarded);
        }
        Ok(Self { operands, example })
    }

    /// Frees the host's patterns of the inputs, which only [`check_inputs`](Self::check_inputs) needs. For a deep and
    /// narrow problem, they are as large as the inputs.
    pub fn without_input_patterns(mut self) -> Self {
        self.example.patterns.drain(..self.operands.len() - 1);
        self
    }

    /// Gives `run` a call on the example.
    pub fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        let operands: Vec<Binding<'_>> = self.operands.iter().map(Guarded::binding).collect();
        run(Call { operands: &operands, scalars: &self.example.scalars })
    }

    /// Resets the output, lets `run` compute it, and compares every element. Returns ‖output − answer‖ / ‖answer‖.
    pub fn check(&self, queue: &Queue, run: impl FnOnce(Call<'_>) -> Result<()>) -> Result<f64> {
        let (output, patterns) = (&self.operands[self.operands.len() - 1], &self.example.patterns);
        output.fill(queue, &patterns[patterns.len() - 1])?;
        self.call(run)?;
        let mut comparison = Comparison::default();
        output.scan(queue, |index, line| {
            let (expected, tolerance) =
                (output.line_of(&self.example.expected, index), output.line_of(&self.example.tolerance, index));
            comparison.add(line, &expected.to_vec(), &tolerance.to_vec(), |at| output.element_name(index, at))
        })?;
        Ok(comparison.relative_error())
    }

    /// Fails if a kernel has written to an input.
    pub fn check_inputs(&self, queue: &Queue) -> Result<()> {
        for (input, pattern) in self.operands.iter().zip(&self.example.patterns).rev().skip(1) {
            input.scan(queue, |index, line| {
                let period = input.line_of(pattern, index);
                match line.iter().zip(period.iter().cycle()).position(|(now, before)| now != before) {
                    Some(at) => {
                        Err(Error::WrongResult { detail: format!("it wrote to {}", input.element_name(index, at)) })
                    }
                    None => Ok(()),
                }
            })?;
        }
        Ok(())
    }
}
