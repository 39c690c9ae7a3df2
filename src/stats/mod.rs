//! What this node has decided: counted by name, and for the keys that stand out.

mod sketch;
mod tallies;
mod top;

pub use sketch::TRACKED;
pub use tallies::{Row, Tallies};
pub use top::{Measure, Top};

use weir_core::Time;
use weir_core::command::Outcome;
use weir_core::policy::CallLimit;

#[derive(Default)]
pub struct Stats {
    pub tallies: Tallies,
    pub top: Top,
}

impl Stats {
    /// Found when the limit first decides a take, so that peeks and errors use up no row.
    pub fn row_of(&mut self, limit: &CallLimit) -> Row {
        Row(*limit.row.get_or_init(|| self.tallies.row(limit.name.clone()).0))
    }

    #[inline(always)]
    pub fn count(&mut self, row: Row, outcome: Outcome, key: &[u8], now: Time) {
        self.tallies.count(row, outcome);
        match outcome {
            Outcome::Allowed(units) => self.top.count_units(key, units, now),
            Outcome::Refused(_) => self.top.count(Measure::Refusals, key, 1, now),
            Outcome::Shadowed { granted, .. } => {
                self.top.count(Measure::Shadowed, key, 1, now);
                self.top.count_units(key, granted, now);
            }
        }
    }
}
