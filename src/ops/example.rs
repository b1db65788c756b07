//! Test data whose right answer is known.

use ndarray::{Array2, ArrayD, ArrayView1};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::types::value::for_plain;
use crate::types::{Dtype, Element, Layout, Plain};

/// One operand of a problem. In memory it is a sequence of lines, its rows or its columns. Each line is contiguous, and
/// they are evenly spaced through all batch entries.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its name in messages.
    pub name: &'static str,
    pub dtype: Dtype,
    pub layout: Layout,
}

/// One line of an [`Operand`].
#[derive(Clone, Copy, Debug)]
pub struct Line {
    is_row: bool,
    entry: usize,
    index: usize,
}

impl Operand {
    /// A tensor that is stored by rows with no gaps. Its lines run along its last axis.
    pub fn dense(name: &'static str, dtype: Dtype, shape: &[usize]) -> Self {
        Self { name, dtype, layout: Layout::lines(shape) }
    }

    pub fn is_by_rows(&self) -> bool {
        self.layout.strides[1] == 1 && self.layout.strides[0] as usize >= self.layout.shape[1]
    }

    /// The same elements, after `before` more and with `between` more from each line to the next.
    pub fn padded(self, before: usize, between: usize) -> Self {
        let turn = |layout: Layout| if self.is_by_rows() { layout } else { layout.t() };
        let Layout { entries, shape, offset, .. } = turn(self.layout);
        let layout = Layout { offset: offset + before, ..Layout::pitched(entries, shape, self.lines().2 + between) };
        Self { layout: turn(layout), ..self }
    }

    /// The number of lines, their length and the distance between them.
    pub fn lines(&self) -> (usize, usize, usize) {
        let Layout { shape, strides, entries, .. } = if self.is_by_rows() { self.layout } else { self.layout.t() };
        (entries * shape[0], shape[1], strides[0] as usize)
    }

    /// The elements from the start of its buffer to the end of its last line's gap.
    pub fn end(&self) -> usize {
        let (count, _, pitch) = self.lines();
        self.layout.offset + count * pitch
    }

    /// The bytes in all its elements, gaps excluded.
    pub fn bytes(&self) -> u128 {
        self.layout.elements() * self.dtype.size() as u128
    }

    /// The distance in elements between copies of the operand in one buffer, which keeps its alignment.
    pub fn copy_stride(&self) -> usize {
        self.end().next_multiple_of(128)
    }

    pub fn copy_offset(&self, copy: usize) -> usize {
        copy * self.copy_stride() + self.layout.offset
    }

    /// The line at this position in memory.
    pub fn line(&self, number: usize) -> Line {
        let is_row = self.is_by_rows();
        let per_entry = self.layout.shape[usize::from(!is_row)];
        Line { is_row, entry: number / per_entry, index: number % per_entry }
    }

    /// An element's name, such as `C[3, 5]`.
    pub fn element_name(&self, Line { is_row, entry, index }: Line, position: usize) -> String {
        let (row, column) = if is_row { (index, position) } else { (position, index) };
        let entry = if self.layout.entries > 1 { format!("{entry}, ") } else { String::new() };
        format!("{}[{entry}{row}, {column}]", self.name)
    }
}

/// The kind of test data, which decides the faults that it can reveal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Small integers, none 0, over an output of NaN. The answer is exact, so one dropped product shows.
    Integers,
    /// Small integers, with an alpha and a beta that are not 1 and 0, over an output that holds numbers.
    Blended,
    /// Uniform numbers around 0, over an output of NaN. The answer shows lost precision.
    Random,
    /// Integers, but a few products are a huge factor times a tiny one. Only for the precision `split`, where
    /// it forces a kernel onto its fallback in plain arithmetic.
    Extreme,
    /// Integers, but one factor of each product is a multiple of the least subnormal number. Only for a plain GEMM of
    /// `f16`, where it shows hardware that flushes its inputs to zero.
    Subnormal,
    /// Like `Extreme`, with factors that are too far apart for parts of `f16`, and need nearly all of the Ozaki
    /// scheme's moduli.
    Wide,
}

impl Data {
    /// A generator of this kind's real numbers, with a fixed seed.
    pub(super) fn numbers(self) -> impl FnMut() -> f64 {
        let mut rng = SmallRng::seed_from_u64(self as u64);
        move || match self {
            Self::Random => rng.random_range(-1.0..1.0),
            // With random signs, sums stay far below 2²⁴ at any k.
            _ => [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0][rng.random_range(0..6_usize)],
        }
    }
}

/// The nearest `T` that `dtype` also represents exactly. An example's inputs are all patterns of `T`, whatever their
/// operands' types.
pub(super) fn rounded<T: Element>(dtype: Dtype, value: Complex64) -> T {
    T::nearest(if dtype == T::DTYPE { value } else { nearest(dtype, value) })
}

fn nearest(dtype: Dtype, value: Complex64) -> Complex64 {
    fn round<V: Plain>(value: Complex64) -> Complex64 {
        V::nearest(value).to_exact()
    }
    for_plain!(dtype, round(value))
}

/// Values that repeat down and across an operand. Repetition is what lets the host know every element of a large answer
/// in `f64`, in a moment and with little memory.
#[derive(Debug)]
pub struct Pattern<T> {
    /// One period.
    values: Array2<T>,
    /// Whether the pattern shifts by a row, and by a column, from each batch entry to the next.
    slides: [bool; 2],
    /// Where an operand's rows stand for several axes: the length and the period of each, from the last to the first.
    axes: Vec<(usize, usize)>,
    /// In a grouped GEMM, the row after the last of each group. The pattern shifts by a column from each to the next.
    group_ends: Vec<usize>,
}

impl<T: Copy> Pattern<T> {
    pub fn sliding(values: Array2<T>, slides: [bool; 2]) -> Self {
        Self { values, slides, axes: Vec::new(), group_ends: Vec::new() }
    }

    /// The pattern of a GEMM's C, whose A shifts by a row for each batch entry, and whose B by a column for each entry
    /// or group.
    pub fn like_c(values: Array2<T>, group_ends: &[usize]) -> Self {
        Self { group_ends: group_ends.into(), ..Self::sliding(values, [true; 2]) }
    }

    /// The pattern of an [`Operand::dense`] of this shape, in which `tile` repeats along every axis. `tile` has the
    /// same rank, and no empty axis.
    pub fn tiled(tile: &ArrayD<T>, shape: &[usize]) -> Self {
        let (elements, length): (Vec<T>, _) = (tile.iter().copied().collect(), *tile.shape().last().unwrap_or(&1));
        let values = Array2::from_shape_fn((elements.len() / length, length), |(row, at)| elements[row * length + at]);
        let axes = shape.iter().copied().zip(tile.shape().iter().copied()).rev().skip(1).collect();
        Self { axes, ..Self::sliding(values, [false; 2]) }
    }

    pub fn map<V>(&self, change: impl Fn(T) -> V) -> Pattern<V> {
        let (axes, group_ends) = (self.axes.clone(), self.group_ends.clone());
        Pattern { values: self.values.mapv(change), slides: self.slides, axes, group_ends }
    }

    /// Which row or column of the period repeats along a line, and the place in it at which the line starts.
    pub fn locate(&self, Line { is_row, entry, index }: Line) -> [usize; 2] {
        let within = |(rest, row, rows): (usize, usize, usize), &(length, period): &(usize, usize)| {
            (rest / length, row + rest % length % period * rows, rows * period)
        };
        let index = if self.axes.is_empty() { index } else { self.axes.iter().fold((index, 0, 1), within).1 };
        let place = |axis: usize, at: usize| (at + entry * usize::from(self.slides[axis])) % self.values.shape()[axis];
        let group = self.group_ends.partition_point(|&end| end <= index);
        [place(usize::from(!is_row), index), place(usize::from(is_row), group)]
    }

    /// The values that repeat along a line, and the place among them at which the line starts.
    pub fn period(&self, line: Line) -> (ArrayView1<'_, T>, usize) {
        let [index, start] = self.locate(line);
        (self.values.index_axis(ndarray::Axis(usize::from(!line.is_row)), index), start)
    }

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

impl Pattern<Answer> {
    /// Widens each tolerance by a `share` of the largest value.
    pub fn loosened(&self, share: f64) -> Self {
        let slack = share * self.values.fold(0.0, |largest: f64, answer| largest.max(answer.value.norm()));
        self.map(|answer| Answer { tolerance: answer.tolerance + slack, ..answer })
    }
}

/// What an element of the output must be.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// The right value. If it is NaN, so must the element be.
    pub value: Complex64,
    /// How far it may be missed. If that is infinite, the element may be anything.
    pub tolerance: f64,
}

impl Answer {
    /// Adds the error of rounding an accumulator to `dtype`. That error stops shrinking at the subnormals.
    pub(super) fn stored_as(self, dtype: Dtype) -> Self {
        let (nearest, size) = (|value: Complex64| nearest(dtype, value), self.value.norm() + self.tolerance);
        let loss = match dtype {
            _ if self.tolerance == 0.0 => return Self { value: nearest(self.value), ..self },
            dtype if dtype == dtype.accumulator() => 0.0,
            _ if nearest(size.into()).is_infinite() => f64::INFINITY,
            dtype => dtype.unit_roundoff() * size.max(half::f16::MIN_POSITIVE.to_f64()),
        };
        Self { tolerance: self.tolerance + loss, ..self }
    }
}

/// Values for a problem's operands, and the answer.
#[derive(Debug)]
pub struct Example<T, U> {
    pub inputs: Vec<Pattern<T>>,
    /// What the output holds before the call.
    pub output: Pattern<U>,
    pub scalars: Vec<U>,
    /// What the output must hold after the call.
    pub answer: Pattern<Answer>,
}

impl<T> Example<T, f64> {
    /// The same example for an output of another type. It has no scalars, whose type is the accumulator's.
    pub fn with_output<U: Plain>(self) -> Example<T, U> {
        let output = self.output.map(|value| U::nearest(value.into()));
        Example { inputs: self.inputs, output, scalars: Vec::new(), answer: self.answer }
    }
}

impl<T: Plain, U: Plain> Example<T, U> {
    /// The same values in a type that holds any exactly.
    pub(super) fn widened(self) -> Example<Complex64, Complex64> {
        Example {
            inputs: self.inputs.iter().map(|input| input.map(T::to_exact)).collect(),
            output: self.output.map(U::to_exact),
            scalars: self.scalars.into_iter().map(U::to_exact).collect(),
            answer: self.answer,
        }
    }
}
