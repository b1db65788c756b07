//! The `gemm-tune` command, and all that only the command needs.

pub(crate) mod bench;
mod commands;
mod corpus;
pub(crate) mod cuda;
mod exchange;
mod format;
pub(crate) mod inspect;
mod kernel;
mod library;
mod report;
mod significance;
pub(crate) mod workload;

pub use commands::{Outcome, run};
