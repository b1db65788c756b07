//! Times libraries on one problem, all in the same way and in turns, after checking each one's result.

use std::cell::RefCell;

use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Layer, Peer, Side};
use crate::error::{Error, Result};
use crate::ops::{Answer, Data, Op, Operand, Pattern};
use crate::runtime::verify::Comparison;
use crate::tune::{Effort, sample, time_burst};
use crate::types::element::for_dtypes;
use crate::types::stats::median;
use crate::types::{Description, Element, ProductOf};

/// A side that has run for this many seconds sits out the rounds after its third.
const ENOUGH_TIME: f64 = 5.0;
const ENOUGH_ROUNDS: usize = 3;

/// What is timed repeats after this many elements: a prime, so that no row is a copy of another.
const RANDOM_PERIOD: usize = 1_000_003;

/// For each library in order, seconds per call in each round.
type Times = Vec<Vec<f64>>;

/// Refuses a problem that no public call on a race's buffers would pose.
pub fn check_can_race(op: &Op) -> Result<()> {
    let cause = match op {
        _ if !op.has_uniform_inputs() => "its inputs differ in type",
        Op::Gemm(_) => return Ok(()),
        Op::Conv(conv) if conv.is_aligned() => return Ok(()),
        Op::Conv(_) => "only the C library runs a convolution that is unaligned",
        Op::Map(_) | Op::Reduce(_) => "it is neither a product nor a convolution",
    };
    Err(Error::Environment(format!("{op} cannot be raced: {cause}")))
}

/// Races libraries over `rounds` rounds. Each is represented by its fastest side. With `cold`, every side takes turns
/// at enough sets of operands to pass the device's caches.
pub fn race(op: &Op, peers: &[&dyn Peer], device: &Description, rounds: u32, cold: bool) -> Result<Times> {
    check_can_race(op)?;
    let layer = Layer::new(op, device, cold);
    let mut runners = Vec::new();
    for (index, peer) in peers.iter().enumerate() {
        let (name, looseness) = (peer.name(), peer.looseness(op));
        let runner = |side| Runner { peer: index, name, looseness, side, set: 0, times: Vec::new() };
        runners.extend(peer.sides(&layer).map_err(blame(name, op))?.into_iter().map(runner));
    }
    for_dtypes!(op.dtypes(), check_and_fill(&layer, &mut runners))?;
    let turn = Effort::turn(device.kind);
    for _ in 0..rounds {
        runners.iter_mut().try_for_each(|runner| runner.take_turn(&turn, layer.sets))?;
    }
    let fastest = |peer: usize| {
        let sides = runners.iter().filter(|runner| runner.peer == peer).map(|runner| runner.times.clone());
        sides.min_by(|one, other| median(one).total_cmp(&median(other))).unwrap_or_default()
    };
    Ok((0..peers.len()).map(fastest).collect())
}

fn blame(peer: &str, op: &Op) -> impl Fn(Error) -> Error {
    move |error| Error::Environment(format!("{peer} failed on {op}: {error}"))
}

struct Runner<'a> {
    peer: usize,
    name: &'static str,
    looseness: f64,
    side: Box<dyn Side + 'a>,
    /// The set of operands that it used last.
    set: usize,
    times: Vec<f64>,
}

impl Runner<'_> {
    fn take_turn(&mut self, turn: &Effort, sets: usize) -> Result<()> {
        if self.times.len() >= ENOUGH_ROUNDS && self.times.iter().sum::<f64>() > ENOUGH_TIME {
            return Ok(());
        }
        self.side.activate()?;
        let side = RefCell::new(&mut self.side);
        let mut call = || {
            self.set = if self.set + 1 == sets { 0 } else { self.set + 1 };
            side.borrow_mut().call(self.set)
        };
        self.times.extend(sample(turn, |calls| time_burst(calls, &mut call, || side.borrow_mut().wait()))?);
        Ok(())
    }

    /// Runs the first set, and compares the whole of `output` with the answer.
    fn check<T: Element>(&mut self, c: Operand, output: &mut [T], answer: &Pattern<Answer>) -> Result<()> {
        self.side.activate()?;
        self.side.call(0)?;
        self.side.wait()?;
        self.side.read(bytemuck::cast_slice_mut(output))?;
        let loosened = (self.looseness > 0.0).then(|| answer.loosened(self.looseness));
        let answer = loosened.as_ref().unwrap_or(answer);
        let (mut comparison, (_, length, pitch)) = (Comparison::new(c, answer), c.lines());
        let mut lines = output[c.layout.offset..].chunks(pitch).enumerate();
        lines.try_for_each(|(number, line)| comparison.add(c.line(number), &line[..length]))
    }
}

/// Checks every side on two examples, and then gives it random inputs.
fn check_and_fill<T: Element, U: ProductOf<T>>(layer: &Layer, runners: &mut [Runner<'_>]) -> Result<()> {
    let (op, last) = (&layer.op, layer.operands.len() - 1);
    let (c, longest) = (layer.operands[last], (0..last).map(|index| layer.len(index)).max().unwrap_or(0));
    let (mut input, mut output) = (vec![T::ZERO; longest], vec![U::ZERO; layer.len(last)]);
    for data in [Data::Integers, Data::Random] {
        let example = op.example::<T, U>(data);
        for (index, pattern) in example.inputs.iter().enumerate() {
            repeat(pattern, layer.operands[index], &mut input);
            load(runners, index, &input[..layer.len(index)])?;
        }
        repeat(&example.output, c, &mut output);
        load(runners, last, &output)?;
        for runner in runners.iter_mut() {
            runner.check(c, &mut output[..c.end()], &example.answer).map_err(blame(runner.name, op))?;
        }
    }
    let period: Vec<T> = uniform().take(RANDOM_PERIOD.min(input.len())).collect();
    input.chunks_mut(RANDOM_PERIOD).for_each(|part| part.copy_from_slice(&period[..part.len()]));
    (0..last).try_for_each(|index| load(runners, index, &input[..layer.len(index)]))
}

/// What calls are timed on: values in [−1, 1), the same every time.
pub fn uniform<T: Element>() -> impl Iterator<Item = T> {
    let mut rng = SmallRng::seed_from_u64(0);
    std::iter::repeat_with(move || T::nearest(Complex64::new(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0))))
}

/// Writes a pattern over the first set's operand.
fn repeat<T: Element>(pattern: &Pattern<T>, operand: Operand, buffer: &mut [T]) {
    let (_, length, pitch) = operand.lines();
    for (number, line) in buffer[operand.layout.offset..operand.end()].chunks_mut(pitch).enumerate() {
        pattern.write(operand.line(number), &mut line[..length]);
    }
}

fn load<T: Element>(runners: &mut [Runner<'_>], operand: usize, buffer: &[T]) -> Result<()> {
    runners.iter_mut().try_for_each(|runner| runner.side.load(operand, bytemuck::cast_slice(buffer)))
}
