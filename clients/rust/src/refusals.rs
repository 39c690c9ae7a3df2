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

/// A refusal that may be given again without asking.
pub struct Remembered {
    decision: Decision,
    asked: Instant,
}

impl Remembered {
    /// `asked` is when the call was sent. A refusal in an outage says nothing about the limit.
    pub fn of(decision: &Decision, asked: Instant) -> Option<Self> {
        let is_lasting = !decision.allowed && !decision.degraded && decision.reason != Reason::Busy;
        is_lasting.then(|| Self { decision: decision.clone(), asked })
    }

    /// The refusal with the wait that is left, until that is over.
    pub fn recall(&self) -> Option<Decision> {
        let (age, wait) = (self.asked.elapsed(), self.decision.retry_after.unwrap_or(LONGEST));
        (age < wait.min(LONGEST)).then(|| self.decision.clone().aged(age))
    }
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
        self.table.lock().unwrap().get(&name)?.recall()
    }

    pub fn remember(&self, call: impl Hash, decision: &Decision, asked: Instant) {
        if let Some(refusal) = Remembered::of(decision, asked) {
            let name = self.hasher.hash_one(call);
            self.table.lock().unwrap().put(name, refusal);
        }
    }
}
