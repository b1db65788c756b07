//! Kernels that do nothing but keep one unit of a device busy, to find its peak. They are in `kernels/probe/`.

use super::program::program;
use super::{Unit, vendors};
use crate::types::source::constants;
use crate::types::{Arg, Description, Dtype, Launch, Plan, Source};

/// The iterations of an arithmetic probe's loop, and the repeats unrolled in each. Together they stay within llvmpipe's
/// limit on loop iterations.
const PASSES: u32 = 256;
pub(super) const REPEATS: u32 = 16;

/// The kernel for one unit. It takes one buffer, and any number of work-groups up to a limit.
#[derive(Debug)]
pub struct Probe {
    source: Source,
    group_size: u32,
    passes: u32,
    /// The operations that one work-group does, or for memory the bytes that it reads.
    pub work: usize,
    /// The bytes that all groups together may read, if they read any.
    pub span: Option<usize>,
}

impl Probe {
    /// Returns `None` for a unit that the device lacks.
    pub fn new(unit: Unit, device: &Description) -> Option<Self> {
        match unit {
            Unit::Memory => Some(Self::memory(device)),
            Unit::F32 => Some(Self::fma(Dtype::F32, device)),
            Unit::F64 => device.has_double.then(|| Self::fma(Dtype::F64, device)),
            Unit::MatrixF16 | Unit::MatrixTf32 | Unit::MatrixF64 => vendors::matrix_probe(unit, device),
        }
    }

    /// The plan that is timed.
    pub fn plan(&self, groups: usize) -> Plan {
        self.launch("probe", groups)
    }

    /// A launch that does no work.
    pub fn idle(&self) -> Plan {
        let mut plan = self.plan(1);
        plan.launches[0].args[1] = Arg::Int(0);
        plan
    }

    /// The plan that must run once before [`plan`](Self::plan), if any.
    pub fn setup(&self, groups: usize) -> Option<Plan> {
        self.span.map(|_| self.launch("fill", groups))
    }

    fn launch(&self, kernel: &'static str, groups: usize) -> Plan {
        let args = vec![Arg::Buffer(0), Arg::Int(self.passes as i32)];
        let launch = Launch::new(kernel, groups, self.group_size as usize, args);
        Plan { source: self.source.clone(), launches: vec![launch], scratch_bytes: 0, counters: 0 }
    }

    fn memory(device: &Description) -> Self {
        const STREAMS: u32 = 4;
        let (group_size, width) = shape(Dtype::F32, device);
        // A GPU reads one span so quickly that the launch's start and end would distort the time, so it reads four.
        let (width, passes, spans) = if group_size == 1 { (width, 2000, 1) } else { (4, 2, 4) };
        let macros = constants("", [("WIDTH", width), ("STREAMS", STREAMS)]);
        let source = program("probe/memory.cl", Dtype::F32, macros, device);
        let work = (group_size * passes * STREAMS * width) as usize * size_of::<f32>();
        let span = (spans * device.cold_working_set()).min(device.max_buffer / 2).min(device.memory / 8);
        Self { source, group_size, passes, work, span: Some(span as usize) }
    }

    fn fma(dtype: Dtype, device: &Description) -> Self {
        // Enough independent chains to hide the latency of two FMA units, and few enough for 16 registers.
        const CHAINS: u32 = 12;
        let (group_size, width) = shape(dtype, device);
        let macros = constants("", [("WIDTH", width), ("CHAINS", CHAINS), ("REPEATS", REPEATS)]);
        Self::arithmetic(program("probe/fma.cl", dtype, macros, device), group_size, CHAINS * width)
    }

    /// Each work-item makes `fmas` multiply-adds in every repeat.
    pub(super) fn arithmetic(source: Source, group_size: u32, fmas: u32) -> Self {
        let work = 2 * (group_size * fmas * REPEATS) as usize * PASSES as usize;
        Self { source, group_size, passes: PASSES, work, span: None }
    }
}

/// The work-group size and the vector width. A CPU needs explicit vectors, and a GPU vectorizes across work-items.
fn shape(dtype: Dtype, device: &Description) -> (u32, u32) {
    if !device.can.is_serial {
        return (device.max_group_size.min(256) as u32, 1);
    }
    let floats = device.vector_width.next_power_of_two().min(16);
    (1, (floats * 4 / dtype.size() as u32).max(1))
}
