//! The `packed` family, for CPU devices: BLIS's loop nest, with packed panels and a register micro-kernel. Its kernel
//! is `kernels/gemm/packed.cl`.

mod defaults;

use super::args::{gemm_args, gemm_program, int};
use super::groups::Groups;
use super::{Gemm, GemmFamily, MAX_SIZE, require};
use crate::types::config::knobs;
use crate::types::quantized::BLOCK;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan, Source};

knobs! {
    /// 1 computes the transposed GEMM, so that B's columns take the place of A's rows.
    #[expect(dead_code, reason = "the GEMM arrives here already swapped")]
    swap: [0, 1], absent 0;
    /// The SIMD width, in floats.
    vector: [4, 8, 16], absent 8;
    /// 1 selects the GEMV micro-kernel, for real types: accumulators are dot products along k. It packs A only if that
    /// is not K-major.
    dots: [0, 1], absent 0;
    /// Rows of the micro-tile (BLIS's MR).
    micro_m: [1, 2, 3, 4, 5, 6, 8, 12, 14], absent 6;
    /// Vectors in a row of the micro-tile (BLIS's NR, divided by the SIMD width).
    micro_vectors: [1, 2, 3, 4, 6, 8], absent 2;
    /// The unroll factor of the micro-kernel's loop over k.
    unroll: [1, 2, 4, 8], absent 4;
    /// 1 packs A into panels. 0 reads it in place, unless it has to be widened or conjugated.
    pack_a: [0, 1], absent 0;
    /// 1 packs B into panels. 0 reads it in place, if it needs no conversion and its rows are contiguous.
    pack_b: [0, 1], absent 1;
    /// Strips of `micro_m` rows in a cache block of A (BLIS's MC / MR).
    strips: [1, 2, 4, 8, 16, 32], absent 1;
    /// The most columns in a cache block of B (BLIS's NC).
    block_n: [64, 128, 192, 256, 384, 512, 1024, 2048, 4096], absent 256;
    /// The most values of k in a cache block (BLIS's KC).
    block_k: [8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096], absent 256;
    /// Work-items for each compute unit. More of them balance the load better, but repeat more of the packing.
    tasks: [1, 2, 4, 8], absent 1;
    /// Split-K: the most splits. A second launch reduces their partial accumulators.
    split_k: [1, 2, 4, 8, 16, 32, 64], absent 1;
}

pub static FAMILY: Family = Family { name: "packed", knobs: KNOBS, presets: &[] };

pub static GEMM_FAMILY: GemmFamily = GemmFamily {
    plan_smoke_test,
    adapt: defaults::with_split_k,
    supports_i8: true,
    supports_im2col: true,
    supports_quantized: true,
    supports_groups: true,
    is_portable: true,
    ..GemmFamily::new(&FAMILY, plan, smoke_test_size, time, defaults::defaults)
};

/// No CPU has more vector registers.
const MAX_REGISTERS: u32 = 32;

/// Each work-item's scratch is a multiple of a page, so that it is aligned and no two cores write to one cache line.
const PAGE: usize = 4096;

/// The limit on scratch, in bytes. Blocks that add up to more fit in no cache.
const MAX_SCRATCH: u64 = 1 << 30;

/// A task's partial accumulators wait in scratch, so its rows are bounded. This many make the packing of B negligible.
const MAX_TASK_ROWS: usize = 2048;

/// About the multiply-adds that a core could do in the time it takes to fetch and pack one element.
const PACKING_COST: usize = 16;

impl Knobs {
    /// The numbers in a vector.
    fn lanes(&self, dtype: Dtype) -> u32 {
        self.vector * size_of::<f32>() as u32 / dtype.accumulator().size() as u32
    }

    /// The accumulators in a vector register. A dot product takes a register for itself.
    fn accumulators_per_vector(&self, dtype: Dtype) -> u32 {
        if self.dots == 1 { 1 } else { self.lanes(dtype) }
    }

    fn micro_tile(&self, dtype: Dtype) -> [u32; 2] {
        [self.micro_m, self.micro_vectors * self.accumulators_per_vector(dtype)]
    }
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    plan_knobs(gemm, Knobs::from(config), device)
}

/// A full micro-tile each way, and several blocks of k.
fn smoke_test_size(gemm: &Gemm, config: &Config, _: &Description) -> Result<[u32; 3], String> {
    let knobs = test_knobs(gemm, config);
    let [m, n] = knobs.micro_tile(gemm.math.types.a);
    Ok([m, n, 5 * knobs.block_k.next_multiple_of(if gemm.is_quantized() { BLOCK as u32 } else { 1 })])
}

fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    plan_knobs(gemm, test_knobs(gemm, config), device)
}

/// Knobs that give the same program, with short blocks of k and at most two splits.
fn test_knobs(gemm: &Gemm, config: &Config) -> Knobs {
    let knobs = Knobs::from(config);
    let step = if knobs.dots == 1 { knobs.lanes(gemm.math.types.a) } else { 1 };
    Knobs { block_k: (2 * knobs.unroll + 1) * step + 1, split_k: knobs.split_k.min(2), ..knobs }
}

/// The multiply-adds that each core makes, those of unused lanes and rows included. A micro-kernel with more loads
/// than multiply-adds is held to the pace of its loads. What is packed element by element counts too.
fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let (knobs, dtype) = (Knobs::from(config), gemm.math.types.a);
    let [rows, columns] = knobs.micro_tile(dtype).map(|side| side as usize);
    let tiles = gemm.m.div_ceil(rows) as f64 * gemm.n.div_ceil(columns) as f64;
    let vectors = f64::from(knobs.micro_m * knobs.micro_vectors).max(f64::from(knobs.micro_m + knobs.micro_vectors));
    let width = f64::from(knobs.accumulators_per_vector(dtype));
    let gathered = if knobs.dots == 1 {
        gemm.n + if gemm.a.along_k { 0 } else { gemm.m }
    } else if gemm.is_quantized() {
        gemm.n
    } else if gemm.im2col_inputs()[1] {
        0
    } else {
        // A panel that n does not fill is gathered at its full width.
        gemm.n.next_multiple_of(columns) - if gemm.b.along_k { 0 } else { gemm.n / columns * columns }
    };
    let each_k = tiles * vectors * width + (PACKING_COST * gathered) as f64;
    Some(each_k * gemm.batch as f64 * gemm.k as f64 / f64::from(device.compute_units()))
}

fn plan_knobs(gemm: &Gemm, knobs: Knobs, device: &Description) -> Result<Plan, String> {
    require(device.can.is_serial, || "it is for CPU devices, but not llvmpipe, which aborts on its loads".to_owned())?;
    let is_complex = !gemm.is_quantized() && gemm.math.types.input()?.is_complex();
    require(knobs.dots == 0 || !gemm.is_quantized(), || "its dot products take no quantized weights".to_owned())?;
    require(knobs.dots == 0 || !is_complex, || "its dot products are for real types".to_owned())?;
    require(knobs.dots == 0 || gemm.im2col.is_none(), || "its dot products have no im2col loader".to_owned())?;
    // A complex GEMM holds B times i as well.
    let registers = (knobs.micro_m + 1 + u32::from(is_complex)) * knobs.micro_vectors + 1;
    require(registers <= MAX_REGISTERS, || format!("it needs {registers} vector registers"))?;

    let (k, workers) = (gemm.k.max(1), (device.compute_units() * knobs.tasks) as usize);
    let step = if gemm.is_quantized() { BLOCK } else { 1 };
    let task_k = k.div_ceil(knobs.split_k as usize).max(k.min(knobs.block_k as usize)).next_multiple_of(step);
    let splits = k.div_ceil(task_k);
    let [task_m, task_n] = task_size(gemm, &knobs, workers.div_ceil(splits));
    let rectangles = gemm.tiles([task_m, task_n]);
    let tasks = rectangles.saturating_mul(splits);
    require(tasks <= MAX_SIZE, || "it needs too many tasks".to_owned())?;

    let block_m = (knobs.micro_m * knobs.strips) as usize;
    // Blocks of equal size leave no tiny one at the end.
    let block_k = task_k.div_ceil(task_k.div_ceil(knobs.block_k as usize)).next_multiple_of(step);
    let partials_size = if block_k < k { task_m * task_n } else { 0 };
    let number_bytes = gemm.math.types.accumulator.size();
    let scratch_size = (partials_size + (task_n + block_m) * block_k).next_multiple_of(PAGE / number_bytes);
    let groups = if splits > 1 { tasks } else { tasks.min(workers) };
    let scratch_bytes = groups.saturating_mul(scratch_size * number_bytes);
    let limit = MAX_SCRATCH.min(device.max_buffer);
    require(scratch_bytes as u64 <= limit, || format!("it needs {scratch_bytes} bytes of scratch"))?;

    let mut args = gemm_args(gemm);
    args.extend([tasks, task_m, task_n, task_k, splits, block_m, block_k].map(int));
    args.extend([Arg::Scratch, int(scratch_size), int(partials_size)]);
    let launch = |kernel: &'static str, groups: usize| Launch::new(kernel, groups, 1, args.clone());
    let launches = [launch("gemm", groups)].into_iter().chain((splits > 1).then(|| launch("gather", rectangles)));
    Ok(Plan { source: source(gemm, knobs, device), launches: launches.collect(), scratch_bytes, counters: 0 })
}

/// Block sizes are arguments, so the search moves through them with no new build.
fn source(gemm: &Gemm, knobs: Knobs, device: &Description) -> Source {
    let dtype = gemm.math.types.a;
    let [convert_a, convert_b] = gemm.math.conjugates.map(|conjugated| conjugated || dtype != dtype.accumulator());
    let micro_kernel = [
        ("VECTOR", knobs.accumulators_per_vector(dtype)),
        ("MICRO_M", knobs.micro_m),
        ("MICRO_VECTORS", knobs.micro_vectors),
        ("UNROLL", knobs.unroll),
    ];
    let packing = if knobs.dots == 1 {
        [("PACK_A", (!gemm.a.along_k).into()), ("DOT_LANES", knobs.lanes(dtype))]
    } else {
        let [gathers_a, gathers_b] = gemm.im2col_inputs();
        let pack_b = knobs.pack_b == 1 || convert_b || gemm.b.along_k || gathers_b;
        [("PACK_A", (knobs.pack_a == 1 || convert_a || gathers_a).into()), ("PACK_B", pack_b.into())]
    };
    let macros = [constants("", micro_kernel), constants("", packing)].concat();
    let mut source = gemm_program("gemm/packed.cl", gemm, macros, device);
    source.flag("SPLIT_K", knobs.split_k > 1);
    source
}

/// The task's rows and columns of C, as multiples of the micro-tile, with which `workers` are soonest done.
fn task_size(gemm: &Gemm, knobs: &Knobs, workers: usize) -> [usize; 2] {
    let [micro_m, micro_n] = knobs.micro_tile(gemm.math.types.a).map(|size| size as usize);
    let (least_down, least_across) = (gemm.m.div_ceil(MAX_TASK_ROWS), gemm.n.div_ceil(knobs.block_n as usize));
    let cut = |down: usize| {
        // The columns are cut as finely as the last round of tasks has workers for.
        let rounds = (down * least_across).saturating_mul(gemm.batch).div_ceil(workers);
        let across = (rounds.saturating_mul(workers) / down.saturating_mul(gemm.batch)).max(least_across);
        let size = [gemm.m.div_ceil(down).next_multiple_of(micro_m), gemm.n.div_ceil(across).next_multiple_of(micro_n)];
        (rounds.saturating_mul((size[0] + PACKING_COST) * (size[1] + PACKING_COST / 2)), size)
    };
    let mut size = (least_down + 1..least_down + workers).map(cut).fold(cut(least_down), Ord::min).1;
    // Each task reads its weights again. So a task takes as many rows of a group as it can, and not just the average.
    if let Some(Groups { rows, axis, .. }) = gemm.groups {
        let most = rows.min([MAX_TASK_ROWS, knobs.block_n as usize][axis]);
        size[axis] = most.next_multiple_of([micro_m, micro_n][axis]);
    }
    size
}
