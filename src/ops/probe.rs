//! Kernels that do nothing but keep one unit of a device busy, to find its peak. They are in `kernels/probe/`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::program::{AMPERE, HOPPER, part, program, wgmma_operands};
use crate::types::plan::constants;
use crate::types::{Arg, Description, Dtype, Launch, Plan, Source};

/// The passes of a loop of arithmetic, and its length. Together they stay within the loops that llvmpipe will finish.
const PASSES: u32 = 256;
const REPEATS: u32 = 16;

/// A part of a device that can limit a kernel's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Reads that miss the caches.
    Memory,
    /// Plain arithmetic on floats.
    F32,
    /// The same on doubles.
    F64,
    /// The matrix units, on either 16-bit type.
    MatrixF16,
    /// The same on floats that are rounded to tf32.
    MatrixTf32,
    /// The same on doubles.
    MatrixF64,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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
    /// It is `None` for a unit that the device lacks.
    pub fn new(unit: Unit, device: &Description) -> Option<Self> {
        let generation = device.nvidia_generation().filter(|generation| *generation >= AMPERE);
        match unit {
            Unit::Memory => Some(Self::memory(device)),
            Unit::F32 => Some(Self::vectors(Dtype::F32, device)),
            Unit::F64 => device.has_double.then(|| Self::vectors(Dtype::F64, device)),
            Unit::MatrixF16 => Some(Self::matrix("#define MATRIX_TYPE f16\n", 16, generation?, device)),
            Unit::MatrixTf32 => Some(Self::matrix("#define MATRIX_TYPE tf32\n", 8, generation?, device)),
            Unit::MatrixF64 => Some(Self::mma(
                Dtype::F64,
                &[part!("nvidia/ptx/warp.h"), part!("ptx/mma_f64.h")],
                8,
                generation?,
                device,
            )),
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

    /// The plan that must run once before that one, if any.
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
        // A GPU is through its caches so soon that the start and the end of a launch would count.
        let (width, passes, spans) = if group_size == 1 { (width, 2000, 1) } else { (4, 2, 4) };
        let macros = constants("", [("WIDTH", width), ("STREAMS", STREAMS)]);
        Self {
            source: program(Dtype::F32, device, macros, &[part!("probe/memory.cl")]),
            group_size,
            passes,
            work: (group_size * passes * STREAMS * width) as usize * size_of::<f32>(),
            span: Some((spans * device.span_past_caches()).min(device.max_buffer / 2).min(device.memory / 8) as usize),
        }
    }

    fn vectors(dtype: Dtype, device: &Description) -> Self {
        // Enough to hide the latency of two units, and few enough for 16 registers.
        const CHAINS: u32 = 12;
        let (group_size, width) = shape(dtype, device);
        let macros = constants("", [("WIDTH", width), ("CHAINS", CHAINS), ("REPEATS", REPEATS)]);
        Self::arithmetic(program(dtype, device, macros, &[part!("probe/vectors.cl")]), group_size, CHAINS * width)
    }

    /// An instruction sums `depth` terms of the type that `definition` names.
    fn matrix(definition: &'static str, depth: u32, generation: u32, device: &Description) -> Self {
        const COLUMNS: u32 = 256;
        const THREADS: u32 = 256;
        if generation != HOPPER {
            let parts = [definition, part!("nvidia/ptx/warp.h"), part!("nvidia/ptx/mma.h")];
            return Self::mma(Dtype::F32, &parts, depth, generation, device);
        }
        let macros = constants("", [("COLUMNS", COLUMNS), ("THREADS", THREADS), ("REPEATS", REPEATS)]);
        let parts = [
            definition,
            part!("nvidia/ptx/warp.h"),
            part!("ptx/hopper.h"),
            part!("nvidia/ptx/wgmma.h"),
            part!("nvidia/probe.cl"),
        ];
        let source = Source {
            retargeted: true,
            definitions: wgmma_operands(COLUMNS),
            ..program(Dtype::F32, device, macros, &parts)
        };
        Self::arithmetic(source, THREADS, 64 * COLUMNS * depth / 128)
    }

    fn mma(sum: Dtype, parts: &[&'static str], depth: u32, generation: u32, device: &Description) -> Self {
        const CHAINS: u32 = 8;
        let macros = constants("", [("CHAINS", CHAINS), ("REPEATS", REPEATS), ("GENERATION", generation)]);
        let source = program(sum, device, macros, &[parts, &[part!("probe/mma.cl")]].concat());
        Self::arithmetic(source, 256, CHAINS * 16 * 8 * depth / 32)
    }

    /// Each work-item makes `terms` multiply-adds in every repeat.
    fn arithmetic(source: Source, group_size: u32, terms: u32) -> Self {
        let work = 2 * (group_size * terms * REPEATS) as usize * PASSES as usize;
        Self { source, group_size, passes: PASSES, work, span: None }
    }
}

/// The work-items of a group and the numbers that each handles at once. A CPU's vectors must be spelt out, and a GPU
/// makes its own of work-items.
fn shape(dtype: Dtype, device: &Description) -> (u32, u32) {
    if !device.is_serial() {
        return (device.max_group_size.min(256) as u32, 1);
    }
    let floats = device.vector_width.next_power_of_two().min(16);
    (1, (floats * 4 / dtype.size() as u32).max(1))
}
