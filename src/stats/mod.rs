//! What this node has decided: counted by name, and for the keys that stand out.

mod sketch;
mod tallies;
mod top;

pub use sketch::TRACKED;
pub use tallies::{Outcome, Row, Tallies};
pub use top::{Measure, Top};

use crate::time::Time;

#[derive(Default)]
pub struct Stats {
    pub tallies: Tallies,
    pub top: Top,
}

impl Stats {
    #[inline]
    pub fn count(&mut self, row: Row, outcome: Outcome, key: &[u8], now: Time) {
        self.tallies.count(row, outcome);
        match outcome {
            Outcome::Allowed(units) => self.top.count_units(key, units, now),
            Outcome::Refused => self.top.count(Measure::Refusals, key, 1, now),
            Outcome::Shadowed { granted, .. } => {
                self.top.count(Measure::Shadowed, key, 1, now);
                self.top.count_units(key, granted, now);
            }
        }
    }
}
