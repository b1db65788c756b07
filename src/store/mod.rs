//! What sweeps have measured, and the choice of a kernel from it. Nothing here touches a device.

pub mod costs;
pub mod db;
pub mod select;
pub mod shipped;
