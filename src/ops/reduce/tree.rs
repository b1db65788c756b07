//! The `tree` family: a serial reduction in each thread, and then a tree. Its kernel is `kernels/stream/reduce.cl`.

use super::stage::{MAX_CHAIN, Schedule, Stage};
use super::{Reduce, Reduction};
use crate::ops::problem::{check_local_memory, require};
use crate::ops::stream::{self, LLVMPIPE_ITERATIONS, MAX_RANK};
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan, Source, View};

knobs! {
    /// The work-group size.
    group: [1, 32, 64, 128, 256, 512, 1024], absent 128;
    /// The size of a thread group: the threads that share one slot (a vector of outputs), and reduce it in a tree.
    team: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], absent 32;
    /// The vector width, in elements. It is lowered until it divides the last axis.
    width: [1, 2, 4, 8, 16], absent 4;
    /// Thread coarsening: the slots that one thread reduces.
    span: [1, 2, 4, 8, 16], absent 1;
    /// The unroll factor: the input vectors of each slot that a thread has in flight.
    unroll: [1, 2, 4, 8, 16], absent 4;
    /// Occupancy: slots are split, as in split-K, until each compute unit has this many work-groups.
    waves: [1, 2, 4, 8, 16, 32], absent 4;
}

pub static FAMILY: Family = Family {
    name: "tree",
    knobs: KNOBS,
    presets: &[
        ("tree-rows", "group=256,team=64"),
        ("tree-columns", "group=256,team=8"),
        ("tree-cpu", "group=1,team=1,width=16,span=4,unroll=2"),
    ],
};

/// The most bytes that a work-item has in flight, once they are widened.
const MAX_HELD: u32 = 2048;

pub fn plan(reduce: &Reduce, config: &Config, device: &Description) -> Result<Plan, String> {
    let knobs = fitted(reduce, config, device)?;
    let stages = stages(reduce, knobs, schedule(knobs, device));
    require(stages[0].groups() <= i32::MAX as usize, || "it needs too many groups".to_owned())?;
    Ok(assemble(reduce, knobs, &stages, device))
}

/// The smoke test has a partial tile and a partial iteration. If the problem has a second stage, the test's chains are
/// so short that it has one too, and a third if `team` is 1.
pub fn smoke_test(reduce: &Reduce, config: &Config, device: &Description) -> Result<(Reduce, Plan), String> {
    let knobs = fitted(reduce, config, device)?;
    let usual = schedule(knobs, device);
    let is_staged = stages(reduce, knobs, usual).len() > 1;
    let max_chain = if is_staged { usual.unroll.max(2) } else { usize::MAX };
    let iterations = if is_staged && usual.sharing == 1 { 2 * max_chain + 1 } else { 2 };
    // A lone slot is shared by a whole work-group.
    let threads = if reduce.shape.len() == 1 && usual.sharing > 1 { usual.group } else { usual.sharing };
    let (length, tile) = (iterations * threads * usual.unroll, usual.group / threads * usual.span);
    let mut small = Reduce { shape: vec![3; reduce.shape.len()], ..reduce.clone() };
    let from_last = if small.is_along { [length, tile] } else { [tile, length] };
    for (axis, count) in (0..small.shape.len()).rev().zip(from_last) {
        let others = if small.is_reduced(axis) { small.inputs() } else { small.outputs() } / 3;
        small.shape[axis] = count.div_ceil(others) + 3;
    }
    small.shape[reduce.shape.len() - 1] *= knobs.width as usize;
    let plan = assemble(&small, knobs, &stages(&small, knobs, Schedule { groups: 0, max_chain, ..usual }), device);
    Ok((small, plan))
}

pub fn defaults(reduce: &Reduce, device: &Description) -> Vec<Config> {
    let width = reduce.alignment();
    let (length, vector_bytes) = (counts(reduce, width)[1], width * reduce.dtype.size());
    let settings = if device.can.is_serial {
        // A core prefetches only where it reads many cache lines in a row.
        let (span, unroll) = if reduce.is_along { (4, 2) } else { (16, 1) };
        vec![format!("group=1,team=1,width=16,span={span},unroll={unroll}")]
    } else {
        // Each work-item keeps about 64 bytes in flight, and a group reads at least 512 in a row where it can.
        let loads = (64 / vector_bytes).min(8);
        let unroll = loads.min(length.next_power_of_two());
        let for_group = |group: usize| {
            let team = if reduce.is_along { (length / 16).next_power_of_two().max(32) } else { group / 32 };
            format!("group={group},team={},width={width},span={},unroll={unroll}", team.min(group), loads / unroll)
        };
        [256, 64].map(for_group).into()
    };
    let least = "group=1,team=1,width=1,unroll=1".to_owned();
    settings.iter().chain([&least]).filter_map(|settings| FAMILY.config(settings).ok()).collect()
}

/// The knobs, cut down to what the problem can use.
fn fitted(reduce: &Reduce, config: &Config, device: &Description) -> Result<Knobs, String> {
    let knobs = Knobs::from(config);
    let width = num_integer::gcd(reduce.last_length(), knobs.width as usize);
    let [slots, length] = counts(reduce, width).map(|count| count.next_power_of_two() as u32);
    let knobs = Knobs { width: width as u32, span: knobs.span.min(slots), unroll: knobs.unroll.min(length), ..knobs };
    let held = knobs.span * slot_bytes(reduce, knobs) as u32;
    stream::check_group(knobs.group, device)?;
    require(knobs.team <= knobs.group, || "its team is larger than its work-group".to_owned())?;
    require(held * knobs.unroll <= MAX_HELD, || format!("its inputs in flight take over {MAX_HELD} bytes"))?;
    check_local_memory(if knobs.team == 1 { 0 } else { (held * knobs.group).into() }, device.local_memory)?;
    Ok(knobs)
}

/// The slots, and the input vectors of each.
fn counts(reduce: &Reduce, width: usize) -> [usize; 2] {
    let (outputs, length) = (reduce.outputs(), reduce.inputs());
    if reduce.is_along { [outputs, length / width] } else { [outputs / width, length] }
}

fn slot_bytes(reduce: &Reduce, knobs: Knobs) -> usize {
    knobs.width as usize * reduce.dtype.accumulator().size()
}

fn schedule(knobs: Knobs, device: &Description) -> Schedule {
    let per_input = knobs.span * (knobs.width + MAX_RANK as u32 + 4);
    let max_chain = if device.limits_loops() { (LLVMPIPE_ITERATIONS / per_input) as usize } else { MAX_CHAIN };
    Schedule {
        group: knobs.group as usize,
        sharing: knobs.team as usize,
        span: knobs.span as usize,
        unroll: knobs.unroll as usize,
        groups: (knobs.waves * device.compute_units()) as usize,
        // A shorter chain takes less time than the launch of another stage.
        min_chain: if device.can.is_serial { 256 } else { 16 },
        max_chain: max_chain.min(MAX_CHAIN),
    }
}

fn stages(reduce: &Reduce, knobs: Knobs, schedule: Schedule) -> Vec<Stage> {
    let [slots, length] = counts(reduce, knobs.width as usize);
    schedule.stages(slots, length)
}

/// Each stage but the last leaves its partial results in scratch, after those that it read.
fn assemble(reduce: &Reduce, knobs: Knobs, stages: &[Stage], device: &Description) -> Plan {
    let (slots, mut used, mut launches) = (counts(reduce, knobs.width as usize)[0], 0, Vec::new());
    let (mut kernel, mut input) = ("reduce", input_args(reduce, knobs));
    for stage in stages {
        let partials = [Arg::Scratch, Arg::Long(used as i64)];
        let output = match stage.splits() {
            1 => [Arg::Buffer(1), Arg::Offset(1), Arg::Long(reduce.inputs() as i64)],
            count => {
                used += count * slots;
                [partials[0], partials[1], Arg::Long(0)]
            }
        };
        let args = stage.args().chain(output).chain(input).collect();
        launches.push(Launch::new(kernel, stage.groups(), knobs.group as usize, args));
        (kernel, input) = ("reduce_pieces", partials.into());
    }
    let source = source(reduce, knobs, stages.len() > 1, device);
    Plan { source, launches, scratch_bytes: used * slot_bytes(reduce, knobs), counters: 0 }
}

/// The input, and then the length and stride of a kept and a reduced axis alternately, counted in vectors.
fn input_args(reduce: &Reduce, knobs: Knobs) -> Vec<Arg> {
    let mut vectors = reduce.shape.clone();
    vectors[reduce.shape.len() - 1] /= knobs.width as usize;
    let axes: Vec<_> = View::dense(&vectors).axes().collect();
    let both = [false, true].map(|reduced| reduce.filter_axes(&axes, reduced));
    let alternating =
        (0..MAX_RANK / 2).flat_map(|at| both.each_ref().map(|axes| axes.get(at).copied().unwrap_or((1, 0))));
    let axes = alternating.flat_map(|(length, stride)| [Arg::divisor(length), Arg::Long(stride as i64)]);
    [Arg::Buffer(0), Arg::Offset(0)].into_iter().chain(axes).collect()
}

fn source(reduce: &Reduce, knobs: Knobs, is_staged: bool, device: &Description) -> Source {
    let Reduce { reduction, dtype, .. } = *reduce;
    let [kept, reduced] = [false, true].map(|reduced| reduce.filter_axes(&reduce.shape, reduced).len().max(1) as u32);
    let macros = [
        ("GROUP", knobs.group),
        ("SHARED_SLOTS", (knobs.team > 1).into()),
        ("SPAN", knobs.span),
        ("UNROLL", knobs.unroll),
        ("ALONG", reduce.is_along.into()),
        ("KEPT_AXES", kept),
        ("REDUCED_AXES", reduced),
        ("MEAN", (reduction == Reduction::Mean).into()),
    ];
    // Only unsigned integers may wrap around in C, and their sums and products have the same bits.
    let wraps = dtype == Dtype::I32 && matches!(reduction, Reduction::Sum | Reduction::Product);
    let dtype = if wraps { Dtype::U32 } else { dtype };
    let mut source = stream::source("stream/reduce.cl", dtype, knobs.width, constants("", macros), device);
    source.flag("MULTISTAGE", is_staged);
    source.definitions.extend([
        ("Accumulator", stream::vector_type(dtype.accumulator(), 1)),
        ("Accumulators", stream::vector_type(dtype.accumulator(), knobs.width)),
        ("IDENTITY", reduction.identity(dtype).1.to_owned()),
        ("COMBINE(a, b)", reduction.combination(dtype).to_owned()),
    ]);
    source
}
