//! `gemm-tune sweep`, from the outside.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use gemm_tune::Origin;
use gemm_tune::internals::{DeviceLock, Run, describe};
use gemm_tune::ndarray::s;

use crate::support::*;

fn spawn(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn search_trials(sandbox: &Sandbox) -> i64 {
    let count = || sandbox.sql().query_row("SELECT count(*) FROM trial WHERE stage = 'search'", [], |row| row.get(0));
    if sandbox.db().exists() { count().unwrap_or(0) } else { 0 }
}

#[test]
fn a_sweep_measures_the_presets_and_the_engine_runs_its_winner() {
    let (sandbox, a) = (Sandbox::new(), integers((128, 128), 1));
    for preset in PRESETS {
        assert_eq!(untuned(pocl()).pin(preset).build().unwrap().gemm(&a, &a).unwrap(), host_gemm(&a, &a));
    }
    // Enough for all the starting points, of which the presets are the last.
    let row = sandbox.json(&sweep_of(26, "--shapes 128")).remove(0);
    assert!(PRESETS.iter().all(|preset| row["presets"][preset].as_f64().is_some_and(|gflops| gflops > 0.0)), "{row}");
    let [low, median, high, peak] =
        [&row["gflops_interval"][0], &row["gflops"], &row["gflops_interval"][1], &row["peak_gflops"]];
    assert!([low, median, high, peak].map(|value| value.as_f64().unwrap()).is_sorted(), "{row}");
    assert!((1e-9..1e-6).contains(&row["error"].as_f64().unwrap()) && row["gain"].is_number());
    assert_eq!(row["trials"], sandbox.value::<i64>("SELECT count(*) FROM trial"));
    assert_eq!(row["config"], sandbox.value::<String>("SELECT config FROM best WHERE problem = 'gemm 128x128x128'"));
    assert_eq!(sandbox.value::<String>("SELECT group_concat(unit) FROM peak WHERE rate > 0"), "memory,f32");
    assert_eq!(sandbox.value::<i64>("SELECT count(DISTINCT config) FROM trial WHERE is_default"), 1);
    assert_eq!(sandbox.value::<i64>("SELECT resources ->> 'launches' FROM trial WHERE stage = 'winner'"), 1);
    assert!(sandbox.output("db check").contains("is sound"));

    let engine = untuned(pocl()).database(sandbox.db()).build().unwrap();
    let choice = engine.explain(&a, &a).unwrap();
    assert!(choice.source() == Origin::Tuned && row["config"] == choice.config());
    assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
    assert_eq!(engine.statistics().builds, 0);
}

#[test]
fn no_worker_holds_both_a_compiler_and_the_buffer_that_measures_memory() {
    when_isolated(|_| {
        let sandbox = Sandbox::new();
        let mut sweep = sandbox.command(&sweep_of(1, "--shapes 16"));
        json(sweep.env("GEMM_TUNE_CACHE", sandbox.path("ours")).env("POCL_CACHE_DIR", sandbox.path("pocls")));
        assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM peak WHERE unit = 'memory'"), 1);
        let (held, buffer) = (most_held_by_a_child(), describe(pocl()).cold_working_set());
        assert!(held < buffer + 200_000_000, "{held} bytes, with a buffer of {buffer}");
    });
    passes(&mut this_test(&[], "parent")());
}

#[test]
fn winners_of_every_family_are_exact_next_door_and_an_unfit_one_gives_way() {
    for (winner, source) in [
        ("packed", "nearest"),
        ("packed:dots=1", "nearest"),
        ("float4-small", "nearest"),
        ("tiled:thread_m=12", "untuned"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.crown("gemm 128x128x128", winner);
        let engine = untuned(pocl()).database(sandbox.db()).build().unwrap();
        let (a, b) = (integers((127, 126), 1), integers((126, 129), 2));
        assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        assert_eq!(tuned_or_not(&engine.explain(&a, &b).unwrap().source().to_string()), source);

        let wide = integers((128, 129), 3);
        let (view, host) = (engine.upload(&wide).unwrap().strided(1, (128, 128), (129, 1)), wide.slice(s![.., 1..]));
        assert_eq!(engine.gemm(&view, &view).unwrap(), host_gemm(&host, &host));
        assert_eq!(engine.explain(&view, &view).unwrap().problem(), "gemm 128x128x128 align=1/1/4");
    }
}

#[test]
fn a_sweep_that_is_killed_leaves_no_worker_and_resumes() {
    let sandbox = Sandbox::new();
    for signal in [libc::SIGKILL, libc::SIGINT] {
        let (before, mut sweep) = (search_trials(&sandbox), spawn(&sandbox, "sweep --shapes 64 --budget 10m"));
        eventually("trials are stored", || search_trials(&sandbox) >= before + 2);
        // SAFETY: the id is that of our own child, which has not been waited for.
        assert_eq!(unsafe { libc::kill(sweep.id() as i32, signal) }, 0);
        assert!(!sweep.wait().unwrap().success());
        eventually("the workers end", || processes_with(sandbox.db().to_str().unwrap()).is_empty());
        assert_eq!(sandbox.value::<String>("PRAGMA integrity_check"), "ok");
    }
    // Here the clock ends a search. The final round needs no compiler, since its kernels are in the cache by now.
    let table = sandbox.output("sweep --shapes 64 --budget 8s");
    assert!(["winner", "peak", "95% interval", "over default", "error"].iter().all(|word| table.contains(word)));
    // On a slow machine, no preset gets its turn.
    assert!(table.contains("gcn4-ultra") || table.contains("time ran out before its turn"), "{table}");
    let distinct = "SELECT count(DISTINCT config) FROM trial WHERE stage = 'search' AND status != 'crash'";
    assert_eq!(sandbox.value::<i64>(distinct), search_trials(&sandbox));
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM best"), 1);
}

#[test]
fn a_sweep_whose_disk_fills_shows_its_winners_says_why_and_resumes() {
    // Workers inherit the limit, so it leaves room for a compiler's files, and a trigger takes the database past it.
    const LIMIT: libc::rlim_t = 16 << 20;
    let (sandbox, line) = (Sandbox::new(), sweep_of(1, "--shapes 32,16 --samples 3"));
    drop(Run::begin(&sandbox.db(), describe(pocl()), false).unwrap());
    let winners_if_full_after = |insert: &str| {
        let fill = format!(
            "CREATE TABLE ballast (bytes);
             CREATE TRIGGER fill AFTER INSERT ON {insert} BEGIN INSERT INTO ballast VALUES (zeroblob({LIMIT})); END"
        );
        sandbox.sql().execute_batch(&fill).unwrap();
        let mut command = sandbox.command(&format!("{line} --json"));
        // SAFETY: both are bare system calls, which a forked child may make.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: LIMIT, rlim_max: LIMIT });
                Ok(())
            })
        };
        let output = command.output().unwrap();
        let message = stderr(&output);
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(["disk is full", "are kept", "same command"].iter().all(|words| message.contains(words)), "{message}");
        assert_eq!(sandbox.value::<String>("PRAGMA integrity_check"), "ok");
        sandbox.sql().execute_batch("DROP TRIGGER fill; DROP TABLE ballast").unwrap();
        let shown: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(shown.len() as i64, sandbox.value::<i64>("SELECT count(*) FROM best"));
        shown.len()
    };
    assert_eq!(winners_if_full_after("trial WHEN new.problem_id = 2"), 1);
    assert_eq!(winners_if_full_after("peak"), 2);
    assert_eq!(sandbox.json(&line).len(), 2);
    let distinct = "SELECT count(DISTINCT problem_id || config) FROM trial WHERE stage = 'search'";
    assert_eq!((sandbox.value::<i64>(distinct), search_trials(&sandbox)), (5, 5));
}

#[test]
fn a_worker_killed_from_outside_blames_no_kernel() {
    let sandbox = Sandbox::new();
    let mut sweep = spawn(&sandbox, "sweep --shapes 64 --budget 10m");
    eventually("a trial is stored", || search_trials(&sandbox) >= 1);
    let workers = processes_with(sandbox.db().to_str().unwrap());
    for id in workers.iter().map(|id| id.parse::<i32>().unwrap()).filter(|&id| id != sweep.id() as i32) {
        // SAFETY: only this test's sweep and its descendants have this database in their environment.
        unsafe { libc::kill(id, libc::SIGKILL) };
    }
    eventually("the sweep goes on", || search_trials(&sandbox) >= 5);
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE status != 'ok'"), 0);
}

#[test]
fn eight_sweeps_create_and_share_one_database() {
    let sandbox = Sandbox::new();
    let sweeps: Vec<Child> =
        (1..=8).map(|i| spawn(&sandbox, &sweep_of(2, &format!("--shapes {} --json", 8 * i)))).collect();
    let reported = sweeps.into_iter().map(|sweep| {
        let output = sweep.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()[0]["trials"].as_i64().unwrap()
    });
    assert_eq!(reported.sum::<i64>(), sandbox.value::<i64>("SELECT count(*) FROM trial"));
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM best"), 8);
}

#[test]
fn a_cold_sweep_keeps_its_trials_apart_from_warm_ones() {
    let sandbox = Sandbox::new();
    for options in ["--strategy random", "--strategy exhaustive --cold"] {
        assert_eq!(sandbox.json(&sweep_of(16, &format!("--shapes 1x64x96:nt:b3 --dtype bf16 {options}"))).len(), 1);
    }
    // Both got past the starting points, which they share, to their own strategy's proposals.
    assert!(sandbox.value::<i64>("SELECT count(DISTINCT config) FROM trial") > 16);
    // The first sweep's winner is checked and timed again.
    let again = "SELECT group_concat(cold) FROM trial JOIN run ON run.id = run_id WHERE stage = 'search'
                 AND config = (SELECT config FROM trial WHERE stage = 'winner' ORDER BY id)";
    assert_eq!(sandbox.value::<String>(again), "0,1");
}

#[test]
fn the_device_lock_admits_one_at_a_time() {
    let (first, (sender, events)) = (DeviceLock::new(pocl()), mpsc::channel());
    let turn = first.acquire(AMPLE, || {}).unwrap();
    let refusal = DeviceLock::new(pocl()).acquire(Duration::from_millis(50), || {}).map(drop).unwrap_err();
    assert!(refusal.to_string().contains("another process has kept the device"));
    let second = std::thread::spawn(move || {
        let lock = DeviceLock::new(pocl());
        let _guard = lock.acquire(AMPLE, || sender.send("waiting").unwrap()).unwrap();
        sender.send("running").unwrap();
    });
    assert_eq!(events.recv(), Ok("waiting"));
    assert!(events.recv_timeout(Duration::from_millis(200)).is_err());
    drop(turn);
    assert_eq!(events.recv(), Ok("running"));
    second.join().unwrap();
}

#[test]
fn a_problem_far_too_slow_for_its_budget_ends_with_advice() {
    // One call would take Clover's CPU device hours, so this ends only if the budget ends it.
    let sandbox = Sandbox::new();
    let clover = json(sandbox.command("devices").env("LP_CL", "1")).into_iter().find(|row| row["platform"] == "Clover");
    let line = format!("sweep --shapes 4096 --budget 10s --device {}", clover.unwrap()["index"]);
    refuses(sandbox.command(&line).env("LP_CL", "1"), "Raise --budget");
    assert_eq!(processes_with(sandbox.db().to_str().unwrap()), [""; 0]);
}

#[test]
fn if_every_kernel_fails_no_winner_is_stored() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("sweep --shapes 32 --budget 10m");
    command.env("POCL_EXTRA_BUILD_FLAGS", "-DInput=+").env("GEMM_TUNE_CACHE", sandbox.path("cache"));
    refuses(&mut command, "kernels that were tried failed");
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM best"), 0);
    assert!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE status = 'build'") > 7);
}

#[test]
fn shards_share_no_problem_and_their_files_merge_into_all() {
    let sandbox = Sandbox::new();
    let sweep = |shard: &str, file: &str| {
        sandbox.json(&sweep_of(1, &format!("--shapes 16,24,32 --shard {shard} --db {file}"))).len()
    };
    assert_eq!([sweep("0/2", "a.db"), sweep("1/2", "b.db"), sweep("7/8", "empty.db")], [2, 1, 0]);
    // This shard has only what the device cannot hold.
    std::fs::write(sandbox.path("huge.csv"), "m,n,k\n999999,999999,999999\n8,8,8\n").unwrap();
    assert_eq!(sandbox.json("sweep --workload huge.csv --shard 0/2 --db empty.db").len(), 0);
    sandbox.output("db import a.db b.db empty.db");
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM best"), 3);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE stage = 'winner'"), 3);
}

#[test]
fn all_devices_are_tuned_and_no_cpu_while_another_is_at_work() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("vendors")).unwrap();
    std::fs::copy("/etc/OpenCL/vendors/pocl.icd", sandbox.path("vendors/pocl.icd")).unwrap();
    let mut command = sandbox.command(&sweep_of(2, "--device all --shapes 16,32"));
    command.env("OCL_ICD_VENDORS", sandbox.path("vendors")).env("POCL_DEVICES", "pthread pthread basic");
    let rows = json(command.env_remove("OCL_ICD_FILENAMES"));
    // The twins share out the problems, and the third device has both.
    let mut shares = [0, 1, 2].map(|index| rows.iter().filter(|row| row["device_index"] == index).count());
    shares.sort_unstable();
    assert_eq!((shares, sandbox.value("SELECT count(*) FROM best")), ([1, 1, 2], 4));
    let overlaps =
        "WITH span AS (SELECT run_id, min(measured_at) AS first, max(measured_at) AS last FROM trial GROUP BY 1)
                    SELECT count(*) FROM span AS a, span AS b WHERE a.run_id < b.run_id AND a.last > b.first";
    assert_eq!(sandbox.value::<i64>(overlaps), 0);
}

#[test]
fn every_operation_is_swept_chosen_benchmarked_and_reported_alike() {
    let sandbox = Sandbox::new();
    let layers = ["gemm 24x32x16 bias=n expr=max(x,0)", "conv2d 2x8x8x8:8x3x3 pad=1 winograd=kept bias residual"];
    let problems = [&layers[..], &["reduce 64x32 sum axes=1"]].concat();
    let run = |line: &str, problems: &[&str]| json(sandbox.command(line).arg("--shapes").arg(problems.join(",")));
    let winners = run(&sweep_of(4, "--samples 3"), &problems);
    let chosen = run("select --device 0", &problems);
    for choice in &chosen {
        let winner = winners.iter().find(|winner| winner["problem"] == choice["problem"]).unwrap();
        assert_eq!((choice["source"].as_str(), &choice["config"]), (Some("tuned"), &winner["config"]));
    }
    assert_eq!((chosen.len(), run("bench --rounds 1", &layers).len()), (3, 2));
    sandbox.output("report --out report");
    let page = std::fs::read_to_string(sandbox.path("report/index.html")).unwrap();
    assert!(["conv2d f32", "reduce f32", "bias=n"].iter().all(|words| page.contains(words)));
}

#[test]
fn a_table_of_presets_has_those_of_one_operation_and_the_true_cause_of_each_gap() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&sweep_of(6, "--shapes"));
    let tables = stdout(&command.arg("32,map 4096 relu(x),reduce 64x64 sum axes=1").output().unwrap());
    assert!(tables.contains("--max-configs ended the search") && !tables.contains("time ran out"), "{tables}");
    for table in tables.split("\n\n").filter(|table| table.starts_with("GFLOPS")) {
        let operations = ["gemm ", "map ", "reduce "].into_iter().filter(|name| table.contains(name));
        assert_eq!(operations.count(), 1, "{table}");
    }
}
