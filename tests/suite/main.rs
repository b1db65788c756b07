//! Tests on real drivers: PoCL, Mesa Clover and Oclgrind. A missing one fails them; `scripts/test` installs all three.
//!
//! `GEMM_TUNE_DEVICE` moves the modules `batches`, `engine`, `random`, `types` and `views` to another device. Faulty
//! kernels only ever run on PoCL.
#![cfg(target_os = "linux")]

mod backends;
mod bad_database;
mod batches;
mod command_line;
mod drivers;
mod engine;
mod faulty_kernels;
mod lifetime;
mod random;
mod support;
mod sweep;
mod types;
mod views;
