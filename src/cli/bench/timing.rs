//! Times libraries on one problem, all in the same way and interleaved, after checking each one's result.

use std::cell::RefCell;
use std::iter::Cycle;
use std::ops::Range;

use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{BufferLayout, Peer, Variant};
use crate::error::{Error, Result};
use crate::ops::{Answer, Data, Example, Op, Operand, Pattern};
use crate::runtime::verify::Comparison;
use crate::tune::{Effort, sample, time_burst};
use crate::types::stats::median;
use crate::types::value::for_plain;
use crate::types::{Description, Dtype, Plain};

/// A variant skips the remaining rounds once its samples exceed this many seconds and it has had this many rounds.
const ENOUGH_TIME: f64 = 5.0;
const ENOUGH_ROUNDS: usize = 3;

/// The random inputs repeat after this many elements: a prime, so that no row is a copy of another.
const RANDOM_PERIOD: usize = 1_000_003;

/// Refuses a problem that no public call can express on a benchmark's buffers.
pub fn check_can_bench(op: &Op) -> Result<()> {
    let cause = match op {
        Op::Gemm(gemm) if gemm.is_quantized() || op.dtype().is_8_bit() || op.dtype() == op.b_dtype() => return Ok(()),
        _ if !op.has_uniform_inputs() => "its inputs differ in type",
        Op::Conv(conv) if conv.is_aligned() => return Ok(()),
        Op::Conv(_) => "only the C library runs an unaligned convolution",
        _ => "it is neither a GEMM nor a convolution",
    };
    Err(Error::Environment(format!("{op} cannot be benchmarked: {cause}")))
}

/// Returns the columns of each library in order: the name, and the seconds per call of the fastest variant in each
/// round. With `cold`, calls rotate through more sets of operands than the device's caches hold.
pub fn time_peers(
    op: &Op,
    peers: &[&dyn Peer],
    device: &Description,
    rounds: u32,
    cold: bool,
) -> Result<Vec<(&'static str, Vec<f64>)>> {
    check_can_bench(op)?;
    let layout = BufferLayout::new(op, device, cold);
    let mut timers = Vec::new();
    for peer in peers {
        let variants = peer.variants(&layout).map_err(failure_of(peer.name(), op))?;
        timers.extend(variants.into_iter().enumerate().map(|(index, variant)| Timer {
            column: variant.column().unwrap_or(peer.name()),
            tolerance: peer.extra_tolerance(op),
            loads_inputs: index == 0 || !peer.shares_buffers(),
            variant,
            sets: (0..layout.sets).cycle(),
            times: Vec::new(),
        }));
    }
    check_and_fill(&layout, &mut timers)?;
    let effort = Effort::interleaved(device.kind);
    for _ in 0..rounds {
        timers.iter_mut().try_for_each(|timer| timer.take_sample(&effort).map_err(failure_of(timer.column, op)))?;
    }
    let fastest = |column: &[Timer]| {
        let timer = column.iter().min_by(|one, other| median(&one.times).total_cmp(&median(&other.times)))?;
        Some((timer.column, timer.times.clone()))
    };
    Ok(timers.chunk_by(|one, next| one.column == next.column).filter_map(fastest).collect())
}

/// Samples the seconds in which a variant runs its problem once. Its calls take their operands from `sets`.
pub fn sample_variant(variant: &mut dyn Variant, effort: &Effort, sets: &mut Cycle<Range<usize>>) -> Result<Vec<f64>> {
    let (repeats, variant) = (variant.repeats() as f64, RefCell::new(variant));
    let mut call = || variant.borrow_mut().call(sets.next().unwrap_or(0));
    let samples = sample(effort, |calls| time_burst(calls, &mut call, || variant.borrow_mut().wait()))?;
    Ok(samples.into_iter().map(|seconds| seconds / repeats).collect())
}

fn failure_of(peer: &str, op: &Op) -> impl Fn(Error) -> Error {
    move |error| Error::Environment(format!("{peer} failed on {op}: {error}"))
}

/// One variant of a library, with its samples so far.
struct Timer<'a> {
    column: &'static str,
    tolerance: f64,
    /// False if an earlier variant fills the same buffers.
    loads_inputs: bool,
    variant: Box<dyn Variant + 'a>,
    /// The sets of operands that the next calls use.
    sets: Cycle<Range<usize>>,
    times: Vec<f64>,
}

impl Timer<'_> {
    fn take_sample(&mut self, effort: &Effort) -> Result<()> {
        if self.times.len() >= ENOUGH_ROUNDS && self.times.iter().sum::<f64>() > ENOUGH_TIME {
            return Ok(());
        }
        self.variant.activate()?;
        self.times.extend(sample_variant(&mut *self.variant, effort, &mut self.sets)?);
        Ok(())
    }

    /// Runs the first set, and compares the whole of `output` with the answer.
    fn check<T: Plain>(&mut self, c: Operand, output: &mut [T], answer: &Pattern<Answer>) -> Result<()> {
        self.variant.activate()?;
        self.variant.call(0)?;
        self.variant.wait()?;
        self.variant.read(bytemuck::cast_slice_mut(output))?;
        let loosened = (self.tolerance > 0.0).then(|| answer.loosened(self.tolerance));
        let answer = loosened.as_ref().unwrap_or(answer);
        let (mut comparison, (_, length, pitch)) = (Comparison::new(c, answer), c.lines());
        let mut lines = output[c.layout.offset..].chunks(pitch).enumerate();
        lines.try_for_each(|(number, line)| comparison.add(c.line(number), &line[..length]))
    }
}

/// Checks every variant on two examples, and then gives it random inputs.
fn check_and_fill(layout: &BufferLayout, timers: &mut [Timer<'_>]) -> Result<()> {
    for data in [Data::Integers, Data::Random] {
        let example = &layout.op.exact_example(data);
        for (index, pattern) in example.inputs.iter().enumerate() {
            for_plain!(layout.operands[index].dtype, load_pattern(layout, index, pattern, timers))?;
        }
        for_plain!(layout.op.dtypes()[1], check_output(layout, example, timers))?;
    }
    // Only an example has valid quantized blocks and sizes of groups, so those stay.
    let can_be_random = |dtype: Dtype| dtype.block_format().is_none() && dtype != Dtype::I32;
    let mut random = (0..layout.operands.len() - 1).filter(|&index| can_be_random(layout.operands[index].dtype));
    random.try_for_each(|index| for_plain!(layout.operands[index].dtype, load_random(layout, index, timers)))
}

/// An operand's buffer, with a pattern in every set.
fn repeated<T: Plain>(layout: &BufferLayout, index: usize, pattern: &Pattern<Complex64>) -> Vec<T> {
    let (operand, pattern) = (layout.operands[index], pattern.map(T::nearest));
    let (mut first, (_, length, pitch)) = (vec![T::ZERO; operand.copy_stride()], operand.lines());
    for (number, line) in first[operand.layout.offset..operand.end()].chunks_mut(pitch).enumerate() {
        pattern.write(operand.line(number), &mut line[..length]);
    }
    first.repeat(layout.sets)
}

fn load_pattern<T: Plain>(
    layout: &BufferLayout,
    index: usize,
    pattern: &Pattern<Complex64>,
    timers: &mut [Timer<'_>],
) -> Result<()> {
    load_input(timers, index, &repeated::<T>(layout, index, pattern))
}

fn check_output<T: Plain>(
    layout: &BufferLayout,
    example: &Example<Complex64, Complex64>,
    timers: &mut [Timer<'_>],
) -> Result<()> {
    let last = layout.operands.len() - 1;
    let (c, initial) = (layout.operands[last], repeated::<T>(layout, last, &example.output));
    let mut output = vec![T::ZERO; c.end()];
    timers.iter_mut().try_for_each(|timer| {
        // Variants may share the buffer, and none must pass on the result of the one before.
        timer.variant.load(last, bytemuck::cast_slice(&initial))?;
        timer.check(c, &mut output, &example.answer).map_err(failure_of(timer.column, &layout.op))
    })
}

fn load_random<T: Plain>(layout: &BufferLayout, index: usize, timers: &mut [Timer<'_>]) -> Result<()> {
    let mut input = vec![T::ZERO; layout.len(index)];
    let period: Vec<T> = uniform().take(RANDOM_PERIOD.min(input.len())).collect();
    input.chunks_mut(RANDOM_PERIOD).for_each(|part| part.copy_from_slice(&period[..part.len()]));
    load_input(timers, index, &input)
}

/// The inputs that calls are timed on: random values in [−1, 1), or any `i8`, the same every time.
pub fn uniform<T: Plain>() -> impl Iterator<Item = T> {
    let mut rng = SmallRng::seed_from_u64(0);
    let mut draw = move || match rng.random_range(-1.0..1.0_f64) {
        value if T::DTYPE == Dtype::I8 => (128.0 * value).floor(),
        value => value,
    };
    std::iter::repeat_with(move || T::nearest(Complex64::new(draw(), draw())))
}

fn load_input<T: Plain>(timers: &mut [Timer<'_>], operand: usize, buffer: &[T]) -> Result<()> {
    let mut loaders = timers.iter_mut().filter(|timer| timer.loads_inputs);
    loaders.try_for_each(|timer| timer.variant.load(operand, bytemuck::cast_slice(buffer)))
}
