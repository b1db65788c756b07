//! Turns a pass's calls into launches, and the files that hold their kernels.

use super::choice::Chooser;
use super::manifest::{self, Arg, Buffer, Launch, Role, TunedUnder};
use super::program::Program;
use super::recorder::{Call, Recorder};
use super::wgsl::Shader;
use super::{Target, names, passes};
use crate::error::Result;
use crate::ops::Op;
use crate::store::select::{Candidate, MeasuredOn};
use crate::types::plan::{self, Grid};

/// The buffers that all of a routine's plans share, since they run one after another.
pub const SCRATCH: &str = "scratch";
const COUNTERS: &str = "counters";

/// A kernel that never touches a buffer must still be given one.
const MIN_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// With the config that the caller has named, if any.
    Forward(Option<&'a str>),
    Backward,
}

pub fn routine(chooser: &Chooser, op: &Op, pass: Pass<'_>) -> Result<(manifest::Routine, Vec<manifest::Source>)> {
    let (name, pass_name, Recorder { buffers, calls, .. }) = match pass {
        Pass::Forward(_) => (names::routine(op), "forward", passes::forward(op)?),
        Pass::Backward => (format!("{}_backward", names::routine(op)), "backward", passes::backward(op)?),
    };
    let (mut buffers, mut launches, mut sources) = (buffers.into_inner(), Vec::new(), Vec::new());
    let (mut scratch, mut counters) = (MIN_BYTES, MIN_BYTES);
    for call in calls.into_inner() {
        let choice = match pass {
            Pass::Forward(Some(config)) => chooser.pin(&call.op, config)?,
            _ => chooser.choose(&call.op)?,
        };
        // An export remembers no earlier call, so a cache is only more scratch.
        let cache = choice.plan.has_cache().then(|| choice.plan.scratch_bytes.next_multiple_of(128));
        scratch = scratch.max(cache.map_or(choice.plan.scratch_bytes, |offset| offset + plan::CACHE_BYTES));
        counters = counters.max(4 * choice.plan.counters);
        for launch in &choice.plan.launches {
            let args = launch.args.iter().map(|arg| resolve(*arg, &call, &buffers, cache.unwrap_or(0))).collect();
            let (launch, source) = export(chooser, (&call.op, &choice), launch, args)?;
            launches.push(launch);
            sources.push(source);
        }
    }
    let is_used = |arg: Arg| launches.iter().any(|launch| launch.args.contains(&arg));
    for (name, role, bytes) in [(SCRATCH, Role::Scratch, scratch), (COUNTERS, Role::Counters, counters)] {
        let name = name.to_owned();
        buffers.extend(is_used(Arg::Buffer(name.clone())).then_some(Buffer { name, role, bytes, tensor: None }));
    }
    let scalars = ["alpha", "beta"].into_iter().filter(|name| is_used(Arg::Scalar(name)));
    let scalars = scalars.map(|name| manifest::Scalar { name, dtype: op.dtype().accumulator().to_string() }).collect();
    Ok((manifest::Routine { name, problem: op.to_string(), pass: pass_name, buffers, scalars, launches }, sources))
}

fn resolve(arg: plan::Arg, Call { operands, scalars, .. }: &Call, buffers: &[Buffer], cache_offset: usize) -> Arg {
    match arg {
        plan::Arg::Int(value) => Arg::I32(value),
        plan::Arg::Long(value) => Arg::I64(value),
        plan::Arg::Scalar(at) => scalars[at].clone(),
        plan::Arg::Buffer(at) => Arg::Buffer(buffers[operands[at].0].name.clone()),
        plan::Arg::Offset(at) => Arg::I64(operands[at].1.offset as i64),
        plan::Arg::Stride(at, axis) => Arg::I64(operands[at].1.strides[axis] as i64),
        plan::Arg::BatchStride(at) => Arg::I64(operands[at].1.batch_stride as i64),
        plan::Arg::Scratch | plan::Arg::Cache => Arg::Buffer(SCRATCH.to_owned()),
        plan::Arg::Counters => Arg::Buffer(COUNTERS.to_owned()),
        plan::Arg::CacheOffset => Arg::I64(cache_offset as i64),
        plan::Arg::CacheVersion => Arg::I64(0),
    }
}

/// One launch in the target's terms, and the file that it needs.
fn export(
    Chooser { target, device, .. }: &Chooser,
    (op, choice): (&Op, &Candidate),
    launch: &plan::Launch,
    args: Vec<Arg>,
) -> Result<(Launch, manifest::Source)> {
    let file = |name: &str| format!("{name}.{}", target.extension());
    let along_one_axis = Grid { groups: [launch.groups, 1, 1], group_size: [launch.group_size, 1, 1] };
    let Grid { groups, group_size } = launch.grid.unwrap_or(along_one_axis);
    let (launch, text, options) = if *target == Target::Wgsl {
        let Shader { name, text, groups, args } = Shader::new(op, choice, launch, &args)?;
        let launch = Launch { file: file(&name), entry: name, groups, group_size, dynamic_local_bytes: 0, args };
        (launch, text, String::new())
    } else {
        let program = Program::all(*target, op, choice).swap_remove(launch.program);
        let (entry, dynamic_local_bytes) = (program.entry(launch.kernel), program.dynamic_local_bytes(launch));
        let launch = Launch { file: file(&program.name), entry, groups, group_size, dynamic_local_bytes, args };
        (launch, program.text(), program.options(device))
    };
    let tuned_under = |MeasuredOn { device, driver }| TunedUnder { device, api: "OpenCL", driver };
    let source = manifest::Source {
        file: launch.file.clone(),
        options,
        problem: op.to_string(),
        config: choice.config.to_string(),
        source: choice.origin.to_string(),
        reason: choice.reason.clone(),
        tuned_under: choice.measured_on.clone().map(tuned_under),
        text,
    };
    Ok((launch, source))
}
