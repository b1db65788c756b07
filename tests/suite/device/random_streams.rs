//! Seeded property tests: any valid config of a map or a reduction passes the checks of a sweep.

use gemm_tune::Device;
use gemm_tune::internals::{Context, Data, Op, Queue, TestOperands, describe, load};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::support::*;

const PROBLEMS: [&str; 8] = [
    "map 70001 max(a,b)/log(b)",
    "map 37x11x24 a?sigmoid(b):c in=ijk:rows/j/ki out=ijk:loose dtype=f16",
    "map 51x33 a in=ji dtype=c32",
    "reduce 30011x16 mean dtype=bf16",
    "reduce 5003x48 product axes=0",
    "reduce 9x13x70x32 max axes=1x3 dtype=f64",
    "reduce 3x400x80 any axes=1 dtype=bool",
    "reduce 7x5x3x2x3x2x5x3 sum axes=0x2x4x6 dtype=u32",
];

/// Runs the next problem with a random config, for each seed, and checks it as a sweep would.
pub fn check_random_configs(device: &'static Device, seeds: std::ops::Range<u64>) {
    let context = Context::new(device, Some(shared_cache())).unwrap();
    let queue = Queue::new(&context).unwrap();
    for seed in seeds {
        let op: Op = PROBLEMS[seed as usize % PROBLEMS.len()].parse().unwrap();
        let (base, mut rng) = (op.defaults(describe(device)).remove(0), SmallRng::seed_from_u64(seed));
        let config = draw_config(&base, &mut rng, |config| op.fits(config, describe(device)));
        println!("seed {seed}: {op} with {config}");
        let executable = load(&context, &op, &config, &op.plan(&config, describe(device)).unwrap()).unwrap();
        for data in [Data::Integers, Data::Random] {
            let fixture = TestOperands::new(&context, &queue, &op, data).unwrap();
            fixture.check(&queue, |call| executable.submit(&context, &queue, call)).unwrap();
        }
    }
}

#[test]
fn random_configs_are_right() {
    let setting = |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = setting("SUITE_SEED", 0);
    check_random_configs(device(), first..first + setting("SUITE_CONFIGS", PROBLEMS.len() as u64));
}
