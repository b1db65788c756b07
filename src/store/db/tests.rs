use std::fs;

use tempfile::TempDir;

use super::*;
use crate::ops::Op;
use crate::types::Resources;
use crate::types::device::samples::{hopper, polaris};

fn op() -> Op {
    "gemm 1000x1000x500".parse().unwrap()
}

fn trial(preset: &str, stage: Stage, outcome: Outcome) -> Trial {
    let config = op().parse_config(preset).unwrap();
    Trial { config, is_default: stage == Stage::Winner, fingerprint: "f".into(), stage, allowance: 1.0, outcome }
}

fn won(preset: &str, seconds: f64) -> Trial {
    let resources = Resources { launches: 2, local_bytes: 4096, ..Resources::default() };
    trial(preset, Stage::Winner, Ok(Measurement { samples: vec![seconds; 3], error: 1e-7, resources }))
}

fn winners(path: &Path, device: &Description) -> Result<Vec<Winner>> {
    Ok(stored_results(path, device)?.winners)
}

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/tuning.db");
    (folder, path)
}

#[test]
fn trials_come_back_as_they_were_stored() {
    let (_folder, path) = scratch();
    let mut trials = vec![won("gcn4-vec4", 0.1)];
    for fault in [Fault::Build, Fault::Launch, Fault::Wrong, Fault::Crash, Fault::Timeout, Fault::Slow] {
        trials.push(trial("float4-vec", Stage::Search, Err(Failure::new(fault, "it's \"bad\""))));
    }
    Run::begin(&path, &polaris(), false).unwrap().record(&op(), &trials).unwrap();
    assert_eq!(Run::begin(&path, &polaris(), false).unwrap().trials(&op()).unwrap(), trials);
    assert_eq!(Run::begin(&path, &hopper(), false).unwrap().trials(&op()).unwrap(), []);
    let wrong_on = |device: Description| stored_results(&path, &device).unwrap().wrong;
    assert_eq!(wrong_on(polaris()), ["f"]);
    assert!(wrong_on(hopper()).is_empty() && wrong_on(Description { driver: "23.0".into(), ..polaris() }).is_empty());
}

#[test]
fn best_holds_the_latest_winner_of_each_device_and_not_the_fastest_row() {
    let (_folder, path) = scratch();
    let (amd, nvidia) = (Run::begin(&path, &polaris(), false).unwrap(), Run::begin(&path, &hopper(), false).unwrap());
    amd.record(&op(), &[won("gcn4-vec4", 0.125), won("gcn4-ultra", 0.25)]).unwrap();
    amd.record(&op(), &[Trial { stage: Stage::Search, ..won("float4-vec", 0.001) }]).unwrap();
    nvidia.record(&op(), &[won("float4-small", 0.5)]).unwrap();

    let speeds = |winners: Result<Vec<Winner>>| winners.unwrap().iter().map(|winner| winner.gflops).collect::<Vec<_>>();
    assert_eq!(speeds(winners(&path, &polaris())), [4.0]);
    assert_eq!(speeds(winners(&path, &hopper())), [2.0]);
    assert_eq!(speeds(amd.winners_elsewhere().map(|found| found.winners)), [2.0]);
}

#[test]
fn a_new_driver_keeps_the_winners_and_measures_again() {
    let (_folder, path) = scratch();
    Run::begin(&path, &polaris(), false).unwrap().record(&op(), &[won("gcn4-vec4", 0.1)]).unwrap();
    let updated = Run::begin(&path, &Description { driver: "23.0".into(), ..polaris() }, false).unwrap();
    assert_eq!(*updated.stored_results().unwrap().winners[0].driver, *polaris().driver);
    assert_eq!(updated.trials(&op()).unwrap(), []);
}

#[test]
fn device_names_stay_text() {
    let (_folder, path) = scratch();
    let names = ["gfx90a:sramecc+:xnack-", "a\"b,<i>'", "=1+1", "007", "'); DROP TABLE trial; --"];
    for name in names {
        let device = Description { name: name.into(), ..polaris() };
        Run::begin(&path, &device, false).unwrap().record(&op(), &[won("gcn4-vec4", 0.1)]).unwrap();
        assert_eq!(winners(&path, &device).unwrap().len(), 1);
    }
    let database = Database::open(&path, OpenFlags::SQLITE_OPEN_READ_ONLY, READER_TIMEOUT).unwrap();
    let stored: Vec<String> =
        database.query("SELECT device FROM best ORDER BY device_id", [], |row| row.get(0)).unwrap();
    assert_eq!(stored, names);
}

#[test]
fn rows_of_an_unknown_family_are_kept_and_skipped() {
    let (_folder, path) = scratch();
    Run::begin(&path, &polaris(), false).unwrap().record(&op(), &[won("gcn4-vec4", 0.1)]).unwrap();
    Connection::open(&path).unwrap().execute("UPDATE trial SET config = 'future:knob=1'", []).unwrap();
    let run = Run::begin(&path, &polaris(), false).unwrap();
    assert_eq!(run.trials(&op()).unwrap(), []);
    assert_eq!(run.stored_results().unwrap().winners[0].config, "future:knob=1");
}

#[test]
fn what_a_program_reads_as_it_starts_is_all_in_indexes() {
    let database = Database::in_memory().unwrap();
    database.prepare_schema().unwrap();
    let sql = "EXPLAIN QUERY PLAN
               SELECT problem, config, gflops, driver, fingerprint FROM best WHERE device_id = 1 ORDER BY problem_id";
    let steps: Vec<String> = database.query(sql, [], |row| row.get("detail")).unwrap();
    let on_trials: Vec<_> = steps.iter().filter(|step| step.contains("trial") || step.contains("winner")).collect();
    assert!(on_trials.len() == 2 && on_trials.iter().all(|step| step.contains("COVERING INDEX")), "{steps:?}");
    assert!(!steps.concat().contains("B-TREE"), "{steps:?}");
}

#[test]
fn reading_creates_nothing() {
    let (folder, path) = scratch();
    assert_eq!(winners(&path, &polaris()).unwrap(), []);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_file_cut_anywhere_is_refused_and_left_alone() {
    let (_folder, path) = scratch();
    Run::begin(&path, &polaris(), false).unwrap().record(&op(), &[won("gcn4-vec4", 0.1)]).unwrap();
    let whole = fs::read(&path).unwrap();
    for len in [1, 2, 16, 99, 100, 4095, 4096, whole.len() / 2, whole.len() - 4096, whole.len() - 1] {
        fs::write(&path, &whole[..len]).unwrap();
        assert!(Run::begin(&path, &polaris(), false).is_err(), "{len} bytes");
        assert!(winners(&path, &polaris()).is_err(), "{len} bytes");
        assert_eq!(fs::read(&path).unwrap(), &whole[..len]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_opens_writes_reads_and_closes_only_under_the_process_lock() {
    fn after_lock<T: Send>(step: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let (lock, thread) = (ProcessLock::acquire(), scope.spawn(step));
            std::thread::sleep(Duration::from_millis(100));
            assert!(!thread.is_finished());
            drop(lock);
            thread.join().unwrap()
        })
    }
    let (_folder, path) = scratch();
    let run = after_lock(|| Run::begin(&path, &polaris(), false).unwrap());
    let run = after_lock(move || run.record(&op(), &[won("gcn4-vec4", 0.1)]).map(|()| run).unwrap());
    let run = after_lock(move || run.stored_results().map(|_| run).unwrap());
    after_lock(move || drop(run));
}
