//! The sizes that `--dim` gives to a model's symbolic dimensions.

use crate::ops::gemm::parse_size;

/// One size for each name.
pub type Dims = [(String, usize)];

/// Reads one size, or a range such as `1..512`: both ends, and the powers of two between them.
pub fn parse_range(name: &str, text: &str) -> Result<Vec<usize>, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (parse_size(name, first.trim())?, parse_size(name, last.trim())?);
    if first > last {
        return Err(format!("the range of {name} runs backwards"));
    }
    let between = (0..usize::BITS).map(|bit| 1 << bit).filter(|power| (first + 1..last).contains(power));
    Ok([first].into_iter().chain(between).chain((last > first).then_some(last)).collect())
}

/// Every way to choose one size for each name.
pub fn combinations(ranges: &[(String, Vec<usize>)]) -> Vec<Vec<(String, usize)>> {
    ranges.iter().fold(vec![Vec::new()], |chosen, (name, sizes)| {
        let extended =
            |dims: &Vec<_>| Vec::from_iter(sizes.iter().map(|&size| [&dims[..], &[(name.clone(), size)]].concat()));
        chosen.iter().flat_map(extended).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_its_ends_and_the_powers_of_two_between_them() {
        let sizes = ["7", "1..8", "3 .. 20", "4..4", "4..5"].map(|text| parse_range("tokens", text).unwrap());
        assert_eq!(sizes, [&[7][..], &[1, 2, 4, 8], &[3, 4, 8, 16, 20], &[4], &[4, 5]]);
        for (text, cause) in
            [("8..1", "backwards"), ("0..4", "from 1"), ("1..", "not an integer"), ("1...4", "not an integer")]
        {
            assert!(parse_range("tokens", text).unwrap_err().contains(cause), "{text}");
        }
        assert_eq!(combinations(&[("a".into(), vec![1, 2]), ("b".into(), vec![3, 4, 5])]).len(), 6);
    }
}
