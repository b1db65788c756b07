//! The strategies on made-up spaces.

use super::*;
use crate::types::config::Knob;

const STRATEGIES: [Strategy; 3] = [Strategy::Model, Strategy::Random, Strategy::Exhaustive];

const SIZE: Knob = Knob { name: "size", values: &[1, 2, 4, 8, 16], absent: 1 };
const MODE: Knob = Knob { name: "mode", values: &[0, 1, 2], absent: 0 };
const FIXED: Knob = Knob { name: "fixed", values: &[7], absent: 7 };

static SMALL: Family = Family { name: "small", knobs: &[SIZE, MODE, FIXED], presets: &[] };
static BARE: Family = Family { name: "bare", knobs: &[], presets: &[] };
static MEDIUM: Family = Family { name: "medium", knobs: &[SIZE; 8], presets: &[] };
static HUGE: Family = Family { name: "huge", knobs: &[SIZE; 18], presets: &[] };

type Trials = Vec<(Config, Option<f64>)>;

fn batch(strategy: Strategy, search: Search, width: usize) -> Vec<Config> {
    strategy.propose(&search).take(width).collect()
}

/// Runs a search in batches of 4, until it has this many trials or no more to propose.
fn run(strategy: Strategy, families: &[&'static Family], trials: usize, time: fn(&Config) -> Option<f64>) -> Trials {
    let mut tried = Trials::new();
    while tried.len() < trials {
        let configs = batch(strategy, Search { families, tried: &tried, fits: &|_| true, seed: 1 }, 4);
        if configs.is_empty() {
            break;
        }
        tried.extend(configs.into_iter().map(|config| (config.clone(), time(&config))));
    }
    tried
}

fn best(tried: &Trials) -> f64 {
    tried.iter().filter_map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min)
}

/// The first two knobs gain only together, and the last three do nothing. The lowest time is 1.
fn valley(config: &Config) -> Option<f64> {
    let log = |index: usize| f64::from(config.values()[index]).log2();
    let off = 2.0 * (log(0) - log(1)).abs() + (4.0 - log(0)) + (log(2) - 1.0).abs() + (log(3) - 3.0).abs() + log(4);
    Some(1.0 + 0.2 * off)
}

#[test]
fn a_small_space_is_used_up_whatever_the_times() {
    let times: [fn(&Config) -> Option<f64>; 5] =
        [|_| Some(1.0), |_| None, |_| Some(0.0), |_| Some(f64::NAN), |config| Some(config.to_string().len() as f64)];
    for strategy in STRATEGIES {
        for time in times {
            let tried = run(strategy, &[&SMALL, &BARE], 100, time);
            let distinct: HashSet<_> = tried.iter().map(|(config, _)| config).collect();
            assert_eq!((tried.len(), distinct.len()), (16, 16), "{strategy:?}");
        }
    }
}

#[test]
fn one_call_yields_all_that_fits_and_is_untried() {
    let tried = run(Strategy::Random, &[&SMALL], 8, |config| Some(config.values()[0].into()));
    let fits = |config: &Config| config.values()[1] != 0;
    let left = 10 - tried.iter().filter(|(config, _)| fits(config)).count();
    for strategy in STRATEGIES {
        let configs = batch(strategy, Search { families: &[&SMALL], tried: &tried, fits: &fits, seed: 1 }, 100);
        assert!(configs.iter().all(|config| fits(config) && tried.iter().all(|(old, _)| old != config)));
        assert_eq!(configs.len(), left, "{strategy:?}");
    }
}

#[test]
fn no_strategy_hangs_in_a_huge_space_where_little_or_nothing_fits() {
    let rare = |config: &Config| [0, 9, 17].iter().all(|&index| config.values()[index] == 16);
    for strategy in STRATEGIES {
        let count = |families, fits| batch(strategy, Search { families, tried: &[], fits, seed: 1 }, 32).len();
        let huge = [&HUGE];
        assert_eq!([count(&huge, &rare), count(&huge, &|_| false), count(&[], &rare)], [32, 0, 0], "{strategy:?}");
    }
}

#[test]
fn proposals_depend_on_the_search_alone() {
    let tried = run(Strategy::Random, &[&MEDIUM], 20, valley);
    for strategy in STRATEGIES {
        let with = |seed| batch(strategy, Search { families: &[&MEDIUM], tried: &tried, fits: &|_| true, seed }, 8);
        assert_eq!(with(1), with(1));
        assert_eq!(with(1) == with(2), strategy == Strategy::Exhaustive);
    }
}

#[test]
fn the_model_follows_a_valley_past_failures_and_outliers() {
    let rough = |config: &Config| match config.values()[5..7] {
        [1, _] => None,
        [_, 1] => Some(1e6),
        _ => valley(config),
    };
    assert_eq!(best(&run(Strategy::Model, &[&MEDIUM], 120, rough)), 1.0);
    assert!(best(&run(Strategy::Random, &[&MEDIUM], 120, rough)) > 1.0);
}

#[test]
fn the_model_learns_from_a_long_history_and_keeps_to_its_families() {
    let mut tried = run(Strategy::Random, &[&HUGE], 12, |_| Some(0.1));
    let nothing = Search { families: &[&MEDIUM], tried: &[], fits: &|_| true, seed: 1 };
    tried.extend(batch(Strategy::Random, nothing, 3000).into_iter().map(|config| (config.clone(), valley(&config))));
    let configs = batch(Strategy::Model, Search { families: &[&MEDIUM], tried: &tried, fits: &|_| true, seed: 1 }, 16);
    assert!(configs.iter().all(|config| config.family().name == "medium"));
    assert!(configs.iter().any(|config| valley(config) == Some(1.0)));
}
