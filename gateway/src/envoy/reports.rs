//! Tells the two meanings of a descriptor's own `hits_addend` apart.
//!
//! It is a cost before the request or a report after it, and Envoy doesn't say which. But a report
//! follows a check with 0, so a rule that is asked with 0 is one that gets reports. The check and the
//! report may come to different gateways, so a check leaves a mark in the store.

use crate::store::{Mark, Store};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// For so long after its mark was set, a rule gets reports.
const MARK_LASTS: Duration = Duration::from_secs(3_600);
const TIME_BETWEEN_MARKS: Duration = Duration::from_secs(300);
/// Descriptors that bring their own limits could name rules without end.
const MOST_RULES: usize = 50_000;

#[derive(Default)]
pub struct Reports {
    /// A recent check of each rule, by the key of its mark.
    checks: Mutex<HashMap<String, Check>>,
}

#[derive(Clone, Copy)]
struct Check {
    time: Instant,
    has_set_mark: bool,
}

impl Reports {
    /// If not, [`are_marked`](Self::are_marked) may know better.
    pub fn are_expected(&self, mark: &str) -> bool {
        self.check_of(mark).is_some_and(|check| check.time.elapsed() < MARK_LASTS)
    }

    /// The store logs a failure, which must not turn a refusal into an error.
    pub async fn are_marked(store: &Store, mark: &str) -> bool {
        store.has(Mark { key: mark, lasts: MARK_LASTS }).await.unwrap_or(false)
    }

    /// If the mark can't be set now, the next check tries again.
    pub async fn note_check(&self, store: &Store, mark: &str, is_outage: bool) {
        let is_fresh =
            |check: Check| check.has_set_mark && check.time.elapsed() < TIME_BETWEEN_MARKS;
        if self.check_of(mark).is_some_and(is_fresh) {
            return;
        }
        let has_set_mark = !is_outage
            && Box::pin(store.set(Mark { key: mark, lasts: MARK_LASTS })).await.unwrap_or(false);
        let mut checks = self.checks.lock().unwrap();
        if checks.len() == MOST_RULES {
            checks.clear();
        }
        checks.insert(mark.into(), Check { time: Instant::now(), has_set_mark });
    }

    fn check_of(&self, mark: &str) -> Option<Check> {
        self.checks.lock().unwrap().get(mark).copied()
    }
}
