//! The autotuner. A [`Sweep`] divides its time budget among problems. For each, a problem tuner tries the starting
//! configs, then those that the search proposes, and picks the winner in a final round.
//!
//! It knows problems only as [`Op`], and devices only through a [`Bench`].

mod budget;
#[cfg(feature = "cli")]
mod fit;
mod history;
mod lock;
#[cfg(feature = "cli")]
mod microbenchmarks;
mod problem_tuner;
mod runner;
mod sampling;
mod search;
#[cfg(feature = "cli")]
mod shard;
mod starts;
mod sweep;
#[cfg(all(test, feature = "internals"))]
mod tests;
#[cfg(feature = "cli")]
mod worker;

use std::time::Duration;

pub use lock::DeviceLock;
pub use runner::{DATA_SETS, InProcess};
pub use sampling::{Effort, time_burst};
pub use search::{Search, Strategy};
pub use sweep::{Options, Sweep};
#[cfg(feature = "cli")]
pub use {
    budget::{MORE_TIME, hard_stop},
    fit::fit_costs,
    microbenchmarks::Clocks,
    problem_tuner::{NoSpeed, TuningResult},
    sampling::sample,
    sampling::time_interleaved,
    shard::{Shard, concurrent_groups},
    sweep::Progress,
    worker::{Workers, serve},
};

use crate::error::Result;
use crate::ops::Op;
use crate::store::db::{Failure, Outcome};
use crate::types::Config;

/// Builds and measures configs. A [`Failure`] is the config's fault. An `Err` is a fault of the environment.
pub trait Bench {
    /// How many configs it can build at once.
    fn width(&self) -> usize;

    /// Puts the test data of `op` on the device, for the measurements that follow.
    fn prepare(&mut self, op: &Op, limit: Duration) -> Result<()>;

    /// Builds up to `width` configs in parallel, each with `limit` as its timeout.
    fn build(&mut self, op: &Op, configs: &[Config], limit: Duration) -> Result<Vec<Result<(), Failure>>>;

    /// Times a config, after checking its output if `effort` asks for that.
    fn measure(&mut self, op: &Op, config: &Config, effort: &Effort, limit: Duration) -> Result<Outcome>;
}
