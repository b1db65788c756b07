//! Files, threads, logging and settings, and the guards that keep an OpenCL driver from changing the calling process.

pub mod digest;
pub mod driver;
#[cfg(unix)]
mod environment;
pub mod file;
pub mod float_mode;
pub mod fork;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod linker;
pub mod logging;
#[cfg(feature = "bindings")]
pub mod lookup;
#[cfg(test)]
pub mod mutation;
pub mod settings;
#[cfg(unix)]
mod signals;
pub mod threads;
