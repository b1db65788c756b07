//! Test operands on the device, and the check of a whole output against its expected values.

use std::cell::Cell;
use std::fmt::Debug;

use half::{bf16, f16};
use num_complex::Complex64;

use super::Comparison;
use super::guarded::{GUARD, Guarded};
use crate::error::{Error, Result};
use crate::ops::gemm::{Gemm, example_with};
use crate::ops::{Data, Example, Op, Operand, Pattern};
use crate::runtime::{Binding, Buffer, Call, Context, Queue, Scalar};
use crate::types::element::for_dtypes;
use crate::types::value::{BoolByte, for_plain};
use crate::types::{Dtype, Element, Layout, Plain, ProductOf};

/// The output's guard bands hold a number that no kernel would write. The inputs' hold NaN, which spoils any sum.
const OUTPUT_GUARD: Complex64 = Complex64::new(-1.234_567_8e-3, 0.0);
const INPUT_GUARD: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// A problem's operands, filled with an example.
#[derive(Debug)]
pub struct TestOperands {
    /// The output is last.
    operands: Vec<Guarded>,
    scalars: Vec<Scalar>,
    example: Box<dyn AnyExample>,
}

impl TestOperands {
    /// Allocates the operands and fills the inputs.
    pub fn new(context: &Context, queue: &Queue, op: &Op, data: Data) -> Result<Self> {
        Self::laid_out(context, queue, op, op.operands(), data)
    }

    /// The same, but each operand starts at another offset, and a GEMM's rows are each padded by another amount. All
    /// keep their alignment.
    pub fn padded(context: &Context, queue: &Queue, op: &Op, data: Data) -> Result<Self> {
        let pad = |(operand, place): (Operand, usize)| {
            let elements = place * operand.dtype.widest_load() as usize;
            operand.padded(elements, if matches!(op, Op::Gemm(_)) { elements } else { 0 })
        };
        Self::laid_out(context, queue, op, op.operands().into_iter().zip(1..).map(pad).collect(), data)
    }

    /// Those of a GEMM of real numbers, with this alpha and beta.
    pub fn scaled(context: &Context, queue: &Queue, gemm: &Gemm, scalars: [f64; 2]) -> Result<Self> {
        fn typed<T: Element, U: ProductOf<T>>(
            context: &Context,
            queue: &Queue,
            gemm: &Gemm,
            scalars: [f64; 2],
        ) -> Result<TestOperands> {
            let (op, data) = (Op::Gemm(gemm.clone()), if scalars[1] == 0.0 { Data::Integers } else { Data::Blended });
            let example = example_with::<T, U>(gemm, data, 0.0, scalars.map(Complex64::from));
            let scalars = example.scalars.iter().copied().map(Scalar::new).collect();
            TestOperands::of(context, queue, &op, op.operands(), example, scalars)
        }
        for_dtypes!([gemm.math().types.a; 2], typed(context, queue, gemm, scalars))
    }

    fn laid_out(context: &Context, queue: &Queue, op: &Op, operands: Vec<Operand>, data: Data) -> Result<Self> {
        if let Some(example) = op.mixed_example(data) {
            let scalars = example.scalars.iter().map(|&value| Scalar::real(value, op.dtype())).collect();
            return match op.dtypes()[1] {
                Dtype::I32 => Self::of(context, queue, op, operands, example.with_output::<i32>(), scalars),
                Dtype::U32 => Self::of(context, queue, op, operands, example.with_output::<u32>(), scalars),
                Dtype::Bool => Self::of(context, queue, op, operands, example.with_output::<BoolByte>(), scalars),
                Dtype::F16 => Self::of(context, queue, op, operands, example.with_output::<f16>(), scalars),
                Dtype::Bf16 => Self::of(context, queue, op, operands, example.with_output::<bf16>(), scalars),
                Dtype::F64 => Self::of(context, queue, op, operands, example, scalars),
                _ => Self::of(context, queue, op, operands, example.with_output::<f32>(), scalars),
            };
        }
        match op.dtypes() {
            [Dtype::I32, _] => Self::of(context, queue, op, operands, op.stream_example::<i32, i32>(data), Vec::new()),
            [Dtype::U32, _] => Self::of(context, queue, op, operands, op.stream_example::<u32, u32>(data), Vec::new()),
            [Dtype::Bool, _] => {
                Self::of(context, queue, op, operands, op.stream_example::<BoolByte, BoolByte>(data), Vec::new())
            }
            dtypes => for_dtypes!(dtypes, typed(context, queue, op, operands, data)),
        }
    }

    fn of<T: Plain, U: Plain>(
        context: &Context,
        queue: &Queue,
        op: &Op,
        operands: Vec<Operand>,
        example: Example<T, U>,
        mut scalars: Vec<Scalar>,
    ) -> Result<Self> {
        let allocate = |operand| Guarded::new(context, operand);
        let operands = operands.into_iter().map(allocate).collect::<Result<Vec<Guarded>>>()?;
        for (input, pattern) in operands.iter().zip(&example.inputs) {
            match input.operand.dtype {
                dtype if dtype == T::DTYPE => input.fill(queue, pattern, T::nearest(INPUT_GUARD))?,
                _ => fill_as_its_type(queue, input, &pattern.map(T::to_exact))?,
            }
        }
        scalars.extend(op.strides().into_iter().map(Scalar::long));
        Ok(Self { operands, scalars, example: Box::new(example) })
    }

    /// Frees the host's copy of the inputs' patterns, which only [`check_inputs`](Self::check_inputs) needs. For a
    /// problem with a large k and a small m and n, they are as large as the inputs.
    pub fn without_input_patterns(mut self) -> Self {
        self.example.forget_inputs();
        self
    }

    /// Gives `run` a call on the example.
    pub fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        let operands: Vec<Binding<'_>> = self.operands.iter().map(Guarded::binding).collect();
        run(Call { operands: &operands, scalars: &self.scalars })
    }

    /// Resets the output, lets `run` compute it, and compares every element. Returns ‖output − answer‖ / ‖answer‖.
    pub fn check(&self, queue: &Queue, run: impl FnOnce(Call<'_>) -> Result<()>) -> Result<f64> {
        let output = &self.operands[self.operands.len() - 1];
        self.example.reset(queue, output)?;
        self.call(run)?;
        self.example.compare(queue, output)
    }

    /// After a check with a beta of 0: spoils a few elements of the answer, and requires that `run` mends them.
    pub fn check_over_answer(&self, queue: &Queue, run: impl FnOnce(Call<'_>) -> Result<()>) -> Result<()> {
        let output = &self.operands[self.operands.len() - 1];
        output.spoil(queue)?;
        self.call(run)?;
        self.example.compare(queue, output).map(drop)
    }

    /// Fails if a kernel has written to an input.
    pub fn check_inputs(&self, queue: &Queue) -> Result<()> {
        self.example.check_inputs(queue, &self.operands)
    }
}

fn typed<T: Element, U: ProductOf<T>>(
    context: &Context,
    queue: &Queue,
    op: &Op,
    operands: Vec<Operand>,
    data: Data,
) -> Result<TestOperands> {
    let example = op.example_on::<T, U>(data, context.description());
    let scalars = example.scalars.iter().copied().map(Scalar::new).collect();
    TestOperands::of(context, queue, op, operands, example, scalars)
}

/// Fills an input whose type is not that of the example's patterns.
fn fill_as_its_type(queue: &Queue, input: &Guarded, pattern: &Pattern<Complex64>) -> Result<()> {
    fn fill<V: Plain>(queue: &Queue, input: &Guarded, pattern: &Pattern<Complex64>) -> Result<()> {
        input.fill(queue, &pattern.map(V::nearest), V::nearest(INPUT_GUARD))
    }
    for_plain!(input.operand.dtype, fill(queue, input, pattern))
}

fn check_as_its_type(queue: &Queue, input: &Guarded, pattern: &Pattern<Complex64>) -> Result<()> {
    fn check<V: Plain>(queue: &Queue, input: &Guarded, pattern: &Pattern<Complex64>) -> Result<()> {
        check_unchanged(queue, input, &pattern.map(V::nearest))
    }
    for_plain!(input.operand.dtype, check(queue, input, pattern))
}

fn check_unchanged<V: Plain>(queue: &Queue, input: &Guarded, pattern: &Pattern<V>) -> Result<()> {
    let mut before = vec![V::ZERO; input.operand.lines().1];
    input.scan(queue, V::nearest(INPUT_GUARD), |line, now| {
        pattern.write(line, &mut before);
        let changed = now.iter().zip(&before).position(|(now, before)| now != before);
        let detail = changed.map(|at| format!("it wrote to {}", input.operand.element_name(line, at)));
        detail.map_or(Ok(()), |detail| Err(Error::WrongResult { detail }))
    })
}

/// An [`Example`] of any type.
trait AnyExample: Debug {
    fn forget_inputs(&mut self);
    fn reset(&self, queue: &Queue, output: &Guarded) -> Result<()>;
    fn compare(&self, queue: &Queue, output: &Guarded) -> Result<f64>;
    fn check_inputs(&self, queue: &Queue, operands: &[Guarded]) -> Result<()>;
}

impl<T: Plain, U: Plain> AnyExample for Example<T, U> {
    fn forget_inputs(&mut self) {
        self.inputs.clear();
    }

    fn reset(&self, queue: &Queue, output: &Guarded) -> Result<()> {
        output.fill(queue, &self.output, U::nearest(OUTPUT_GUARD))
    }

    fn compare(&self, queue: &Queue, output: &Guarded) -> Result<f64> {
        let mut comparison = Comparison::new(output.operand, &self.answer);
        output.scan(queue, U::nearest(OUTPUT_GUARD), |line, elements| comparison.add(line, elements))?;
        Ok(comparison.relative_error())
    }

    fn check_inputs(&self, queue: &Queue, operands: &[Guarded]) -> Result<()> {
        operands.iter().zip(&self.inputs).try_for_each(|(input, pattern)| match input.operand.dtype {
            dtype if dtype == T::DTYPE => check_unchanged(queue, input, pattern),
            _ => check_as_its_type(queue, input, &pattern.map(T::to_exact)),
        })
    }
}

/// Rotating buffers for cold-cache timing: enough copies of the operands to exceed the last-level cache.
#[derive(Debug)]
pub struct RotatingOperands {
    operands: Vec<(Operand, Buffer)>,
    scalars: Vec<Scalar>,
    sets: usize,
    next: Cell<usize>,
}

impl RotatingOperands {
    /// Copies the test operands of `op` on the device.
    pub fn new(context: &Context, queue: &Queue, op: &Op, fixture: &TestOperands) -> Result<Self> {
        let sets = op.cold_operand_sets(context.description());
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

    /// Gives `run` a call on the least recently used copy.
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
