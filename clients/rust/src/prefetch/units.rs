//! The units of the present batch, which any thread can spend without a lock.

use crate::Decision;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

/// `state` has the units left in its low bits, and above them the number of the batch. So a thread
/// that checked the age of one batch can't take its unit from the next.
const UNIT_BITS: u32 = 40;
pub const MOST_UNITS: u64 = (1 << UNIT_BITS) - 1;
/// Stands for `None` in the figures.
const UNKNOWN: u64 = u64::MAX;

/// It has a cache line to itself, since every take writes to it.
#[repr(align(128))]
pub struct Units {
    state: AtomicU64,
    /// A reading of [`now`](Self::now).
    expires: AtomicU64,
    /// The server's figures when it granted the batch.
    limit: AtomicU64,
    remaining: AtomicU64,
    reset_ms: AtomicU64,
    clock: quanta::Clock,
    start: u64,
}

impl Units {
    pub fn new() -> Self {
        let clock = quanta::Clock::new();
        let [state, expires, limit, remaining, reset_ms] = Default::default();
        Self { state, expires, limit, remaining, reset_ms, start: clock.raw(), clock }
    }

    /// Nanoseconds since this was made.
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.delta_as_nanos(self.start, self.clock.raw())
    }

    /// Takes `cost` units, if the batch has so many and is fresh.
    #[inline]
    pub fn spend(&self, cost: u64) -> Option<Decision> {
        // Reading the clock first keeps it out of the time in which another thread can interfere.
        let now = self.now();
        let spend = |state: u64| {
            (state & MOST_UNITS >= cost && now < self.expires.load(Relaxed)).then(|| state - cost)
        };
        let left = (self.state.fetch_update(Acquire, Acquire, spend).ok()? & MOST_UNITS) - cost;
        let figure =
            |figure: &AtomicU64| Some(figure.load(Relaxed)).filter(|value| *value != UNKNOWN);
        Some(Decision {
            limit: figure(&self.limit),
            remaining: figure(&self.remaining).map(|remaining| remaining + left),
            reset_after: figure(&self.reset_ms).map(Duration::from_millis),
            ..Decision::grant(cost)
        })
    }

    /// Ends the batch, and returns the units that it had left.
    pub fn drain(&self) -> u64 {
        self.state.fetch_and(!MOST_UNITS, AcqRel) & MOST_UNITS
    }

    /// Starts a batch. The last one must be drained, and only one thread may do either at a time.
    pub fn fill(&self, units: u64, expires: u64, grant: &Decision) {
        debug_assert!(units <= MOST_UNITS && self.state.load(Relaxed) & MOST_UNITS == 0);
        self.expires.store(expires, Relaxed);
        self.limit.store(grant.limit.unwrap_or(UNKNOWN), Relaxed);
        self.remaining.store(grant.remaining.unwrap_or(UNKNOWN), Relaxed);
        self.reset_ms.store(grant.reset_after.map_or(UNKNOWN, crate::transport::millis), Relaxed);
        let next_batch = self.state.load(Relaxed).wrapping_add(1 << UNIT_BITS);
        self.state.store(next_batch | units, Release);
    }
}
