//! What a key holds while one command works on it.
//!
//! A [`Key`] is loaded, brought up to the present, worked on in memory, and then stored or dropped.
//! Each of its parts keeps its own invariants. Locks and bookings read the counts, and cancelling a
//! booking refunds to them. The other jobs that need several parts have a file each: `in_force.rs`,
//! `change.rs`, `credit.rs`, `wallet.rs`, `rollover.rs`, `billing.rs`, `holds.rs`, `refunds.rs` and
//! `lifetime.rs`.

pub mod billing;
mod bookings;
pub mod change;
mod controls;
mod counts;
pub mod credit;
mod expiring;
mod history;
mod holds;
mod idle_plans;
mod ids;
mod in_force;
mod keep;
mod lifetime;
mod locks;
mod lows;
mod record;
pub mod refunds;
mod rollover;
mod start;
mod transact;
mod usage;
pub mod wallet;

pub use bookings::{Bookings, Turns};
pub use controls::{Controls, Override, Replacement};
pub use counts::{Counts, EarlierCount};
pub use expiring::{Credit, Expiring, MAX_CREDITS, MOST_STORED_CREDITS, Paid, Part};
pub use history::{History, Span};
pub use holds::{BUSY_WAIT, Holds};
pub use idle_plans::{IdlePlan, IdlePlans, MOST_IDLE_PLANS, Terms};
pub use ids::{
    Backlog, Bounds, Edits, Entry, Ids, MAX_ID_BYTES, Members, Place, Summary, range_of_record,
};
pub use in_force::{limit_in_force, overridden, replace};
pub use keep::Keep;
pub use lifetime::{ReplacedTtl, UsersTtl};
pub use locks::Locks;
pub use lows::{Lows, MOST_STEPS, Step};
pub use record::{Link, Queue, Record, Status, TopUp, TrialCharge};
pub use transact::{Change, Snapshot, StoredValue, Transaction, Writes};
pub use usage::{Forgiven, MAX_USAGES, Role, Usage};

use crate::limit::Count;
use crate::{Clock, NS_PER_MS, Result, Time, Wait};

/// The default is a missing key.
#[derive(Default)]
pub struct Key<'a> {
    pub clock: Clock,
    pub counts: Counts,
    pub locks: Locks,
    pub bookings: Bookings,
    pub controls: Controls,
    pub history: Option<Box<History>>,
    pub pending_change: Option<Box<rollover::PendingChange>>,
    pub idle_plans: IdlePlans,
    pub users_ttl: UsersTtl,
    pub ids: Ids<'a>,
    /// The format version that the key was stored in; `None` for a missing key.
    pub stored_version: Option<u8>,
}

impl<'a> Key<'a> {
    /// Lets time do its work on every part. `expires_ms` reads the key's TTL.
    #[inline(always)]
    pub fn advance(&mut self, now: Time, expires_ms: &dyn Fn() -> Option<u64>) -> Result<()> {
        let from = self.clock.advance(now);
        let now = self.now();
        if self.controls.has_rules_of_override
            || !self.controls.overrides.is_empty()
            || !self.idle_plans.0.is_empty()
        {
            self.idle_plans.advance(&self.controls.overrides, from, now);
            self.pending_change = rollover::PendingChange::of(self, from, now);
        }
        self.users_ttl.was_keys_ttl = self.counts.has_users_ttl();
        wallet::recognize(self);
        self.counts.advance(from, now);
        self.locks.advance(now);
        self.controls.advance(now);
        self.bookings.advance(&self.counts);
        if self.users_ttl.has_run_out(now, expires_ms) {
            if self.counts.has_users_ttl() {
                self.ids.clear();
            }
            self.counts.drop_those_with_users_ttl();
            self.users_ttl.was_keys_ttl = false;
        }
        if self.ids.is_empty() { Ok(()) } else { self.holds().advance() }
    }

    /// The one place that decides whether the key is written. What time has done never needs a
    /// write, since the next call would do it again, so a part counts only the other changes.
    /// Locks, bookings and the history change only along with the counts or the ids.
    pub fn needs_write(&self) -> bool {
        self.counts.is_changed || self.controls.is_changed || self.ids.is_changed
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn holds(&mut self) -> Holds<'_, 'a> {
        Holds { now: self.clock.now(), ids: &mut self.ids, counts: &mut self.counts }
    }

    /// How long the lock lasts that the rules in `role` see.
    pub fn lock_wait(&self, role: Role) -> Wait {
        self.locks.wait(role, &self.counts, self.now())
    }

    /// How long until `usage` has nothing in use.
    pub fn refill_wait(&self, usage: &Usage) -> Wait {
        let last_deadline = || Wait::until(self.ids.summary().last_deadline_ms, self.now());
        match usage.count {
            Count::Pool(_, used @ 1..) if used <= usage.held => last_deadline(),
            _ => usage.count.wait_until_used(0, self.now()),
        }
    }

    /// The key as it will be after `ms` if nobody touches it, without its ids. An override that is
    /// still running then is there for good, so that a look ahead need not look further.
    pub fn after(&self, ms: u64) -> Result<Key<'static>> {
        let then = Time(self.now().ns().saturating_add(ms.saturating_mul(NS_PER_MS)));
        let mut copy = Key { locks: self.locks, users_ttl: self.users_ttl, ..Key::default() };
        copy.clock = Clock::at(self.now());
        copy.counts = self.counts.without_holds();
        copy.bookings = self.bookings.clone();
        copy.controls = self.controls.clone();
        copy.idle_plans = self.idle_plans.clone();
        copy.advance(then, &|| self.users_ttl.replaced?.by_ms)?;
        for own in &mut copy.controls.overrides {
            own.until_ms = u64::MAX;
        }
        Ok(copy)
    }
}
