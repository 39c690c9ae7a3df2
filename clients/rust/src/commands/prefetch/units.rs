//! What any thread can decide without a lock: a grant from the present batch, or the last refusal.

use crate::outage::refusals::lasts_for;
use crate::wire::call::millis;
use crate::{Decision, Reason};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

/// `state` has the units left in its low bits, and above them the number of the batch. So a thread
/// that checked the age of one batch can't take its unit from the next.
const UNIT_BITS: u32 = 40;
pub const MOST_UNITS: u64 = (1 << UNIT_BITS) - 1;
/// The reasons for which a refusal is remembered. It is stored as its place in this list.
const REFUSALS: [Reason; 5] =
    [Reason::Limited, Reason::Never, Reason::Locked, Reason::Suspended, Reason::Missing];

/// Times are readings of [`now`](Self::now). Only one thread at a time may call the methods that
/// change the batch or the refusal.
pub struct Units {
    state: OwnCacheLine,
    expires: AtomicU64,
    /// Whether a rule on trial would have refused the batch.
    is_shadowed: AtomicBool,
    /// The lowest cost that is refused, the time at which that ends, and what a caller is told.
    refused_cost: AtomicU64,
    refused_until: AtomicU64,
    reason: AtomicU64,
    retry_at: Figure,
    /// From the server's last reply.
    limit: Figure,
    remaining: Figure,
    reset_ms: Figure,
    clock: quanta::Clock,
    start: u64,
}

/// Every grant writes to `state`, which would take the other fields out of other threads' caches.
#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine(AtomicU64);

/// An atomic `Option<u64>`.
#[derive(Default)]
struct Figure(AtomicU64);

impl Figure {
    #[inline]
    fn get(&self) -> Option<u64> {
        self.0.load(Relaxed).checked_sub(1)
    }

    fn set(&self, value: Option<u64>) {
        self.0.store(value.map_or(0, |value| value.saturating_add(1)), Relaxed);
    }
}

pub fn after(time: u64, duration: Duration) -> u64 {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Units {
    pub fn new() -> Self {
        let clock = quanta::Clock::new();
        let (state, expires, refused_cost, refused_until, reason) = Default::default();
        let [retry_at, limit, remaining, reset_ms] = Default::default();
        let start = clock.raw();
        Self {
            state,
            expires,
            is_shadowed: AtomicBool::new(false),
            refused_cost,
            refused_until,
            reason,
            retry_at,
            limit,
            remaining,
            reset_ms,
            clock,
            start,
        }
    }

    /// Nanoseconds since this was made.
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.delta_as_nanos(self.start, self.clock.raw())
    }

    pub fn since(&self, time: u64) -> Duration {
        Duration::from_nanos(self.now().saturating_sub(time))
    }

    /// `None` means that the server must be asked. Inlined, a caller that only looks at `allowed`
    /// need not build the whole decision, which takes as long as the rest.
    #[inline(always)]
    pub fn decide(&self, cost: u64) -> Option<Decision> {
        let now = self.now();
        self.decide_for(cost, now, now)
    }

    /// For a caller that has waited since `came`. A batch or a refusal that was fresh at some time
    /// during its call serves it, as the slow reply to a plain take would. Otherwise a slow process
    /// or a far server would find every batch too old, and make a call for each caller.
    #[inline(always)]
    pub fn decide_for(&self, cost: u64, came: u64, now: u64) -> Option<Decision> {
        let spend = |state: u64| {
            (state & MOST_UNITS >= cost && came < self.expires.load(Relaxed)).then(|| state - cost)
        };
        let (reason, retry_after, granted, left) =
            match self.state.0.fetch_update(Acquire, Acquire, spend) {
                Ok(state) => {
                    let reason =
                        if self.is_shadowed.load(Relaxed) { Reason::Shadow } else { Reason::Ok };
                    (reason, Some(Duration::ZERO), cost, (state & MOST_UNITS) - cost)
                }
                Err(state)
                    if came < self.refused_until.load(Acquire)
                        && cost >= self.refused_cost.load(Relaxed) =>
                {
                    let wait =
                        self.retry_at.get().map(|at| Duration::from_nanos(at.saturating_sub(now)));
                    (REFUSALS[self.reason.load(Relaxed) as usize], wait, 0, state & MOST_UNITS)
                }
                Err(_) => return None,
            };
        Some(Decision {
            allowed: matches!(reason, Reason::Ok | Reason::Shadow),
            reason,
            retry_after,
            limit: self.limit.get(),
            remaining: self.remaining.get().map(|remaining| remaining + left),
            reset_after: self.reset_ms.get().map(Duration::from_millis),
            ..Decision::grant(granted)
        })
    }

    /// Ends the batch, and returns the units that it had left.
    pub fn drain(&self) -> u64 {
        self.state.0.fetch_and(!MOST_UNITS, AcqRel) & MOST_UNITS
    }

    /// Starts a batch that was asked for at `asked`. The last one must be drained.
    pub fn fill(&self, units: u64, asked: u64, max_age: Duration) {
        let state = self.state.0.load(Relaxed);
        debug_assert!(units <= MOST_UNITS && state & MOST_UNITS == 0);
        self.expires.store(after(asked, max_age), Relaxed);
        self.state.0.store(state.wrapping_add(1 << UNIT_BITS) | units, Release);
    }

    /// Keeps the figures of the server's reply to `cost`, and its refusal if it is one. What
    /// refused one cost refuses a higher one too.
    pub fn note(&self, cost: u64, reply: &Decision, asked: u64) {
        self.refused_until.store(0, Release);
        self.is_shadowed.store(reply.reason == Reason::Shadow, Relaxed);
        self.limit.set(reply.limit);
        self.remaining.set(reply.remaining);
        self.reset_ms.set(reply.reset_after.map(millis));
        let reason = REFUSALS.iter().position(|reason| *reason == reply.reason);
        if let Some((reason, time)) = reason.zip(lasts_for(reply)) {
            self.refused_cost.store(cost, Relaxed);
            self.reason.store(reason as u64, Relaxed);
            self.retry_at.set(reply.retry_after.map(|wait| after(asked, wait)));
            self.refused_until.store(after(asked, time), Release);
        }
    }
}
