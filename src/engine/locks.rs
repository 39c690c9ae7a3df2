//! Starting, reading and lifting a key's locks. Enforced rules have one, and rules on trial another.

use super::limiter::Limiter;
use crate::rules::{Lock, Lockout};
use crate::state::{Extras, Record, Role};
use crate::time::Wait;

fn lock_for(extras: &mut Extras, role: Role) -> &mut Option<Lock> {
    if role == Role::Trial { &mut extras.trial_lock } else { &mut extras.lock }
}

impl Limiter<'_> {
    /// The lock that the rules in `role` see. A trial goes on from a real lock.
    fn lock(&self, role: Role) -> Option<Lock> {
        let extras = self.extras()?;
        let lock = extras.trial_lock.filter(|_| role == Role::Trial).or(extras.lock)?;
        Some(self.shortened(lock, role))
    }

    fn shortened(&self, lock: Lock, role: Role) -> Lock {
        let rules = self.state.usages.iter().filter(|usage| usage.role == role);
        let refill = rules.map(|usage| usage.unit_wait(self.now())).max();
        lock.shortened(refill.unwrap_or(Wait::Never), self.now())
    }

    pub(super) fn lock_wait(&self, role: Role) -> Wait {
        self.lock(role).map_or(Wait::NONE, |lock| Wait::until(lock.ends_ms, self.now()))
    }

    /// Stores each lock as it stands. Once another unit is taken, a lock that had ended early would
    /// otherwise seem to run on.
    pub(super) fn shorten_locks(&mut self) {
        for role in [Role::Enforced, Role::Trial] {
            if let Some(lock) = *lock_for(self.state.refresh().extras_mut(), role) {
                let shortened = self.shortened(lock, role);
                *lock_for(self.state.refresh().extras_mut(), role) = Some(shortened);
            }
        }
    }

    /// `refill` is the wait for the rule's next unit. Only a take with an id can be refunded.
    pub(super) fn start_lock(&mut self, lockout: Lockout, role: Role, refill: Wait, has_id: bool) {
        let mut lock = lockout.lock(self.lock(role).map(|old| old.doubling), refill, self.now());
        lock.previous.take_if(|_| !has_id);
        *lock_for(self.state.edit().extras_mut(), role) = Some(lock);
    }

    /// Lifts the lock that the take of `record` started, if at `cost` it would have left a unit.
    pub(super) fn lift_lock_of(&mut self, record: &Record, cost: u64) {
        // After a reset, a lock of the same millisecond is another take's.
        if cost >= record.units_before_lock
            || !self.state.usages.iter().any(|usage| record.is_in(usage))
        {
            return;
        }
        for role in [Role::Enforced, Role::Trial] {
            let lock = lock_for(self.state.edit().extras_mut(), role);
            if lock.is_some_and(|lock| lock.started_ms() == record.charged_at.ms()) {
                *lock = lock.and_then(Lock::lifted);
            }
        }
    }
}
