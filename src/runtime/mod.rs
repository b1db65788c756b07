//! Runs plans on OpenCL devices, and GEMMs on the host.

mod cache;
pub mod host;
mod opencl;
pub mod ptx;
mod transfer;
pub mod verify;

pub use cache::BinaryCache;
pub use opencl::*;
pub use transfer::{Staging, copy};
