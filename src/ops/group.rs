//! Groups of problems with similar sizes. A decoder's attention has a new size at every token, and tuning one problem
//! of each group is enough.

use super::Op;

/// Problems that differ only in similar sizes, and in the alignments that follow from those.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group(pub(super) Op);

/// The largest size of the range that `size` is in. Up to 128 the ranges end at powers of two, as tiles do. Larger ones
/// also end halfway between: 129 to 192, 193 to 256, 257 to 384.
pub fn round_up(size: usize) -> usize {
    let Some(power) = size.checked_next_power_of_two().filter(|_| size > 0) else { return size };
    if size <= 128 { power } else { size.next_multiple_of(power / 4) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn groups(problem: fn(usize) -> String, sizes: impl Iterator<Item = usize>) -> usize {
        sizes.map(|size| problem(size).parse::<Op>().unwrap().group()).collect::<HashSet<_>>().len()
    }

    #[test]
    fn a_growing_size_gives_few_groups() {
        assert_eq!(groups(|tokens| format!("gemm 1x{tokens}x64:nt:b12"), 2..=32), 2);
        assert_eq!(groups(|tokens| format!("gemm 1x64x{tokens}:b12"), 2..=32), 2);
        assert_eq!(groups(|tokens| format!("gemm {tokens}x{tokens}x64:nt:b12 bias=n"), 100..=1000), 7);
        assert_eq!(groups(|tokens| format!("map 12x{tokens} exp(x-y) in=ij/i"), 2..=1000), 1);
        assert_eq!(groups(|tokens| format!("reduce 12x{tokens} max axes=1"), 2..=1000), 1);
        assert_eq!(groups(|width| format!("conv2d 1x8x1x{width}:8x1x3"), 100..=500), 5);
    }

    #[test]
    fn problems_that_want_other_kernels_stay_apart() {
        let problems = [
            "gemm 1x4096x4096",
            "gemm 2x4096x4096",
            "gemm 8x4096x4096",
            "gemm 8x4096x4096:nt",
            "gemm 8x4096x4096 dtype=f16",
            "gemm 8x4096x4096 precision=split",
            "gemm 8x4096x4096 expr=relu(x)",
            "gemm 8x3072x4096",
            "reduce 4096x4096 sum axes=1",
            "reduce 4096x4095 sum axes=1",
            "reduce 4096x4096 sum axes=0",
        ];
        let groups: HashSet<Group> = problems.iter().map(|text| text.parse::<Op>().unwrap().group()).collect();
        assert_eq!(groups.len(), problems.len());
    }
}
