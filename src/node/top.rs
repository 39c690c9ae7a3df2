//! The keys that were refused most of late, in fixed memory.

use crate::time::Time;
use heavykeeper::TopK;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub const TRACKED: usize = 100;
const GENERATION_MS: u64 = 60_000;
/// Longer key names are counted and shown by this many of their first bytes.
const KEY_BYTES: usize = 256;

type Sketch = TopK<Vec<u8>>;

/// Counts this minute and the one before it.
#[derive(Default)]
pub struct Top {
    minute: u64,
    current: Option<Sketch>,
    previous: Option<Sketch>,
}

/// The seed is random, so that nobody can choose key names that hide one another.
#[cold]
fn sketch() -> Sketch {
    TopK::with_seed(TRACKED, 4_096, 2, 0.9, ahash::RandomState::new().hash_one(0))
}

impl Top {
    #[inline]
    pub fn count(&mut self, key: &[u8], now: Time) {
        self.advance(now);
        self.current.get_or_insert_with(sketch).add(key.get(..KEY_BYTES).unwrap_or(key), 1);
    }

    #[inline]
    fn advance(&mut self, now: Time) {
        let minute = now.ms() / GENERATION_MS;
        if minute != self.minute {
            self.previous = self.current.take().filter(|_| minute.abs_diff(self.minute) == 1);
            self.minute = minute;
        }
    }

    pub fn list(&mut self, count: usize, now: Time) -> Vec<(Vec<u8>, u64)> {
        self.advance(now);
        let mut sums = BTreeMap::<Vec<u8>, u64>::new();
        for node in self.current.iter().chain(&self.previous).flat_map(Sketch::list) {
            let sum = sums.entry(node.item).or_default();
            *sum = sum.saturating_add(node.count);
        }
        let mut keys: Vec<_> = sums.into_iter().collect();
        keys.sort_by_key(|(_, refusals)| Reverse(*refusals));
        keys.truncate(count);
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::after_ms;

    #[test]
    fn old_traffic_is_forgotten_within_two_minutes() {
        let mut top = Top::default();
        for (key, at_ms) in [("a", 0), ("a", 1), ("b", 59_999), ("b", 60_000), ("b", 60_001)] {
            top.count(key.as_bytes(), after_ms(at_ms));
        }
        assert_eq!(top.list(9, after_ms(119_999)), [(b"b".to_vec(), 3), (b"a".to_vec(), 2)]);
        assert_eq!(top.list(1, after_ms(119_999)).len(), 1);
        assert_eq!(top.list(9, after_ms(120_000)), [(b"b".to_vec(), 2)]);
        top.count(&[b'c'; 999], after_ms(120_000));
        assert_eq!(top.list(9, after_ms(180_000)), [(vec![b'c'; 256], 1)]);
        top.count(b"d", after_ms(180_000));
        assert_eq!(top.list(9, after_ms(300_000)), []);
    }
}
