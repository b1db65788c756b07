//! Chooses the earlier searches whose trials are the priors of a problem's search.

use crate::error::Result;
use crate::ops::Op;
use crate::store::db::Run;
use crate::tune::history::History;
use crate::tune::search::Trials;
use crate::types::Description;

/// How many searches are taken from this device, and how many from others. The model has room for only so many trials.
const SEARCHES: usize = 2;

/// Similar problems are looked for among this many of the latest winners, so that a large database costs no more.
const LATEST_WINNERS: u32 = 1000;

/// The fields of the same names in `Search`. The nearest problem is first.
#[derive(Debug, Default)]
pub struct Priors {
    pub similar_problems: Vec<Trials>,
    pub other_devices: Vec<Trials>,
}

impl Priors {
    pub fn read(op: &Op, device: &Description, run: &Run) -> Result<Self> {
        let adapt = op.config_adapter(device);
        let mut ranked = Vec::new();
        for search in run.past_searches(op, LATEST_WINNERS)? {
            if search.op == *op {
                // This device's trials of the problem are the search's own.
                ranked.extend((!search.is_on_this_device).then_some((f64::NEG_INFINITY, search)));
            } else if let Some(transferred) = adapt(&search.op, &search.winner) {
                // If even the winner must be changed to suit this problem, the other trials are no guide as they are.
                ranked.extend((transferred.config == search.winner).then_some((transferred.score, search)));
            }
        }
        ranked.sort_by(|(one, _), (other, _)| one.total_cmp(other));

        let mut priors = Self::default();
        for (_, search) in ranked {
            let kind = if search.is_on_this_device { &mut priors.similar_problems } else { &mut priors.other_devices };
            if kind.len() < SEARCHES {
                kind.push(History::from_iter(run.past_trials(&search)?).results());
            }
        }
        Ok(priors)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::store::db::{Measurement, Stage, Trial};
    use crate::types::device::samples::polaris;
    use crate::types::{Config, DeviceKind};

    const PROBLEM: &str = "gemm 2048";

    fn begin(folder: &TempDir, device: &Description, cold: bool) -> Run {
        Run::begin(&folder.path().join("tuning.db"), device, cold).unwrap()
    }

    fn named(name: &str) -> Description {
        Description { name: name.into(), ..polaris() }
    }

    fn trial(config: Config, stage: Stage, seconds: f64) -> Trial {
        let outcome = Ok(Measurement { samples: vec![seconds], ..Measurement::default() });
        Trial { config, is_default: false, fingerprint: "f".into(), stage, allowance: 1.0, outcome }
    }

    /// Stores a search of one trial, whose `seconds` identify it.
    fn store(run: &Run, problem: &str, seconds: f64) {
        let op: Op = problem.parse().unwrap();
        run.record(&op, &[trial(op.parse_config("gcn4-ultra").unwrap(), Stage::Winner, seconds)]).unwrap();
    }

    /// The seconds of all the trials in the priors of this device, and in those of others.
    fn read(run: &Run) -> [Vec<f64>; 2] {
        let priors = Priors::read(&PROBLEM.parse().unwrap(), &polaris(), run).unwrap();
        [priors.similar_problems, priors.other_devices].map(|all| all.concat().iter().flat_map(|it| it.1).collect())
    }

    #[test]
    fn the_nearest_searches_of_like_devices_are_chosen() {
        let folder = tempfile::tempdir().unwrap();
        let (own, other) = (begin(&folder, &polaris(), false), begin(&folder, &named("sibling"), false));
        for (problem, seconds) in [("gemm 2304", 1.0), (PROBLEM, 2.0), ("gemm 4096", 3.0), ("gemm 8192", 4.0)] {
            store(&own, problem, seconds);
            store(&other, problem, 10.0 + seconds);
        }
        store(&begin(&folder, &named("cold"), true), PROBLEM, 20.0);
        store(&begin(&folder, &Description { kind: DeviceKind::Cpu, ..named("cpu") }, false), PROBLEM, 21.0);
        assert_eq!(read(&own), [[1.0, 3.0], [12.0, 11.0]]);
    }

    #[test]
    fn distant_problems_old_drivers_and_unreadable_rows_are_left_out() {
        let (folder, op) = (tempfile::tempdir().unwrap(), PROBLEM.parse::<Op>().unwrap());
        let record = |run: &Run, config: &Config, stage| run.record(&op, &[trial(config.clone(), stage, 9.0)]).unwrap();
        let foreign = Op::all_families().pop().unwrap().config("").unwrap();
        let old = begin(&folder, &Description { driver: "0.1".into(), ..named("sibling") }, false);
        record(&old, &op.parse_config("float4-vec").unwrap(), Stage::Winner);
        let (own, other) = (begin(&folder, &polaris(), false), begin(&folder, &named("sibling"), false));
        store(&own, "gemm 2048 dtype=f64", 1.0);
        store(&other, PROBLEM, 2.0);
        record(&other, &foreign, Stage::Search);
        record(&begin(&folder, &named("newer release"), false), &foreign, Stage::Winner);
        assert_eq!(read(&own), [vec![], vec![2.0]]);
    }

    #[test]
    fn only_the_problem_itself_is_looked_for_among_old_winners() {
        let folder = tempfile::tempdir().unwrap();
        let other = begin(&folder, &named("sibling"), false);
        let problems = [PROBLEM, "gemm 2304", "gemm 4096"];
        problems.iter().for_each(|problem| store(&other, problem, 1.0));
        let found = begin(&folder, &polaris(), false).past_searches(&PROBLEM.parse().unwrap(), 1).unwrap();
        let found: Vec<Op> = found.into_iter().map(|search| search.op).collect();
        assert_eq!(found, [problems[2], PROBLEM].map(|problem| problem.parse().unwrap()));
    }
}
