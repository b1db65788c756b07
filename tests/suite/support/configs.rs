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

/// A CPU driver takes many seconds to build a kernel with many.
pub fn unrolled_sums(config: &Config) -> u32 {
    let knob = |name: &str| config.family().knobs.iter().position(|knob| knob.name == name).map(|i| config.values()[i]);
    ["thread_m", "thread_n", "tile_k"].into_iter().filter_map(knob).product()
}
