//! The users' kernels that this process has read.
//!
//! A config points to its family for as long as the process lasts, so the list only grows. It takes no lock, which a
//! child of `fork` could find held.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, ptr};

use once_cell::race::OnceBox;

use super::{HeaderError, UserKernel};
use crate::types::Config;

struct Entry {
    kernel: UserKernel,
    /// Whether its name can be read in a config's text, and whether it competes in sweeps.
    is_offered: AtomicBool,
    next: OnceBox<Entry>,
}

static FIRST: OnceBox<Entry> = OnceBox::new();

fn entries() -> impl Iterator<Item = &'static Entry> {
    iter::successors(FIRST.get(), |entry| entry.next.get())
}

/// The kernel of a file's text. It is not offered yet.
pub fn register(text: &str) -> Result<&'static UserKernel, HeaderError> {
    let mut unlisted = None;
    loop {
        if let Some(known) = entries().find(|entry| entry.kernel.text == text) {
            return Ok(&known.kernel);
        }
        let entry = match unlisted {
            Some(entry) => entry,
            None => Box::new(Entry { kernel: text.parse()?, is_offered: false.into(), next: OnceBox::new() }),
        };
        // Another thread may take the last place first.
        unlisted = entries().last().map_or(&FIRST, |last| &last.next).set(entry).err();
    }
}

/// Offers these kernels, and no others.
pub fn offer(kernels: &[&'static UserKernel]) {
    for entry in entries() {
        entry.is_offered.store(kernels.iter().any(|kernel| ptr::eq(*kernel, &entry.kernel)), Relaxed);
    }
}

pub fn offered() -> impl Iterator<Item = &'static UserKernel> {
    entries().filter(|entry| entry.is_offered.load(Relaxed)).map(|entry| &entry.kernel)
}

/// The kernel of a config, if it is a user's.
#[inline]
pub fn of(config: &Config) -> Option<&'static UserKernel> {
    entries().map(|entry| &entry.kernel).find(|kernel| ptr::eq(&kernel.family, config.family()))
}
