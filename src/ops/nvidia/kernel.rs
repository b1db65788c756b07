//! The sizes that follow from a config of `mma` or `wgmma`, and its plan.

use num_integer::gcd;

use super::arithmetic::{Arithmetic, tf32x3_range};
use super::cost::estimate;
use super::inputs::Inputs;
use super::wgmma::wgmma_instruction;
use super::{LINE, WARP};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::args::{gemm_args_with, gemm_program, int};
use crate::ops::gemm::split_k::{self, SplitK, Tiling};
use crate::ops::problem::{check_local_memory, require};
use crate::types::source::constants;
use crate::types::{Arg, Description, GemmTypes, Launch, Plan, Source};

/// With more columns of tiles than this, `band=0` walks down several rows of tiles, which share their tiles of B.
const FEW_COLUMNS: usize = 12;

/// `wgmma` takes its band as an argument, except within the groups of a grouped GEMM.
const GROUPED_BAND: u32 = 16;

/// How a kernel's stages are filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipeline {
    /// By every thread with `cp.async`, as in `mma`. There is a work-group for each job.
    CpAsync,
    /// By TMA, as in `wgmma`, whose work-groups are persistent. With `stores`, TMA writes C too. The `producers`
    /// are the threads that do not multiply.
    Tma { stores: bool, producers: u32, pingpong: bool, a_in_registers: bool },
}

/// The knobs that mean the same in both families.
pub struct CommonKnobs {
    pub swap: u32,
    pub band: u32,
    pub wave: u32,
    pub split_k: u32,
}

pub struct Kernel<'a> {
    pub gemm: &'a Gemm,
    pub arithmetic: Arithmetic,
    pub inputs: Inputs<'a>,
    pub pipeline: Pipeline,
    pub tile: [u32; 2],
    pub tiling: Tiling,
    /// The rows and columns of the tile that a warp accumulates.
    pub warp_tile: [u32; 2],
    pub stages: u32,
    pub local_bytes: u32,
    pub knobs: CommonKnobs,
    /// The family's own macros.
    pub constants: Vec<(String, u32)>,
}

impl Kernel<'_> {
    /// The warps that hold accumulators.
    pub fn warps(&self) -> u32 {
        self.tile[0] * self.tile[1] / (self.warp_tile[0] * self.warp_tile[1])
    }

    /// The registers that a work-item needs for its accumulators.
    pub fn accumulator_registers(&self) -> u32 {
        self.warp_tile[0] * self.warp_tile[1] / WARP * self.arithmetic.registers_per_accumulator()
    }

    /// The elements of C in a tile.
    pub fn elements(&self) -> f64 {
        f64::from(self.tile[0] * self.tile[1])
    }

    /// The elements in one of a thread's own stores.
    pub fn store_width(&self) -> u32 {
        self.gemm.c_alignment.min(self.gemm.math.types.accumulator.widest_load())
    }

    pub fn is_wgmma(&self) -> bool {
        self.pipeline != Pipeline::CpAsync
    }

    pub fn is_pingpong(&self) -> bool {
        matches!(self.pipeline, Pipeline::Tma { pingpong: true, .. })
    }

    fn threads(&self) -> u32 {
        let producers = if let Pipeline::Tma { producers, .. } = self.pipeline { producers } else { 0 };
        self.warps() * WARP * (1 + u32::from(self.is_pingpong())) + producers
    }

    fn groups(&self, split: &SplitK, compute_units: usize) -> usize {
        match self.pipeline {
            Pipeline::CpAsync => split.jobs(),
            Pipeline::Tma { .. } => split.jobs().min(self.knobs.wave as usize * compute_units),
        }
    }

    /// The ends of the two parts of scratch: the split-K partials and the copies of the inputs.
    fn scratch(&self, split: &SplitK) -> [usize; 2] {
        let partials = self.tiling.partial_bytes(split);
        [partials, partials.saturating_add(self.inputs.copy_bytes())]
    }

    /// The split that `split_k` asks for, or if that is 0 or cannot be had, the one that is estimated to end soonest.
    pub fn choose_split(&self, device: &Description) -> Result<SplitK, String> {
        let (tiling, units) = (&self.tiling, device.compute_units() as usize);
        let (wave_size, max_k) = (self.knobs.wave as usize * units, self.arithmetic.max_job_k(self.gemm.math));
        require(self.gemm.k <= max_k || !self.is_pingpong(), || format!("ping-pong cannot split a k above {max_k}"))?;
        let (bytes, limit) = (|split: &SplitK| self.scratch(split)[1], self.gemm.scratch_limit(device));
        let fits = |split: &SplitK| bytes(split) <= limit && (split.split_tiles == 0 || !self.is_pingpong());
        let asked = (self.knobs.split_k > 0)
            .then(|| tiling.split(tiling.left_over(wave_size), self.knobs.split_k as usize))
            .filter(|split| tiling.longest_job(split) <= max_k && fits(split));
        let best = || tiling.best_split(wave_size, max_k, fits, |split| estimate(self, split, device));
        asked.or_else(best).ok_or_else(|| {
            format!("its copies and partials need {} bytes of scratch, of {limit}", bytes(&tiling.fewest_jobs(max_k)))
        })
    }

    pub fn plan(&self, split: &SplitK, compute_units: usize, device: &Description) -> Result<Plan, String> {
        let [copies_start, scratch_bytes] = self.scratch(split);
        let mut args = gemm_args_with(self.gemm, self.inputs.args(copies_start));
        args.extend(split.args().into_iter().chain([Arg::Counters]));
        if self.is_wgmma() {
            args.push(int(self.gemm.batch));
            args.extend(self.tile_order(split));
            args.extend([Arg::Cache, Arg::CacheOffset, Arg::CacheVersion]);
        }
        let (groups, group_size) = (self.groups(split, compute_units), self.threads() as usize);
        let main =
            Launch { local_array_bytes: self.local_bytes as usize, ..Launch::new("gemm", groups, group_size, args) };
        let launches: Vec<Launch> = self.inputs.launch(copies_start, compute_units).into_iter().chain([main]).collect();
        require(split.jobs() <= i32::MAX as usize, || "it needs too many jobs".to_owned())?;
        Ok(Plan { source: self.source(device), launches, scratch_bytes, counters: split.slots() })
    }

    /// The arguments from which `wgmma` finds a job's tile.
    fn tile_order(&self, split: &SplitK) -> [Arg; 6] {
        let [down, across] = [self.gemm.m.div_ceil(self.tile[0] as usize), self.gemm.n.div_ceil(self.tile[1] as usize)];
        // Neighbouring work-groups that load the same tile share some of the cache's work. So they lie side by side
        // where there are few columns of tiles and A's tile is the larger, and otherwise one above the other.
        let band = match self.knobs.band {
            0 if across > FEW_COLUMNS => 8,
            0 if self.tile[0] < self.tile[1] => 4,
            0 => 1,
            band => band as usize,
        }
        .min(down);
        let divisors = [split.split_tiles, down * across, band * across, band, down % band].map(Arg::divisor);
        let [per_split, per_entry, per_band, height, last_height] = divisors;
        [per_split, per_entry, per_band, height, last_height, int(down / band)]
    }

    fn source(&self, device: &Description) -> Source {
        let [rows, columns] = [self.warp_tile[0] / 8, self.warp_tile[1] / 4];
        let GemmTypes { a, b, accumulator, .. } = self.gemm.math.types;
        let is_wgmma = self.is_wgmma();
        let common = [
            ("TILE_M", self.tile[0]),
            ("TILE_N", self.tile[1]),
            ("THREADS", self.threads()),
            ("THREAD_M", rows),
            ("THREAD_N", columns),
            ("VECTOR_N", 2),
            ("VECTOR_PITCH_N", 8),
            ("C_WIDTH", self.store_width()),
            ("C_BY_COLUMNS", self.knobs.swap),
            ("BOX_N", gcd(self.warp_tile[1], LINE / accumulator.size() as u32)),
            ("STAGES", self.stages),
            ("BAND", if is_wgmma { GROUPED_BAND } else { self.knobs.band }),
            ("ROUNDS_TO_TF32", (self.arithmetic == Arithmetic::Tf32).into()),
        ];
        let macros = [constants("", common), self.inputs.constants(), self.constants.clone()].concat();
        let file = if is_wgmma { "nvidia/wgmma.cl" } else { "nvidia/mma.cl" };
        let mut source = gemm_program(file, self.gemm, macros, device);
        source.flag("WHOLE_WARPS", self.gemm.groups().is_some() && !is_wgmma);
        if self.arithmetic == Arithmetic::Tf32x3 {
            source.flag("TF32X3", true);
            source.definitions.extend(tf32x3_range());
        }
        source.definitions.push(("MMA_TYPE", self.arithmetic.mma_type().to_owned()));
        source.flag("PREDICATED_STORE", true);
        source.flag("PAIRED_ROWS", accumulator.size() == 4);
        split_k::define(&mut source, rows * columns * accumulator.size() as u32 / 16, device);
        if let Pipeline::Tma { a_in_registers, .. } = self.pipeline {
            source.retargeted = true;
            source.definitions.extend(wgmma_instruction(self.tile[1], [a, b], a_in_registers));
        }
        source
    }
}

/// The stages, from `least` to `most`, that fit beside the `rest` of a kernel's local memory, and the total bytes.
pub fn fit_stages(most: u32, least: u32, inputs: &Inputs, rest: u32, device: &Description) -> Result<[u32; 2], String> {
    let (limit, stage) = (device.declarable_local_memory() as u32, inputs.lines() * LINE);
    let stages = most.min(limit.saturating_sub(rest) / stage).max(least);
    let bytes = stages * stage + rest;
    check_local_memory(bytes.into(), limit.into())?;
    Ok([stages, bytes])
}
