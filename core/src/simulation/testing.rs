//! What the unit tests share.

use crate::time::{NS_PER_MS, Time};
#[cfg(test)]
use proptest::{prelude::*, test_runner::RngSeed};

/// 2027-01-15 08:00:00 UTC.
pub const NOW: Time = Time(1_800_000_000_000_000_000);

pub const fn after_ms(ms: u64) -> Time {
    Time(NOW.0 + ms * NS_PER_MS)
}

#[cfg(test)]
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Every magnitude is equally likely, and both ends of the range come up often.
#[cfg(test)]
pub fn any_i64() -> impl Strategy<Value = i64> {
    prop_oneof![
        2 => -3..=20i64,
        4 => (any::<i64>(), 0..64u32).prop_map(|(value, shift)| value >> shift),
        1 => (0..3i64).prop_map(|near| i64::MAX - near),
        1 => (0..3i64).prop_map(|near| i64::MIN + near),
    ]
}

/// Runs `run` once for each seed. A failure's output ends with the seed at fault.
pub fn each_seed(seeds: u64, mut run: impl FnMut(&mut fastrand::Rng)) {
    for seed in 0..seeds {
        print!("\rseed {seed} ");
        run(&mut fastrand::Rng::with_seed(seed));
    }
}
