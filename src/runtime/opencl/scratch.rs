//! The workspace that the plans on one queue share. The queue runs in order, so they never use it at the same time.

use std::num::NonZeroU64;

use super::{Buffer, Context, Result};

/// Split-K counters are allocated this many at a time, so that their buffer seldom has to grow.
const COUNTERS_PER_BLOCK: usize = 1 << 14;

#[derive(Debug, Default)]
pub struct Scratch {
    memory: Option<Buffer>,
    counters: Option<Buffer>,
}

/// The buffers for one call. A plan that needs none gets null.
#[derive(Clone, Copy, Default)]
pub struct ScratchBuffers<'a> {
    pub memory: Option<&'a Buffer>,
    pub counters: Option<&'a Buffer>,
}

impl ScratchBuffers<'_> {
    #[inline]
    pub fn ids(&self) -> [Option<NonZeroU64>; 2] {
        [self.memory, self.counters].map(|buffer| buffer?.id)
    }
}

impl Scratch {
    /// At least `bytes` of memory, and `counters` zeros. All the call's launches must be enqueued before the next call.
    #[inline]
    pub fn reserve(&mut self, context: &Context, bytes: usize, counters: usize) -> Result<ScratchBuffers<'_>> {
        let size = |buffer: &Option<Buffer>| buffer.as_ref().map_or(0, Buffer::bytes);
        if size(&self.memory) < bytes {
            self.memory = None;
            self.memory = Some(context.allocate(bytes)?);
        }
        if size(&self.counters) < counters * size_of::<u32>() {
            self.counters =
                Some(context.filled(vec![0; counters.next_multiple_of(COUNTERS_PER_BLOCK) * size_of::<u32>()])?);
        }
        Ok(ScratchBuffers { memory: self.memory.as_ref(), counters: self.counters.as_ref() })
    }
}
