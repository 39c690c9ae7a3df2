//! Seeded fuzzing for the parsers of the programs, which cargo-fuzz can't link to.

use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What parsers tend to trip over, parted by `|`.
const PIECES: &[u8] =
    b"\0|\n|\r\n|\t| |  |\"|'|\\|,|;|:|: |- |/|..|.|%|%2e|*|&a |*a|#|{|}|[|]|<|\x1b[2J|\
    \xff|\xef\xbb\xbf|\xc3\xa9|\xe2\x80\xa8|-|0|9|-1|1e999|4294967296|18446744073709551615|null";

/// Gives `accepts` damaged copies of `samples`, and fails with the input if it panics. It must
/// accept each sample, and some of the copies but not all. `WEIR_FUZZ_INPUTS` says how many to try.
pub fn fuzz(samples: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&[u8]) -> bool) {
    let inputs = std::env::var("WEIR_FUZZ_INPUTS").map_or(2_000, |count| count.parse().unwrap());
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    for sample in &samples {
        assert!(accepts(sample), "a sample was refused: {}", sample.escape_ascii());
    }
    let mut accepted = 0;
    for seed in 0..inputs {
        let input = damaged(&samples, &mut Rng::with_seed(seed));
        let result = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        accepted += u64::from(result.unwrap_or_else(|_| panic!("on {}", input.escape_ascii())));
    }
    assert!((1..inputs).contains(&accepted), "{accepted} of {inputs} inputs were accepted");
}

fn damaged(samples: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let pieces: Vec<_> = PIECES.split(|byte| *byte == b'|').collect();
    let mut input = random.choice(samples).unwrap().to_vec();
    for _ in 0..random.u8(1..5) {
        let start = random.usize(..=input.len());
        let most_lost = *random.choice(&[0, 1, 1, 4, 40]).unwrap();
        let end = input.len().min(start + random.usize(..=most_lost));
        let other = &random.choice(samples).unwrap()[..];
        let other = &other[random.usize(..other.len())..];
        let new = match random.u8(..5) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => other.iter().copied().take(random.usize(1..60)).collect(),
            3 => vec![random.digit(10) as u8],
            _ => random.choice(&pieces).unwrap().repeat(*random.choice(&[1, 1, 2, 300]).unwrap()),
        };
        input.splice(start..end, new);
    }
    input
}
