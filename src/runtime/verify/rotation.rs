//! Copies of a fixture's operands, which calls take in turn so that none finds its data in a cache.

use std::cell::Cell;

use super::Fixture;
use super::guarded::{GUARD, Guarded};
use crate::error::Result;
use crate::ops::{Op, Operand};
use crate::runtime::{Binding, Buffer, Call, Context, Queue, Scalar};
use crate::types::Layout;

/// Enough sets of operands to pass the last level of cache.
#[derive(Debug)]
pub struct Rotation {
    operands: Vec<(Operand, Buffer)>,
    scalars: Vec<Scalar>,
    sets: usize,
    next: Cell<usize>,
}

impl Rotation {
    /// Copies a fixture of `op` on the device.
    pub fn new(context: &Context, queue: &Queue, op: &Op, fixture: &Fixture) -> Result<Self> {
        let sets = op.sets_to_stay_cold(context.description());
        let repeat = |Guarded { operand, buffer: source }: &Guarded| {
            let size = operand.dtype.size();
            let mut filled = operand.copy_stride() * size;
            let buffer = context.allocate(sets * filled)?;
            queue.copy(source, GUARD * size..GUARD * size + filled, &buffer, 0)?;
            while filled < buffer.bytes() {
                queue.copy(&buffer, 0..filled.min(buffer.bytes() - filled), &buffer, filled)?;
                filled *= 2;
            }
            Ok((*operand, buffer))
        };
        let operands = fixture.operands.iter().map(repeat).collect::<Result<_>>()?;
        Ok(Self { operands, scalars: fixture.scalars.clone(), sets, next: Cell::new(0) })
    }

    /// Gives `run` a call on the set that has rested longest.
    pub fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        let set = self.next.replace((self.next.get() + 1) % self.sets);
        let operands: Vec<Binding<'_>> = (self.operands.iter())
            .map(|(operand, buffer)| {
                let offset = operand.layout.offset + set * operand.copy_stride();
                Binding { buffer, layout: Layout { offset, ..operand.layout } }
            })
            .collect();
        run(Call { operands: &operands, scalars: &self.scalars })
    }
}
