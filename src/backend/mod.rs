//! Runs plans on devices, and products on the host.

mod cache;
pub mod host;
mod opencl;

pub use cache::BinaryCache;
pub use opencl::*;
