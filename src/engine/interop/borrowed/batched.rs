//! CLBlast's `gemmBatched`: batches whose entries each have their own offsets, alpha and beta.
//!
//! Most turn out to be evenly spaced, and run as one strided batch. Otherwise large entries run one by one, and small
//! ones are first gathered into a dense batch.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice};
use ndarray::{Array3, Axis};
use num_complex::Complex64;

use super::BorrowedQueue;
use crate::engine::memory::{Memory, PooledBuffer, Resident};
use crate::error::{Error, Result};
use crate::ops::gemm::batch_gather::{self, Move, max_gathered_bytes};
use crate::runtime::{Binding, Call, EventOut, Executable, Program, Queue};
use crate::types::{Element, Layout, Plan};

/// Fewer entries take no more launches when they run one by one, and need no table.
const MIN_TO_GATHER: usize = 8;

/// About the most bytes that are gathered at a time.
const MAX_GATHERED: usize = 128 << 20;

/// One GEMM of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchEntry<T> {
    /// alpha and beta.
    pub scalars: [T; 2],
    /// Where its A, B and C start.
    pub offsets: [usize; 3],
}

impl BorrowedQueue {
    pub(super) fn batched<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        mut end: EventOut<'_>,
    ) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        let even = as_strided(entries, operands);
        if let [Some(a), Some(b), Some(c)] = even {
            return self.strided(self.params(first.scalars, conjugates), [a, b, c], end);
        }
        let uneven = operands.iter().zip(even).filter(|(_, even)| even.is_none());
        let bytes =
            uneven.map(|(operand, _)| operand.layout.elements()).sum::<u128>() * size_of::<T::Accumulator>() as u128;
        let gathers = entries.len() >= MIN_TO_GATHER
            && bytes <= max_gathered_bytes(self.executor.memory.context.description()) as u128;
        let parts = entries.chunks(if gathers { MAX_GATHERED.div_ceil(bytes as usize) } else { 1 });
        let count = parts.len();
        (1..).zip(parts).try_for_each(|(number, part)| match end.take_if(|_| number == count) {
            end if gathers => self.gathered(part, conjugates, operands, end),
            end => self.batched(part, conjugates, operands, end),
        })
    }

    /// Gathers the unevenly spaced inputs, runs one strided GEMM, and scatters its results if C is uneven too.
    fn gathered<T: Element>(
        &self,
        entries: &[BatchEntry<T>],
        conjugates: [bool; 2],
        operands: [Binding<'_>; 3],
        end: EventOut<'_>,
    ) -> Result<()> {
        let (memory, even) = (&self.executor.memory, as_strided(entries, operands));
        let table = EntryTable::new(memory, entries)?;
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
            return self.strided(self.params(entries[0].scalars, conjugates), [a, b, c], end);
        }
        let accumulators = Resident::<T::Accumulator>::allocate(memory, "C", dense(2))?;
        let mut plain = self.params([T::ONE, T::ZERO], conjugates);
        plain.math.types.c = plain.math.types.accumulator;
        self.executor.gemm(plain, Some([a, b]), None, accumulators.binding(), None)?;
        table.run(Move::Scatter, 2, [operands[2], accumulators.binding()], end)
    }
}

/// Each operand as a strided batch, if its entries are evenly spaced. For C, they must also share alpha and beta.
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

/// A table on the device: each entry's alpha and beta, and then the offsets of all entries of A, of B and of C.
struct EntryTable<T> {
    pooled: PooledBuffer,
    entries: usize,
    element: PhantomData<T>,
}

impl<T: Element> EntryTable<T> {
    /// The upload waits for the queue's earlier commands, as CLBlast does for such a batch.
    fn new(memory: &Arc<Memory>, entries: &[BatchEntry<T>]) -> Result<Self> {
        let scalars: Vec<T::Accumulator> =
            entries.iter().flat_map(|entry| entry.scalars.map(T::to_accumulator)).collect();
        let mut bytes = cast_slice::<_, u8>(&scalars).to_vec();
        for operand in 0..3 {
            entries.iter().for_each(|entry| bytes.extend(bytes_of(&(entry.offsets[operand] as i64))));
        }
        let pooled = memory.acquire(bytes.len())?;
        memory.queue.write(&pooled.buffer, 0, &bytes)?;
        Ok(Self { pooled, entries: entries.len(), element: PhantomData })
    }

    /// Gathers or scatters one operand. `operands` are its entries, and a dense batch of the same orientation.
    fn run(&self, direction: Move, operand: usize, operands: [Binding<'_>; 2], end: EventOut<'_>) -> Result<()> {
        let (plan, memory) = (self.plan(direction, operands[0].layout), &self.pooled.memory);
        let program = memory.context.program(&plan.source, |program| Self::smoke_test(memory, program))?;
        self.launch(&program, &plan, operand, operands, end)
    }

    fn plan(&self, direction: Move, entry: Layout) -> Plan {
        let by_rows = if entry.strides[1] == 1 { entry } else { entry.t() };
        batch_gather::plan(direction, T::DTYPE, by_rows, self.entries, self.pooled.memory.context.description())
    }

    fn launch(
        &self,
        program: &Program,
        plan: &Plan,
        operand: usize,
        [scattered, dense]: [Binding<'_>; 2],
        end: EventOut<'_>,
    ) -> Result<()> {
        let first = self.entries * (2 * size_of::<T::Accumulator>() / size_of::<i64>() + operand);
        let offsets = Binding { buffer: &self.pooled.buffer, layout: Layout::matrix(first, [1, self.entries], [0, 1]) };
        let (call, memory) = (Call { operands: &[scattered, dense, offsets], scalars: &[] }, &self.pooled.memory);
        Executable::new(program, plan)?.launch(&memory.context, &memory.queue, call, end)
    }

    /// A new build must gather and scatter a reversed batch, on a queue and buffers of the test's own.
    fn smoke_test(shared: &Memory, program: &Program) -> Result<()> {
        let memory = &Memory::new(Arc::clone(&shared.context), Queue::new(&shared.context)?);
        let (shape, number) = ([3, 2, 259], |value: f64| T::nearest(Complex64::new(value, 0.0)));
        let layout = Layout::dense(shape[0], [shape[1], shape[2]], false);
        let entry = |at: usize| BatchEntry { scalars: [2.0, -1.0].map(number), offsets: [at * shape[1] * shape[2]; 3] };
        let table = Self::new(memory, &[2, 1, 0].map(entry))?;
        let given =
            Array3::from_shape_fn(shape, |(entry, row, column)| number(((7 * entry + 3 * row + column) % 61) as f64));
        let mut reversed = given.view();
        reversed.invert_axis(Axis(0));

        let scattered = Resident::upload(memory, "A", given.view(), layout)?;
        let copy = Resident::<T>::allocate(memory, "the tensor", layout)?;
        copy.clear()?;
        table.launch(program, &table.plan(Move::Gather, layout), 0, [scattered.binding(), copy.binding()], None)?;
        // The accumulators are 2 · C, alpha is 2 and beta is -1, so the scatter stores 3 · C.
        let doubled = reversed.mapv(|value| value.to_accumulator() + value.to_accumulator());
        let dense = Resident::upload(memory, "C", doubled.view(), layout)?;
        table.launch(program, &table.plan(Move::Scatter, layout), 2, [scattered.binding(), dense.binding()], None)?;
        let tripled = given.mapv(|value| number(3.0 * value.to_exact().re));
        if copy.to_array()? != reversed || scattered.to_array()? != tripled {
            return Err(Error::WrongResult { detail: "it did not move the entries of a batch".to_owned() });
        }
        Ok(())
    }
}
