//! Test data whose right answer is known.

use ndarray::{Array2, ArrayView1};
use num_complex::Complex64;

use crate::dtype::Dtype;
use crate::layout::Layout;

/// One operand of a problem. It is a sequence of lines, its rows or its columns, that are contiguous and evenly spaced
/// through all its items.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its name in messages.
    pub name: &'static str,
    /// The type of its elements.
    pub dtype: Dtype,
    /// Where it lies.
    pub layout: Layout,
}

/// One line of an [`Operand`].
#[derive(Clone, Copy, Debug)]
pub struct Line {
    is_row: bool,
    item: usize,
    index: usize,
}

impl Operand {
    /// Whether its lines are rows.
    pub fn is_by_rows(&self) -> bool {
        self.layout.strides[1] == 1 && self.layout.strides[0] as usize >= self.layout.shape[1]
    }

    /// The number of lines, their length and the distance between them.
    pub fn lines(&self) -> (usize, usize, usize) {
        let Layout { shape, strides, items, .. } = if self.is_by_rows() { self.layout } else { self.layout.t() };
        (items * shape[0], shape[1], strides[0] as usize)
    }

    /// The elements from the start of its buffer to the end of its last line's gap.
    pub fn end(&self) -> usize {
        let (count, _, pitch) = self.lines();
        self.layout.offset + count * pitch
    }

    /// The size of its elements.
    pub fn bytes(&self) -> u128 {
        self.layout.elements() * self.dtype.size() as u128
    }

    /// The distance between copies of it that keep its alignment.
    pub fn copy_stride(&self) -> usize {
        self.end().next_multiple_of(128)
    }

    /// The line at this position in memory.
    pub fn line(&self, number: usize) -> Line {
        let is_row = self.is_by_rows();
        let per_item = self.layout.shape[usize::from(!is_row)];
        Line { is_row, item: number / per_item, index: number % per_item }
    }

    /// An element's name, such as `C[3, 5]`.
    pub fn element_name(&self, Line { is_row, item, index }: Line, position: usize) -> String {
        let (row, column) = if is_row { (index, position) } else { (position, index) };
        let item = if self.layout.items > 1 { format!("{item}, ") } else { String::new() };
        format!("{}[{item}{row}, {column}]", self.name)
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
    /// Whole numbers, but a few terms are a huge factor times a tiny one. Only for `f32`, where it takes a kernel that
    /// splits its inputs off its usual path.
    Extreme,
}

/// Values that repeat down and across an operand. Repetition is what lets the host know every element of a large answer
/// in `f64`, in a moment and with little memory.
#[derive(Debug)]
pub struct Pattern<T> {
    /// One period.
    pub values: Array2<T>,
    /// Whether it moves on by a row, and by a column, from each item of a batch to the next.
    pub slides: [bool; 2],
}

impl<T: Copy> Pattern<T> {
    /// The values that repeat along a line, and the place among them at which the line starts.
    pub fn period(&self, Line { is_row, item, index }: Line) -> (ArrayView1<'_, T>, usize) {
        let (across, along) = (usize::from(!is_row), usize::from(is_row));
        let place = |axis: usize, at: usize| (at + item * usize::from(self.slides[axis])) % self.values.shape()[axis];
        (self.values.index_axis(ndarray::Axis(across), place(across, index)), place(along, 0))
    }

    /// Fills a line.
    pub fn write(&self, line: Line, target: &mut [T]) {
        let (period, start) = self.period(line);
        let mut filled = period.len().min(target.len());
        match period.as_slice().and_then(|values| values.get(start..start + filled)) {
            Some(values) => target[..filled].copy_from_slice(values),
            None => (0..filled).for_each(|at| target[at] = period[(start + at) % period.len()]),
        }
        while filled < target.len() {
            let more = filled.min(target.len() - filled);
            target.copy_within(..more, filled);
            filled += more;
        }
    }
}

/// What an element of the output must be.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// The right value.
    pub value: Complex64,
    /// How far it may be missed.
    pub tolerance: f64,
}

/// Values for a problem's operands, and the answer.
#[derive(Debug)]
pub struct Example<T, U> {
    /// A pattern for each input.
    pub inputs: Vec<Pattern<T>>,
    /// What the output holds before the call.
    pub output: Pattern<U>,
    /// The call's scalars.
    pub scalars: Vec<U>,
    /// What the output holds after it.
    pub answer: Pattern<Answer>,
}
