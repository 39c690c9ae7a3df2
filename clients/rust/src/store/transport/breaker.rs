//! Stops calls from waiting for a server that keeps failing.

use crate::{Error, Result};
use arc_swap::ArcSwap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The calls in a row that must fail before the breaker opens.
const MOST_FAILURES: u32 = 3;

#[derive(Default)]
pub struct Breaker {
    failures: AtomicU32,
    last_cause: ArcSwap<String>,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.failures.load(Relaxed) >= MOST_FAILURES
    }

    /// Fails at once, with the last cause, while the breaker is open.
    pub fn check(&self) -> Result<()> {
        match self.is_open() {
            true => Err(Error::Unavailable(self.last_cause.load().to_string())),
            false => Ok(()),
        }
    }

    /// Counts an outage. Anything else, a mistake too, shows that the server answers.
    pub fn record<T>(&self, result: &Result<T>) {
        let Err(Error::Unavailable(cause)) = result else { return self.close() };
        self.last_cause.store(Arc::new(cause.clone()));
        if !self.is_open() && self.failures.fetch_add(1, Relaxed) + 1 == MOST_FAILURES {
            log::warn!("Weir is unavailable, and calls no longer wait for it: {cause}");
        }
    }

    pub fn close(&self) {
        // Looking first spares every good call a write to memory that all threads share.
        if self.failures.load(Relaxed) > 0 && self.failures.swap(0, Relaxed) >= MOST_FAILURES {
            log::info!("Weir answers again, after: {}", self.last_cause.load());
        }
    }
}
