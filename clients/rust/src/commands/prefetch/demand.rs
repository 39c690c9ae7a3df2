//! How many units to fetch next.

use std::time::Duration;

/// A batch may always last for so many round trips. With less, a fast caller would only wait.
const FEWEST_ROUND_TRIPS: u32 = 4;

/// After a window has run dry, a process empties it at most so many times faster than it fills.
const FASTEST_DRAIN: f64 = 5.0;

/// How the last batch went.
pub struct Demand {
    pub spent: u64,
    /// The time since it was asked for.
    pub in_time: Duration,
    pub round_trip: Duration,
    /// What the server had left after it, unless the limit is `off`.
    pub remaining: Option<u64>,
    /// The units a second of a window that has lately run dry.
    pub scarce_rate: Option<f64>,
}

impl Demand {
    /// Enough for half of `max_age` at the pace of the last batch, so that most batches are spent
    /// whole and need no refund. A batch at most doubles, so a short rush doesn't hoard what others
    /// need.
    ///
    /// The pace leaves out the time that the batch took to come, since callers who wait for it ask for
    /// nothing more. That time also comes off the life of the next batch.
    ///
    /// Near the limit it takes only half of what was left. A window frees its units in lumps. A process
    /// that took each lump at once would leave nothing, at any time, for one that asks seldom.
    pub fn next_batch(&self, max_age: Duration) -> u64 {
        let enough_for =
            |time: Duration, pace_in: Duration| self.spent as f64 * time.div_duration_f64(pace_in);
        let life = max_age.saturating_sub(self.round_trip);
        let wanted = enough_for(life / 2, self.in_time.saturating_sub(self.round_trip)) as u64;
        let half = self.remaining.map_or(u64::MAX, |remaining| remaining / 2);
        let fair = match self.scarce_rate {
            Some(rate) => (rate * FASTEST_DRAIN * self.round_trip.as_secs_f64()) as u64,
            None => half.max(enough_for(self.round_trip * FEWEST_ROUND_TRIPS, self.in_time) as u64),
        };
        wanted.min(self.spent.saturating_mul(2)).min(fair)
    }
}

#[cfg(test)]
fn next_after(spent: u64, in_ms: u64, remaining: Option<u64>) -> u64 {
    let [in_time, round_trip, max_age] = [in_ms + 1, 1, 101].map(Duration::from_millis);
    Demand { spent, in_time, round_trip, remaining, scarce_rate: None }.next_batch(max_age)
}

#[test]
fn a_batch_follows_the_pace_and_at_most_doubles() {
    let after = |spent, ms| next_after(spent, ms, None);
    assert_eq!([after(1, 0), after(8, 1), after(1_000, 50)], [2, 16, 1_000]);
    assert_eq!([after(1_000, 100), after(1, 1_000), after(0, 0)], [500, 0, 0]);
}

#[test]
fn near_the_limit_a_batch_leaves_half_but_lasts_a_few_round_trips() {
    let with_left = |remaining| next_after(1_000, 50, Some(remaining));
    assert_eq!([9_000, 600, 0].map(with_left), [1_000, 300, 78]);
}
