//! What a sweep and its workers say to each other: one line of JSON each way.

use serde::{Deserialize, Serialize};

use crate::ops::Unit;
use crate::tune::Effort;

/// Starts a reply, which is a `Result<T, Failure>`. Drivers print to the same stream, and their lines lack it.
pub const REPLY: &str = "gemm-tune reply: ";

/// Problems and configs travel as their texts.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Confirm that the device has this fingerprint, and hold this problem's test data, to be timed warm or cold. The
    /// reply is `()`.
    Prepare { device: String, op: Option<String>, cold: bool },
    /// Build a config, test it in smoke_test, and leave it in the cache. The reply is `()`.
    Build { op: String, config: String },
    /// The same for a program that no cache has seen, not even the driver's own.
    BuildAnew { op: String, config: String },
    /// Measure a config on the prepared problem. The reply is a `Measurement`.
    Measure { op: String, config: String, effort: Effort },
    /// Build a unit's probe, and leave it in the cache. The reply is `()`.
    BuildProbe(Unit),
    /// Measure a unit's peak. The reply is its rate.
    Peak(Unit),
    /// Measure the host and the transfers. The reply is a `Costs`.
    Costs,
    /// Time a launch by its event and by the host. The reply is a `Clocks`.
    Clocks,
}
