//! Invented results, for commands that only read a database.

use std::path::Path;

use gemm_tune::internals::{
    Description, Failure, Fault, LibraryTimes, Measurement, Op, Resources, Run, Stage, Trial, Unit, samples,
};

/// Device names that would be code somewhere, if they were not kept as text.
pub const HOSTILE_NAMES: [&str; 3] = ["<script>alert(1)</script><img src=x>", "a\"b,<i>'&amp; ../x", "=1+1"];

pub fn named(name: &str) -> Description {
    Description { name: name.into(), ..samples::polaris() }
}

/// Nine times that have this median speed, and lie within this share of it.
pub fn times(op: &Op, gflops: f64, spread: f64) -> Vec<f64> {
    (-4..=4).map(|step| op.flops() / gflops / 1e9 * (1.0 + spread * f64::from(step) / 4.0)).collect()
}

pub fn passed(op: &Op, config: &str, stage: Stage, gflops: f64) -> Trial {
    let resources = Resources { launches: 1, groups: 16, group_size: 64, local_bytes: 8192, ..Resources::default() };
    let outcome = Ok(Measurement { samples: times(op, gflops, 0.01), error: 2.5e-7, resources });
    let (config, is_default) = (op.parse_config(config).unwrap(), config == "float4-small");
    Trial { config, is_default, fingerprint: "f".into(), stage, allowance: 1.0, outcome }
}

/// A sweep of squares, in which a winner has as many GFLOPS as its side times `scale`, and the default half of that.
/// Each problem gets 11 trials, of which one is wrong.
pub fn invent_sweep(path: &Path, device: &Description, sides: &[u32], scale: f64) {
    let run = Run::begin(path, device, false).unwrap();
    for &side in sides {
        let (op, top) = (format!("gemm {side}").parse().unwrap(), f64::from(side) * scale);
        let mut trials = vec![passed(&op, "float4-small", Stage::Search, top / 2.0)];
        for (unroll, share) in [(1, 0.6), (2, 0.7), (4, 1.0)] {
            let configs = [0, 1].map(|pad| format!("gcn4-vec4:tile_k=32,pad={pad},unroll={unroll}"));
            trials.extend(configs.map(|config| passed(&op, &config, Stage::Search, top * share)));
        }
        let wrong = Err(Failure::new(Fault::Wrong, "-1 is \"wrong\",\non two lines"));
        trials.extend([
            passed(&op, "gcn4-ultra", Stage::Search, top * 0.8),
            Trial { outcome: wrong, fingerprint: "bad".into(), ..passed(&op, "float4-vec", Stage::Search, 1.0) },
            passed(&op, "float4-small", Stage::Final, top / 2.0),
            passed(&op, "gcn4-vec4:tile_k=32,unroll=4", Stage::Winner, top),
        ]);
        run.record(&op, &trials).unwrap();
    }
    run.record_peak(Unit::Memory, 200.0).unwrap();
    run.record_peak(Unit::F32, 4096.0).unwrap();
}

/// A benchmark in which CLBlast has two thirds of gemm-tune's speed.
pub fn invent_bench(path: &Path, device: &Description, results: &[(u32, f64, f64)]) {
    let run = Run::begin_bench(path, device, false).unwrap();
    for &(side, gflops, spread) in results {
        let op: Op = format!("gemm {side}").parse().unwrap();
        let kernel = Some((op.parse_config("gcn4-vec4:tile_k=32,unroll=4").unwrap().to_string(), "tuned".to_owned()));
        let own = LibraryTimes { library: "gemm-tune", kernel, samples: times(&op, gflops, spread) };
        let peer = LibraryTimes { library: "clblast", kernel: None, samples: times(&op, gflops / 1.5, spread) };
        run.record_benchmark(&op, &[own, peer]).unwrap();
    }
}
