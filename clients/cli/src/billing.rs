//! What a key has for billing, besides its counts: roll-over, credits that expire, and history.

use crate::text;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use weir_client::LimitInfo;

#[derive(Default)]
pub struct Billing {
    pub rolled_over: u64,
    /// Each with its units and its milliseconds left, the soonest first.
    pub credits: Vec<(u64, u64)>,
    /// Each window that has ended, with its start in Unix milliseconds and its use, the newest first.
    pub history: Vec<(u64, u64)>,
}

impl Billing {
    pub fn of(info: &LimitInfo) -> Self {
        let credits = info.credits.iter().map(|(units, left)| (*units, left.as_millis() as u64));
        Self {
            rolled_over: info.rolled_over,
            credits: credits.collect(),
            history: info.history.iter().map(|(start, used)| (start.ms(), *used)).collect(),
        }
    }

    pub fn add_to(&self, object: &mut Value) {
        let credits =
            self.credits.iter().map(|(units, ms)| json!({ "units": units, "ends_in_ms": ms }));
        let history = self.history.iter().map(|(ms, used)| json!({ "start_ms": ms, "used": used }));
        object["rolled_over"] = self.rolled_over.into();
        object["credits"] = credits.collect();
        object["history"] = history.collect();
    }

    /// A few words for each, as a row of a table has room for.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let expiring: u64 = self.credits.iter().map(|(units, _)| units).sum();
        let notes = [
            (self.rolled_over > 0)
                .then(|| format!("{} rolled over", text::count(self.rolled_over))),
            (expiring > 0).then(|| format!("{} will expire", text::count(expiring))),
            self.history
                .first()
                .map(|(_, used)| format!("{} in the last window", text::count(*used))),
        ];
        notes.into_iter().flatten()
    }
}

/// When a window began, such as "2027-01-15 05:00".
pub fn window_start(start_ms: u64) -> String {
    text::time(start_ms, &TimeZone::UTC, "%Y-%m-%d %H:%M")
}
