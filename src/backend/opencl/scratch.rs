//! The working memory that all plans of a context share.

use std::sync::Arc;

use super::{Buffer, Context, Event, Result};

/// Drivers hold memory for each pending command, so callers may run at most twice this many calls ahead of the device.
const STRETCH: u32 = 256;

/// One buffer, which calls use one after another, whatever queues they are on.
#[derive(Debug, Default)]
pub struct Scratch {
    buffer: Option<Buffer>,
    /// The end of the last launch that uses it.
    fence: Option<Arc<Event>>,
    /// The end of the last stretch of calls, and the calls since.
    milestone: Option<Arc<Event>>,
    calls: u32,
}

impl Scratch {
    /// A buffer of at least `bytes`, and its fence. Each launch that uses it must wait for the fence, and replace it.
    pub fn reserve(&mut self, context: &Context, bytes: usize) -> Result<(&Buffer, &mut Option<Arc<Event>>)> {
        self.calls = (self.calls + 1) % STRETCH;
        if self.calls == 0
            && let Some(earlier) = std::mem::replace(&mut self.milestone, self.fence.clone())
        {
            earlier.wait()?;
        }
        let large_enough = self.buffer.take().filter(|buffer| buffer.bytes() >= bytes);
        let buffer = large_enough.map_or_else(|| context.allocate(bytes), Ok)?;
        Ok((self.buffer.insert(buffer), &mut self.fence))
    }
}
