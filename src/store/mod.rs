//! Tuning results, and the selection of a kernel from them. Nothing here touches a device.

pub mod costs;
pub mod db;
pub mod kernels;
pub mod select;
pub mod shipped;
