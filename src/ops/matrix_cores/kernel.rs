//! The sizes that follow from a config and an instruction, with their cost and their plan.

use super::loader::Loader;
use super::{Instruction, Knobs};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::args::{gemm_args, gemm_program};
use crate::ops::gemm::cost::TileCost;
use crate::ops::gemm::split_k::{self, SplitK, Tiling};
use crate::ops::problem::{check_local_memory, require};
use crate::ops::stream::check_group;
use crate::types::device::FittedCosts;
use crate::types::source::constants;
use crate::types::{Description, Dtype, GemmTypes, Launch, Plan, Source};

/// The registers that a work-item needs besides those of its accumulators, its fragments and its loaders.
const OTHER_REGISTERS: u32 = 40;

pub struct Kernel<'a> {
    gemm: &'a Gemm,
    knobs: Knobs,
    instruction: Instruction,
    threads: u32,
    loaders: [Loader; 2],
    /// An estimate of a work-item's registers, and the compiler's options that allow it so many.
    registers: u32,
    options: &'static str,
    local_bytes: u32,
    pub tiling: Tiling,
}

impl<'a> Kernel<'a> {
    pub(super) fn new(
        gemm: &'a Gemm,
        knobs: Knobs,
        instruction: Instruction,
        device: &Description,
    ) -> Result<Self, String> {
        let Knobs { tile_m, tile_n, warp_m, warp_n, block_bytes, stages, .. } = knobs;
        let Instruction { lanes, fragment, slab_bytes, step_bytes, fragment_registers, .. } = instruction;
        require(warp_m <= tile_m && warp_n <= tile_n, || "a warp's tile is larger than its group's".to_owned())?;
        require(block_bytes >= step_bytes, || format!("its instructions take {step_bytes} bytes of k at a time"))?;
        let (threads, size) = (tile_m * tile_n / (warp_m * warp_n) * lanes, gemm.math.types.a.size() as u32);
        check_group(threads, device)?;
        let loader = |input, tile_x: u32| Loader::new(input, size, [tile_x, block_bytes / size], slab_bytes, threads);
        let loaders = [loader(gemm.a, tile_m)?, loader(gemm.b, tile_n)?];

        let local_bytes = stages * block_bytes / slab_bytes * (loaders[0].pitch + loaders[1].pitch);
        // Split-K needs one more word.
        check_local_memory(u64::from(local_bytes) + 16, device.declarable_local_memory())?;
        // A thread holds all its fragments of A, and one of B.
        let fragments = (warp_m / fragment[0] + 1) * fragment_registers;
        let registers =
            warp_m * warp_n / lanes + fragments + loaders.iter().map(Loader::registers).sum::<u32>() + OTHER_REGISTERS;
        let mode = instruction.register_modes.iter().find(|(limit, _)| registers <= *limit);
        let &(_, options) = mode.ok_or_else(|| format!("a work-item would need about {registers} registers"))?;
        let tiling = Tiling::new(gemm, [tile_m, tile_n], block_bytes / size);
        Ok(Self { gemm, knobs, instruction, threads, loaders, registers, options, local_bytes, tiling })
    }

    /// The constants are those of the portable kernels. None has been fitted to matrix cores.
    pub fn cost(&self, costs: FittedCosts, Description { can, .. }: &Description) -> TileCost {
        let Knobs { tile_m, tile_n, warp_m, warp_n, block_bytes, .. } = self.knobs;
        let (elements, words) = (tile_m * tile_n, f64::from(block_bytes / 4));
        let multiplying = f64::from(elements) * self.tiling.block_k as f64 / self.instruction.speedup;
        let fragments =
            f64::from(self.threads / self.instruction.lanes * (warp_m + warp_n)) * words * costs.cached_read;
        TileCost {
            tiling: self.tiling,
            costs,
            iteration: multiplying + fragments + f64::from(tile_m + tile_n) * words * costs.global_read,
            fixed: f64::from(elements) * costs.accumulator,
            elements,
            vectors: self.fragments(),
            occupancy: (can.registers / (self.threads * self.registers)).max(1),
        }
    }

    pub fn choose_split(&self, device: &Description) -> Result<SplitK, String> {
        let max_k =
            if self.gemm.math.types.a == Dtype::I8 { usize::MAX } else { split_k::max_truncated_k(self.gemm.math) };
        self.cost(device.costs, device).best_split(self.gemm, self.knobs.wave, max_k, device)
    }

    pub fn plan(&self, split: &SplitK, device: &Description) -> Result<Plan, String> {
        let main = Launch::new("gemm", split.jobs(), self.threads as usize, gemm_args(self.gemm));
        let launches = vec![Launch { local_array_bytes: self.local_bytes as usize, ..main }];
        let plan = Plan { source: self.source(device), launches, scratch_bytes: 0, counters: 0 };
        self.tiling.complete(plan, split, self.fragments(), device)
    }

    /// The fragments of a warp's accumulators. A thread has one vector of each.
    fn fragments(&self) -> u32 {
        self.knobs.warp_m * self.knobs.warp_n / self.instruction.fragment.iter().product::<u32>()
    }

    fn source(&self, device: &Description) -> Source {
        let Knobs { tile_m, tile_n, warp_m, warp_n, block_bytes, stages, band, .. } = self.knobs;
        let Instruction { file, lanes, fragment: [fragment_m, fragment_n], slab_bytes, step_bytes, generation, .. } =
            self.instruction;
        let ([a, b], GemmTypes { a: input, c: output, .. }) = (&self.loaders, self.gemm.math.types);
        let ([down, across], vector) = ([warp_m / fragment_m, warp_n / fragment_n], fragment_m * fragment_n / lanes);
        let macros = [
            ("TILE_M", tile_m),
            ("TILE_N", tile_n),
            ("WARP_M", warp_m),
            ("WARP_N", warp_n),
            ("FRAGMENT_M", fragment_m),
            ("FRAGMENT_N", fragment_n),
            ("THREAD_M", down),
            ("THREAD_N", across * vector),
            ("VECTOR_N", vector),
            ("THREADS", self.threads),
            ("WARP_SIZE", lanes),
            ("BLOCK_K", self.tiling.block_k as u32),
            ("SLICES", 1),
            ("STEPS", block_bytes / step_bytes),
            ("STEP_BYTES", step_bytes),
            ("SLAB_BYTES", slab_bytes),
            ("STAGES", stages),
            ("BAND", band),
            ("C_WIDTH", self.gemm.c_alignment.min(vector).min(output.widest_load())),
            ("BF16_INPUTS", (input == Dtype::Bf16).into()),
            ("GENERATION", generation),
        ];
        let macros = [constants("", macros), a.constants("A_"), b.constants("B_")].concat();
        let mut source = gemm_program(file, self.gemm, macros, device);
        split_k::define(&mut source, self.fragments(), device);
        Source { options: self.options, ..source }
    }
}
