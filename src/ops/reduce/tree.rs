//! The family `tree`, which is `kernels/stream/reduce.cl`.

use super::stage::{MAX_CHAIN, Sharing, Stage};
use super::{Reduce, Reduction};
use crate::ops::problem::require;
use crate::ops::stream::{self, LLVMPIPE_PASSES, MAX_RANK};
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan, Source, View};

knobs! {
    /// The work-items in a group.
    group: [1, 32, 64, 128, 256, 512, 1024], absent 128;
    /// Those among them that share the terms of a slot.
    team: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], absent 32;
    /// The elements in a pack, or the most that divide the last axis.
    width: [1, 2, 4, 8, 16], absent 4;
    /// The slots of a work-item.
    span: [1, 2, 4, 8, 16], absent 1;
    /// The terms of each that it has in flight.
    unroll: [1, 2, 4, 8, 16], absent 4;
    /// The groups for each compute unit, up to which the terms are cut into pieces.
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
    let stages = stages(reduce, knobs, sharing(knobs, device));
    require(stages[0].groups() <= i32::MAX as usize, || "it needs too many groups".to_owned())?;
    Ok(assemble(reduce, knobs, &stages, device))
}

/// It has a tile and a step that are not whole. If the problem has a second stage, its chains are so short that it has
/// one too, and with no teams a third.
pub fn smoke_test(reduce: &Reduce, config: &Config, device: &Description) -> Result<(Reduce, Plan), String> {
    let knobs = fitted(reduce, config, device)?;
    let usual = sharing(knobs, device);
    let is_staged = stages(reduce, knobs, usual).len() > 1;
    let most_chain = if is_staged { usual.unroll.max(2) } else { usize::MAX };
    let steps = if is_staged && usual.team == 1 { 2 * most_chain + 1 } else { 2 };
    // A lone slot has a whole group for its team.
    let team = if reduce.shape.len() == 1 && usual.team > 1 { usual.group } else { usual.team };
    let (terms, tile) = (steps * team * usual.unroll, usual.group / team * usual.span);
    let mut small = Reduce { shape: vec![3; reduce.shape.len()], ..reduce.clone() };
    for (axis, count) in (0..small.shape.len()).rev().zip(if small.is_along { [terms, tile] } else { [tile, terms] }) {
        let others = if small.is_reduced(axis) { small.terms() } else { small.outputs() } / 3;
        small.shape[axis] = count.div_ceil(others) + 3;
    }
    small.shape[reduce.shape.len() - 1] *= knobs.width as usize;
    let plan = assemble(&small, knobs, &stages(&small, knobs, Sharing { groups: 0, most_chain, ..usual }), device);
    Ok((small, plan))
}

pub fn defaults(reduce: &Reduce, device: &Description) -> Vec<Config> {
    let width = num_integer::gcd(reduce.last_length(), reduce.dtype.widest_load() as usize);
    let (terms, pack_bytes) = (counts(reduce, width)[1], width * reduce.dtype.size());
    let settings = if device.can.is_serial {
        // A core fetches ahead only where it reads many lines of cache in a row.
        let (span, unroll) = if reduce.is_along { (4, 2) } else { (16, 1) };
        vec![format!("group=1,team=1,width=16,span={span},unroll={unroll}")]
    } else {
        // Each work-item keeps about 64 bytes in flight, and a group reads at least 512 in a row where it can.
        let loads = (64 / pack_bytes).min(8);
        let unroll = loads.min(terms.next_power_of_two());
        let for_group = |group: usize| {
            let team = if reduce.is_along { (terms / 16).next_power_of_two().max(32) } else { group / 32 };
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
    let [slots, terms] = counts(reduce, width).map(|count| count.next_power_of_two() as u32);
    let knobs = Knobs { width: width as u32, span: knobs.span.min(slots), unroll: knobs.unroll.min(terms), ..knobs };
    let sums = knobs.span * sums_bytes(reduce, knobs) as u32;
    stream::check_group(knobs.group, device)?;
    require(knobs.team <= knobs.group, || "its teams are larger than its groups".to_owned())?;
    require(sums * knobs.unroll <= MAX_HELD, || format!("its terms in flight take over {MAX_HELD} bytes"))?;
    require(knobs.team == 1 || u64::from(sums * knobs.group) <= device.local_memory, || {
        format!(
            "its teams need {} bytes of local memory, and the device has {}",
            sums * knobs.group,
            device.local_memory
        )
    })?;
    Ok(knobs)
}

/// The slots, and the terms of each.
fn counts(reduce: &Reduce, width: usize) -> [usize; 2] {
    let (outputs, terms) = (reduce.outputs(), reduce.terms());
    if reduce.is_along { [outputs, terms / width] } else { [outputs / width, terms] }
}

fn sums_bytes(reduce: &Reduce, knobs: Knobs) -> usize {
    knobs.width as usize * reduce.dtype.accumulator().size()
}

fn sharing(knobs: Knobs, device: &Description) -> Sharing {
    let passes_for_a_term = knobs.span * (knobs.width + MAX_RANK as u32 + 4);
    let most_chain = if device.limits_loops() { (LLVMPIPE_PASSES / passes_for_a_term) as usize } else { MAX_CHAIN };
    Sharing {
        group: knobs.group as usize,
        team: knobs.team as usize,
        span: knobs.span as usize,
        unroll: knobs.unroll as usize,
        groups: (knobs.waves * device.compute_units) as usize,
        // A shorter chain takes less time than the launch of another stage.
        least_chain: if device.can.is_serial { 256 } else { 16 },
        most_chain: most_chain.min(MAX_CHAIN),
    }
}

fn stages(reduce: &Reduce, knobs: Knobs, sharing: Sharing) -> Vec<Stage> {
    let [slots, terms] = counts(reduce, knobs.width as usize);
    sharing.stages(slots, terms)
}

/// Each stage but the last leaves its pieces in the scratch, after those that it read.
fn assemble(reduce: &Reduce, knobs: Knobs, stages: &[Stage], device: &Description) -> Plan {
    let (slots, mut used, mut launches) = (counts(reduce, knobs.width as usize)[0], 0, Vec::new());
    let (mut kernel, mut input) = ("reduce", input_args(reduce, knobs));
    for stage in stages {
        let pieces = [Arg::Scratch, Arg::Long(used as i64)];
        let output = match stage.pieces() {
            1 => [Arg::Buffer(1), Arg::Offset(1), Arg::Long(reduce.terms() as i64)],
            count => {
                used += count * slots;
                [pieces[0], pieces[1], Arg::Long(0)]
            }
        };
        let args = stage.args().chain(output).chain(input).collect();
        launches.push(Launch::new(kernel, stage.groups(), knobs.group as usize, args));
        (kernel, input) = ("reduce_pieces", pieces.into());
    }
    let source = source(reduce, knobs, stages.len() > 1, device);
    Plan { source, launches, scratch_bytes: used * sums_bytes(reduce, knobs), counters: 0 }
}

/// The input, and a kept and a reduced axis by turns, in packs.
fn input_args(reduce: &Reduce, knobs: Knobs) -> Vec<Arg> {
    let mut packs = reduce.shape.clone();
    packs[reduce.shape.len() - 1] /= knobs.width as usize;
    let axes: Vec<_> = View::dense(&packs).axes().collect();
    let sides = [false, true].map(|reduced| reduce.side(&axes, reduced));
    let by_turns =
        (0..MAX_RANK / 2).flat_map(|at| sides.each_ref().map(|side| side.get(at).copied().unwrap_or((1, 0))));
    let axes = by_turns.flat_map(|(length, stride)| [Arg::divisor(length), Arg::Long(stride as i64)]);
    [Arg::Buffer(0), Arg::Offset(0)].into_iter().chain(axes).collect()
}

fn source(reduce: &Reduce, knobs: Knobs, is_staged: bool, device: &Description) -> Source {
    let Reduce { reduction, dtype, .. } = *reduce;
    let [kept, reduced] = [false, true].map(|reduced| reduce.side(&reduce.shape, reduced).len().max(1) as u32);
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
    // Only numbers with no sign may wrap around in C, and their sums and products have the same bits.
    let wraps = dtype == Dtype::I32 && matches!(reduction, Reduction::Sum | Reduction::Product);
    let dtype = if wraps { Dtype::U32 } else { dtype };
    let mut source = stream::source("stream/reduce.cl", dtype, knobs.width, constants("", macros), device);
    source.flag("MULTISTAGE", is_staged);
    source.definitions.extend([
        ("Accumulator", stream::vector(dtype.accumulator(), 1)),
        ("Accumulators", stream::vector(dtype.accumulator(), knobs.width)),
        ("IDENTITY", reduction.identity(dtype).1.to_owned()),
        ("COMBINE(a, b)", reduction.combination(dtype).to_owned()),
    ]);
    source
}
