//! Compares a kernel's output with the expected values, line by line.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::ops::{Answer, Line, Operand, Pattern};
use crate::types::Plain;

/// The errors of the lines seen so far.
#[derive(Debug)]
pub struct Comparison<'a> {
    output: Operand,
    answer: &'a Pattern<Answer>,
    /// The expected values are periodic. For each position at which a line has started, the last period that passed.
    passed: HashMap<[usize; 2], Vec<u8>>,
    squared_errors: f64,
    squared_answers: f64,
}

impl<'a> Comparison<'a> {
    /// Starts to check an output against `answer`.
    pub fn new(output: Operand, answer: &'a Pattern<Answer>) -> Self {
        Self { output, answer, passed: HashMap::new(), squared_errors: 0.0, squared_answers: 0.0 }
    }

    /// Compares a line with the answers that repeat along it.
    pub fn add<T: Plain>(&mut self, line: Line, elements: &[T]) -> Result<()> {
        let (answers, start) = self.answer.period(line);
        let passed = self.passed.entry(self.answer.locate(line)).or_default();
        for (first, period) in (0..).step_by(answers.len()).zip(elements.chunks(answers.len())) {
            // A period with the bits of one that has passed needs no arithmetic, and most have them.
            if passed.starts_with(bytemuck::cast_slice(period)) {
                continue;
            }
            let answers = answers.iter().skip(start).chain(answers);
            for (at, (found, &Answer { value, tolerance })) in (first..).zip(period.iter().zip(answers)) {
                if tolerance == f64::INFINITY || (value.is_nan() && found.to_exact().is_nan()) {
                    continue;
                }
                let squared_error = if found.to_exact() == value { 0.0 } else { (found.to_exact() - value).norm_sqr() };
                if squared_error > tolerance * tolerance || squared_error.is_nan() {
                    let (name, value) = (self.output.element_name(line, at), T::nearest(value));
                    return Err(Error::WrongResult { detail: format!("{name} is {found}, not {value}") });
                }
                self.squared_errors += squared_error;
                self.squared_answers += if value.is_finite() { value.norm_sqr() } else { 0.0 };
            }
            bytemuck::cast_slice::<T, u8>(period).clone_into(passed);
        }
        Ok(())
    }

    /// ‖output − answer‖ / ‖answer‖, with repeated periods counted once.
    pub fn relative_error(&self) -> f64 {
        (self.squared_errors / self.squared_answers.max(f64::MIN_POSITIVE)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::arr1;

    use super::*;
    use crate::types::Dtype;

    fn passes(found: f32, value: f64, tolerance: f64) -> bool {
        let answer = Pattern::tiled(&arr1(&[Answer { value: value.into(), tolerance }]).into_dyn(), &[1]);
        let output = Operand::dense("y", Dtype::F32, &[1]);
        Comparison::new(output, &answer).add(output.line(0), &[found]).is_ok()
    }

    #[test]
    fn nan_and_infinity_pass_only_where_they_are_expected() {
        assert!(passes(f32::NAN, f64::NAN, 0.0) && passes(f32::INFINITY, f64::INFINITY, 0.0));
        assert!(passes(f32::NAN, 1.0, f64::INFINITY));
        assert!(!passes(f32::NAN, 1.0, 1e30) && !passes(f32::INFINITY, 1.0, 1e30));
        assert!(!passes(1.0, f64::NAN, 1e30) && !passes(f32::NEG_INFINITY, f64::INFINITY, 1e30));
    }
}
