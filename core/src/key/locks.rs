//! A key's locks. The enforced rules have one, and those on trial another, which refuses nobody.

use super::{Counts, Record, Role};
use crate::limit::{Lock, Lockout};
use crate::{Time, Wait};

/// Each is kept for as long as the next would double it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Locks {
    pub enforced: Option<Lock>,
    pub trial: Option<Lock>,
}

/// `lock` as it stands if a refund or a raised limit has brought the next unit nearer.
fn shortened(lock: Lock, role: Role, counts: &Counts, now: Time) -> Lock {
    let refill = counts.in_role(role).map(|usage| usage.unit_wait(now)).max();
    lock.shortened(refill.unwrap_or(Wait::Never), now)
}

impl Locks {
    pub fn is_empty(&self) -> bool {
        self.enforced.is_none() && self.trial.is_none()
    }

    fn each(&mut self) -> [(Role, &mut Option<Lock>); 2] {
        [(Role::Enforced, &mut self.enforced), (Role::Trial, &mut self.trial)]
    }

    pub(super) fn advance(&mut self, now: Time) {
        for (_, lock) in self.each() {
            lock.take_if(|lock| lock.doubling.forgotten_ms <= now.ms());
        }
    }

    /// When the last of them ceases to matter; 0 if there is none.
    pub(super) fn forgotten_ms(&self) -> u64 {
        let of = |lock: &Option<Lock>| lock.as_ref().map_or(0, |lock| lock.doubling.forgotten_ms);
        of(&self.enforced).max(of(&self.trial))
    }

    /// The lock that the rules in `role` see. A trial goes on from a real lock.
    fn seen_by(&self, role: Role, counts: &Counts, now: Time) -> Option<Lock> {
        let lock = self.trial.filter(|_| role == Role::Trial).or(self.enforced)?;
        Some(shortened(lock, role, counts, now))
    }

    pub(super) fn wait(&self, role: Role, counts: &Counts, now: Time) -> Wait {
        self.seen_by(role, counts, now).map_or(Wait::NONE, |lock| Wait::until(lock.ends_ms, now))
    }

    /// Fixes each lock as it stands. Once another unit is taken, a lock that had ended early would
    /// otherwise seem to run on.
    pub fn shorten(&mut self, counts: &Counts, now: Time) {
        if !self.is_empty() {
            for (role, lock) in self.each() {
                *lock = lock.map(|lock| shortened(lock, role, counts, now));
            }
        }
    }

    /// Locks the key, since the rule `at` that place has spent its last unit. Only a take with an id
    /// can be refunded, so only its lock remembers the one before.
    pub fn start(&mut self, lockout: Lockout, counts: &Counts, at: usize, has_id: bool, now: Time) {
        let Some(usage) = counts.get(at) else { return };
        let previous = self.seen_by(usage.role, counts, now).map(|old| old.doubling);
        let mut lock = lockout.lock(previous, usage.unit_wait(now), now);
        lock.previous.take_if(|_| !has_id);
        *if usage.role == Role::Trial { &mut self.trial } else { &mut self.enforced } = Some(lock);
    }

    /// Lifts the lock that the take of `record` started, if at `cost` it would have left a unit.
    pub(super) fn lift_that_of(&mut self, record: &Record, cost: u64, counts: &Counts) {
        // After a reset, a lock of the same millisecond is another take's.
        if cost < record.units_before_lock && counts.iter().any(|usage| record.is_in(usage)) {
            for (_, lock) in self.each() {
                if lock.is_some_and(|lock| lock.started_ms() == record.charged_at.ms()) {
                    *lock = lock.and_then(Lock::lifted);
                }
            }
        }
    }
}
