//! The keys that stood out in this minute and the one before it.

use super::sketch::Sketch;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use weir_core::Time;

const MINUTE_NS: u64 = Time::from_ms(60_000).ns();
/// So many grants in each minute are all counted.
const EXACT_GRANTS: u64 = 256;
const SAMPLE_UNITS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Refusals,
    Units,
    Shadowed,
}

#[derive(Default)]
pub struct Top {
    /// When the present minute began.
    began: Time,
    /// How many it has had.
    grants: u64,
    /// A sketch for each measure, made at its first use.
    current: [Option<Sketch>; 3],
    /// Of the minute before, only the lists are left.
    previous: [Vec<(Vec<u8>, u64)>; 3],
}

impl Top {
    /// On a busy node a small grant is counted only now and then, as a larger one, which keeps each
    /// key's expected count and saves 1% of a call.
    pub fn count_units(&mut self, key: &[u8], units: u64, now: Time) {
        self.advance(now);
        self.grants = self.grants.wrapping_add(1);
        if self.grants <= EXACT_GRANTS || units >= SAMPLE_UNITS || self.draw() < units {
            let is_sample = self.grants > EXACT_GRANTS && units < SAMPLE_UNITS;
            self.count(Measure::Units, key, if is_sample { SAMPLE_UNITS } else { units }, now);
        }
    }

    /// A number below [`SAMPLE_UNITS`] that follows no pattern of the calls.
    fn draw(&self) -> u64 {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = self.grants.wrapping_mul(MIXER);
        ((mixed ^ mixed >> 32).wrapping_mul(MIXER) >> 32) % SAMPLE_UNITS
    }

    pub fn count(&mut self, measure: Measure, key: &[u8], weight: u64, now: Time) {
        self.advance(now);
        if let (Some(sketch), 1..) = (self.current.get_mut(measure as usize), weight) {
            sketch.get_or_insert_default().add(key, weight);
        }
    }

    fn advance(&mut self, now: Time) {
        if now.ns().wrapping_sub(self.began.ns()) >= MINUTE_NS {
            self.begin_minute(Time(now.ns().saturating_sub(now.ns() % MINUTE_NS)));
        }
    }

    #[cold]
    fn begin_minute(&mut self, began: Time) {
        let is_next = began.ns().abs_diff(self.began.ns()) == MINUTE_NS;
        self.previous = std::mem::take(&mut self.current).map(|sketch| {
            let listed = sketch.iter().filter(|_| is_next).flat_map(Sketch::list);
            listed.map(|(key, count)| (key.to_vec(), count)).collect()
        });
        (self.began, self.grants) = (began, 0);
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
    use weir_core::simulation::testing::after_ms;

    #[test]
    fn sampled_units_come_close_for_keys_that_take_turns() {
        let mut top = Top::default();
        for call in 0..320_000u64 {
            top.count_units(&[(call % 16) as u8], 1 + call % 2, after_ms(0));
        }
        let listed = top.list(Measure::Units, 99, after_ms(0));
        assert_eq!(listed.len(), 16);
        for (key, units) in listed {
            assert!(units.abs_diff(20_000 * u64::from(1 + key[0] % 2)) < 2_500, "{key:?} {units}");
        }
    }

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
