//! Divides a reduction among threads, work-groups and launches. See `kernels/stream/reduce.cl` for the terms.

use crate::types::Arg;

/// The most inputs that a work-item combines one after another, which bounds the error of a sum.
pub const MAX_CHAIN: usize = 1024;

/// The rules for all the stages of one plan.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub group: usize,
    /// The threads that share a slot in the first stage, unless there are too few inputs or too few slots for that.
    /// With 1, no stage shares slots.
    pub sharing: usize,
    pub span: usize,
    pub unroll: usize,
    /// The first stage is split until it has about this many work-groups, while each thread keeps `min_chain` inputs.
    pub groups: usize,
    pub min_chain: usize,
    /// Every stage is split until no thread has more inputs than this. It is at least 2.
    pub max_chain: usize,
}

/// One launch.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    slots: usize,
    length: usize,
    split_length: usize,
    sharing: usize,
    tiles: usize,
}

impl Schedule {
    /// The stages, of which only the last has a single split.
    pub fn stages(self, slots: usize, length: usize) -> Vec<Stage> {
        let later = Self { sharing: if self.sharing > 1 { self.group } else { 1 }, groups: 0, ..self };
        let next = |stage: &Stage| (stage.splits() > 1).then(|| later.stage(slots, stage.splits()));
        std::iter::successors(Some(self.stage(slots, length)), next).collect()
    }

    fn stage(self, slots: usize, length: usize) -> Stage {
        let spare = if self.sharing > 1 { self.group / slots.div_ceil(self.span).next_power_of_two() } else { 1 };
        let sharing = self.sharing.max(spare).min(length.div_ceil(self.unroll).next_power_of_two());
        let (tiles, chain) = (slots.div_ceil(self.group / sharing * self.span), length.div_ceil(sharing));
        let splits = (self.groups / tiles).min(chain / self.min_chain).max(chain.div_ceil(self.max_chain));
        let split_length = length.div_ceil(splits).next_multiple_of(sharing * self.unroll).min(length);
        Stage { slots, length, split_length, sharing, tiles }
    }
}

impl Stage {
    pub fn splits(&self) -> usize {
        self.length.div_ceil(self.split_length)
    }

    pub fn groups(&self) -> usize {
        self.tiles * self.splits()
    }

    /// The kernel's first arguments.
    pub fn args(&self) -> impl Iterator<Item = Arg> {
        let counts = [self.slots, self.length, self.split_length, self.sharing.ilog2() as usize];
        counts.map(|count| Arg::Int(count as i32)).into_iter().chain([Arg::divisor(self.tiles)])
    }
}
