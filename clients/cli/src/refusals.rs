//! The keys that were refused in the last hour, put together from what each node remembers.

use crate::text;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use weir_client::{MinuteOfKey, Reason};

pub const MINUTE_MS: u64 = 60_000;

/// One key's refusals for one cause.
pub struct Refusals {
    pub key: Vec<u8>,
    /// Of the limit, as the statistics have it.
    pub name: String,
    pub reason: Reason,
    pub rule: Option<String>,
    /// By the Unix millisecond at which each minute began.
    pub minutes: BTreeMap<u64, u64>,
}

impl Refusals {
    /// The most refused first.
    pub fn gather(rows: impl IntoIterator<Item = MinuteOfKey>) -> Vec<Self> {
        let mut causes = BTreeMap::new();
        for MinuteOfKey { began, key, refusals, name, reason, rule, .. } in rows {
            let cause = (key.clone(), name.clone(), reason.as_str(), rule.clone());
            let new = || Self { key, name, reason, rule, minutes: BTreeMap::new() };
            *causes.entry(cause).or_insert_with(new).minutes.entry(began.ms()).or_default() +=
                refusals;
        }
        let mut all: Vec<_> = causes.into_values().collect();
        all.sort_by_key(|refusals| Reverse(refusals.count()));
        all
    }

    pub fn count(&self) -> u64 {
        self.minutes.values().sum()
    }

    /// Such as "over gcra 5/1m".
    pub fn cause(&self) -> String {
        let rule = self.rule.as_ref().map(text::printable);
        match (self.reason, rule) {
            (Reason::Limited, Some(rule)) => format!("over {rule}"),
            (Reason::Limited, None) => "over its limit".into(),
            (Reason::Never, Some(rule)) => format!("a cost too large for {rule}"),
            (Reason::Locked, Some(rule)) => format!("locked out by {rule}"),
            (Reason::Locked, None) => "locked out".into(),
            (other, _) => other.to_string(),
        }
    }

    pub fn when(&self) -> String {
        spans(self.minutes.keys().copied())
    }

    pub fn json(&self) -> Value {
        let minutes = self.minutes.iter().map(|(at_ms, count)| json!([at_ms, count]));
        json!({
            "refusals": self.count(),
            "name": self.name,
            "reason": self.reason.as_str(),
            "rule": self.rule,
            "minutes": minutes.collect::<Vec<_>>(),
        })
    }
}

/// Minutes in their order, such as "08:01 to 08:04, 08:30 UTC". Of many runs, it has the last few.
pub fn spans(minutes_ms: impl Iterator<Item = u64>) -> String {
    const MOST_RUNS: usize = 4;
    let clock = |at_ms: &u64| text::time(*at_ms, &TimeZone::UTC, "%H:%M");
    let minutes: Vec<_> = minutes_ms.collect();
    let runs =
        minutes.chunk_by(|earlier, later| later - earlier <= MINUTE_MS).map(|run| match run {
            [first, .., last] => format!("{} to {}", clock(first), clock(last)),
            _ => clock(&run[0]),
        });
    let mut runs: Vec<_> = runs.collect();
    if runs.len() > MOST_RUNS {
        let earlier = format!("now and then from {}", clock(&minutes[0]));
        runs.splice(..=runs.len() - MOST_RUNS, [earlier]);
    }
    runs.join(", ") + " UTC"
}
