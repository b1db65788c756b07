//! Test data whose right answer is known.

use ndarray::Array2;

use crate::layout::Layout;

/// One operand of a problem. Its layout has a stride of 1 along one axis, and a positive one along the other.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its name in messages.
    pub name: &'static str,
    /// Where it lies.
    pub layout: Layout,
}

impl Operand {
    /// The size of its elements.
    pub fn bytes(&self) -> u128 {
        self.layout.shape[0] as u128 * self.layout.shape[1] as u128 * size_of::<f32>() as u128
    }
}

/// What an example is made of, and so what it can find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Small whole numbers, none 0, over an output of NaN. The answer is exact, which shows one dropped term.
    Whole,
    /// The same, but scaled and added to an output that holds numbers.
    Blended,
    /// Uniform numbers around 0, over an output of NaN. The answer shows lost precision.
    Random,
}

/// Values for a problem's operands, and the answer.
///
/// Each array is a pattern that repeats down and across its operand. Repetition is what lets the host know every
/// element of a large answer in `f64`, in a moment and with little memory.
#[derive(Debug)]
pub struct Example {
    /// A pattern for each operand. The last is what the output holds before the call.
    pub patterns: Vec<Array2<f32>>,
    /// The call's scalars.
    pub scalars: Vec<f32>,
    /// The pattern of the answer.
    pub expected: Array2<f64>,
    /// How far each element of `expected` may be missed.
    pub tolerance: Array2<f64>,
}
