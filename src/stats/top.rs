//! The keys that stood out in this minute and the one before it.

use super::sketch::{Cause, Sketch};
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
    pub began: Time,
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
    pub fn count_units(&mut self, key: &[u8], units: u64) {
        self.grants = self.grants.wrapping_add(1);
        if self.grants <= EXACT_GRANTS || units >= SAMPLE_UNITS || self.draw() < units {
            let is_sample = self.grants > EXACT_GRANTS && units < SAMPLE_UNITS;
            self.count(Measure::Units, key, if is_sample { SAMPLE_UNITS } else { units });
        }
    }

    /// A number below [`SAMPLE_UNITS`] that follows no pattern of the calls.
    fn draw(&self) -> u64 {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = self.grants.wrapping_mul(MIXER);
        ((mixed ^ mixed >> 32).wrapping_mul(MIXER) >> 32) % SAMPLE_UNITS
    }

    pub fn count(&mut self, measure: Measure, key: &[u8], weight: u64) {
        if let (Some(sketch), 1..) = (self.current.get_mut(measure as usize), weight) {
            sketch.get_or_insert_default().add(key, weight, || None);
        }
    }

    pub fn count_refusal(&mut self, key: &[u8], cause: impl FnOnce() -> Cause) {
        let [refusals, ..] = &mut self.current;
        refusals.get_or_insert_default().add(key, 1, || Some(cause()));
    }

    /// The keys that were refused most in the present minute.
    pub fn refused(&self) -> Vec<(Box<[u8]>, u64, Cause)> {
        let [refusals, ..] = &self.current;
        let listed = refusals.iter().flat_map(Sketch::list);
        listed.filter_map(|own| Some((own.key.clone(), own.count, own.cause.clone()?))).collect()
    }

    /// This is true also if the clock has gone back.
    pub fn has_minute_ended(&self, now: Time) -> bool {
        now.ns().wrapping_sub(self.began.ns()) >= MINUTE_NS
    }

    pub fn begin_minute(&mut self, now: Time) {
        let began = Time(now.ns().saturating_sub(now.ns() % MINUTE_NS));
        let is_next = began.ns().abs_diff(self.began.ns()) == MINUTE_NS;
        self.previous = std::mem::take(&mut self.current).map(|sketch| {
            let listed = sketch.iter().filter(|_| is_next).flat_map(Sketch::list);
            listed.map(|own| (own.key.to_vec(), own.count)).collect()
        });
        self.began = began;
        self.grants = 0;
    }

    /// The heaviest first.
    pub fn list(&self, measure: Measure, count: usize) -> Vec<(Vec<u8>, u64)> {
        let previous = self.previous.get(measure as usize).cloned().unwrap_or_default();
        let mut sums = BTreeMap::from_iter(previous);
        let current = self.current.get(measure as usize).into_iter().flatten();
        for listed in current.flat_map(Sketch::list) {
            let sum = sums.entry(listed.key.to_vec()).or_default();
            *sum = sum.saturating_add(listed.count);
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

    #[test]
    fn sampled_units_come_close_for_keys_that_take_turns() {
        let mut top = Top::default();
        for call in 0..320_000u64 {
            top.count_units(&[(call % 16) as u8], 1 + call % 2);
        }
        let listed = top.list(Measure::Units, 99);
        assert_eq!(listed.len(), 16);
        for (key, units) in listed {
            assert!(units.abs_diff(20_000 * u64::from(1 + key[0] % 2)) < 2_500, "{key:?} {units}");
        }
    }
}
