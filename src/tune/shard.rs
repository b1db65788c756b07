//! Divides problems among machines, and among the devices of one machine.

use std::fmt;
use std::str::FromStr;

use super::budget::weight;
use crate::ops::Op;
use crate::types::{Description, DeviceKind};

/// Part `index` of `count` parts of a list of problems. The index counts from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// The whole list as one shard.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// This shard's problems, in the order given. They are assigned round-robin from the heaviest down, so that shards
    /// are about equal. The assignment depends on neither the device, the database nor the list's order, so all
    /// machines agree on it.
    pub fn of(self, problems: Vec<(Op, u64)>) -> Vec<(Op, u64)> {
        // Rounded, since machines may differ in the last bits of a power.
        let rank = |(op, calls): &(Op, u64)| (weight(op, *calls, false, DeviceKind::Gpu) as u64, op.to_string());
        let mut order: Vec<usize> = (0..problems.len()).collect();
        order.sort_by_cached_key(|&position| std::cmp::Reverse(rank(&problems[position])));
        let mut own: Vec<usize> = order.into_iter().skip(self.index).step_by(self.count).collect();
        own.sort_unstable();
        own.into_iter().map(|position| problems[position].clone()).collect()
    }
}

impl FromStr for Shard {
    type Err = String;

    /// Job arrays count from 0 or from 1, so `N/N` is another name for `0/N`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse::<usize>(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) if count > 0 && index <= count => Ok(Self { index: index % count, count }),
            _ => Err("it must be I/N, such as 3/8, where I counts from 0 to N-1 or from 1 to N".to_owned()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// Groups of devices that are tuned concurrently, one group after another. Each device is given by its index in
/// `devices`, with its shard of the problems.
///
/// Compilers run on the host's cores, so a CPU is a group of its own. Identical devices share their results, so they
/// divide the problems among them.
pub fn concurrent_groups(devices: &[&Description]) -> Vec<Vec<(usize, Shard)>> {
    let copies = |among: &[&Description], device: &Description| among.iter().filter(|other| **other == device).count();
    let jobs = devices.iter().enumerate().map(|(position, device)| {
        (position, Shard { index: copies(&devices[..position], device), count: copies(devices, device) })
    });
    let (alone, together): (Vec<_>, Vec<_>) =
        jobs.partition(|(position, _)| devices[*position].kind == DeviceKind::Cpu);
    [together].into_iter().chain(alone.into_iter().map(|job| vec![job])).filter(|group| !group.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::device::samples::{hopper, polaris};

    fn problems() -> Vec<(Op, u64)> {
        (1..=23).map(|i| (format!("gemm {}x512x64", 100 * (i * 7 % 23 + 1)).parse().unwrap(), 1 + i % 3)).collect()
    }

    fn shard(index: usize, count: usize) -> Shard {
        format!("{index}/{count}").parse().unwrap()
    }

    #[test]
    fn shards_hold_every_problem_once_whether_they_count_from_0_or_1() {
        for (count, first) in [(1, 0), (1, 1), (2, 0), (5, 1), (23, 0), (40, 1)] {
            let parts: Vec<_> = (first..first + count).map(|index| shard(index, count).of(problems())).collect();
            assert!(parts.iter().all(|part| part.len().abs_diff(23 / count) <= 1));
            let all = parts.concat();
            assert!(all.len() == 23 && problems().iter().all(|problem| all.contains(problem)));
        }
    }

    #[test]
    fn the_order_of_the_list_does_not_move_a_problem() {
        let mut reversed = shard(1, 3).of(problems().into_iter().rev().collect());
        reversed.reverse();
        assert_eq!(reversed, shard(1, 3).of(problems()));
    }

    #[test]
    fn other_texts_are_refused() {
        for text in ["", "1", "3/2", "0/0", "-1/2", "1/2/3", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }

    #[test]
    fn gpus_are_tuned_together_each_cpu_alone_and_identical_devices_divide_the_problems() {
        let cpu = |name: &str| Description { name: name.into(), kind: DeviceKind::Cpu, ..polaris() };
        let (whole, halves) = (shard(0, 1), [shard(0, 2), shard(1, 2)]);
        let expected = [vec![(0, halves[0]), (1, whole), (2, halves[1])], vec![(3, whole)], vec![(4, whole)]];
        assert_eq!(concurrent_groups(&[&hopper(), &polaris(), &hopper(), &cpu("pocl"), &cpu("intel")]), expected);
        assert_eq!(concurrent_groups(&[&cpu("pocl")]), [[(0, whole)]]);
    }
}
