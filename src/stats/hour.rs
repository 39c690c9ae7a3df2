//! The last hour, by the minute. A minute is summed up once, when it has ended, so that no call
//! pays for this. With its bounds it takes about 3 MB at most.

use super::sketch::Cause;
use super::tallies::{Row, Tallies, Tally};
use std::cmp::Reverse;
use std::collections::VecDeque;
use weir_core::Time;

const MINUTES: u64 = 60;
/// A minute keeps so many of its busiest names apart, and counts the rest as having none.
const MOST_NAMES: usize = 50;

#[derive(Clone)]
pub struct Minute {
    pub began: Time,
    pub names: Vec<(Row, Tally)>,
    /// The keys that were refused most, with how often, and why the first time.
    pub refused: Vec<(Box<[u8]>, u64, Cause)>,
}

#[derive(Default)]
pub struct Hour {
    /// The oldest first. A minute in which nothing was decided is left out.
    ended: VecDeque<Minute>,
    /// Each row's figures when the present minute began.
    before: Vec<Tally>,
}

impl Hour {
    /// What each name has decided since the present minute began.
    pub fn names_of_this_minute(&self, tallies: &Tallies) -> Vec<(Row, Tally)> {
        let before = |row: Row| self.before.get(row.0).copied().unwrap_or_default();
        let rows = tallies.by_row().map(|(row, tally)| (row, tally.since(before(row))));
        let mut rows: Vec<_> = rows.filter(|(_, tally)| tally.calls() > 0).collect();
        rows.sort_by_key(|(row, tally)| (*row != Row::OTHER, Reverse(tally.calls())));
        if rows.len() > MOST_NAMES {
            let rest = rows.split_off(MOST_NAMES).into_iter().map(|(_, tally)| tally);
            let rest = rest.fold(Tally::default(), Tally::plus);
            match rows.first_mut() {
                Some((Row::OTHER, other)) => *other = other.plus(rest),
                _ => rows.push((Row::OTHER, rest)),
            }
        }
        rows.shrink_to_fit();
        rows
    }

    pub fn end_minute(&mut self, minute: Minute, tallies: &Tallies) {
        self.before = tallies.by_row().map(|(_, tally)| tally).collect();
        if !minute.names.is_empty() {
            self.ended.push_back(minute);
        }
        if self.ended.len() as u64 > MINUTES {
            self.ended.pop_front();
        }
    }

    /// Those within the hour before the minute that `began`.
    pub fn ended_before(&self, began: Time) -> impl Iterator<Item = &Minute> {
        let hour = Time::from_ms(MINUTES * 60_000);
        self.ended.iter().filter(move |minute| began.ns_since(minute.began) <= hour.ns())
    }
}
