//! Builds, smoke-tests and launches the kernels that work on a diagonal.

use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use num_complex::Complex64;

use crate::engine::dispatch::recent::Recent;
use crate::engine::memory::{Memory, Resident};
use crate::error::{Error, Result};
use crate::ops::level3::Triangle;
use crate::ops::level3::kernels::{BLOCK, Planner};
use crate::runtime::{Binding, Call, Context, Executable, Parts, Program, Queue, Scalar};
use crate::types::{Dtype, Element, Launch, Layout, Plain, Plan};

/// A watchdog is told that each element takes as long as this many of a GEMM's FLOPs.
const FLOPS_PER_ELEMENT: f64 = 1024.0;

pub struct Kernels<'a, T> {
    memory: &'a Memory,
    planner: Planner,
    recent: &'a Recent<(Dtype, Launch), Executable>,
    /// A new build, during its smoke test.
    untested: Option<&'a Program>,
    element: PhantomData<T>,
}

impl<'a, T: Element> Kernels<'a, T> {
    pub fn new(memory: &'a Memory, recent: &'a Recent<(Dtype, Launch), Executable>) -> Self {
        let planner = Planner::new(T::DTYPE, memory.context.description());
        Self { memory, planner, recent, untested: None, element: PhantomData }
    }

    /// Fills `whole` from the lower triangle of `a`.
    pub fn symmetrize(&self, a: Binding<'_>, whole: Binding<'_>, is_hermitian: bool) -> Result<()> {
        let launch = self.planner.symmetrize(a.layout.shape[0], is_hermitian);
        self.launch(&*self.load(launch, a.layout.shape)?, [a, whole], &[])
    }

    /// Sets the lower triangles of C's diagonal blocks to `acc` + beta · C. With no `acc`, all of C is one block.
    pub fn update(
        &self,
        acc: Option<Binding<'_>>,
        c: Binding<'_>,
        beta: T::Accumulator,
        is_hermitian: bool,
    ) -> Result<()> {
        let shape @ [order, block] = acc.unwrap_or(c).layout.shape;
        let launch = self.planner.update(order, block, acc.is_some(), is_hermitian);
        self.launch(&*self.load(launch, shape)?, [acc.unwrap_or(c), c], &[Scalar::plain(beta)])
    }

    /// The kernel of [`Planner::triangular`].
    pub fn triangular(&self, solves: bool, triangle: Triangle, shape: [usize; 2]) -> Result<Arc<Executable>> {
        self.load(self.planner.triangular(solves, triangle, shape), shape)
    }

    pub fn launch(&self, kernel: &Executable, operands: [Binding<'_>; 2], scalars: &[Scalar]) -> Result<()> {
        kernel.submit(&self.memory.context, &self.memory.queue, Call { operands: &operands, scalars })
    }

    fn load(&self, launch: Launch, [rows, columns]: [usize; 2]) -> Result<Arc<Executable>> {
        self.recent.get_or((T::DTYPE, launch), |(_, launch)| {
            let (context, launches) = (&self.memory.context, vec![launch.clone()]);
            let (device, source) = (context.description(), self.planner.source(context.description()));
            let tested = || context.program(&source, |program| smoke_test::<T>(context, program));
            let program = self.untested.cloned().map_or_else(tested, Ok)?;
            let plan = Plan { source, launches, scratch_bytes: 0, counters: 0 };
            let seconds = device.conservative_seconds(rows as f64 * columns as f64 * FLOPS_PER_ELEMENT, T::DTYPE);
            Ok(Executable::new(&program, &plan)?.cut_into(Parts::of(&plan, seconds, 1.0, device)))
        })
    }
}

/// A new build must be exact on small integers, with a partial block and partial vectors. It gets a queue of its own.
fn smoke_test<T: Element>(context: &Arc<Context>, program: &Program) -> Result<()> {
    const ORDER: usize = BLOCK + 7;
    let memory = &Memory::new(Arc::clone(context), Queue::new(context)?);
    let recent = Recent::default();
    let kernels = Kernels::<T> { untested: Some(program), ..Kernels::new(memory, &recent) };
    let matrix =
        |element: &dyn Fn(usize, usize) -> Complex64| Array2::from_shape_fn((ORDER, ORDER), |(i, j)| element(i, j));
    let check = |what: &str, found: &Resident<T>, expected: &Array2<Complex64>| {
        let is_right = found.to_array()?.remove_axis(Axis(0)) == expected.mapv(T::nearest);
        if is_right { Ok(()) } else { Err(Error::WrongResult { detail: format!("it did not {what}") }) }
    };
    let number = |seed: usize| T::nearest(Complex64::new((seed % 3) as f64 - 1.0, (seed % 2) as f64)).to_exact();
    let a = matrix(&|i, j| if i == j { [1.0, -2.0][i % 2].into() } else { number(5 * i + j + i * j) });
    let b = matrix(&|i, j| number(i + 7 * j + i * j / 3));
    let [on_device, result] = [upload::<T>(memory, &a)?, upload(memory, &b)?];
    let operands = [on_device.binding(), result.binding()];

    let in_block = |i: usize, j: usize| j <= i && j / BLOCK == i / BLOCK;
    let triangle = matrix(&|i, j| if in_block(j, i) { a[[i, j]].conj() } else { Complex64::ZERO });
    let scalars = [Scalar::long(ORDER as i64), Scalar::new(T::nearest((-1.0).into()))];
    for (solves, what, expected) in [(false, "multiply", -triangle.dot(&b)), (true, "solve", b.clone())] {
        let upper = Triangle { is_upper: true, conjugates: true, is_unit: false };
        kernels.launch(&*kernels.triangular(solves, upper, [ORDER; 2])?, operands, &scalars)?;
        check(&format!("{what} with a triangular matrix"), &result, &expected)?;
    }

    let acc = upload::<T::Accumulator>(memory, &a)?;
    let blocks = Binding { layout: Layout { shape: [ORDER, BLOCK], ..acc.layout() }, ..acc.binding() };
    kernels.update(Some(blocks), result.binding(), T::Accumulator::nearest(2.0.into()), false)?;
    let updated = matrix(&|i, j| if in_block(i, j) { a[[i, j % BLOCK]] + 2.0 * b[[i, j]] } else { b[[i, j]] });
    check("update a triangle", &result, &updated)?;

    kernels.symmetrize(on_device.binding(), result.binding(), true)?;
    check("mirror a triangle", &result, &matrix(&|i, j| if j <= i { a[[i, j]] } else { a[[j, i]].conj() }))
}

fn upload<T: Plain>(memory: &Arc<Memory>, matrix: &Array2<Complex64>) -> Result<Resident<T>> {
    let layout = Layout::dense(1, matrix.dim().into(), false);
    Resident::upload(memory, "A", matrix.mapv(T::nearest).insert_axis(Axis(0)).view(), layout)
}
