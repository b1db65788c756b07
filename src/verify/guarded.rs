//! A matrix on the device between guard bands, written and read in pieces so that the host never holds a copy.

use ndarray::{Array2, ArrayView1};

use crate::backend::{Binding, Buffer, Context, Queue};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::ops::Operand;

/// Elements before and after the matrix. A whole page keeps its alignment.
const GUARD: usize = 1024;

/// Elements in one transfer, unless a single line is longer.
const PIECE: usize = 1 << 20;

/// A line is a row or a column, whichever is contiguous. All that lies outside the lines holds `filler`.
#[derive(Debug)]
pub struct Guarded {
    name: &'static str,
    buffer: Buffer,
    layout: Layout,
    filler: f32,
}

impl Guarded {
    pub fn new(context: &Context, operand: Operand, filler: f32) -> Result<Self> {
        let layout = Layout { offset: operand.layout.offset + GUARD, ..operand.layout };
        let (lines, _, pitch) = lines(&layout);
        let buffer = context.allocate((layout.offset + lines * pitch + GUARD) * size_of::<f32>())?;
        Ok(Self { name: operand.name, buffer, layout, filler })
    }

    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.buffer, layout: self.layout }
    }

    /// Repeats `pattern` over the matrix, and renews the guards.
    pub fn fill(&self, queue: &Queue, pattern: &Array2<f32>) -> Result<()> {
        let (count, length, pitch) = lines(&self.layout);
        for (start, len) in self.guards() {
            queue.write(&self.buffer, start, &vec![self.filler; len])?;
        }
        let mut piece = vec![self.filler; self.lines_in_piece() * pitch];
        for first in (0..count).step_by(self.lines_in_piece()) {
            let piece = &mut piece[..self.lines_in_piece().min(count - first) * pitch];
            for (index, line) in (first..).zip(piece.chunks_mut(pitch)) {
                let period = self.line_of(pattern, index).to_vec();
                line[..length].chunks_mut(period.len()).for_each(|part| part.copy_from_slice(&period[..part.len()]));
            }
            queue.write(&self.buffer, self.layout.offset + first * pitch, piece)?;
        }
        Ok(())
    }

    /// Shows `inspect` each line with its index, and fails if anything outside the lines has changed.
    pub fn scan(&self, queue: &Queue, mut inspect: impl FnMut(usize, &[f32]) -> Result<()>) -> Result<()> {
        let (count, length, pitch) = lines(&self.layout);
        for (start, len) in self.guards() {
            let mut guard = vec![0.0; len];
            queue.read(&self.buffer, start, &mut guard)?;
            self.check_untouched(&guard)?;
        }
        let mut piece = vec![0.0; self.lines_in_piece() * pitch];
        for first in (0..count).step_by(self.lines_in_piece()) {
            let piece = &mut piece[..self.lines_in_piece().min(count - first) * pitch];
            queue.read(&self.buffer, self.layout.offset + first * pitch, piece)?;
            for (index, line) in (first..).zip(piece.chunks(pitch)) {
                inspect(index, &line[..length])?;
                self.check_untouched(&line[length..])?;
            }
        }
        Ok(())
    }

    /// The part of `pattern` that repeats along a line.
    pub fn line_of<'a, T>(&self, pattern: &'a Array2<T>, index: usize) -> ArrayView1<'a, T> {
        if by_rows(&self.layout) {
            pattern.row(index % pattern.nrows())
        } else {
            pattern.column(index % pattern.ncols())
        }
    }

    /// An element's name, such as `C[3, 5]`.
    pub fn element_name(&self, line: usize, position: usize) -> String {
        let (row, column) = if by_rows(&self.layout) { (line, position) } else { (position, line) };
        format!("{}[{row}, {column}]", self.name)
    }

    fn check_untouched(&self, outside: &[f32]) -> Result<()> {
        if outside.iter().all(|value| value.to_bits() == self.filler.to_bits()) {
            return Ok(());
        }
        Err(Error::WrongResult { detail: format!("it wrote outside {}", self.name) })
    }

    /// The start and length of each.
    fn guards(&self) -> [(usize, usize); 2] {
        let (count, _, pitch) = lines(&self.layout);
        [(0, self.layout.offset), (self.layout.offset + count * pitch, GUARD)]
    }

    fn lines_in_piece(&self) -> usize {
        let (count, _, pitch) = lines(&self.layout);
        (PIECE / pitch).min(count).max(1)
    }
}

fn by_rows(layout: &Layout) -> bool {
    layout.strides[1] == 1 && layout.strides[0] as usize >= layout.shape[1]
}

/// The number of lines, their length and the distance between them.
fn lines(layout: &Layout) -> (usize, usize, usize) {
    let Layout { shape, strides, .. } = if by_rows(layout) { *layout } else { layout.t() };
    (shape[0], shape[1], strides[0] as usize)
}
