//! The process that has loaded this crate, and what it takes to leave that process as it was found.

pub mod driver;
#[cfg(unix)]
mod environment;
pub mod float_mode;
pub mod fork;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod linker;
#[cfg(unix)]
mod signals;
pub mod threads;
