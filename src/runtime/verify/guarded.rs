//! An operand on the device between guard bands, written and read in chunks so that the host never holds a copy.

use crate::error::{Error, Result};
use crate::ops::{Line, Operand, Pattern};
use crate::runtime::{Binding, Buffer, Context, Queue};
use crate::types::{Layout, Plain};

/// The elements in each guard band. This number keeps the operand's alignment.
pub const GUARD: usize = 1024;

/// Elements in one transfer, unless a single line is longer.
const CHUNK: usize = 1 << 20;

/// Everything outside the operand's lines holds a filler: the guard bands, and the gaps between lines.
#[derive(Debug)]
pub struct Guarded {
    /// Its offset does not count the first guard band.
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
        let mut chunk = vec![filler; self.lines_in_chunk() * pitch];
        for first in (0..count).step_by(self.lines_in_chunk()) {
            let chunk = &mut chunk[..self.lines_in_chunk().min(count - first) * pitch];
            for (number, line) in (first..).zip(chunk.chunks_mut(pitch)) {
                pattern.write(self.operand.line(number), &mut line[..length]);
            }
            queue.write(&self.buffer, self.start() + first * pitch, chunk)?;
        }
        Ok(())
    }

    /// Overwrites a few random elements with a number that is ordinary in every type.
    pub fn spoil(&self, queue: &Queue) -> Result<()> {
        const ELEMENTS: usize = 16;
        let ((count, length, pitch), size) = (self.operand.lines(), self.operand.dtype.size());
        (0..ELEMENTS).try_for_each(|_| {
            let at = self.start() + rand::random_range(0..count) * pitch + rand::random_range(0..length);
            queue.write(&self.buffer, at * size, &vec![0x47_u8; size])
        })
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
        let mut chunk = vec![T::ZERO; self.lines_in_chunk() * pitch];
        for first in (0..count).step_by(self.lines_in_chunk()) {
            let chunk = &mut chunk[..self.lines_in_chunk().min(count - first) * pitch];
            queue.read(&self.buffer, self.start() + first * pitch, chunk)?;
            for (number, line) in (first..).zip(chunk.chunks(pitch)) {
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

    /// The start and the length of each guard band.
    fn guards(&self) -> [(usize, usize); 2] {
        [(0, self.start()), (GUARD + self.operand.end(), GUARD)]
    }

    fn lines_in_chunk(&self) -> usize {
        let (count, _, pitch) = self.operand.lines();
        (CHUNK / pitch).min(count).max(1)
    }
}
