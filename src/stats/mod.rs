//! What this node has decided: counted by name, and for the keys that stand out.

mod hour;
mod sketch;
mod tallies;
mod top;

pub use hour::Minute;
pub use sketch::TRACKED;
pub use tallies::{Row, Tallies};
pub use top::{Measure, Top};

use hour::Hour;
use sketch::Cause;
use std::sync::Arc;
use weir_core::command::Outcome;
use weir_core::policy::CallLimit;
use weir_core::{Reply, Time};

#[derive(Default)]
pub struct Stats {
    pub tallies: Tallies,
    top: Top,
    hour: Hour,
}

/// The rule that the decision at `place` speaks for. `None` if an override has brought it.
pub fn rule_of(reply: &Reply, place: usize, asked: &CallLimit) -> Option<Arc<str>> {
    asked.spelling(reply.decisions().get(place)?.rule_place?.into()).cloned()
}

impl Stats {
    /// Found when the limit first decides a take, so that peeks and errors use up no row.
    pub fn row_of(&mut self, limit: &CallLimit) -> Row {
        Row(*limit.row.get_or_init(|| self.tallies.row(limit.name.clone()).0))
    }

    /// `rule` is asked for only when a refusal gets its key among the most refused.
    #[inline(always)]
    pub fn count(
        &mut self,
        row: Row,
        outcome: Outcome,
        key: &[u8],
        rule: impl FnOnce() -> Option<Arc<str>>,
        now: Time,
    ) {
        self.advance(now);
        self.tallies.count(row, outcome);
        match outcome {
            Outcome::Allowed(units) => self.top.count_units(key, units),
            Outcome::Refused(reason) => {
                self.top.count_refusal(key, || Cause { row, reason, rule: rule() })
            }
            Outcome::Shadowed { granted, .. } => {
                self.top.count(Measure::Shadowed, key, 1);
                self.top.count_units(key, granted);
            }
        }
    }

    /// The keys that stood out in this minute and the last, the heaviest first.
    pub fn top(&mut self, measure: Measure, count: usize, now: Time) -> Vec<(Vec<u8>, u64)> {
        self.advance(now);
        self.top.list(measure, count)
    }

    /// The minutes of the last hour, the oldest first, and then the present one.
    pub fn last_hour(&mut self, now: Time) -> Vec<Minute> {
        self.advance(now);
        let present = self.present_minute();
        self.hour.ended_before(present.began).cloned().chain([present]).collect()
    }

    #[inline(always)]
    fn advance(&mut self, now: Time) {
        if self.top.has_minute_ended(now) {
            self.end_minute(now);
        }
    }

    #[cold]
    fn end_minute(&mut self, now: Time) {
        self.hour.end_minute(self.present_minute(), &self.tallies);
        self.top.begin_minute(now);
    }

    fn present_minute(&self) -> Minute {
        let names = self.hour.names_of_this_minute(&self.tallies);
        Minute { began: self.top.began, names, refused: self.top.refused() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_core::Reason;
    use weir_core::limit::Name;
    use weir_core::simulation::testing::after_ms;

    const REFUSED: Outcome = Outcome::Refused(Reason::Limited);

    #[test]
    fn the_top_keys_forget_old_traffic_within_two_minutes() {
        let mut stats = Stats::default();
        for (key, at_ms) in [("a", 0), ("a", 1), ("b", 59_999), ("b", 60_000), ("b", 60_001)] {
            stats.count(Row::OTHER, Outcome::Allowed(1), key.as_bytes(), || None, after_ms(at_ms));
        }
        let mut top = |count, at_ms| stats.top(Measure::Units, count, after_ms(at_ms));
        assert_eq!(top(9, 119_999), [(b"b".to_vec(), 3), (b"a".to_vec(), 2)]);
        assert_eq!(top(1, 119_999).len(), 1);
        assert_eq!(top(9, 120_000), [(b"b".to_vec(), 2)]);
        stats.count(Row::OTHER, Outcome::Allowed(1), &[b'c'; 999], || None, after_ms(120_000));
        assert_eq!(stats.top(Measure::Units, 9, after_ms(180_000)), [(vec![b'c'; 256], 1)]);
        assert_eq!(stats.top(Measure::Units, 9, after_ms(300_000)), []);
    }

    #[test]
    fn the_hour_has_each_minutes_own_figures_and_forgets_what_is_older() {
        let mut stats = Stats::default();
        for minute in (0..200).filter(|minute| minute % 7 != 0) {
            for _ in 0..minute {
                stats.count(
                    Row::OTHER,
                    REFUSED,
                    b"k",
                    || Some("1/s".into()),
                    after_ms(minute * 60_000),
                );
            }
        }
        let hour = stats.last_hour(after_ms(199 * 60_000));
        let expected: Vec<u64> = (139..200).filter(|minute| minute % 7 != 0).collect();
        assert_eq!(Vec::from_iter(hour.iter().map(|minute| minute.names[0].1.calls())), expected);
        let cause = Cause { row: Row::OTHER, reason: Reason::Limited, rule: Some("1/s".into()) };
        assert_eq!(hour[0].began, after_ms(139 * 60_000));
        assert_eq!(hour[0].refused, [(b"k"[..].into(), 139, cause)]);
        assert!(
            stats.last_hour(after_ms(261 * 60_000)).iter().all(|minute| minute.names.is_empty())
        );
    }

    #[test]
    fn a_minute_keeps_a_bounded_number_of_names_and_keys_and_loses_no_call() {
        let mut stats = Stats::default();
        for number in 0..5_000u32 {
            let row = stats.tallies.row(Name::parse(format!("n{number}").as_bytes()).ok());
            stats.count(row, REFUSED, &number.to_be_bytes(), || None, after_ms(0));
        }
        let minute = &stats.last_hour(after_ms(60_000))[0];
        assert_eq!((minute.names.len(), minute.refused.len()), (50, TRACKED));
        assert_eq!(minute.names.iter().map(|(_, tally)| tally.calls()).sum::<u64>(), 5_000);
    }
}
