//! A level 3 call on host arrays. Of a matrix that is stored as one triangle, the other is neither read nor written.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::engine::dispatch::Executor;
use crate::engine::dispatch::placement::HostProblem;
use crate::engine::memory::Resident;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::gemm::{Gemm, Math};
use crate::ops::level3::Level3;
use crate::runtime::{copy, host};
use crate::types::{Element, Layout, Precision};

/// A call whose result is yet to be given. Its operands are best stored by columns.
pub struct HostLevel3<'a, T> {
    /// The routine, its sizes and its options.
    pub call: Level3,
    /// alpha and beta. A triangular routine has a beta of 0.
    pub scalars: [T; 2],
    /// A and B. Those that the call does not read may be empty.
    pub inputs: [ArrayView2<'a, T>; 2],
}

impl<T: Element> HostLevel3<'_, T> {
    /// A GEMM with as much work, and the bytes that would be copied.
    pub(in crate::engine) fn problem(&self, precision: Precision) -> HostProblem {
        let [m, n, k] = self.call.gemm_sizes();
        // A triangle is copied once more on the host, and so is every result.
        let a_copies = if self.call.routine.is_rank_update() { 1 } else { 2 };
        let copies = [a_copies, self.call.routine.inputs() - 1, if self.reads_result() { 4 } else { 2 }];
        let elements = self
            .call
            .shapes()
            .into_iter()
            .zip(copies)
            .map(|([rows, columns], copies)| rows as u128 * columns as u128 * copies as u128);
        let op = Op::Gemm(Gemm::dense([n, m, k], [false; 2], 1, Math::new(T::DTYPE, precision)));
        HostProblem { op, bytes: elements.sum::<u128>() * size_of::<T>() as u128 }
    }

    /// If it fails, `c` is intact.
    pub(in crate::engine) fn on_device(
        &self,
        executor: &Executor,
        precision: Precision,
        c: ArrayViewMut2<'_, T>,
    ) -> Result<()> {
        let (Self { call, scalars, inputs }, memory) = (self, &executor.memory);
        memory.context.description().check_dtype(T::DTYPE)?;
        let (is_update, by_columns) = (call.routine.is_rank_update(), |shape| Layout::dense(1, shape, true));
        let upload = |name: &str, matrix: ArrayView2<'_, T>, is_triangle: bool| {
            let mut triangle = zeros(if is_triangle { matrix.dim().into() } else { [0; 2] })?;
            if is_triangle {
                copy_triangle(call.is_upper, matrix, triangle.view_mut());
            }
            let matrix = if is_triangle { triangle.view() } else { matrix.view() };
            Resident::upload(memory, name, matrix.insert_axis(Axis(0)), by_columns(matrix.dim().into()))
        };
        let result = match self.reads_result() {
            true => upload("C", c.view(), is_update)?,
            false => Resident::allocate(memory, "C", by_columns(c.dim().into()))?,
        };
        let read = call.inputs_read(scalars[0]);
        let uploads = (0..read).map(|at| upload(["A", "B"][at], inputs[at], at == 0 && !is_update));
        let uploads = uploads.collect::<Result<Vec<_>>>()?;
        let operands = [0, 1, 2].map(|at| uploads.get(at).unwrap_or(&result).binding());
        super::enqueue::<T>(executor, call, scalars.map(T::to_accumulator), operands, precision)?;

        let mut downloaded = zeros(c.dim().into())?;
        result.read_into(downloaded.view_mut().insert_axis(Axis(0)))?;
        match is_update {
            true => copy_triangle(call.is_upper, downloaded.view(), c),
            false => copy(downloaded.t().insert_axis(Axis(0)), c.reversed_axes().insert_axis(Axis(0))),
        }
        Ok(())
    }

    fn reads_result(&self) -> bool {
        self.scalars[usize::from(!self.call.routine.is_triangular())] != T::ZERO
    }
}

/// A matrix that is stored by columns.
fn zeros<T: Element>([rows, columns]: [usize; 2]) -> Result<Array2<T>> {
    Ok(host::zeros([1, columns, rows])?.remove_axis(Axis(0)).reversed_axes())
}

fn copy_triangle<T: Copy>(is_upper: bool, from: ArrayView2<'_, T>, mut to: ArrayViewMut2<'_, T>) {
    for column in 0..from.ncols() {
        let rows = if is_upper { 0..column + 1 } else { column..from.nrows() };
        to.slice_mut(s![rows.clone(), column]).assign(&from.slice(s![rows, column]));
    }
}
