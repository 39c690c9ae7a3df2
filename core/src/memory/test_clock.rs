//! A clock for tests.

use crate::Time;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A clock that stands still until a test moves it. Its clones show the same time. By default it
/// starts on 15 January 2027 at 08:00 UTC.
#[derive(Clone, Debug)]
pub struct TestClock(Arc<AtomicU64>);

impl Default for TestClock {
    fn default() -> Self {
        Self(Arc::new(Time::from_ms(1_800_000_000_000).ns().into()))
    }
}

impl TestClock {
    pub fn set(&self, now: Time) {
        self.0.store(now.ns(), Relaxed);
    }

    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_nanos() as u64, Relaxed);
    }

    /// What [`Memory::new`](super::Memory::new) takes.
    pub fn reader(&self) -> impl Fn() -> Time + Send + 'static + use<> {
        let shown = self.0.clone();
        move || Time(shown.load(Relaxed))
    }
}
