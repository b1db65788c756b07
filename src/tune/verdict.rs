//! Who wins, given times that were taken in turns.

use crate::types::stats::{median, median_interval};

/// A challenger must be this much faster at the pessimistic end of its interval.
const MARGIN: f64 = 1.002;

/// Fewer rounds say little about the noise, so they need a clear gap instead.
const FEW_ROUNDS: usize = 4;
const CLEAR_GAP: f64 = 1.1;

/// The index of the winner. Each finalist has one time for each round, or none if it failed.
///
/// The holder of the title keeps it unless it is beaten by more than the noise.
pub fn winner(times: &[Vec<f64>], holder: Option<usize>) -> Option<usize> {
    let holder = holder.filter(|&index| !times[index].is_empty());
    let eligible =
        |index: &usize| !times[*index].is_empty() && holder.is_none_or(|holder| beats(&times[*index], &times[holder]));
    (0..times.len())
        .filter(eligible)
        .min_by(|&one, &other| median(&times[one]).total_cmp(&median(&times[other])))
        .or(holder)
}

/// Times are compared round by round, which cancels a drift of the device's clock.
fn beats(challenger: &[f64], holder: &[f64]) -> bool {
    let gains: Vec<f64> = holder.iter().zip(challenger).map(|(holder, challenger)| holder / challenger).collect();
    median_interval(&gains)[0] > if gains.len() < FEW_ROUNDS { CLEAR_GAP } else { MARGIN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lucky_sample_does_not_win() {
        assert_eq!(winner(&[vec![0.1, 2.0, 2.0, 2.0, 2.0], vec![1.0; 5]], None), Some(1));
    }

    #[test]
    fn the_holder_yields_only_to_more_than_noise() {
        let holder = vec![1.00, 1.04, 0.97, 1.02, 0.99, 1.01];
        assert_eq!(winner(&[holder.clone(), vec![0.99; 6]], Some(0)), Some(0));
        assert_eq!(winner(&[holder.clone(), vec![0.99; 6]], None), Some(1));
        assert_eq!(winner(&[holder, vec![0.95; 6]], Some(0)), Some(1));
        assert_eq!(winner(&[vec![1.0], vec![0.95]], Some(0)), Some(0));
    }

    #[test]
    fn a_drifting_clock_does_not_hide_a_small_gain() {
        let holder = vec![2.0, 1.8, 1.5, 1.2, 1.0, 1.0];
        let challenger = holder.iter().map(|time| time * 0.98).collect();
        assert_eq!(winner(&[holder, challenger], Some(0)), Some(1));
    }

    #[test]
    fn a_finalist_that_failed_cannot_win() {
        assert_eq!(winner(&[vec![], vec![5.0]], Some(0)), Some(1));
        assert_eq!(winner(&[vec![], vec![]], Some(0)), None);
    }
}
