//! Cuts a long launch into parts, because a system resets a GPU that has been busy with one launch for too long.
//!
//! A part is a range of the launch's work-groups, so the result has the same bits however it is cut. The first calls
//! wait for each part and time it, starting from a part that is safe even if the kernel is very slow.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Instant;

use super::{Queue, Result};
use crate::types::source::kernel_file;
use crate::types::{Description, Plan, Source};

/// A part may take this share of the watchdog's limit. The rest allows for a clock that drops, and for other programs.
const SHARE: f64 = 1.0 / 8.0;

/// A part is within this factor of the one before it. Later work-groups may have more to do, and a time may be a fluke.
const GROWTH: f64 = 8.0;

/// The calls that are timed. The first may include the end of the driver's compilation.
const TIMED_CALLS: u32 = 2;

/// The source that a device builds. Where launches may be cut, work-groups must know their place in the whole grid.
pub fn source_for<'a>(source: &'a Source, device: &Description) -> Cow<'a, Source> {
    if device.can.watchdog.is_none() || source.users_code.is_some() {
        return Cow::Borrowed(source);
    }
    let parts = [&[kernel_file("common/watchdog.h")], &source.parts[..]].concat();
    let companions = source.companions.iter().map(|companion| source_for(companion, device).into_owned()).collect();
    Cow::Owned(Source { parts, companions, ..source.clone() })
}

/// How one launch is cut.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    groups: usize,
    /// The work-groups in a part, and those in one that cannot be timed.
    size: usize,
    untimed_size: usize,
    /// Fewer work-groups than the compute units would end no sooner.
    least_size: usize,
    /// The seconds that a part should take.
    target: f64,
    calls_to_time: u32,
}

impl Parts {
    /// The parts of each launch, or `None` if the plan need not or cannot be cut. It should take at most `seconds`, but
    /// until it is timed, it is assumed to take `pessimism` times that.
    pub fn of(plan: &Plan, seconds: f64, pessimism: f64, device: &Description) -> Option<Vec<Self>> {
        let (target, least_size) = (device.can.watchdog? * SHARE, device.compute_units() as usize);
        // A launch that ends at once on the inputs that are timed may have all the work to do on others.
        // So such a plan is never timed, and a pessimism that nothing corrects would slow it for good.
        let (calls_to_time, pessimism) = if plan.is_conditional() { (0, 1.0) } else { (TIMED_CALLS, pessimism) };
        let parts = |groups: usize| {
            let size = |seconds: f64| ((groups as f64 * target / seconds) as usize).max(least_size);
            let (size, untimed_size) = (size(seconds * pessimism), size(seconds));
            Self { groups, size, untimed_size, least_size, target, calls_to_time }
        };
        (seconds * pessimism > target && can_cut(plan))
            .then(|| plan.launches.iter().map(|it| parts(it.groups)).collect())
    }

    /// Cuts each launch in two, for a smoke test.
    pub fn halves(plan: &Plan, device: &Description) -> Option<Vec<Self>> {
        let half = |parts: Self| parts.groups.div_ceil(2).max(1);
        let halve = |parts: Self| Self { size: half(parts), calls_to_time: 0, ..parts };
        Some(Self::of(plan, f64::INFINITY, 1.0, device)?.into_iter().map(halve).collect())
    }

    /// Gives `enqueue` the work-groups of each part.
    pub fn run(&mut self, queue: &Queue, mut enqueue: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
        // A caller's queue may be blocked on an event that the caller will only set later.
        let is_timed = self.calls_to_time > 0 && self.size < self.groups && !queue.is_borrowed();
        if is_timed {
            self.calls_to_time -= 1;
            queue.finish()?;
        }
        let mut first = 0;
        while first < self.groups {
            let size = if queue.is_borrowed() { self.untimed_size } else { self.size }.min(self.groups - first);
            let began = is_timed.then(Instant::now);
            enqueue(first..first + size)?;
            match began {
                Some(began) => queue.finish().map(|()| self.resize(size, began.elapsed().as_secs_f64()))?,
                // A driver may submit all that it holds as one job, which the watchdog would time as one.
                None => queue.flush()?,
            }
            first += size;
        }
        Ok(())
    }

    /// Learns that `size` work-groups took these `seconds`.
    fn resize(&mut self, size: usize, seconds: f64) {
        let fitting = (size as f64 * (self.target / seconds).min(GROWTH)) as usize;
        // The last part is what was left over. Its short time says nothing against a larger one.
        let least = if seconds <= self.target { self.size } else { self.size / GROWTH as usize };
        self.size = fitting.max(least).max(self.least_size);
        // Another program may have held the part up, so the smaller size must not be final.
        self.calls_to_time = self.calls_to_time.max((seconds > 2.0 * self.target).into());
    }
}

/// A kernel that strides by the size of its grid would see only that of a part. A user's kernel may do anything.
fn can_cut(plan: &Plan) -> bool {
    let body: String = plan.source.programs().map(Source::body).collect();
    plan.source.users_code.is_none() && !["get_num_groups", "get_global_size"].iter().any(|name| body.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Op;
    use crate::types::device::samples::{hopper, polaris};

    fn parts(problem: &str, seconds: f64, device: &Description) -> Option<Parts> {
        let op: Op = problem.parse().unwrap();
        let plan = op.defaults(device).iter().find_map(|config| op.plan(config, device).ok()).unwrap();
        Parts::of(&plan, seconds, 32.0, device).map(|launches| launches[0])
    }

    #[test]
    fn only_a_call_that_may_be_long_is_cut_and_only_under_a_watchdog() {
        assert!(parts("gemm 8192", 1.0, &polaris()).is_some());
        assert!(parts("gemm 8192", 0.001, &polaris()).is_none() && parts("gemm 8192", 100.0, &hopper()).is_none());
    }

    #[test]
    fn an_emulation_is_cut_by_the_estimate_alone() {
        let op: Op = "gemm 2048 dtype=f64 precision=split".parse().unwrap();
        let plan = op.plan(&op.parse_config("ozaki-tiled").unwrap(), &polaris()).unwrap();
        assert!(Parts::of(&plan, 0.1, 32.0, &polaris()).is_none());
        let launches = Parts::of(&plan, 1.0, 32.0, &polaris()).unwrap();
        assert!(launches.iter().all(|parts| parts.calls_to_time == 0 && parts.size == parts.untimed_size));
    }

    #[test]
    fn parts_settle_at_the_target_whatever_the_true_speed() {
        for seconds in [0.01, 1.0, 20.0] {
            let mut parts = parts("gemm 16384", 1.0, &polaris()).unwrap();
            let time = |size: usize, parts: Parts| seconds * size as f64 / parts.groups as f64;
            for _ in 0..4 {
                let size = parts.size.min(parts.groups);
                assert!(time(size, parts) <= parts.target * 1.001);
                parts.resize(size, time(size, parts));
            }
            assert!(parts.size >= parts.groups || time(parts.size, parts) > 0.99 * parts.target, "{parts:?}");
        }
    }

    #[test]
    fn a_slow_part_shrinks_the_next_and_a_short_last_one_does_not() {
        let mut parts = Parts { size: 1000, calls_to_time: 0, ..parts("gemm 16384", 1.0, &polaris()).unwrap() };
        parts.resize(3, parts.target / 2.0);
        assert_eq!(parts.size, 1000);
        parts.resize(1000, parts.target * 4.0);
        assert_eq!((parts.size, parts.calls_to_time), (250, 1));
    }
}
