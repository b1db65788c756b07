//! The `lanes` family, in which a power of two of threads share each row. Its kernel is `kernels/rows/rows.cl`.

use super::{Indexing, Normalization, Role, Rope, Rows, Steps};
use crate::ops::problem::require;
use crate::ops::program::{define_type, program};
use crate::ops::stream;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Family, Launch, Plan, Source};

knobs! {
    /// The work-group size, unless a row has more lanes.
    group: [1, 32, 64, 128, 256, 512, 1024], absent 128;
    /// The threads that share a row.
    lanes: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], absent 32;
    /// The vector width, in elements. Rows that are less aligned get narrower vectors.
    width: [1, 2, 4, 8, 16], absent 4;
    /// The unroll factor of each pass over a row.
    unroll: [1, 2, 4], absent 1;
}

pub static FAMILY: Family = Family { name: "lanes", knobs: KNOBS, presets: &[] };

/// The passes of the longest chain of steps: three statistics, and the store.
const MAX_PASSES: usize = 4;

fn fitted(rows: &Rows, config: &Config) -> Knobs {
    let knobs = Knobs::from(config);
    Knobs { group: knobs.group.max(knobs.lanes), width: knobs.width.min(rows.alignment), ..knobs }
}

pub fn plan(rows: &Rows, config: &Config, device: &Description) -> Result<Plan, String> {
    let knobs = fitted(rows, config);
    stream::check_group(knobs.group, device)?;
    stream::check_iterations(MAX_PASSES * rows.length.div_ceil(knobs.lanes as usize), device)?;
    let can_build = !device.limits_loops() || rows.steps.rope.is_none() || knobs.width == 1;
    require(can_build, || "llvmpipe would take minutes to build its sines".to_owned())?;

    let (Steps { indexing, normalization, rope, .. }, int) = (rows.steps, |size: usize| Arg::Int(size as i32));
    let mut args = vec![int(rows.count), int(rows.length)];
    args.extend(normalization.map(|_| Arg::Scalar(0)));
    args.extend(rope.into_iter().flat_map(|rope| [int(rope.rotated), Arg::Scalar(1)]));
    args.extend(indexing.into_iter().flat_map(|_| [2, 3].map(Arg::Scalar)));
    let mut scalars = (4..).map(Arg::Scalar);
    args.extend(scalars.by_ref().take(rows.rank - 1));
    for operand in 0..rows.operands.len() {
        args.extend([Arg::Buffer(operand), Arg::Offset(operand)].into_iter().chain(scalars.by_ref().take(rows.rank)));
    }
    let groups = rows.count.div_ceil((knobs.group / knobs.lanes) as usize);
    let launches = vec![Launch::new("rows", groups, knobs.group as usize, args)];
    Ok(Plan { source: source(rows, knobs, device), launches, scratch_bytes: 0, counters: 0 })
}

/// A partial work-group, with rows along every axis, and a partial pass after the unrolled ones.
pub fn smoke_test(rows: &Rows, config: &Config) -> Rows {
    let knobs = fitted(rows, config);
    let [width, pass] = [knobs.width, knobs.width * knobs.lanes * knobs.unroll].map(|size| size as usize);
    let rope = rows.steps.rope.map(|rope| Rope { rotated: 2 * (pass + width), ..rope });
    let length = (2 * pass + 5 * width).next_multiple_of(if rows.steps.is_scaled { 8 } else { 1 });
    let count = ((knobs.group / knobs.lanes) as usize + 13).next_multiple_of(12);
    Rows { count, length, steps: Steps { rope, ..rows.steps }, alignment: knobs.width, ..rows.clone() }
}

pub fn defaults(rows: &Rows, device: &Description) -> Vec<Config> {
    let mut settings = vec!["group=64,lanes=64,width=1".to_owned(), "group=1,lanes=1,width=1".to_owned()];
    if device.can.is_serial {
        settings.insert(0, "group=1,lanes=1,width=8".to_owned());
    } else {
        // A few rows are bound by latency, so each thread should make one load. Many are bound by memory.
        let is_few = rows.count <= device.compute_units() as usize;
        let (width, most) = match rows.steps.rope {
            Some(_) => (if is_few { 1 } else { 2 }, 64),
            None if is_few && device.max_group_size < 1024 => (16, 256),
            None => (4, if is_few { 1024 } else { 256 }),
        };
        let per_thread = width.min(rows.alignment) as usize * if rows.steps.rope.is_some() { 2 } else { 1 };
        // Every value is another program to build, so there are few.
        let mut lanes = [1, 32, 64, 256, 1024].into_iter().filter(|&lanes| lanes <= most);
        let lanes = lanes.find(|&lanes| lanes * per_thread >= rows.length).unwrap_or(most);
        settings.insert(0, format!("lanes={lanes},width={width},unroll={}", if is_few { 1 } else { 4 }));
    }
    settings.iter().flat_map(|settings| FAMILY.config(settings)).collect()
}

fn source(rows: &Rows, knobs: Knobs, device: &Description) -> Source {
    const TYPES: [&str; 9] =
        ["X_TYPE", "MASK_TYPE", "WEIGHT_TYPE", "BIAS_TYPE", "", "FREQUENCIES_TYPE", "FACTORS_TYPE", "", "Y_TYPE"];
    let Steps { indexing, is_padded, normalization, rope, is_scaled } = rows.steps;
    let has = |role| u32::from(rows.dtype_of(role).is_some());
    let macros = [
        ("RANK", rows.rank as u32),
        ("GROUP", knobs.group),
        ("ROW_THREADS", knobs.lanes),
        ("WIDTH", knobs.width),
        ("UNROLL", knobs.unroll),
        // The levels of a tree with eight children to a node, below one of at most eight.
        ("LEVELS", knobs.lanes.ilog2().saturating_sub(1) / 3),
        ("GATHERS", (indexing == Some(Indexing::Gather)).into()),
        ("PADDED", is_padded.into()),
        ("SOFTMAX", (normalization == Some(Normalization::Softmax)).into()),
        ("RMS_NORM", (normalization == Some(Normalization::Rms)).into()),
        ("LAYER_NORM", (normalization == Some(Normalization::Layer)).into()),
        ("HAS_MASK", has(Role::Mask)),
        ("HAS_WEIGHT", has(Role::Weight)),
        ("HAS_BIAS", has(Role::Bias)),
        ("ROPE", rope.is_some().into()),
        ("INTERLEAVED", rope.is_some_and(|rope| rope.is_interleaved).into()),
        ("HAS_FACTORS", has(Role::Factors)),
        ("SCALED", is_scaled.into()),
        ("SCATTERS", (indexing == Some(Indexing::Scatter)).into()),
    ];
    let mut source = program("rows/rows.cl", rows.operands[0].1, constants("", macros), device);
    let mut operands = String::new();
    for &(role, dtype) in &rows.operands {
        let type_name = if role.is_per_row() { "i32" } else { TYPES[role as usize] };
        if !role.is_per_row() {
            define_type(&mut source, type_name, dtype, device);
        }
        operands += &format!("X({}, {type_name}) ", role.name());
    }
    source.definitions.push(("OPERANDS(X)", operands));
    source.definitions.extend(rows.steps.table().map(|table| ("INDEXED", table.name().to_owned())));
    source
}
