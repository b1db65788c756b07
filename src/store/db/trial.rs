//! A trial: one stored measurement of one config.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::types::{Config, Resources};

/// One measurement of one config.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// What was measured.
    pub config: Config,
    /// Whether a call with no database would use it.
    pub is_default: bool,
    /// The fingerprint of its source.
    pub fingerprint: String,
    /// The part of a sweep that measured it.
    pub stage: Stage,
    /// Its time limit, in seconds.
    pub allowance: f64,
    /// Its times, or its failure.
    pub outcome: Outcome,
}

/// Times, or the reason that there are none.
pub type Outcome = Result<Measurement, Failure>;

/// The part of a sweep that a trial belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The search, which checks each config and times it briefly.
    Search,
    /// The final round, which it did not win.
    Final,
    /// The final round, which it won.
    Winner,
}

/// The times of a config that gave right answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// Seconds per call.
    pub samples: Vec<f64>,
    /// ‖output − answer‖ / ‖answer‖ on random data.
    pub error: f64,
    /// The device resources that it uses.
    pub resources: Resources,
}

/// Why a config has no times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The kind of reason.
    pub fault: Fault,
    /// The reason in words.
    pub detail: String,
}

impl Failure {
    /// A failure of this kind.
    pub fn new(fault: Fault, detail: impl ToString) -> Self {
        Self { fault, detail: detail.to_string() }
    }
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The compiler rejected it.
    Build,
    /// The driver refused to run it, or reported an error.
    Launch,
    /// It gave a wrong answer, or wrote where it should not.
    Wrong,
    /// Its process died.
    Crash,
    /// It missed its deadline, and its process was killed.
    Timeout,
    /// A small part of the problem showed that it would exceed its time limit.
    Slow,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The variant that is stored under this name, such as a [`Stage`] or a [`Fault`].
pub fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}
