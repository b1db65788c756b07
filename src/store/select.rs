//! The selector ranks the kernels that a call could use. It reads no file and touches no device.
//!
//! A winner is the config that a sweep found fastest for one problem. It comes from this device's tuning database, or
//! is shipped with the crate. [`Selector::rank`] yields the winners by [`Tier`], and then the defaults. It leaves out
//! configs that do not fit the problem on the device, and programs that a sweep caught giving a wrong answer.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::db::{PINNED, StoredResults, Winner};
use super::shipped::ShippedWinners;
use crate::error::{Error, Result};
use crate::ops::{Group, Op, TransferredConfig, user};
use crate::os::logging::warn_once;
use crate::types::{Config, Description, Plan, Source};

/// Where a choice of kernel came from. The order of these is not a ranking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The caller named it.
    Pinned,
    /// It won a sweep of this problem on this device.
    Tuned,
    /// It won a sweep of this problem on this device, but the driver or the kernel's source has changed since.
    Stale,
    /// It is shipped with the crate, and won this or a similar problem on a device of this platform and architecture.
    Shipped,
    /// It won a sweep of a similar problem on this device, and was adapted to this one.
    Nearest,
    /// No stored winner fits this problem, or suits it well enough.
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pinned => PINNED,
            Self::Tuned => "tuned",
            Self::Stale => "stale",
            Self::Shipped => "shipped",
            Self::Nearest => "nearest",
            Self::Default => "default",
        })
    }
}

/// A config that fits a problem, with its plan for that problem.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub config: Config,
    pub plan: Plan,
    pub origin: Origin,
    /// The origin in words, for the user.
    pub reason: String,
    /// `None` unless it is a stored winner.
    pub measured_on: Option<MeasuredOn>,
    /// Its speed on the problem that it won, if that has the same type and precision.
    pub gflops: Option<f64>,
}

/// The device and the driver that a config was timed on.
#[derive(Clone, Debug)]
pub struct MeasuredOn {
    pub device: String,
    pub driver: String,
}

/// The winners that are known for one device.
#[derive(Debug, Default)]
pub struct Selector {
    winners: Vec<ParsedWinner>,
    /// The source fingerprints of programs that gave a wrong answer on any problem, under this device's driver.
    wrong: Vec<String>,
    cost_constants: Vec<(String, f64)>,
}

#[derive(Debug)]
struct ParsedWinner {
    /// The problem that it won.
    op: Op,
    config: Config,
    gflops: f64,
    driver: Arc<str>,
    /// The fingerprint of its source when it won.
    fingerprint: String,
    /// For a shipped winner, the device that measured it. `None` for one from the database.
    shipped_from: Option<Arc<str>>,
}

/// The ranks of winners for a problem, best first.
///
/// The last two are transferred configs: winners of other problems, which `Problem::config_adapter` adapts to this one,
/// or rejects as too distant or too slow. Within a tier the lowest score goes first. A score adds the distance between
/// the two problems and the config's estimated time (for a GEMM, see `ops/gemm/distance.rs`).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// The database's winner of this very problem, even if it is stale.
    ExactInDatabase,
    /// A shipped winner of this very problem.
    ExactShipped,
    /// The database's winner of a problem at a small distance, or in the same [`Group`] of similar sizes.
    CloseInDatabase,
    /// Any other transferred config. Here the database's winners and shipped ones compete on equal terms.
    OtherTransferred,
}

impl ParsedWinner {
    fn parse(winner: Winner, shipped_from: Option<Arc<str>>) -> Result<Self> {
        let Winner { problem, config, gflops, driver, fingerprint } = winner;
        let op: Op = problem.parse()?;
        Ok(Self { config: op.parse_config(&config)?, op, gflops, driver, fingerprint, shipped_from })
    }

    /// Its tier, its score and its config for `op`, whose group is `group`. Returns `None` if `adapt` rejects it.
    fn rank_for(
        &self,
        op: &Op,
        group: &Group,
        adapt: impl Fn(&Op, &Config) -> Option<TransferredConfig>,
    ) -> Option<(Tier, f64, Config)> {
        let in_database = self.shipped_from.is_none();
        if self.op == *op {
            let tier = if in_database { Tier::ExactInDatabase } else { Tier::ExactShipped };
            return Some((tier, 0.0, self.config.clone()));
        }
        // A user's kernel serves only the problem on which it was checked.
        user::of(&self.config).is_none().then_some(())?;
        let TransferredConfig { config, is_close, score } = adapt(&self.op, &self.config)?;
        let is_preferred = in_database && (is_close || self.op.group() == *group);
        Some((if is_preferred { Tier::CloseInDatabase } else { Tier::OtherTransferred }, score, config))
    }

    /// The origin and the reason that are reported when it runs `op` with `plan`. They do not affect the ranking.
    fn explain(&self, op: &Op, plan: &Plan, device: &Description) -> (Origin, String) {
        let Self { op: problem, gflops, driver, fingerprint, .. } = self;
        let speed = format!("{gflops:.*} GFLOPS", if *gflops < 1.0 { 3 } else { 1 });
        if let Some(measured_on) = &self.shipped_from {
            (Origin::Shipped, format!("it won {problem} on {measured_on} at {speed}"))
        } else if self.op != *op {
            (Origin::Nearest, format!("it won {problem} at {speed}"))
        } else if **driver != *device.driver {
            (Origin::Stale, format!("it won at {speed} under another driver ({driver}); sweep again"))
        } else if *fingerprint != plan.source.fingerprint() {
            (Origin::Stale, format!("it won at {speed} before its source changed; sweep again"))
        } else {
            (Origin::Tuned, format!("it won at {speed}"))
        }
    }
}

impl Selector {
    /// Parses a database's winners. It skips those that it cannot parse, and returns their errors too.
    pub fn new(StoredResults { winners: rows, wrong, cost_constants, .. }: StoredResults) -> (Self, Vec<Error>) {
        let (mut winners, mut skipped) = (Vec::with_capacity(rows.len()), Vec::new());
        for row in rows {
            let is_users = row.is_users();
            match ParsedWinner::parse(row, None) {
                Ok(winner) => winners.push(winner),
                // Its file has been removed or edited, which is no fault.
                Err(_) if is_users => {}
                Err(error) => skipped.push(error),
            }
        }
        (Self { winners, wrong, cost_constants }, skipped)
    }

    /// Like [`Self::new`], but it logs one warning for all the skipped winners.
    pub fn from_database(stored_results: StoredResults, path: &Path) -> Self {
        let (selector, skipped) = Self::new(stored_results);
        if let Some(first) = skipped.first() {
            let (path, count) = (path.display().to_string(), skipped.len());
            warn_once(&path, format!("skipping {count} of the winners in the database {path}: {first}"));
        }
        selector
    }

    pub fn with_shipped(mut self, files: Vec<ShippedWinners>) -> Self {
        for ShippedWinners { device, winners } in files {
            let device = Arc::<str>::from(device);
            self.winners.extend(winners.into_iter().flat_map(|row| ParsedWinner::parse(row, Some(device.clone()))));
        }
        self
    }

    /// Every candidate that fits `op`, best first: the winners by [`Tier`] and then by score, and last the defaults.
    /// Ties keep the order in which winners were added. Plans are made lazily, as most callers take only the first.
    pub fn rank<'a>(&'a self, op: &'a Op, device: &'a Description) -> impl Iterator<Item = Candidate> + 'a {
        let fitted_costs = (!self.cost_constants.is_empty()).then(|| device.costs.with(&self.cost_constants));
        let fitted = Description { fitted_costs, ..device.clone() };
        let (adapt, group) = (op.config_adapter(&fitted), op.group());
        let mut ranked: Vec<((Tier, f64, Config), &ParsedWinner)> =
            self.winners.iter().filter_map(|winner| Some((winner.rank_for(op, &group, &adapt)?, winner))).collect();
        drop(adapt);
        ranked.sort_by(|((tier_a, score_a, _), _), ((tier_b, score_b, _), _)| {
            tier_a.cmp(tier_b).then(score_a.total_cmp(score_b))
        });
        // Drops a winner whose recorded program gave a wrong answer, even if its config renders other code now.
        let trusted = ranked.into_iter().filter(|(_, winner)| !self.wrong.contains(&winner.fingerprint));
        let arithmetic = |op: &Op| (op.dtype(), op.b_dtype(), op.precision());
        let measured = trusted.filter_map(move |((_, _, config), winner)| {
            // A config that does not fit has no plan.
            let plan = op.plan(&config, device).ok()?;
            let (origin, reason) = winner.explain(op, &plan, device);
            // A user's kernel never runs on the strength of results from another file, driver or device.
            (origin == Origin::Tuned || plan.source.users_code.is_none()).then_some(())?;
            let device = winner.shipped_from.as_deref().unwrap_or(&device.name).to_owned();
            let measured_on = Some(MeasuredOn { device, driver: winner.driver.to_string() });
            let same_types = arithmetic(&winner.op) == arithmetic(op);
            Some(Candidate { config, plan, origin, reason, measured_on, gflops: same_types.then_some(winner.gflops) })
        });
        // Ranking all the defaults is slow, so it waits until the winners have run out. The adapter needed only the
        // best.
        let defaults = std::iter::once_with(move || planned(op, op.defaults(&fitted), device)).flatten();
        // Drops a candidate whose present program gave a wrong answer.
        measured.chain(defaults).filter(|candidate| !self.was_wrong(&candidate.plan.source))
    }

    /// Whether the database has a winner, neither stale nor wrong, for any problem in the [`Group`] of `op`.
    pub fn has_tuned_group(&self, op: &Op, device: &Description) -> bool {
        let group = op.group();
        let is_current = |winner: &ParsedWinner| {
            let Ok(plan) = winner.op.plan(&winner.config, device) else { return false };
            winner.explain(&winner.op, &plan, device).0 == Origin::Tuned && !self.was_wrong(&plan.source)
        };
        self.winners.iter().filter(|winner| winner.shipped_from.is_none() && winner.op.group() == group).any(is_current)
    }

    /// Whether a sweep caught this program giving a wrong answer.
    pub fn was_wrong(&self, source: &Source) -> bool {
        !self.wrong.is_empty() && self.wrong.contains(&source.fingerprint())
    }
}

/// The default configs that fit `op`, in the order of `Problem::defaults`. They need no measurements.
pub fn defaults<'a>(op: &'a Op, device: &'a Description) -> impl Iterator<Item = Candidate> + 'a {
    planned(op, op.defaults(device), device)
}

fn planned<'a>(op: &'a Op, defaults: Vec<Config>, device: &'a Description) -> impl Iterator<Item = Candidate> + 'a {
    defaults.into_iter().filter_map(|config| {
        let (plan, reason) =
            (op.plan(&config, device).ok()?, "no tuned kernel suits it; run `gemm-tune sweep`".to_owned());
        Some(Candidate { config, plan, origin: Origin::Default, reason, measured_on: None, gflops: None })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::device::samples::polaris;

    fn winner(problem: &str, config: &str) -> Winner {
        let op: Op = problem.parse().unwrap();
        let plan = op.parse_config(config).and_then(|config| op.plan(&config, &polaris()));
        let fingerprint = plan.map(|plan| plan.source.fingerprint()).unwrap_or_default();
        let driver = polaris().driver.into();
        Winner { problem: problem.into(), config: config.into(), gflops: 1.0, driver, fingerprint }
    }

    fn choose(winners: &[Winner], problem: &str) -> (Origin, Option<&'static str>) {
        let (selector, _) = Selector::new(StoredResults { winners: winners.to_vec(), ..StoredResults::default() });
        let choice = selector.rank(&problem.parse().unwrap(), &polaris()).next().unwrap();
        (choice.origin, choice.config.preset())
    }

    #[test]
    fn a_problem_gets_its_own_winner_or_else_the_nearest() {
        let winners = [winner("gemm 128x128x128", "float4-vec"), winner("gemm 2048x2048x2048", "gcn4-vec4")];
        assert_eq!(choose(&winners, "gemm 2048x2048x2048"), (Origin::Tuned, Some("gcn4-vec4")));
        assert_eq!(choose(&winners, "gemm 127x129x126:tn"), (Origin::Nearest, Some("float4-vec")));
        assert_eq!(choose(&winners, "gemm 128x128x128 align=1/4/4"), (Origin::Nearest, Some("float4-vec")));
        assert_eq!(choose(&winners, "gemm 1500x1500x64"), (Origin::Nearest, Some("gcn4-vec4")));
    }

    #[test]
    fn the_default_grows_with_the_problem() {
        let small = Selector::default().rank(&"gemm 64x64x64".parse().unwrap(), &polaris()).next().unwrap();
        assert!(small.origin == Origin::Default && small.plan.launches[0].groups >= 4, "{}", small.config);
        assert_eq!(choose(&[], "gemm 4096x4096x4096"), (Origin::Default, Some("gcn4-ultra")));
    }

    #[test]
    fn a_new_driver_or_source_makes_a_winner_stale_but_still_first() {
        let fresh = winner("gemm 128x128x128", "float4-vec");
        for old in [Winner { driver: "21.0".into(), ..fresh.clone() }, Winner { fingerprint: "0".into(), ..fresh }] {
            let winners = [winner("gemm 128x128x132", "gcn4-vec4"), old];
            assert_eq!(choose(&winners, "gemm 128x128x128"), (Origin::Stale, Some("float4-vec")));
        }
    }

    #[test]
    fn a_program_that_was_ever_wrong_is_never_offered() {
        let winners = vec![winner("gemm 128x128x128", "float4-vec"), winner("gemm 256x256x256", "float4-small")];
        let wrong = winners.iter().map(|winner| winner.fingerprint.clone()).collect();
        let (selector, _) = Selector::new(StoredResults { winners, wrong, ..StoredResults::default() });
        let op = "gemm 128x128x128".parse().unwrap();
        let offered: Vec<_> = selector.rank(&op, &polaris()).filter_map(|choice| choice.config.preset()).collect();
        assert_eq!(offered.len(), 5);
        assert!(!offered.contains(&"float4-vec") && !offered.contains(&"float4-small"));
    }

    #[test]
    fn unfit_and_unreadable_winners_are_skipped() {
        let winners = [
            winner("gemm 128x128x128", "tiled:tile_m=128,tile_n=128"),
            winner("gemm 128x128x129", "quantum:qubits=9"),
            winner("gemm 512x512x512", "gcn4-vec4"),
        ];
        assert_eq!(choose(&winners, "gemm 128x128x128"), (Origin::Nearest, Some("gcn4-vec4")));
        assert_eq!(Selector::new(StoredResults { winners: winners.to_vec(), ..StoredResults::default() }).1.len(), 1);
    }
}
