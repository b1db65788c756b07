//! How well the winner of one map or reduction is likely to suit another.

use crate::ops::TransferredConfig;
use crate::types::Config;

/// A winner as a transferred, unless it is from too far away. A doubling of a size that matters is half a unit of
/// `distance`.
pub fn transferred(winner: &Config, distance: f64) -> Option<TransferredConfig> {
    (distance <= 3.0).then(|| TransferredConfig { config: winner.clone(), is_close: distance <= 0.5, score: distance })
}

/// The distance between two sizes. Past 2²⁴ elements a device is as busy as it can be.
pub fn distance(one: usize, other: usize) -> f64 {
    let doublings = |size: usize| (size.min(1 << 24) as f64).log2();
    (doublings(one) - doublings(other)).abs() / 2.0
}

/// With so few elements, the launch takes most of the time, whatever the sizes and the alignment.
pub fn is_launch_bound(elements: f64) -> bool {
    elements <= f64::from(1 << 14)
}
