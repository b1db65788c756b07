//! With a database that cannot be used, calls are right and warn once, and a sweep says why and changes nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gemm_tune::OptimizedKernelEngine;

use crate::support::*;

/// Two engines and four calls, so that a repeated warning would show. The role is the source that they must report.
fn multiply_when_isolated() {
    when_isolated(|source| {
        for engine in [(); 2].map(|()| OptimizedKernelEngine::new().unwrap()) {
            for a in [integers((32, 32), 1), integers((16, 16), 2)] {
                assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
            }
            let a = integers((32, 32), 1);
            assert_eq!(tuned_or_not(&engine.explain(&a, &a).unwrap().source().to_string()), source);
        }
    });
}

fn warns_once(command: &mut Command, cause: &str) {
    let warnings = passes(command);
    assert!(warnings.lines().count() == 1 && warnings.contains(cause), "{warnings}");
}

fn tuned() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.crown("gemm 32x32x32", "float4-vec");
    sandbox
}

fn check_unusable(sandbox: &Sandbox, cause: &str) {
    warns_once(&mut sandbox.confine(this_test(&[], "untuned")()), cause);
    let message = refuses(&mut sandbox.command("sweep --shapes 32"), cause);
    assert!(!message.contains("Tuning"), "{message}");
}

#[test]
fn a_file_that_is_not_ours_is_never_overwritten() {
    multiply_when_isolated();
    let check = |cause: &str, spoil: &dyn Fn(&Sandbox)| {
        let sandbox = tuned();
        spoil(&sandbox);
        let before = fs::read(sandbox.db()).unwrap();
        check_unusable(&sandbox, cause);
        assert_eq!(fs::read(sandbox.db()).unwrap(), before);
    };
    check("not a SQLite database", &|sandbox| fs::write(sandbox.db(), "my notes\n".repeat(99)).unwrap());
    check("cut short", &|sandbox| fs::write(sandbox.db(), &fs::read(sandbox.db()).unwrap()[..8192]).unwrap());
    check("newer", &|sandbox| sandbox.sql().execute_batch("PRAGMA user_version = 99").unwrap());
    check("not one of gemm-tune's", &|sandbox| {
        fs::remove_file(sandbox.db()).unwrap();
        sandbox.sql().execute_batch("CREATE TABLE recipes (name)").unwrap();
    });
}

#[test]
fn a_locked_file() {
    multiply_when_isolated();
    let sandbox = tuned();
    let holder = sandbox.sql();
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    check_unusable(&sandbox, "locked");
}

#[test]
fn a_folder_in_place_of_the_file() {
    multiply_when_isolated();
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.db()).unwrap();
    check_unusable(&sandbox, "cannot be opened");
}

#[test]
fn a_read_only_file_still_guides_calls() {
    multiply_when_isolated();
    let sandbox = tuned();
    fs::set_permissions(sandbox.db(), fs::Permissions::from_mode(0o444)).unwrap();
    let before = fs::read(sandbox.db()).unwrap();
    warns_once(&mut sandbox.confine(this_test(&[], "tuned")()), "read-only");
    refuses(&mut sandbox.command("sweep --shapes 32"), "read-only");
    assert_eq!(fs::read(sandbox.db()).unwrap(), before);
}

#[test]
fn a_nonsense_config_is_skipped_and_a_sweep_replaces_it() {
    multiply_when_isolated();
    let sandbox = tuned();
    sandbox.sql().execute("UPDATE trial SET config = 'tiled:tile_m=64;}#include'", []).unwrap();
    warns_once(&mut sandbox.confine(this_test(&[], "untuned")()), "invalid config");

    let output = sandbox.command(&sweep_of(2, "--shapes 32")).output().unwrap();
    assert!(output.status.success() && stderr(&output).contains("invalid config"), "{}", stderr(&output));
    assert_eq!(passes(&mut sandbox.confine(this_test(&[], "tuned")())), "");
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE config LIKE '%include'"), 1);
}

#[test]
fn no_home() {
    multiply_when_isolated();
    let sandbox = Sandbox::new();
    let homeless = |mut command: Command| {
        for name in ["HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "GEMM_TUNE_DB", "GEMM_TUNE_CACHE"] {
            command.env_remove(name);
        }
        command
    };
    warns_once(&mut homeless(sandbox.confine(this_test(&[], "untuned")())), "set HOME or GEMM_TUNE_DB");
    refuses(&mut homeless(sandbox.command("sweep --shapes 32")), "set HOME or GEMM_TUNE_DB");
}

#[test]
fn a_cache_that_cannot_be_written() {
    multiply_when_isolated();
    let sandbox = tuned();
    let mut command = sandbox.confine(this_test(&[], "tuned")());
    warns_once(command.env("GEMM_TUNE_CACHE", sandbox.db().join("cache")), "cannot keep compiled kernels");
    let mut sweep = sandbox.command(&sweep_of(3, "--shapes 32"));
    let printed = stderr(&sweep.env("GEMM_TUNE_CACHE", sandbox.db().join("cache")).output().unwrap());
    assert_eq!(printed.matches("cannot keep compiled kernels").count(), 1, "{printed}");
}
