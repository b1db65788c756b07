//! The factors and places of a batch's entries, on the device, and the kernels that follow them.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice};
use ndarray::{Array3, Axis};
use num_complex::Complex64;

use super::BatchEntry;
use crate::engine::memory::resident::Resident;
use crate::engine::memory::{Lease, Memory};
use crate::error::{Error, Result};
use crate::ops::gemm::batch_gather::{self, Move};
use crate::runtime::{Binding, Call, End, Executable, Program, Queue};
use crate::types::{Element, Layout, Plan};

/// Each entry's alpha and beta, and then the offsets of all entries of A, of B and of C.
pub struct Table<T> {
    lease: Lease,
    entries: usize,
    element: PhantomData<T>,
}

impl<T: Element> Table<T> {
    /// It waits for the queue's earlier commands, as CLBlast does for such a batch.
    pub fn new(memory: &Arc<Memory>, entries: &[BatchEntry<T>]) -> Result<Self> {
        let factors: Vec<T::Accumulator> =
            entries.iter().flat_map(|entry| entry.scalars.map(T::to_accumulator)).collect();
        let mut bytes = cast_slice::<_, u8>(&factors).to_vec();
        for operand in 0..3 {
            entries.iter().for_each(|entry| bytes.extend(bytes_of(&(entry.offsets[operand] as i64))));
        }
        let lease = memory.lease(bytes.len())?;
        memory.queue.write(&lease.buffer, 0, &bytes)?;
        Ok(Self { lease, entries: entries.len(), element: PhantomData })
    }

    /// Moves one operand's entries between their places and a dense batch that runs along the same axis.
    pub fn run(&self, way: Move, operand: usize, listed_and_dense: [Binding<'_>; 2], end: End<'_>) -> Result<()> {
        let (plan, memory) = (self.plan(way, listed_and_dense[0].layout), &self.lease.memory);
        let program = memory.context.program(&plan.source, |program| Self::test(memory, program))?;
        self.launch(&program, &plan, operand, listed_and_dense, end)
    }

    fn plan(&self, way: Move, entry: Layout) -> Plan {
        let by_rows = if entry.strides[1] == 1 { entry } else { entry.t() };
        batch_gather::plan(way, T::DTYPE, by_rows, self.entries, self.lease.memory.context.description())
    }

    fn launch(
        &self,
        program: &Program,
        plan: &Plan,
        operand: usize,
        [listed, dense]: [Binding<'_>; 2],
        end: End<'_>,
    ) -> Result<()> {
        let first = self.entries * (2 * size_of::<T::Accumulator>() / size_of::<i64>() + operand);
        let places = Binding { buffer: &self.lease.buffer, layout: Layout::matrix(first, [1, self.entries], [0, 1]) };
        let (call, memory) = (Call { operands: &[listed, dense, places], scalars: &[] }, &self.lease.memory);
        Executable::new(program, plan)?.launch(&memory.context, &memory.queue, call, end)
    }

    /// A new build must move a batch that is listed backwards, both ways. It has a queue and buffers of its own.
    fn test(beside: &Memory, program: &Program) -> Result<()> {
        let memory = &Memory::new(Arc::clone(&beside.context), Queue::new(&beside.context)?);
        let (shape, number) = ([3, 2, 259], |value: f64| T::nearest(Complex64::new(value, 0.0)));
        let layout = Layout::dense(shape[0], [shape[1], shape[2]], false);
        let entry = |at: usize| BatchEntry { scalars: [2.0, -1.0].map(number), offsets: [at * shape[1] * shape[2]; 3] };
        let table = Self::new(memory, &[2, 1, 0].map(entry))?;
        let given =
            Array3::from_shape_fn(shape, |(entry, row, column)| number(((7 * entry + 3 * row + column) % 61) as f64));
        let mut reversed = given.view();
        reversed.invert_axis(Axis(0));

        let listed = Resident::upload(memory, "A", given.view(), layout)?;
        let copy = Resident::<T>::zeros(memory, layout)?;
        table.launch(program, &table.plan(Move::Gather, layout), 0, [listed.binding(), copy.binding()], None)?;
        // Twice the sums less C is 3 · C, since the sums are twice C.
        let sums = Resident::upload(
            memory,
            "C",
            reversed.mapv(|value| value.to_accumulator() + value.to_accumulator()).view(),
            layout,
        )?;
        table.launch(program, &table.plan(Move::Scatter, layout), 2, [listed.binding(), sums.binding()], None)?;
        let tripled = given.mapv(|value| number(3.0 * value.to_exact().re));
        if copy.to_array()? != reversed || listed.to_array()? != tripled {
            return Err(Error::WrongResult { detail: "it did not move the entries of a batch".to_owned() });
        }
        Ok(())
    }
}
