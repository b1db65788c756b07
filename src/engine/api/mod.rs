//! The engine's public calls, and their options.

pub mod axes;
pub mod builder;
pub mod choice;
pub mod conv;
pub mod epilogue;
pub mod gemm;
pub mod gradient;
mod host_arrays;
pub mod map;
pub mod options;
mod reduce;
