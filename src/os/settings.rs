//! Every environment variable that the crate reads, with its default. An empty variable counts as unset.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use etcetera::BaseStrategy;
use log::LevelFilter;

use crate::error::{Error, Result};

/// The index of the device that every call must use, if one is named. The best device has index 0.
pub fn device() -> Result<Option<usize>> {
    parsed("GEMM_TUNE_DEVICE", "it must be a device's index, such as 0")
}

/// The name of the precision that calls permit, if one is given.
pub fn precision() -> Option<String> {
    text("GEMM_TUNE_PRECISION")
}

/// The tuning database's file.
pub fn database() -> Result<PathBuf> {
    variable("GEMM_TUNE_DB")
        .map(PathBuf::from)
        .or_else(|| Some(user_folders("XDG_DATA_HOME")?.data_dir().join("gemm-tune").join("tuning.db")))
        .ok_or_else(|| Error::Environment("there is no place for the database: set HOME or GEMM_TUNE_DB".to_owned()))
}

/// The folder of users' kernels.
pub fn kernels() -> Result<PathBuf> {
    variable("GEMM_TUNE_KERNELS")
        .map(PathBuf::from)
        .or_else(|| Some(user_folders("XDG_DATA_HOME")?.data_dir().join("gemm-tune").join("kernels")))
        .ok_or_else(|| Error::Environment("there is no folder for kernels: set HOME or GEMM_TUNE_KERNELS".to_owned()))
}

/// The folder of compiled kernels, if there is a place for one.
pub fn cache() -> Option<PathBuf> {
    variable("GEMM_TUNE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(user_folders("XDG_CACHE_HOME")?.cache_dir().join("gemm-tune")))
}

/// The messages that reach standard error in a program with no logger.
pub fn log_level() -> Result<LevelFilter> {
    Ok(parsed("GEMM_TUNE_LOG", "it must be error, warn, info or debug")?.unwrap_or(LevelFilter::Warn))
}

/// The most threads that a GEMM on the host may use, if there is a limit. OpenMP's may be a list, for nested regions.
pub fn thread_limit() -> Option<usize> {
    let limit =
        |name: &str| variable(name)?.to_str()?.split(',').next()?.trim().parse().ok().filter(|limit| *limit > 0);
    ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"].into_iter().filter_map(limit).min()
}

/// The clang that `gemm-tune inspect` runs, if one is named.
pub fn clang() -> Option<String> {
    text("GEMM_TUNE_CLANG")
}

/// The system's folder, which Android names in every process and other systems in none.
pub fn android_root() -> Option<String> {
    text("ANDROID_ROOT")
}

/// A service started with no HOME should not write to whatever folder the password file names.
fn user_folders(xdg_variable: &str) -> Option<impl BaseStrategy> {
    let known = !cfg!(unix) || variable("HOME").or_else(|| variable(xdg_variable)).is_some();
    etcetera::choose_base_strategy().ok().filter(|_| known)
}

fn parsed<T: FromStr>(name: &'static str, rule: &str) -> Result<Option<T>> {
    text(name).map(|text| text.trim().parse().map_err(|_| Error::invalid(name, &text, rule))).transpose()
}

fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
