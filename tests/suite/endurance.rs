//! Long runs, which `scripts/test -- --ignored endurance` makes. Other modules have a short form of each.

use std::process::Stdio;
use std::time::{Duration, Instant};

use gemm_tune::ndarray::s;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn trials(sandbox: &Sandbox) -> Vec<String> {
    let sql = sandbox.sql();
    let query = "SELECT json_array(id, problem_id, stage, status, config, gflops, samples) FROM trial ORDER BY id";
    sql.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
#[ignore = "it takes minutes"]
fn a_sweep_that_is_killed_at_fifty_random_moments_loses_no_committed_trial() {
    let (sandbox, mut rng, mut torn) = (Sandbox::new(), SmallRng::seed_from_u64(0), 0);
    sandbox.json(&sweep_of(1, "--shapes 64"));
    let journal = sandbox.path("tuning.db-journal");
    for kill in 0..50 {
        let line = format!("sweep --shapes 64,{} --budget 10m", 72 + 8 * kill);
        let mut sweep = sandbox.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(rng.random_range(0..3000)));
        let committed = trials(&sandbox);
        // A commit is too short to be hit by chance, so every second kill waits for the next one to begin.
        let start = Instant::now();
        while kill % 2 == 1 && !journal.exists() && start.elapsed() < AMPLE {}
        sweep.kill().unwrap();
        sweep.wait().unwrap();
        torn += u32::from(journal.exists());

        // The first to open the file is a reader.
        assert_eq!(sandbox.json("select --shapes 64")[0]["source"], "tuned", "after kill {kill}");
        assert!(trials(&sandbox).starts_with(&committed), "kill {kill} lost a trial");
        assert!(sandbox.output("db check").contains("is sound"));
        eventually("the workers end", || processes_with(sandbox.db().to_str().unwrap()).is_empty());
    }
    println!("{} trials, and {torn} kills within a commit", trials(&sandbox).len());
    assert!(torn > 0 && trials(&sandbox).len() > 50);
    assert_eq!(sandbox.value::<i64>("SELECT count(*) FROM trial WHERE status = 'crash'"), 0);
}

#[test]
#[ignore = "it takes minutes"]
fn a_hundred_thousand_calls_over_five_thousand_shapes_stay_bounded() {
    when_isolated(|_| {
        let (sandbox, mut rng) = (Sandbox::new(), SmallRng::seed_from_u64(0));
        let builder = untuned(device()).database(sandbox.db()).note_wanted(true).cache(sandbox.path("cache"));
        let (engine, all) = (builder.build().unwrap(), integers((400, 400), 1));
        let mut shapes = std::collections::BTreeSet::new();
        while shapes.len() < 5000 {
            shapes.insert([(); 3].map(|()| f64::powf(400.0, rng.random()) as usize));
        }
        let (mut shapes, mut usage) = (Vec::from_iter(shapes), Vec::new());
        for _ in 0..20 {
            shapes.shuffle(&mut rng);
            for &[m, n, k] in &shapes {
                let (a, b) = (all.slice(s![..m, ..k]), all.slice(s![..k, ..n]));
                assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
            }
            let files = std::fs::read_dir(sandbox.path("cache")).unwrap();
            let cache_bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
            usage.push((resident_kib(), cache_bytes, engine.statistics()));
            eprintln!("{:?}", usage.last());
        }
        // The first pass builds the kernels, and by the third the allocator has settled.
        let ((memory, cache_bytes, early), (last_memory, last_cache_bytes, last)) = (usage[2], usage[19]);
        assert!(last_memory < memory + 16 * 1024);
        assert_eq!((last_cache_bytes, last.builds), (cache_bytes, early.builds));
        assert!(last.peak_memory_bytes < 64 << 20);
    });
    print!("{}", passes(&mut this_test(&[], "calls")()));
}
