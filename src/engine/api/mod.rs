//! The engine's public calls, and their options.

pub mod builder;
pub mod conv;
pub mod conv_options;
mod epilogue;
mod gemm;
pub mod gemm_call;
pub mod gradient;
mod grouped;
pub mod kept_split;
pub mod map;
pub mod options;
mod queue;
pub mod reduce;
pub mod rows;
mod scaled;
