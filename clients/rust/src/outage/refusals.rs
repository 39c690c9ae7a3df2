//! Remembers refusals for a moment, so that a flood doesn't reach the server.

use crate::{Decision, Reason};
use lru::LruCache;
use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;

/// A refund, a credit or a new policy can end a wait early. This is how late the client may be.
const LONGEST: Duration = Duration::from_secs(1);

/// For how long after its call was sent a decision may be given again without asking, if at all.
/// A refusal in an outage says nothing about the limit.
pub fn lasts_for(decision: &Decision) -> Option<Duration> {
    let is_lasting = !decision.allowed && !decision.degraded && decision.reason != Reason::Busy;
    is_lasting.then(|| decision.retry_after.unwrap_or(LONGEST).min(LONGEST))
}

struct Remembered {
    decision: Decision,
    asked: Instant,
    lasts_for: Duration,
}

/// Calls are known by a secret hash, so that long keys take no more memory than short ones.
pub struct Refusals {
    hasher: RandomState,
    table: Mutex<LruCache<u64, Remembered>>,
}

impl Refusals {
    pub fn new(capacity: NonZeroUsize) -> Self {
        Self { hasher: RandomState::new(), table: Mutex::new(LruCache::new(capacity)) }
    }

    pub fn recall(&self, call: impl Hash) -> Option<Decision> {
        let name = self.hasher.hash_one(call);
        let mut table = self.table.lock().unwrap();
        let refusal = table.get(&name)?;
        let age = refusal.asked.elapsed();
        (age < refusal.lasts_for).then(|| refusal.decision.clone().aged(age))
    }

    pub fn remember(&self, call: impl Hash, decision: &Decision, asked: Instant) {
        if let Some(lasts_for) = lasts_for(decision) {
            let refusal = Remembered { decision: decision.clone(), asked, lasts_for };
            let name = self.hasher.hash_one(call);
            self.table.lock().unwrap().put(name, refusal);
        }
    }
}
