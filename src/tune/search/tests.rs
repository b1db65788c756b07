//! The strategies on made-up spaces.

use super::ranking::Ranking;
use super::steps::Steps;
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

/// A search with no priors, in which every config fits.
fn search<'a>(families: &'a [&'static Family], tried: &'a [(Config, Option<f64>)]) -> Search<'a> {
    Search { families, tried, similar_problems: &[], other_devices: &[], fits: &|_| true, seed: 1 }
}

fn batch(strategy: Strategy, search: Search, width: usize) -> Vec<Config> {
    strategy.propose(&search).take(width).collect()
}

fn run(strategy: Strategy, families: &[&'static Family], trials: usize, time: fn(&Config) -> Option<f64>) -> Trials {
    run_from(strategy, search(families, &[]), trials, time)
}

/// Runs a search in batches of 4, until it has this many trials or no more to propose.
fn run_from(strategy: Strategy, start: Search, trials: usize, time: fn(&Config) -> Option<f64>) -> Trials {
    let mut tried = start.tried.to_vec();
    while tried.len() < trials {
        let configs = batch(strategy, Search { tried: &tried, ..start }, 4);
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
        let configs = batch(strategy, Search { fits: &fits, ..search(&[&SMALL], &tried) }, 100);
        assert!(configs.iter().all(|config| fits(config) && tried.iter().all(|(old, _)| old != config)));
        assert_eq!(configs.len(), left, "{strategy:?}");
    }
}

#[test]
fn no_strategy_hangs_in_a_huge_space_where_little_or_nothing_fits() {
    let rare = |config: &Config| [0, 9, 17].iter().all(|&index| config.values()[index] == 16);
    for strategy in STRATEGIES {
        let count = |families, fits| batch(strategy, Search { fits, ..search(families, &[]) }, 32).len();
        let huge = [&HUGE];
        assert_eq!([count(&huge, &rare), count(&huge, &|_| false), count(&[], &rare)], [32, 0, 0], "{strategy:?}");
    }
}

#[test]
fn proposals_depend_on_the_search_alone() {
    let tried = run(Strategy::Random, &[&MEDIUM], 20, valley);
    let priors = [run(Strategy::Exhaustive, &[&MEDIUM], 20, valley)];
    for strategy in STRATEGIES {
        let with = |seed| batch(strategy, Search { seed, other_devices: &priors, ..search(&[&MEDIUM], &tried) }, 40);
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
    let drawn = batch(Strategy::Random, search(&[&MEDIUM], &[]), 3000);
    tried.extend(drawn.into_iter().map(|config| (config.clone(), valley(&config))));
    let configs = batch(Strategy::Model, search(&[&MEDIUM], &tried), 16);
    assert!(configs.iter().all(|config| config.family().name == "medium"));
    assert!(configs.iter().any(|config| valley(config) == Some(1.0)));
}

fn small(settings: &str) -> Config {
    SMALL.config(settings).unwrap()
}

fn small_trials(trials: &[(&str, Option<f64>)]) -> Trials {
    trials.iter().map(|(settings, seconds)| (small(settings), *seconds)).collect()
}

/// Whether the local search would still take the step from `size=2` to `size=4`, at a config that no trial has.
fn is_step_left(search: Search) -> bool {
    let own = Ranking::new(search.tried, search.families);
    let priors = prior::credible(&search, &own);
    let neighbours = Steps::new(&own, &priors).unrefuted(&small("size=2,mode=2"));
    assert!(neighbours.contains(&small("size=1,mode=2")));
    neighbours.contains(&small("size=4,mode=2"))
}

#[test]
fn a_step_that_lost_or_did_nothing_is_refuted_on_that_device_alone() {
    let families = [&SMALL];
    let none = search(&families, &[]);
    for (seconds, pays) in [(Some(1.5), false), (Some(0.995), false), (None, false), (Some(0.9), true)] {
        let pair = [small_trials(&[("size=2", Some(1.0)), ("size=4", seconds)])];
        assert_eq!(is_step_left(Search { tried: &pair[0], ..none }), pays);
        assert_eq!(is_step_left(Search { similar_problems: &pair, ..none }), pays);
        assert!(is_step_left(Search { other_devices: &pair, ..none }));
    }
}

#[test]
fn a_step_stands_if_it_paid_once_or_was_never_taken_alone() {
    let lost = [small_trials(&[("size=2", Some(1.0)), ("size=4", Some(1.5))])];
    let paid = small_trials(&[("size=2,mode=1", Some(1.0)), ("size=4,mode=1", Some(0.9))]);
    assert!(is_step_left(Search { similar_problems: &lost, ..search(&[&SMALL], &paid) }));
    let two_knobs = small_trials(&[("size=2", Some(1.0)), ("size=4,mode=1", Some(1.5))]);
    assert!(is_step_left(search(&[&SMALL], &two_knobs)));
    // The times of two problems cannot be compared.
    let other_problem = [small_trials(&[("size=4", Some(9.0))])];
    assert!(is_step_left(Search { similar_problems: &other_problem, ..search(&[&SMALL], &two_knobs) }));
}

#[test]
fn a_new_best_config_does_not_repeat_the_steps_that_lost() {
    let old = MEDIUM.config("").unwrap();
    let (lost, new) = (1..7, old.with(0, 2));
    let mut tried: Trials = lost.clone().map(|knob| (old.with(knob, 2), Some(3.0))).collect();
    tried.extend([(old, Some(2.0)), (new.clone(), Some(1.0))]);
    let configs = batch(Strategy::Model, search(&[&MEDIUM], &tried), 8);
    assert!(configs.contains(&new.with(7, 2)) && configs.contains(&new.with(0, 4)));
    assert!(lost.clone().all(|knob| !configs.contains(&new.with(knob, 2))), "{configs:?}");
}

#[test]
fn steps_that_paid_from_a_priors_winner_are_combined() {
    let winner = MEDIUM.config("").unwrap();
    let priors = [run(Strategy::Random, &[&MEDIUM], 8, |_| Some(9.0)), vec![(winner.clone(), Some(1.0))]];
    let tried = [(winner.clone(), Some(1.0)), (winner.with(2, 2), Some(0.9)), (winner.with(5, 2), Some(0.8))];
    let configs = batch(Strategy::Model, Search { other_devices: &priors, ..search(&[&MEDIUM], &tried) }, 2);
    assert_eq!(configs[1], winner.with(2, 2).with(5, 2));
}

#[test]
fn the_steps_from_a_priors_winner_come_first_unless_they_halved_its_speed() {
    let winner = MEDIUM.config("").unwrap();
    let step = |knob| winner.with(knob, 2);
    let tried = [(winner.clone(), Some(1.0))];
    let steps = (0..8).map(|knob| (step(knob), Some(if knob < 3 { 1.3 } else { 2.5 })));
    let priors = [steps.chain(tried.clone()).collect()];
    let configs = batch(Strategy::Model, Search { other_devices: &priors, ..search(&[&MEDIUM], &tried) }, 3);
    assert_eq!(configs.into_iter().collect::<HashSet<_>>(), [0, 1, 2].map(step).into());
}

/// The share of the optimum's speed that the model reaches in the valley, as the mean of eight seeds.
fn share_after(trials: usize, other_devices: &[Trials]) -> f64 {
    let share = |seed| {
        1.0 / best(&run_from(
            Strategy::Model,
            Search { other_devices, seed, ..search(&[&MEDIUM], &[]) },
            trials,
            valley,
        ))
    };
    (0..8).map(share).sum::<f64>() / 8.0
}

#[test]
fn a_good_prior_saves_trials_and_a_misleading_one_costs_few() {
    let prior = |time| [run(Strategy::Model, &[&MEDIUM], 60, time)];
    let sibling = prior(|config| Some(valley(config)? * if config.values()[3] == 4 { 5.0 } else { 7.0 }));
    let opposite = prior(|config| Some(1.0 / valley(config)?));
    // Its winner is several steps from the optimum, but too fast here for the prior to be dropped.
    let plausible = prior(|config| Some(valley(config)? + 0.4 * (4.0 - f64::from(config.values()[2]).log2())));
    let without = share_after(40, &[]);
    assert!(share_after(12, &sibling) > without.max(0.95));
    for misleading in [opposite, plausible] {
        assert!(share_after(48, &misleading) > 0.95 * without);
    }
}

#[test]
fn a_prior_is_dropped_once_its_winner_proves_slow() {
    let (mut tried, priors) =
        (run(Strategy::Random, &[&MEDIUM], 12, valley), [run(Strategy::Exhaustive, &[&MEDIUM], 12, valley)]);
    let propose = |tried: &Trials, other_devices| {
        batch(Strategy::Model, Search { other_devices, ..search(&[&MEDIUM], tried) }, 8)
    };
    let winner = propose(&tried, &priors).remove(0);
    assert_eq!(valley(&winner), Some(best(&priors[0])));
    for seconds in [Some(100.0), None] {
        tried.truncate(12);
        tried.push((winner.clone(), seconds));
        assert_eq!(propose(&tried, &priors), propose(&tried, &[]));
    }
}

#[test]
fn priors_of_any_times_and_families_yield_only_what_fits() {
    let times: [fn(&Config) -> Option<f64>; 4] = [|_| Some(1.0), |_| None, |_| Some(0.0), |_| Some(f64::NAN)];
    let mut priors = Vec::from(times.map(|time| run(Strategy::Random, &[&SMALL, &BARE], 16, time)));
    priors.extend([Trials::new(), run(Strategy::Random, &[&HUGE], 8, |_| Some(1.0))]);
    let families = [&SMALL, &BARE];
    let fits = |config: &Config| config.values().get(1) != Some(&0);
    for time in times {
        let start = Search { similar_problems: &priors, other_devices: &priors, fits: &fits, ..search(&families, &[]) };
        let tried = run_from(Strategy::Model, start, 100, time);
        assert!(tried.len() == 11 && tried.iter().all(|(config, _)| fits(config)));
    }
}
