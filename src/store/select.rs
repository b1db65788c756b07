//! Ranks the kernels that a call could use. It reads no file and touches no device.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::db::{Findings, PINNED, Winner};
use super::shipped::Shipment;
use crate::error::{Error, Result};
use crate::ops::{Group, Op, TransferredConfig};
use crate::os::logging::warn_once;
use crate::types::{Config, Description, Plan, Source};

/// Where a choice of kernel came from, from the most trusted to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The caller named it.
    Pinned,
    /// It won a sweep of this problem on this device.
    Tuned,
    /// It won such a sweep, but the driver or the kernel's source has changed since.
    Stale,
    /// It comes with the crate, and won this problem or the most similar one on this device or a sibling.
    Shipped,
    /// It won a sweep of the most similar problem.
    Nearest,
    /// Nothing that was measured fits.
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

/// A config that fits a problem, and why it is offered.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The kernel.
    pub config: Config,
    /// Its plan for this very problem.
    pub plan: Plan,
    /// Where it came from.
    pub origin: Origin,
    /// The same in words.
    pub reason: String,
    /// What measured it, if it is a stored winner.
    pub measurer: Option<Measurer>,
    /// Its speed on the problem that it won, if that has the same type and precision.
    pub gflops: Option<f64>,
}

/// A device that has timed a config, and the driver that it ran under.
#[derive(Clone, Debug)]
pub struct Measurer {
    /// The device's name.
    pub device: String,
    /// The driver's versions.
    pub driver: String,
}

/// What sweeps have found on a device.
#[derive(Debug, Default)]
pub struct Selector {
    known: Vec<Known>,
    wrong: Vec<String>,
}

#[derive(Debug)]
struct Known {
    op: Op,
    config: Config,
    gflops: f64,
    driver: Arc<str>,
    fingerprint: String,
    /// The device that measured it, if it was shipped.
    shipped_from: Option<Arc<str>>,
}

/// Winners of the problem itself come first, and then those that this very device found for one of its group, or for
/// one that is all but the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Own,
    Shipped,
    Neighbour,
    Transferred,
}

impl Known {
    fn read(winner: Winner, shipped_from: Option<Arc<str>>) -> Result<Self> {
        let Winner { problem, config, gflops, driver, fingerprint } = winner;
        let op: Op = problem.parse()?;
        Ok(Self { config: op.parse_config(&config)?, op, gflops, driver, fingerprint, shipped_from })
    }

    /// Its config for `op`, and its place in the ranking.
    fn offer(
        &self,
        op: &Op,
        group: &Group,
        adapt: impl Fn(&Op, &Config) -> Option<TransferredConfig>,
    ) -> Option<((Tier, f64), Config)> {
        let is_shipped = self.shipped_from.is_some();
        if self.op == *op {
            return Some(((if is_shipped { Tier::Shipped } else { Tier::Own }, 0.0), self.config.clone()));
        }
        let TransferredConfig { config, is_close, score } = adapt(&self.op, &self.config)?;
        let is_neighbour = !is_shipped && (is_close || self.op.group() == *group);
        Some(((if is_neighbour { Tier::Neighbour } else { Tier::Transferred }, score), config))
    }

    fn judge(&self, op: &Op, plan: &Plan, device: &Description) -> (Origin, String) {
        let Self { op: problem, gflops, driver, fingerprint, .. } = self;
        let speed = format!("{gflops:.*} GFLOPS", if *gflops < 1.0 { 3 } else { 1 });
        if let Some(sibling) = &self.shipped_from {
            (Origin::Shipped, format!("it won {problem} on {sibling} at {speed}"))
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
    /// Reads stored winners, and returns with them the errors of those that it had to skip.
    pub fn new(Findings { winners, wrong, .. }: Findings) -> (Self, Vec<Error>) {
        let (mut known, mut skipped) = (Vec::with_capacity(winners.len()), Vec::new());
        for winner in winners {
            match Known::read(winner, None) {
                Ok(read) => known.push(read),
                Err(error) => skipped.push(error),
            }
        }
        (Self { known, wrong }, skipped)
    }

    /// The same, with one warning for all that it skips.
    pub fn from_database(findings: Findings, path: &Path) -> Self {
        let (selector, skipped) = Self::new(findings);
        if let Some(first) = skipped.first() {
            let (path, count) = (path.display().to_string(), skipped.len());
            warn_once(&path, format!("skipping {count} of the winners in the database {path}: {first}"));
        }
        selector
    }

    /// Adds winners that come with the crate.
    pub fn with_shipped(mut self, shipments: Vec<Shipment>) -> Self {
        for Shipment { device, winners } in shipments {
            let device = Arc::<str>::from(device);
            self.known.extend(winners.into_iter().flat_map(|winner| Known::read(winner, Some(Arc::clone(&device)))));
        }
        self
    }

    /// Every choice that fits `op`, best first: its own winners, those of similar problems by distance, and the
    /// defaults. A program that a sweep caught giving a wrong answer is never among them.
    pub fn rank<'a>(&'a self, op: &'a Op, device: &'a Description) -> impl Iterator<Item = Candidate> + 'a {
        let (adapt, group) = (op.config_adapter(device), op.group());
        let mut offers: Vec<_> =
            self.known.iter().filter_map(|known| Some((known.offer(op, &group, &adapt)?, known))).collect();
        offers.sort_by(|((one, _), _), ((other, _), _)| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
        // A winner that was caught under its old source is not trusted under a new one either.
        let offers = offers.into_iter().filter(|(_, known)| !self.wrong.contains(&known.fingerprint));
        let measured = offers.filter_map(move |((_, config), known)| {
            let plan = op.plan(&config, device).ok()?;
            let (origin, reason) = known.judge(op, &plan, device);
            let device = known.shipped_from.as_deref().unwrap_or(&device.name).to_owned();
            let measurer = Some(Measurer { device, driver: known.driver.to_string() });
            let is_alike = (known.op.dtype(), known.op.precision()) == (op.dtype(), op.precision());
            Some(Candidate { config, plan, origin, reason, measurer, gflops: is_alike.then_some(known.gflops) })
        });
        // Ranking the defaults takes longer than all the rest, and most calls never get to them.
        let defaults = std::iter::once_with(|| defaults(op, device)).flatten();
        measured.chain(defaults).filter(|choice| !self.was_wrong(&choice.plan.source))
    }

    /// Whether a problem of the group of `op` has a winner on this device that is not stale.
    pub fn has_tuned_group(&self, op: &Op, device: &Description) -> bool {
        let group = op.group();
        let is_current = |known: &Known| {
            let plan = known.op.plan(&known.config, device);
            plan.is_ok_and(|plan| {
                known.judge(&known.op, &plan, device).0 == Origin::Tuned && !self.was_wrong(&plan.source)
            })
        };
        self.known.iter().filter(|known| known.shipped_from.is_none() && known.op.group() == group).any(is_current)
    }

    /// Whether a sweep caught this program giving a wrong answer.
    pub fn was_wrong(&self, source: &Source) -> bool {
        !self.wrong.is_empty() && self.wrong.contains(&source.fingerprint())
    }
}

/// The choices that fit `op` when nothing has been measured, best first.
pub fn defaults<'a>(op: &'a Op, device: &'a Description) -> impl Iterator<Item = Candidate> + 'a {
    op.defaults(device).into_iter().filter_map(|config| {
        let (plan, reason) = (op.plan(&config, device).ok()?, "no tuned kernel fits; run `gemm-tune sweep`".to_owned());
        Some(Candidate { config, plan, origin: Origin::Default, reason, measurer: None, gflops: None })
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
        Winner {
            problem: problem.into(),
            config: config.into(),
            gflops: 1.0,
            driver: polaris().driver.into(),
            fingerprint,
        }
    }

    fn choose(winners: &[Winner], problem: &str) -> (Origin, Option<&'static str>) {
        let (selector, op, device) = (
            Selector::new(Findings { winners: winners.to_vec(), ..Findings::default() }).0,
            problem.parse().unwrap(),
            polaris(),
        );
        let choice = selector.rank(&op, &device).next().unwrap();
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
        assert_eq!(choose(&[], "gemm 64x64x64"), (Origin::Default, Some("float4-small")));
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
        let (selector, op) =
            (Selector::new(Findings { winners, wrong, costs: vec![] }).0, "gemm 128x128x128".parse().unwrap());
        let offered: Vec<_> = selector.rank(&op, &polaris()).filter_map(|choice| choice.config.preset()).collect();
        assert_eq!(offered.len(), 5);
        assert!(!offered.contains(&"float4-vec") && !offered.contains(&"float4-small"));
    }

    #[test]
    fn unfit_and_unreadable_winners_give_way() {
        let winners = [
            winner("gemm 128x128x128", "tiled:tile_m=128,tile_n=128"),
            winner("gemm 128x128x129", "quantum:qubits=9"),
            winner("gemm 512x512x512", "gcn4-vec4"),
        ];
        assert_eq!(choose(&winners, "gemm 128x128x128"), (Origin::Nearest, Some("gcn4-vec4")));
        assert_eq!(Selector::new(Findings { winners: winners.to_vec(), ..Findings::default() }).1.len(), 1);
    }
}
