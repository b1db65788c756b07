//! The family for CPU devices: packed panels and a register micro-kernel. Its kernel is in `kernels/gemm/packed/`.

use super::args::{OPERANDS, gemm_args, int};
use super::{Gemm, require};
use crate::config::{Config, Family, knobs};
use crate::device::{Description, DeviceKind};
use crate::plan::{Arg, Launch, Plan, Source, constants};

knobs! {
    /// Floats in a vector.
    vector: [4, 8, 16], absent 8;
    /// Rows of the micro-kernel's sums.
    micro_m: [1, 2, 3, 4, 5, 6, 8, 12, 14], absent 6;
    /// Vectors in each of those rows.
    micro_vectors: [1, 2, 3, 4], absent 2;
    /// Steps of k in one pass of the micro-kernel's loop.
    unroll: [1, 2, 4, 8], absent 4;
    /// 1 packs A into panels. 0 reads its rows in place, where they are contiguous.
    pack_a: [0, 1], absent 0;
    /// Strips of `micro_m` rows in a block of A.
    strips: [1, 2, 4, 8, 16, 32], absent 1;
    /// The most columns in a packed block of B.
    block_n: [64, 128, 192, 256, 384, 512, 1024, 2048], absent 256;
    /// The most terms in a block.
    block_k: [64, 128, 192, 256, 384, 512, 768, 1024], absent 256;
    /// Work-items for each compute unit. More even out the load, and pack more.
    tasks: [1, 2, 4, 8], absent 1;
}

pub static FAMILY: Family = Family { name: "packed", knobs: KNOBS, presets: &[] };

const PARTS: [&str; 4] = [
    OPERANDS,
    include_str!("../../../kernels/gemm/packed/pack.cl"),
    include_str!("../../../kernels/gemm/packed/micro.cl"),
    include_str!("../../../kernels/gemm/packed/kernel.cl"),
];

/// No CPU has more vector registers.
const MAX_REGISTERS: u32 = 32;

/// Slices of scratch are whole pages, so that each is aligned and no two cores write to one cache line.
const PAGE: usize = 4096 / size_of::<f32>();

/// In bytes. Blocks that add up to more are past every cache.
const MAX_SCRATCH: u64 = 256 << 20;

/// About the multiply-adds that a core could do in the time it takes to fetch and pack one element.
const PACKING_COST: usize = 16;

pub fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let knobs = Knobs::from(config);
    require(device.kind == DeviceKind::Cpu, || "it is for CPU devices".to_owned())?;
    require(!device.is_llvmpipe(), || "llvmpipe aborts on its vector loads".to_owned())?;
    let registers = (knobs.micro_m + 1) * knobs.micro_vectors + 1;
    require(registers <= MAX_REGISTERS, || format!("it needs {registers} vector registers"))?;

    let [micro_m, micro_n, _] = tile(config).map(|size| size as usize);
    let [task_m, task_n] = task_size(gemm, [micro_m, micro_n], (device.compute_units * knobs.tasks) as usize);
    let tasks = gemm.m.div_ceil(task_m) * gemm.n.div_ceil(task_n);
    let block_m = micro_m * knobs.strips as usize;
    let block_n = even_blocks(task_n, knobs.block_n as usize, micro_n);
    let block_k = even_blocks(gemm.k.max(1), knobs.block_k as usize, 1);
    let slice = ((block_n + block_m) * block_k).next_multiple_of(PAGE);
    let scratch_bytes = tasks * slice * size_of::<f32>();
    require(scratch_bytes as u64 <= MAX_SCRATCH.min(device.max_buffer), || {
        format!("it needs {scratch_bytes} bytes of scratch")
    })?;

    let mut args = gemm_args(gemm, 0..gemm.k);
    args.extend([task_m, task_n, block_m, block_n, block_k].map(int));
    args.extend([Arg::Scratch, int(slice)]);
    Ok(Plan {
        source: source(knobs),
        launches: vec![Launch { kernel: "gemm", groups: tasks, group_size: 1, args }],
        scratch_bytes,
    })
}

/// Block sizes are arguments, so the search moves through them with no new build.
fn source(knobs: Knobs) -> Source {
    let macros = [
        ("FUSED", 1),
        ("VECTOR", knobs.vector),
        ("MICRO_M", knobs.micro_m),
        ("MICRO_VECTORS", knobs.micro_vectors),
        ("UNROLL", knobs.unroll),
        ("PACK_A", knobs.pack_a),
    ];
    Source::portable(constants("", macros), &PARTS)
}

/// The rectangle of C, in whole micro-tiles, that is soonest done when at most `tasks` of them cover C.
fn task_size(gemm: &Gemm, [micro_m, micro_n]: [usize; 2], tasks: usize) -> [usize; 2] {
    let cut = |size: usize, pieces: usize, grain: usize| size.div_ceil(pieces).next_multiple_of(grain);
    (1..=tasks)
        .map(|down| [cut(gemm.m, down, micro_m), cut(gemm.n, tasks / down, micro_n)])
        .min_by_key(|[rows, columns]| (rows + PACKING_COST) * columns)
        .unwrap_or([cut(gemm.m, 1, micro_m), cut(gemm.n, 1, micro_n)])
}

/// A multiple of `grain`, near `limit`, that cuts `size` into blocks with no sliver at the end.
fn even_blocks(size: usize, limit: usize, grain: usize) -> usize {
    size.div_ceil(size.div_ceil(limit)).next_multiple_of(grain)
}

/// The micro-kernel's rows, columns and step of k.
pub fn tile(config: &Config) -> [u32; 3] {
    let knobs = Knobs::from(config);
    [knobs.micro_m, knobs.micro_vectors * knobs.vector, knobs.unroll]
}

/// Micro-kernels that fill the register file: 32 registers with AVX-512, and otherwise 16.
pub fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let starts: &[&str] = match device.vector_width {
        16.. => &[
            "vector=16,micro_m=6,micro_vectors=4,pack_a=0,strips=1,block_n=256,block_k=512",
            "vector=16,micro_m=6,micro_vectors=4,pack_a=1,strips=8,block_n=1024,block_k=512",
            "vector=16,micro_m=8,micro_vectors=3,pack_a=0,strips=1,block_n=384,block_k=384",
            "vector=16,micro_m=12,micro_vectors=2,pack_a=1,strips=16,block_n=1024,block_k=256",
        ],
        8.. => &[
            "vector=8,micro_m=6,micro_vectors=2,pack_a=1,strips=4,block_n=1024,block_k=1024",
            "vector=8,micro_m=6,micro_vectors=2,pack_a=1,strips=16,block_n=1024,block_k=256",
            "vector=8,micro_m=6,micro_vectors=2,pack_a=0,strips=1,block_n=256,block_k=384",
        ],
        _ => &[
            "vector=4,micro_m=4,micro_vectors=2,pack_a=1,strips=16,block_n=512,block_k=256",
            "vector=4,micro_m=8,micro_vectors=3,pack_a=1,strips=8,block_n=512,block_k=256",
        ],
    };
    let mut configs: Vec<Config> = starts.iter().filter_map(|settings| FAMILY.config(settings).ok()).collect();
    // A transposed A has to be copied anyway, and panels are the cheaper copy.
    configs.sort_by_key(|config| !gemm.a.along_k && Knobs::from(config).pack_a == 0);
    configs
}
