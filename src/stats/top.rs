//! The keys that stood out in this minute and the one before it.

use super::sketch::Sketch;
use crate::time::Time;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const GENERATION_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Refusals,
    Units,
    Shadowed,
}

#[derive(Default)]
pub struct Top {
    minute: u64,
    /// A sketch for each measure, made at its first use.
    current: [Option<Sketch>; 3],
    /// Of the minute before, only the lists are left.
    previous: [Vec<(Vec<u8>, u64)>; 3],
}

impl Top {
    #[inline]
    pub fn count(&mut self, measure: Measure, key: &[u8], weight: u64, now: Time) {
        self.advance(now);
        if let (Some(sketch), 1..) = (self.current.get_mut(measure as usize), weight) {
            sketch.get_or_insert_default().add(key, weight);
        }
    }

    #[inline]
    fn advance(&mut self, now: Time) {
        if now.ms() / GENERATION_MS != self.minute {
            self.begin_minute(now.ms() / GENERATION_MS);
        }
    }

    #[cold]
    fn begin_minute(&mut self, minute: u64) {
        let is_next = minute.abs_diff(self.minute) == 1;
        self.previous = std::mem::take(&mut self.current).map(|sketch| {
            let listed = sketch.iter().filter(|_| is_next).flat_map(Sketch::list);
            listed.map(|(key, count)| (key.to_vec(), count)).collect()
        });
        self.minute = minute;
    }

    /// The heaviest first.
    pub fn list(&mut self, measure: Measure, count: usize, now: Time) -> Vec<(Vec<u8>, u64)> {
        self.advance(now);
        let previous = self.previous.get(measure as usize).cloned().unwrap_or_default();
        let mut sums = BTreeMap::from_iter(previous);
        let current = self.current.get(measure as usize).into_iter().flatten();
        for (key, weight) in current.flat_map(Sketch::list) {
            let sum = sums.entry(key.to_vec()).or_default();
            *sum = sum.saturating_add(weight);
        }
        let mut keys: Vec<_> = sums.into_iter().collect();
        keys.sort_by_key(|(_, weight)| Reverse(*weight));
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
            top.count(Measure::Units, key.as_bytes(), 1, after_ms(at_ms));
        }
        assert_eq!(
            top.list(Measure::Units, 9, after_ms(119_999)),
            [(b"b".to_vec(), 3), (b"a".to_vec(), 2)]
        );
        assert_eq!(top.list(Measure::Units, 1, after_ms(119_999)).len(), 1);
        assert_eq!(top.list(Measure::Units, 9, after_ms(120_000)), [(b"b".to_vec(), 2)]);
        top.count(Measure::Units, &[b'c'; 999], 1, after_ms(120_000));
        assert_eq!(top.list(Measure::Units, 9, after_ms(180_000)), [(vec![b'c'; 256], 1)]);
        top.count(Measure::Units, b"d", 1, after_ms(180_000));
        assert_eq!(top.list(Measure::Units, 9, after_ms(300_000)), []);
    }
}
