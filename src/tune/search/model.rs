//! Bayesian optimisation: fits a Gaussian process to the trials and the priors, and ranks candidates by expected
//! improvement. Some picks go to a local search instead.

use std::{iter, mem};

use super::encoding::Encoding;
use super::gaussian_process::Posterior;
use super::prior::{self, Prior};
use super::ranking::{BEST_SCORE, Ranking};
use super::steps::Steps;
use super::{Search, space};
use crate::types::Config;

/// With fewer configs that passed, here or in a prior, there is too little to learn from.
const MIN_PASSED: usize = 5;

/// The most trials that the Gaussian process is fitted to. The cost grows with the cube of their number.
const MAX_TRIALS: usize = 160;

/// The most of those that are of priors. They give way to the search's own.
const MAX_PRIOR_TRIALS: usize = 96;

/// How many of each prior's fastest configs are candidates.
const PRIOR_CANDIDATES: usize = 32;

/// The model's first pick in a batch multiplies the posterior standard deviation by this. That leads out of local
/// optima, but a whole batch of such picks would be slow to refine a good start.
const EXPLORATION: f64 = 3.0;

/// One pick in this many is a step from the best config, if any is left. The model cannot learn that a knob matters
/// before that knob has been varied.
const STEP_PERIOD: usize = 2;

/// While steps from a prior's winner are left, only one trial in this many is the model's pick. The optimum is often a
/// step or two from that winner, where the prior, and so the model, expects a loss.
const MODEL_PERIOD: usize = 4;

/// The exploration that orders those steps. It is large, so that the knobs that matter most go first.
const STEP_EXPLORATION: f64 = 10.0;

/// The priors' winners, and then the model's picks.
pub fn proposals(search: &Search) -> impl Iterator<Item = Config> + use<> {
    let own = Ranking::new(search.tried, search.families);
    let priors = prior::credible(search, &own);
    let winners: Vec<Config> = priors.iter().map(|prior| prior.winner.clone()).collect();
    winners.into_iter().chain(picks(search, &own, &priors).into_iter().flatten())
}

/// Picks candidates one by one, each as if the earlier picks had been measured (the kriging believer heuristic), so
/// that a batch is diverse. Returns `None` if too few configs have passed.
fn picks(search: &Search, own: &Ranking, priors: &[Prior]) -> Option<impl Iterator<Item = Config> + use<>> {
    let fastest: Vec<&Config> = own.passed().collect();
    let best = *fastest.first()?;
    if fastest.len() + priors.iter().map(|prior| prior.trials.passed().count()).sum::<usize>() < MIN_PASSED {
        return None;
    }
    let steps = Steps::new(own, priors);
    let (combined, single) = around_winner(own, priors, &steps).unwrap_or_default();

    let known = priors.iter().flat_map(|prior| prior.trials.passed().take(PRIOR_CANDIDATES));
    let given = best.neighbours().chain(combined.iter().chain(&single).chain(known).cloned());
    let pool = space::candidates(given, &fastest, search);
    let mut posterior = fit(search, own, priors, best, &pool);

    let indices = |configs: Vec<Config>| -> Vec<usize> {
        configs.iter().filter_map(|config| pool.iter().position(|candidate| candidate == config)).collect()
    };
    let gain = |index| posterior.expected_improvement(index, BEST_SCORE, STEP_EXPLORATION);
    let mut single = indices(single);
    single.sort_by(|&one, &other| gain(other).total_cmp(&gain(one)));
    let from_winner = [indices(combined), single].concat();
    let is_transferring = !from_winner.is_empty();
    let mut steps = from_winner.into_iter().chain(indices(steps.by_novelty(best)));

    // Counting from the trials gives the winner's steps their turn even in batches of one.
    let (mut picks, mut exploration) = if is_transferring { (search.tried.len().., 1.0) } else { (0.., EXPLORATION) };
    let mut left: Vec<Option<Config>> = pool.into_iter().map(Some).collect();
    Some(iter::from_fn(move || {
        let pick = picks.next()?;
        let is_step = if is_transferring { pick % MODEL_PERIOD != 0 } else { pick % STEP_PERIOD == 1 };
        let step = is_step.then(|| steps.find(|&index| left[index].is_some())).flatten();
        let index = step.or_else(|| {
            let exploration = mem::replace(&mut exploration, 1.0);
            let indices = (0..left.len()).filter(|&index| left[index].is_some());
            let gains = indices.map(|index| (index, posterior.expected_improvement(index, BEST_SCORE, exploration)));
            gains.max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(index, _)| index)
        })?;
        posterior.add_pending(index);
        left[index].take()
    }))
}

/// The combined and the single steps from that winner of a prior which is fastest here. `None` if none has passed.
fn around_winner(own: &Ranking, priors: &[Prior], steps: &Steps) -> Option<(Vec<Config>, Vec<Config>)> {
    let prior = own.passed().find_map(|config| priors.iter().find(|prior| prior.winner == config))?;
    let mut single = steps.unrefuted(prior.winner);
    // A step that halved the speed there is unlikely to gain here.
    single.retain(|neighbour| !prior.trials.rules_out(neighbour));
    Some((steps.combined(prior.winner), single))
}

/// Fits one Gaussian process to all the searches (a multi-task model), and evaluates it at `pool`. Each search is
/// scored against its own best, so a device's speed and a problem's size cancel out.
fn fit(search: &Search, own: &Ranking, priors: &[Prior], best: &Config, pool: &[Config]) -> Posterior {
    let own = own.fastest_and_nearest(MAX_TRIALS, best);
    let room = (MAX_TRIALS - own.len()).min(MAX_PRIOR_TRIALS);
    let samples = priors.iter().map(|prior| prior.trials.spread_and_nearest(room / priors.len(), best));
    let searches: Vec<_> = iter::once((own, None)).chain(samples.zip((0..).map(Some))).collect();

    let encoding = Encoding { priors: priors.len(), families: search.families };
    let configs = searches.iter().flat_map(|(trials, prior)| trials.configs().zip(iter::repeat(*prior)));
    let scores = searches.iter().flat_map(|(trials, _)| trials.scores()).collect();
    Posterior::new(&encoding.points(configs), &scores, encoding.points(pool.iter().zip(iter::repeat(None))))
}
