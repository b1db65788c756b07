//! Runs plans on devices.

mod cache;
mod opencl;

pub use cache::BinaryCache;
pub use opencl::*;
