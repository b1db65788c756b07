//! Seeded mutation fuzzing, for the tests of file readers.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// The memory that a reader may take for each byte of its file.
const MEMORY_PER_BYTE: usize = 64;

/// Sizes at the limits of a reader, as the numbers of a protocol buffer and as text.
const EXTREMES: [&[u8]; 6] = [
    &[0],
    &[0xff, 0xff, 0xff, 0xff, 0x07],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    b"1073741824",
    b"18446744073709551615",
];

/// Requires that `accepts` never panics on a damaged file, and never holds more than `overhead` bytes beyond what the
/// file's length justifies. It must accept some, or the damage would be too coarse to reach past the first checks.
pub fn fuzz(files: &[Vec<u8>], rounds: u64, overhead: usize, accepts: impl Fn(&[u8]) -> bool) {
    assert!(files.iter().all(|file| accepts(file)));
    let mut accepted = 0;
    for seed in 0..rounds {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut file = files.choose(&mut rng).unwrap().clone();
        (0..rng.random_range(1..=3)).for_each(|_| damage(&mut file, &mut rng));
        let peak = allocation_counter::measure(|| accepted += u64::from(accepts(&file))).bytes_max as usize;
        assert!(peak <= overhead + MEMORY_PER_BYTE * file.len(), "seed {seed} takes {peak} bytes for {file:?}");
    }
    assert!((rounds / 100..rounds).contains(&accepted), "{accepted} of {rounds} were accepted");
}

fn damage(file: &mut Vec<u8>, rng: &mut SmallRng) {
    if file.is_empty() {
        return;
    }
    let at = rng.random_range(0..file.len());
    let span = at..file.len().min(at + rng.random_range(1..=8));
    match rng.random_range(0..10) {
        0 => file.truncate(at),
        1 => drop(file.drain(span)),
        2 => drop(file.splice(at..at, file[span].to_vec())),
        3 => drop(file.splice(at..=at, EXTREMES.choose(rng).unwrap().to_vec())),
        4..=6 => file[at] = rng.random(),
        _ => file[at] ^= 1 << rng.random_range(0..8),
    }
}
