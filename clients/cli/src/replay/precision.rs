//! Whether a log's times are fine enough to judge a rule by.

use crate::text;
use weir_core::Time;
use weir_core::limit::Rule;

/// The steps in which a log's clock may tick, from a day to a millisecond.
const TICKS_MS: [u64; 5] = [86_400_000, 3_600_000, 60_000, 1_000, 1];
/// With fewer instants than this, it may be chance that all are on whole minutes.
const TELLING_INSTANTS: u64 = 5;
/// A rule must take this many ticks to refill for the calls within one tick not to matter much.
const TICKS_TO_REFILL: u64 = 10;

#[derive(Default)]
pub struct Precision {
    /// The place in [`TICKS_MS`] of the longest tick that divides every time so far.
    place: usize,
    instants: u64,
    last: Option<Time>,
}

impl Precision {
    pub fn add(&mut self, at: Time) {
        if self.last.replace(at) != Some(at) {
            self.instants += 1;
            while !at.ms().is_multiple_of(TICKS_MS[self.place]) {
                self.place += 1;
            }
        }
    }

    pub fn warning(&self, rule: &Rule) -> Option<String> {
        let longest_tick_ms = if self.instants < TELLING_INSTANTS { 1_000 } else { u64::MAX };
        let tick_ms = TICKS_MS[self.place].min(longest_tick_ms);
        let refill_ms = match rule {
            Rule::Gcra(bucket) => (u128::from(bucket.period_ms) * u128::from(bucket.burst))
                .checked_div(bucket.count.into())?,
            _ => rule.period_ms()?.into(),
        };
        let is_coarse = tick_ms > 1 && refill_ms < u128::from(tick_ms * TICKS_TO_REFILL);
        is_coarse.then(|| {
            format!(
                "the log's times go in steps of {}, which is too coarse for {rule}. The calls of each step are replayed at one instant, so the refusals may be far off. Log finer times, such as nginx's $msec.",
                text::duration(tick_ms)
            )
        })
    }
}

/// Small numbers are seldom Unix times. They may count from the start of a test, in any unit.
pub fn early_start(first: Time) -> Option<String> {
    const YEAR_MS: u64 = 365 * 86_400_000;
    (first.ms() < YEAR_MS).then(|| {
        "the log begins in 1970. Its numbers are read as Unix seconds, so convert them if they are something else.".into()
    })
}
