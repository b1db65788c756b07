//! An operand on the device between guard bands, written and read in pieces so that the host never holds a copy.

use crate::error::{Error, Result};
use crate::ops::{Line, Operand, Pattern};
use crate::runtime::{Binding, Buffer, Context, Queue};
use crate::types::{Layout, Plain};

/// Elements before and after the operand. So many keep its alignment.
pub const GUARD: usize = 1024;

/// Elements in one transfer, unless a single line is longer.
const PIECE: usize = 1 << 20;

/// All that lies outside the operand's lines holds a filler.
#[derive(Debug)]
pub struct Guarded {
    /// As if the first guard were not there.
    pub operand: Operand,
    pub buffer: Buffer,
}

impl Guarded {
    pub fn new(context: &Context, operand: Operand) -> Result<Self> {
        Ok(Self { operand, buffer: context.allocate((operand.end() + 2 * GUARD) * operand.dtype.size())? })
    }

    pub fn binding(&self) -> Binding<'_> {
        Binding { buffer: &self.buffer, layout: Layout { offset: self.start(), ..self.operand.layout } }
    }

    /// Repeats `pattern` over the operand, and renews the guards.
    pub fn fill<T: Plain>(&self, queue: &Queue, pattern: &Pattern<T>, filler: T) -> Result<()> {
        let (count, length, pitch) = self.operand.lines();
        for (start, len) in self.guards() {
            queue.write(&self.buffer, start, &vec![filler; len])?;
        }
        let mut piece = vec![filler; self.lines_in_piece() * pitch];
        for first in (0..count).step_by(self.lines_in_piece()) {
            let piece = &mut piece[..self.lines_in_piece().min(count - first) * pitch];
            for (number, line) in (first..).zip(piece.chunks_mut(pitch)) {
                pattern.write(self.operand.line(number), &mut line[..length]);
            }
            queue.write(&self.buffer, self.start() + first * pitch, piece)?;
        }
        Ok(())
    }

    /// Shows `inspect` each line, and fails if anything outside the lines is no longer `filler`.
    pub fn scan<T: Plain>(
        &self,
        queue: &Queue,
        filler: T,
        mut inspect: impl FnMut(Line, &[T]) -> Result<()>,
    ) -> Result<()> {
        let (count, length, pitch) = self.operand.lines();
        for (start, len) in self.guards() {
            let mut guard = vec![T::ZERO; len];
            queue.read(&self.buffer, start, &mut guard)?;
            self.check_untouched(&guard, filler)?;
        }
        let mut piece = vec![T::ZERO; self.lines_in_piece() * pitch];
        for first in (0..count).step_by(self.lines_in_piece()) {
            let piece = &mut piece[..self.lines_in_piece().min(count - first) * pitch];
            queue.read(&self.buffer, self.start() + first * pitch, piece)?;
            for (number, line) in (first..).zip(piece.chunks(pitch)) {
                inspect(self.operand.line(number), &line[..length])?;
                self.check_untouched(&line[length..], filler)?;
            }
        }
        Ok(())
    }

    fn check_untouched<T: Plain>(&self, outside: &[T], filler: T) -> Result<()> {
        if outside.iter().all(|value| bytemuck::bytes_of(value) == bytemuck::bytes_of(&filler)) {
            return Ok(());
        }
        Err(Error::WrongResult { detail: format!("it wrote outside {}", self.operand.name) })
    }

    fn start(&self) -> usize {
        GUARD + self.operand.layout.offset
    }

    /// The start and length of each.
    fn guards(&self) -> [(usize, usize); 2] {
        [(0, self.start()), (GUARD + self.operand.end(), GUARD)]
    }

    fn lines_in_piece(&self) -> usize {
        let (count, _, pitch) = self.operand.lines();
        (PIECE / pitch).min(count).max(1)
    }
}
