//! Times each of a library's kernels for about 2 ms, so that only the fastest get the checks and the full rounds.

use crate::cli::bench::Variant;
use crate::cli::bench::timing::sample_variant;
use crate::error::{Error, Result};
use crate::os::logging::warn_once;
use crate::tune::Effort;

/// Screening stops once this many kernels have worked. It is PyTorch's `cudnn.benchmark_limit`.
const MAX_CANDIDATES: usize = 10;

/// Four bursts are enough to grow from one short call to a millisecond of them.
const SCREENING: Effort = Effort { burst_time: 1e-3, samples: 4, allowance: 2e-3, ..Effort::LEAST };

/// A short timing cannot rank two kernels within this factor, so such a runner-up is a finalist too.
const CLOSE: f64 = 1.05;

/// A graph holds this many seconds of work or this many calls, so that its own launch does not show.
const GRAPH_TIME: f64 = 1e-3;
const GRAPH_CALLS: usize = 256;

/// A replay saves less than this many seconds of a call's time on the host.
const MAX_HOST_TIME: f64 = 200e-6;

/// Returns the best one or two `candidates`, and then the best one or two of their graphs. `capture` makes a graph of
/// so many calls. A candidate that fails is skipped, and it is an error only if all do.
pub fn screen<V: Variant>(
    candidates: impl Iterator<Item = Result<V>>,
    capture: impl Fn(&V, usize) -> Result<V>,
    sets: usize,
) -> Result<Vec<V>> {
    let (mut called, mut replayed, mut working) = (Ranking::new(), Ranking::new(), 0);
    for candidate in candidates {
        let timed = candidate.and_then(|variant| time(variant, sets));
        if let Ok((seconds, variant)) = &timed {
            working += 1;
            if seconds - MAX_HOST_TIME < CLOSE * replayed.best() {
                replayed.add(capture(variant, calls_per_graph(*seconds, sets)).and_then(|graph| time(graph, sets)));
            }
        }
        called.add(timed);
        if working == MAX_CANDIDATES {
            break;
        }
    }
    let mut finalists = called.finalists()?;
    match replayed.finalists() {
        Ok(graphs) => finalists.extend(graphs),
        Err(error) => warn_once("graph", format!("A problem has no time in a CUDA graph: {error}")),
    }
    Ok(finalists)
}

/// The least seconds per call. The warm-up call is apart, since it may have to load the kernel.
fn time<V: Variant>(mut variant: V, sets: usize) -> Result<(f64, V)> {
    variant.call(sets - 1)?;
    variant.wait()?;
    let samples = sample_variant(&mut variant, &SCREENING, &mut (0..sets).cycle())?;
    Ok((samples.into_iter().fold(f64::INFINITY, f64::min), variant))
}

/// A whole number of rotations, so that no set is used again before all the others have been.
fn calls_per_graph(seconds_per_call: f64, sets: usize) -> usize {
    ((GRAPH_TIME / seconds_per_call).ceil() as usize).clamp(1, GRAPH_CALLS).next_multiple_of(sets)
}

/// The leaders of one column so far. A loser is dropped at once, which frees its workspace.
struct Ranking<V> {
    /// Seconds per call, fastest first.
    leaders: Vec<(f64, V)>,
    first_error: Option<Error>,
}

impl<V> Ranking<V> {
    fn new() -> Self {
        Self { leaders: Vec::new(), first_error: None }
    }

    fn best(&self) -> f64 {
        self.leaders.first().map_or(f64::INFINITY, |&(seconds, _)| seconds)
    }

    fn add(&mut self, timed: Result<(f64, V)>) {
        match timed {
            Ok(timed) => self.leaders.push(timed),
            Err(error) => self.first_error = self.first_error.take().or(Some(error)),
        }
        self.leaders.sort_by(|one, other| one.0.total_cmp(&other.0));
        let limit = CLOSE * self.best();
        self.leaders.retain(|&(seconds, _)| seconds <= limit);
        self.leaders.truncate(2);
    }

    fn finalists(self) -> Result<Vec<V>> {
        if self.leaders.is_empty() {
            let cause = self.first_error.map(|error| format!(". The first error: {error}"));
            return Err(Error::Environment(format!("no kernel works{}", cause.unwrap_or_default())));
        }
        Ok(self.leaders.into_iter().map(|(_, variant)| variant).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::cli::library::check;

    /// A kernel whose calls take a millisecond and return `status`.
    struct Mock {
        status: i32,
        repeats: usize,
    }

    impl Variant for Mock {
        fn repeats(&self) -> usize {
            self.repeats
        }

        fn load(&mut self, _: usize, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn call(&mut self, _: usize) -> Result<()> {
            std::thread::sleep(std::time::Duration::from_millis(1));
            check("call", self.status)
        }

        fn wait(&mut self) -> Result<()> {
            Ok(())
        }

        fn read(&mut self, _: &mut [u8]) -> Result<()> {
            Ok(())
        }
    }

    fn kernel(status: i32) -> Result<Mock> {
        Ok(Mock { status, repeats: 1 })
    }

    fn capture(_: &Mock, repeats: usize) -> Result<Mock> {
        Ok(Mock { status: 0, repeats })
    }

    fn failure(function: &str) -> Result<Mock> {
        check(function, 7).and(kernel(0))
    }

    #[test]
    fn only_a_close_runner_up_is_kept() {
        let finalists = |times: &[f64]| {
            let mut ranking = Ranking::new();
            times.iter().zip(0..).for_each(|(&seconds, index)| ranking.add(Ok((seconds, index))));
            ranking.finalists().unwrap()
        };
        assert_eq!(finalists(&[2.0, 1.1, 1.0, 3.0]), [2]);
        assert_eq!(finalists(&[1.04, 1.0, 3.0, 1.02]), [1, 3]);
    }

    #[test]
    fn a_graph_hides_its_launch_and_rotates_through_all_sets() {
        assert_eq!([2e-6, 30e-6, 0.5].map(|seconds| calls_per_graph(seconds, 1)), [256, 34, 1]);
        assert_eq!([9, 1000].map(|sets| calls_per_graph(30e-6, sets)), [36, 1000]);
    }

    #[test]
    fn a_graphs_time_is_per_call() {
        assert!(time(Mock { status: 0, repeats: 1_000_000 }, 1).unwrap().0 < 1e-4);
    }

    #[test]
    fn failures_are_skipped_unless_all_fail() {
        let repeats = |finalists: Vec<Mock>| finalists.iter().map(Mock::repeats).collect::<Vec<_>>();
        let candidates = || [failure("build"), kernel(13), kernel(0)].into_iter();
        assert_eq!(repeats(screen(candidates(), capture, 3).unwrap()), [1, 3]);
        assert_eq!(repeats(screen(candidates(), |_, _| failure("capture"), 3).unwrap()), [1]);
        let error = screen(candidates().take(2), capture, 3).err().unwrap();
        assert_eq!(error.to_string(), "no kernel works. The first error: build failed with status 7");
    }

    #[test]
    fn no_candidate_is_built_after_ten_have_worked() {
        let mut built = 0;
        let candidates = iter::repeat_with(|| [kernel(13), kernel(0)]).flatten().inspect(|_| built += 1);
        screen(candidates, capture, 1).unwrap();
        assert_eq!(built, 20);
    }
}
