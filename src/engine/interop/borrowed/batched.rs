//! Batches whose entries each have their own offsets and factors.
//!
//! Most are evenly spaced after all. Otherwise, large entries are multiplied one by one, and small ones are brought
//! together first.

use super::BorrowedQueue;
use super::table::Table;
use crate::engine::memory::resident::Resident;
use crate::error::Result;
use crate::ops::gemm::batch_gather::{Move, worth_moving};
use crate::runtime::{Binding, End};
use crate::types::{Element, Layout};

/// Fewer take no more launches one by one, and need no table.
const LEAST_TO_GATHER: usize = 8;

/// About the most bytes that are gathered at a time.
const MAX_GATHERED: usize = 128 << 20;

/// One product of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchEntry<T> {
    /// alpha and beta.
    pub scalars: [T; 2],
    /// Where its A, B and C start.
    pub offsets: [usize; 3],
}

impl BorrowedQueue {
    pub(super) fn listed<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        mut end: End<'_>,
    ) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        let even = as_strided(entries, operands);
        if let [Some(a), Some(b), Some(c)] = even {
            return self.strided::<T>(self.formula(first.scalars, conjugates), [a, b, c], end);
        }
        let uneven = operands.iter().zip(even).filter(|(_, even)| even.is_none());
        let bytes =
            uneven.map(|(operand, _)| operand.layout.elements()).sum::<u128>() * size_of::<T::Accumulator>() as u128;
        let gathers = entries.len() >= LEAST_TO_GATHER
            && bytes <= worth_moving(self.executor.memory.context.description()) as u128;
        let parts = entries.chunks(if gathers { MAX_GATHERED.div_ceil(bytes as usize) } else { 1 });
        let count = parts.len();
        (1..).zip(parts).try_for_each(|(number, part)| match end.take_if(|_| number == count) {
            end if gathers => self.gathered(part, conjugates, operands, end),
            end => self.listed(part, conjugates, operands, end),
        })
    }

    /// One strided product, with dense stand-ins for the operands that need them.
    fn gathered<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        end: End<'_>,
    ) -> Result<()> {
        let (memory, even) = (&self.executor.memory, as_strided(entries, operands));
        let table = Table::new(memory, entries)?;
        let dense = |operand: usize| {
            let Layout { shape, strides, .. } = operands[operand].layout;
            Layout::dense(entries.len(), shape, strides[1] != 1)
        };
        let (mut copies, mut inputs) = ([None, None], [operands[0], operands[1]]);
        for (operand, copy) in copies.iter_mut().enumerate() {
            inputs[operand] = match even[operand] {
                Some(even) => even,
                None => {
                    let copy = copy.insert(Resident::<T>::allocate(memory, "an input", dense(operand))?).binding();
                    table.run(Move::Gather, operand, [operands[operand], copy], None).map(|()| copy)?
                }
            };
        }
        let [a, b] = inputs;
        if let Some(c) = even[2] {
            return self.strided::<T>(self.formula(entries[0].scalars, conjugates), [a, b, c], end);
        }
        let sums = Resident::<T::Accumulator>::allocate(memory, "C", dense(2))?;
        let mut plain = self.formula([T::ONE, T::ZERO], conjugates);
        plain.math.types.c = plain.math.types.accumulator;
        self.executor.gemm(plain, Some([a, b]), None, sums.binding(), None)?;
        table.run(Move::Scatter, 2, [operands[2], sums.binding()], end)
    }
}

/// Each operand as a strided batch, if its entries are evenly spaced, and for C if they also have the same factors.
fn as_strided<'a, T: Element>(entries: &[BatchEntry<T>], operands: [Binding<'a>; 3]) -> [Option<Binding<'a>>; 3] {
    [0, 1, 2].map(|operand| {
        let step = |pair: &[BatchEntry<T>]| pair[1].offsets[operand].wrapping_sub(pair[0].offsets[operand]) as isize;
        let (offset, batch_stride) = (entries.first()?.offsets[operand], entries.windows(2).next().map_or(0, step));
        let follows =
            |pair: &[BatchEntry<T>]| step(pair) == batch_stride && (operand < 2 || pair[0].scalars == pair[1].scalars);
        let layout = Layout { offset, entries: entries.len(), batch_stride, ..operands[operand].layout };
        entries.windows(2).all(follows).then_some(Binding { layout, ..operands[operand] })
    })
}
