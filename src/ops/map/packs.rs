//! The `packs` family of vectorized maps. Its kernel is `kernels/stream/map.cl`, or `convert.cl` for a change of type.

use super::{AlignmentClass, INPUTS, LayoutClass, Map};
use crate::ops::problem::require;
use crate::ops::program::uniform_program;
use crate::ops::stream::{self, MAX_WIDTH};
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan, Source};

knobs! {
    /// The work-group size.
    group: [1, 32, 64, 128, 256, 512, 1024], absent 128;
    /// The vector width, in elements. A `c64` is a vector by itself.
    width: [1, 2, 4, 8, 16], absent 4;
    /// The unroll factor: the vectors of each input that a work-item has in flight.
    unroll: [1, 2, 4, 8], absent 1;
    /// The iterations of a work-item's loop, each of which covers `unroll` vectors.
    passes: [1, 2, 4, 16, 64, 256, 1024], absent 1;
}

pub static FAMILY: Family = Family {
    name: "packs",
    knobs: KNOBS,
    presets: &[("packs-gpu", "group=256,width=4,unroll=2"), ("packs-cpu", "group=1,width=16,passes=256")],
};

/// The most bytes of one operand that a work-item holds.
const MAX_HELD: u32 = 256;

pub fn plan(map: &Map, config: &Config, device: &Description) -> Result<Plan, String> {
    Ok(assemble(map, fitted(map, config, device)?, device))
}

/// Two work-groups of two passes. The last pass is partial, and so is its last vector where the layouts allow.
pub fn smoke_test(map: &Map, config: &Config, device: &Description) -> Result<(Map, Plan), String> {
    let knobs = Knobs { passes: 2, ..fitted(map, config, device)? };
    let (rank, pass) = (map.shape.len(), (knobs.group * knobs.width * knobs.unroll) as usize);
    let mut shape: Vec<usize> = (1..rank).map(|axis| if axis < 3 { 2 * axis + 1 } else { 2 }).collect();
    let length = (3 * pass).div_ceil(shape.iter().product()).next_multiple_of(MAX_WIDTH) + MAX_WIDTH;
    shape.push(length + if rank > 1 && has_whole_rows(map, knobs) { 0 } else { 3 });
    let small = Map { shape, ..map.clone() };
    let plan = assemble(&small, knobs, device);
    Ok((small, plan))
}

pub fn defaults(map: &Map, device: &Description) -> Vec<Config> {
    let (load, row) = (map.dtype.widest_load(), map.shape[map.shape.len() - 1]);
    // Vectors that reach into the next row cost divisions for each element.
    let within_rows =
        |width: u32| if map.shape.len() > 1 && row % 4 == 0 { width.min(1 << row.trailing_zeros()) } else { width };
    let settings = if device.can.is_serial {
        vec![format!("group=1,width={},passes=256", within_rows(MAX_WIDTH as u32))]
    } else {
        // Only a large map has work-items to spare, and with several inputs each has loads enough in flight.
        let is_large = map.elements() / load as usize >= device.compute_units() as usize * 8192;
        let streams = map.inputs().iter().filter(|layout| layout.axes.len() == map.shape.len()).count();
        let unroll = if is_large && streams <= 2 { 2 } else { 1 };
        [256, 64].map(|group| format!("group={group},width={},unroll={unroll}", within_rows(load))).into()
    };
    let least = "group=1,width=1,passes=64".to_owned();
    settings.iter().chain([&least]).filter_map(|settings| FAMILY.config(settings).ok()).collect()
}

fn fitted(map: &Map, config: &Config, device: &Description) -> Result<Knobs, String> {
    let (knobs, size) = (Knobs::from(config), map.dtype.size() as u32);
    // A complex number of 16 bytes is a vector already.
    let knobs = Knobs { width: if size == 16 { 1 } else { knobs.width }, ..knobs };
    stream::check_group(knobs.group, device)?;
    require(knobs.width * knobs.unroll * size <= MAX_HELD, || format!("its vectors take over {MAX_HELD} bytes"))?;
    let iterations = knobs.passes * knobs.unroll * knobs.width * (map.layouts.len() * (map.shape.len() + 2)) as u32;
    stream::check_iterations(iterations as usize, device)?;
    Ok(knobs)
}

fn has_whole_rows(map: &Map, knobs: Knobs) -> bool {
    map.shape.len() == 1 || map.shape[map.shape.len() - 1].is_multiple_of(knobs.width as usize)
}

fn assemble(map: &Map, knobs: Knobs, device: &Description) -> Plan {
    let (rank, per_group) = (map.shape.len(), knobs.group * knobs.width * knobs.unroll * knobs.passes);
    let mut args = vec![Arg::Int(map.elements() as i32), Arg::Int(knobs.passes as i32)];
    args.extend(map.shape.iter().copied().map(Arg::divisor));
    for operand in 0..map.layouts.len() {
        args.extend([Arg::Buffer(operand), Arg::Offset(operand)]);
        args.extend((0..rank).map(|axis| Arg::Scalar(operand * rank + axis)));
    }
    let groups = map.elements().div_ceil(per_group as usize);
    let launches = vec![Launch::new("map", groups, knobs.group as usize, args)];
    Plan { source: source(map, knobs, device), launches, scratch_bytes: 0, counters: 0 }
}

fn source(map: &Map, knobs: Knobs, device: &Description) -> Source {
    if map.output != map.dtype {
        return conversion_source(map, knobs, device);
    }
    let (rank, inputs, whole_rows) = (map.shape.len(), map.inputs().len(), has_whole_rows(map, knobs));
    let pattern = |layout: &LayoutClass| match layout.alignment {
        AlignmentClass::Flat => "FLAT",
        AlignmentClass::Rows if whole_rows => "ROWS",
        _ if layout.axes.is_empty() || (whole_rows && !layout.has(rank - 1)) => "BROADCAST",
        _ => "STRIDED",
    };
    let operand = |number: usize| format!("X({number}, {}) ", pattern(&map.layouts[number]));
    let macros = [
        ("GROUP", knobs.group),
        ("UNROLL", knobs.unroll),
        ("RANK", rank as u32),
        ("OPERANDS", map.layouts.len() as u32),
        ("WHOLE_ROWS", whole_rows.into()),
    ];
    let mut source = stream::source("stream/map.cl", map.dtype, knobs.width, constants("", macros), device);
    source.flag("COPY", map.is_copy());
    source.flag("OF_INTEGERS", map.dtype.is_integer() && !map.is_copy());
    let input = |name: &str| format!("INPUT({})", INPUTS.iter().take_while(|&&input| input != name).count());
    source.definitions.extend([
        ("INPUTS(X)", (0..inputs).map(operand).collect()),
        ("OUTPUT(X)", operand(inputs)),
        ("AXES(X, n)", (0..rank).map(|axis| format!("X(n, {axis}) ")).collect()),
        ("EXPRESSION(T)", map.expression.render(input)),
    ]);
    source
}

fn conversion_source(&Map { dtype, output, .. }: &Map, knobs: Knobs, device: &Description) -> Source {
    let macros = constants("", [("GROUP", knobs.group), ("IN_FLIGHT", knobs.width * knobs.unroll)]);
    let narrow = [dtype, output].into_iter().find(|dtype| dtype.size() == 2).unwrap_or(Dtype::F32);
    let mut source = uniform_program("stream/convert.cl", narrow, macros, device);
    source.flag("WIDENS", dtype.size() == 2);
    source.flag("NARROWS", output.size() == 2);
    source.flag("TO_BOOL", output == Dtype::Bool);
    source.flag("FROM_DOUBLE", dtype == Dtype::F64);
    source.flag("TO_DOUBLE", output == Dtype::F64);
    source.definitions.extend([("Input", stream::vector_type(dtype, 1)), ("Output", stream::vector_type(output, 1))]);
    source
}
