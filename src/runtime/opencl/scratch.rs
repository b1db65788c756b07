//! The workspace that the plans on one queue share. The queue runs in order, so they never use it at the same time.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Binding, Buffer, Context, Result};
use crate::types::plan::CACHE_BYTES;

/// Split-K counters are allocated this many at a time, so that their buffer seldom has to grow.
const COUNTERS_PER_BLOCK: usize = 1 << 14;

/// The plans whose caches a queue holds at once.
const CACHE_SLOTS: usize = 512;

#[derive(Debug, Default)]
pub struct Scratch {
    memory: Option<Buffer>,
    counters: Option<Buffer>,
    caches: Option<Buffer>,
    /// The latest use of each slot of `caches`.
    uses: Vec<CacheUse>,
}

/// Identifies a loaded plan that has a cache. Plans that are loaded one after another get different slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheId(usize);

impl CacheId {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Debug, Default)]
struct CacheUse {
    plan: Option<CacheId>,
    strides: Vec<[isize; 2]>,
    version: u64,
}

impl CacheUse {
    /// The [`Arg::CacheVersion`](crate::types::Arg::CacheVersion) for a call of this plan with these strides.
    fn version(&mut self, plan: CacheId, strides: impl Iterator<Item = [isize; 2]> + Clone) -> u64 {
        if self.plan != Some(plan) || !strides.clone().eq(self.strides.iter().copied()) {
            *self = Self { plan: Some(plan), strides: strides.collect(), version: self.version + 1 };
            return 0;
        }
        self.version
    }
}

/// The buffers for one call. A plan that needs none gets null.
#[derive(Clone, Copy, Default)]
pub struct ScratchBuffers<'a> {
    pub memory: Option<&'a Buffer>,
    pub counters: Option<&'a Buffer>,
    pub cache: Option<&'a Buffer>,
    pub cache_offset: usize,
    pub cache_version: u64,
}

/// Equal for two calls of one plan that get the same [`ScratchBuffers`].
pub type ScratchIds = ([Option<NonZeroU64>; 3], u64);

impl ScratchBuffers<'_> {
    #[inline]
    pub fn ids(&self) -> ScratchIds {
        ([self.memory, self.counters, self.cache].map(|buffer| buffer?.id), self.cache_version)
    }
}

impl Scratch {
    /// At least `bytes` of memory, `counters` zeros, and the plan's `cache` for a call on these operands. All the
    /// call's launches must be enqueued before the next call.
    #[inline]
    pub fn reserve(
        &mut self,
        context: &Context,
        [bytes, counters]: [usize; 2],
        cache: Option<CacheId>,
        operands: &[Binding<'_>],
    ) -> Result<ScratchBuffers<'_>> {
        let size = |buffer: &Option<Buffer>| buffer.as_ref().map_or(0, Buffer::bytes);
        if size(&self.memory) < bytes {
            self.memory = None;
            self.memory = Some(context.allocate(bytes)?);
        }
        if size(&self.counters) < counters * size_of::<u32>() {
            self.counters =
                Some(context.filled(vec![0; counters.next_multiple_of(COUNTERS_PER_BLOCK) * size_of::<u32>()])?);
        }
        if cache.is_some() && self.caches.is_none() {
            self.caches = Some(context.filled(vec![0; CACHE_SLOTS * CACHE_BYTES])?);
            self.uses.resize_with(CACHE_SLOTS, CacheUse::default);
        }
        let slot = cache.map_or(0, |CacheId(number)| number % CACHE_SLOTS);
        let strides = operands.iter().map(|operand| operand.layout.strides);
        let cache_version = cache.map_or(0, |plan| self.uses[slot].version(plan, strides));
        // The driver takes longer over a launch for each buffer that it is given.
        Ok(ScratchBuffers {
            memory: self.memory.as_ref().filter(|_| bytes > 0),
            counters: self.counters.as_ref().filter(|_| counters > 0),
            cache: cache.and(self.caches.as_ref()),
            cache_offset: slot * CACHE_BYTES,
            cache_version,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_gets_a_new_version_whenever_its_plan_or_its_strides_change() {
        let (mut slot, [one, other]) = (CacheUse::default(), [CacheId::new(), CacheId::new()]);
        let calls = [(one, 64), (one, 64), (one, 128), (one, 64), (other, 64), (one, 64), (one, 64)];
        assert_eq!(calls.map(|(plan, pitch)| slot.version(plan, [[pitch, 1]].into_iter())), [0, 1, 0, 0, 0, 0, 5]);
    }
}
