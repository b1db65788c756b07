//! Random configs. `SUITE_CONFIGS` sets how many of each family are drawn, and `SUITE_SEED` the seed of the first.

use gemm_tune::internals::Config;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

pub fn seeds() -> std::ops::Range<u64> {
    let [first, count] = [("SUITE_SEED", 0), ("SUITE_CONFIGS", 16)]
        .map(|(name, default)| std::env::var(name).map_or(default, |number| number.parse().unwrap()));
    first..first + count
}

/// A config of the same family as `base`.
pub fn draw_config(base: &Config, rng: &mut SmallRng, fits: impl Fn(&Config) -> bool) -> Config {
    let draw = || {
        let knobs = base.family().knobs.iter().enumerate();
        knobs.fold(base.clone(), |config, (index, knob)| config.with(index, *knob.values.choose(rng).unwrap()))
    };
    std::iter::repeat_with(draw).take(100_000).find(fits).expect("no config of the family fits")
}

/// Whether a CPU's driver builds it in seconds. PoCL's time grows with a work-item's unrolled FMAs, and much faster
/// with its guarded loads, to many minutes.
pub fn is_quick_to_build(config: &Config) -> bool {
    let knob = |name: &str| config.family().knobs.iter().position(|knob| knob.name == name).map(|i| config.values()[i]);
    let unrolled = match config.family().name {
        "qgemv" => Some(["tile_m", "thread_n", "blocks"]),
        "qdots" => Some(["micro_m", "micro_n", "unroll"]),
        _ => None,
    };
    if let Some(knobs) = unrolled {
        return knobs.into_iter().filter_map(knob).product::<u32>() <= 8;
    }
    let knobs = ["tile_m", "tile_n", "tile_k", "thread_m", "thread_n", "stages"].map(knob);
    let [Some(tile_m), Some(tile_n), Some(tile_k), Some(rows), Some(columns), Some(stages)] = knobs else {
        return true;
    };
    let shared_loads = ((tile_m + tile_n) * tile_k * rows * columns).div_ceil(tile_m * tile_n);
    rows * columns * tile_k <= 128 && if stages == 0 { (rows + columns) * tile_k } else { shared_loads } <= 32
}
