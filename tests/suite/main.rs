//! Tests on real drivers: PoCL, Mesa Clover, lavapipe and Oclgrind, and in Chromium. A missing one fails them;
//! `scripts/test` installs them all.
//!
//! `GEMM_TUNE_DEVICE` moves the module `device` to another device. Faulty kernels only ever run on PoCL.
#![cfg(target_os = "linux")]

mod backends;
mod bad_database;
mod command_line;
mod corpus;
mod database;
mod device;
mod diagnose;
mod drivers;
mod endurance;
mod export;
mod faulty_kernels;
mod inspect;
mod layers;
mod lifetime;
mod logging;
mod matrix_cores;
mod models;
mod other_gpus;
mod releases;
mod report;
mod streams;
mod support;
mod sweep;
mod tensor_cores;
mod user_kernels;
mod wanted;
mod workloads;
