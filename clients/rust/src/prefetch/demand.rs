//! How many units to fetch next.

use std::time::Duration;

/// Enough for half of `max_age` at the pace of the last batch, so that most batches are spent whole
/// and need no refund. A batch at most doubles, so a short rush doesn't hoard what others need.
pub fn next_batch(spent: u64, in_time: Duration, max_age: Duration) -> u64 {
    let at_that_pace = spent as f64 * (max_age / 2).div_duration_f64(in_time);
    (at_that_pace as u64).min(spent.saturating_mul(2))
}

#[test]
fn a_batch_follows_the_pace_and_at_most_doubles() {
    let after =
        |spent, ms| next_batch(spent, Duration::from_millis(ms), Duration::from_millis(100));
    assert_eq!([after(1, 0), after(8, 1), after(1_000, 50)], [2, 16, 1_000]);
    assert_eq!([after(1_000, 100), after(1, 1_000), after(0, 0)], [500, 0, 0]);
}
