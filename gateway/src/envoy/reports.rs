//! Tells the two meanings of a descriptor's own `hits_addend` apart.
//!
//! It is a cost before the request or a report after it, and Envoy doesn't say which. But a report
//! follows a check with 0, so a rule that is asked with 0 is one that gets reports. The check and the
//! report may come to different gateways, so a check leaves a mark in the store.

use crate::store::{Mark, Store};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use weir_client::Result;

/// For so long after its mark was set, a rule gets reports.
const MARK_LASTS: Duration = Duration::from_secs(3_600);
const TIME_BETWEEN_MARKS: Duration = Duration::from_secs(300);
/// Descriptors that bring their own limits could name rules without end.
const MOST_RULES: usize = 50_000;

#[derive(Default)]
pub struct Reports {
    /// When this gateway last set each mark, by its key.
    marked: Mutex<HashMap<String, Instant>>,
}

impl Reports {
    /// If not, [`are_marked`](Self::are_marked) may know better.
    pub fn are_expected(&self, mark: &str) -> bool {
        self.was_set_within(MARK_LASTS, mark)
    }

    pub async fn are_marked(store: &Store, mark: &str) -> Result<bool> {
        store.has(Mark { key: mark, lasts: MARK_LASTS }).await
    }

    pub async fn note_check(&self, store: &Store, mark: &str) {
        if self.was_set_within(TIME_BETWEEN_MARKS, mark) {
            return;
        }
        // The store logs a failure, and the next check tries again.
        if let Ok(true) = Box::pin(store.set(Mark { key: mark, lasts: MARK_LASTS })).await {
            let mut marked = self.marked.lock().unwrap();
            if marked.len() == MOST_RULES {
                marked.clear();
            }
            marked.insert(mark.into(), Instant::now());
        }
    }

    fn was_set_within(&self, time: Duration, mark: &str) -> bool {
        self.marked.lock().unwrap().get(mark).is_some_and(|set| set.elapsed() < time)
    }
}
