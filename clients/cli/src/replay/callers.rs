//! Figures about callers, in memory that is bounded however many come and go.

use super::Key;
use ahash::{AHashMap, AHashSet};
use std::cmp::Reverse;
use xxhash_rust::xxh3::xxh3_64;

/// Both kinds of figure are exact up to this many callers.
const MOST_KEPT: usize = 50_000;

/// Counts different keys. Whenever it has too many, it keeps only half as large a sample of their
/// hashes, which makes the count an estimate within about 1%.
#[derive(Default)]
pub struct Distinct {
    sample: AHashSet<u64>,
    halvings: u32,
}

impl Distinct {
    pub fn add(&mut self, key: &[u8]) {
        let hash = xxh3_64(key);
        if hash.leading_zeros() >= self.halvings && self.sample.insert(hash) {
            while self.sample.len() > MOST_KEPT {
                self.halvings += 1;
                self.sample.retain(|hash| hash.leading_zeros() >= self.halvings);
            }
        }
    }

    pub fn count(&self) -> u64 {
        (self.sample.len() as u64) << self.halvings
    }

    pub fn is_exact(&self) -> bool {
        self.halvings == 0
    }
}

/// The refusals of each caller. Whenever it has too many callers, it forgets the half with the
/// fewest, so a caller who comes back after that shows too few.
#[derive(Default)]
pub struct Refused {
    pub callers: Distinct,
    refusals: AHashMap<Key, u64>,
}

impl Refused {
    pub fn add(&mut self, key: &Key, refusals: u64) {
        if refusals == 0 {
            return;
        }
        self.callers.add(key);
        *self.refusals.entry(key.clone()).or_default() += refusals;
        if self.refusals.len() > MOST_KEPT {
            let kept = self.take_hardest_hit(MOST_KEPT / 2);
            self.refusals.extend(kept);
        }
    }

    /// The callers with the most refusals, the highest first. It forgets all the others.
    pub fn take_hardest_hit(&mut self, count: usize) -> Vec<(Key, u64)> {
        let mut all: Vec<_> = self.refusals.drain().collect();
        all.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        all.truncate(count);
        all
    }
}

#[test]
fn past_the_bound_the_count_is_close_and_the_hardest_hit_is_kept() {
    let (mut refused, heavy) = (Refused::default(), Key::from_slice(b"heavy"));
    for number in 1..120_000_u32 {
        if number % 1_000 == 1 {
            refused.add(&heavy, 2);
        }
        refused.add(&Key::from_slice(&number.to_be_bytes()), 1);
        assert_eq!(refused.callers.is_exact(), (number as usize) < MOST_KEPT);
        assert!(refused.refusals.len().max(refused.callers.sample.len()) <= MOST_KEPT);
    }
    assert!(refused.callers.count().abs_diff(120_000) < 1_800, "{}", refused.callers.count());
    assert_eq!(refused.take_hardest_hit(1), [(heavy, 240)]);
}
