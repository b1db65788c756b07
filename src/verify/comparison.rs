//! The judgement of an output, line by line.

use crate::error::{Error, Result};

/// The errors of the lines seen so far.
#[derive(Debug, Default)]
pub struct Comparison {
    squared_errors: f64,
    squared_answers: f64,
}

impl Comparison {
    /// Compares a line with the pattern that repeats along it. `name` gives the name of the element at a position.
    pub fn add(
        &mut self,
        line: &[f32],
        expected: &[f64],
        tolerance: &[f64],
        name: impl Fn(usize) -> String,
    ) -> Result<()> {
        for (start, period) in (0..).step_by(expected.len()).zip(line.chunks(expected.len())) {
            for (at, ((&found, &answer), &allowed)) in period.iter().zip(expected).zip(tolerance).enumerate() {
                let error = (f64::from(found) - answer).abs();
                if error > allowed || error.is_nan() {
                    return Err(Error::WrongResult {
                        detail: format!("{} is {found}, not {answer}", name(start + at)),
                    });
                }
                self.squared_errors += error * error;
                self.squared_answers += answer * answer;
            }
        }
        Ok(())
    }

    /// ‖output − answer‖ / ‖answer‖.
    pub fn relative_error(&self) -> f64 {
        (self.squared_errors / self.squared_answers.max(f64::MIN_POSITIVE)).sqrt()
    }
}
