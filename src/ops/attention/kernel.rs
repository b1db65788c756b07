//! What all attention families share: the host side of `kernels/attention/job.h` and `entry_point.h`.

use super::Attention;
use crate::ops::SelfTest;
use crate::ops::gemm::args::int;
use crate::ops::problem::{check_local_memory, check_work_items};
use crate::ops::program::{define_type, program};
use crate::ops::stream::check_group;
use crate::types::device::Fence;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Dtype, Family, Launch, Plan};

/// The functions of an attention family.
pub struct AttentionFamily {
    pub family: &'static Family,
    /// The kernel of a config, or the reason that it does not fit.
    pub kernel: fn(&Attention, &Config, &Description) -> Result<Kernel, String>,
    /// Configs to try with no measurement, most promising first.
    pub defaults: fn(&Attention, &Description) -> Vec<Config>,
    /// The test that a driver must pass first, if the kernel relies on more than OpenCL promises.
    pub self_test: fn(&Kernel, &Description) -> Option<SelfTest>,
}

impl AttentionFamily {
    pub(super) fn of(config: &Config, all: &[&'static Self]) -> Result<&'static Self, String> {
        let found = all.iter().find(|entry| entry.family.name == config.family().name);
        found.copied().ok_or_else(|| "it is not an attention family".to_owned())
    }
}

/// A family's main loop, with the sizes that follow from a config.
pub struct Kernel {
    /// Its file in `kernels/`.
    pub file: &'static str,
    /// The macros that only this file needs.
    pub macros: Vec<(String, u32)>,
    pub threads: u32,
    pub tile_rows: u32,
    /// The keys of one iteration.
    pub block: u32,
    /// The partial results that it leaves for each row.
    pub slices: u32,
    /// Its local memory, which those results reuse.
    pub local_bytes: u32,
    /// The keys are split until each compute unit has this many jobs, or a job has only `least_blocks`.
    pub occupancy: u32,
    pub least_blocks: u32,
}

/// The bytes in a row's partial result.
pub fn partial_bytes(depth: usize) -> u32 {
    (depth as u32 + 4) * size_of::<f32>() as u32
}

impl Kernel {
    fn tiles(&self, attention: &Attention) -> usize {
        attention.rows().div_ceil(self.tile_rows as usize)
    }

    pub(super) fn choose_splits(&self, attention: &Attention, device: &Description) -> usize {
        let tiles = attention.batch * attention.kv_heads * self.tiles(attention);
        let wanted = (self.occupancy * device.compute_units()) as usize / tiles;
        wanted.min(attention.keys / (self.least_blocks * self.block) as usize).max(1)
    }

    pub(super) fn plan(&self, attention: &Attention, splits: usize, device: &Description) -> Result<Plan, String> {
        let tile_bytes = self.tile_rows * partial_bytes(attention.depth);
        let local_bytes = self.local_bytes.max(self.slices * tile_bytes).next_multiple_of(16);
        check_group(self.threads, device)?;
        // The driver may need some for itself.
        check_local_memory(u64::from(local_bytes) + 128, device.declarable_local_memory())?;

        let has_fence = device.can.fence == Some(Fence::Native);
        let macros = [
            ("DEPTH", attention.depth as u32),
            ("TILE_ROWS", self.tile_rows),
            ("SLICES", self.slices),
            ("SHARED_VECTORS", local_bytes / 16),
            ("HAS_MASK", attention.has_mask.into()),
            ("NATIVE_FENCE", has_fence.into()),
        ];
        let mut source = program(self.file, Dtype::F32, [constants("", macros), self.macros.clone()].concat(), device);
        let types = [("KV_TYPE", attention.dtype), ("MMA_TYPE", attention.dtype), ("Y_TYPE", attention.output)];
        for (name, dtype) in types.into_iter().chain(attention.has_mask.then_some(("MASK_TYPE", Dtype::F16))) {
            define_type(&mut source, name, dtype, device);
        }

        let split_keys = attention.keys.div_ceil(splits).next_multiple_of(self.block as usize);
        let (splits, tiles) = (attention.keys.div_ceil(split_keys), self.tiles(attention));
        let tensor = |operand: usize| {
            [Arg::Buffer(operand), Arg::Offset(operand)]
                .into_iter()
                .chain((1..=3).map(move |axis| Arg::Scalar(3 * operand + axis)))
        };
        let mut args: Vec<Arg> = (0..4 + usize::from(attention.has_mask)).flat_map(tensor).collect();
        args.extend([Arg::Scalar(0), int(attention.rows()), int(attention.keys)]);
        args.extend([attention.group, attention.kv_heads, tiles, splits].map(Arg::divisor));
        args.extend([int(split_keys), Arg::Scratch, Arg::Counters]);

        let all_tiles = attention.batch * attention.kv_heads * tiles;
        let launch = |name, groups| Launch::new(name, groups, self.threads as usize, args.clone());
        let mut launches =
            vec![Launch { local_array_bytes: local_bytes as usize, ..launch("attention", all_tiles * splits) }];
        launches.extend((splits > 1 && !has_fence).then(|| launch("merge_attention", all_tiles)));
        let split_tiles = if splits > 1 { all_tiles } else { 0 };
        let scratch_bytes = split_tiles * splits * tile_bytes as usize;
        check_work_items(Plan { source, launches, scratch_bytes, counters: split_tiles })
    }
}
