//! A key's state while one command works on it.

use super::state::State;
use crate::error::Result;
use crate::ledger::{Ledger, Summary};
use crate::limit::Lock;
use crate::time::{NS_PER_MS, Time, Wait};

pub struct Limiter<'a> {
    pub state: State,
    pub ledger: Ledger<'a>,
    /// Whether the command gave the key a new id.
    pub has_new_id: bool,
    /// Whether there is anything worth a write. Changes made without setting it are either
    /// written along with one that does, or made again by the next command.
    pub(super) dirty: bool,
    /// Whether the key exists.
    pub(super) is_stored: bool,
    /// How far the wall clock is behind the key's.
    lag_ms: u64,
    was_lasting: bool,
}

/// How long a changed key must stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Over,
    UntilMs(u64),
    Endless,
    /// The key has the TTL that the user gave it, if any.
    Users,
}

impl<'a> Limiter<'a> {
    #[inline]
    pub fn new(state: State, ledger: Ledger<'a>) -> Self {
        Self {
            state,
            ledger,
            has_new_id: false,
            dirty: false,
            is_stored: false,
            lag_ms: 0,
            was_lasting: false,
        }
    }

    /// Brings the stored state up to `now`. It comes before anything else.
    #[inline]
    pub fn advance(&mut self, now: Time) -> Result<()> {
        let state = &mut self.state;
        (self.is_stored, self.was_lasting) = (state.clock != Time(0), state.meter.is_lasting());
        if now < state.clock {
            self.lag_ms = state.clock.ns_since(now).div_ceil(NS_PER_MS);
        } else {
            state.meter.advance(state.clock, now);
            state.clock = now;
        }
        state.lock.take_if(|lock| lock.forgotten_ms <= state.clock.ms());
        state.residue.take_if(|residue| residue.ends_ms <= state.clock.ms());
        if self.ledger.summary.holds > 0 && state.meter.reclaims() {
            self.expire_share()?;
        }
        Ok(())
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.state.clock
    }

    /// A wait on the key's clock, as one on the caller's.
    #[inline]
    pub fn for_caller(&self, wait: Wait) -> Wait {
        match wait {
            Wait::Ms(ms @ 1..) => Wait::Ms(ms.saturating_add(self.lag_ms)),
            _ => wait,
        }
    }

    #[inline]
    pub fn lock_wait(&self) -> Wait {
        self.lock().map_or(Wait::NONE, |lock| Wait::until(lock.ends_ms, self.now()))
    }

    #[inline]
    pub(super) fn shorten_lock(&mut self) {
        if let Some(lock) = self.lock() {
            self.state.lock = Some(lock);
        }
    }

    #[inline]
    fn lock(&self) -> Option<Lock> {
        self.state.lock.map(|lock| lock.shortened(self.unit_wait(), self.now()))
    }

    /// How long until the limit, at its full capacity, has a unit.
    pub(super) fn unit_wait(&self) -> Wait {
        let room = self.state.meter.capacity().checked_sub(1);
        room.map_or(Wait::Never, |room| self.state.meter.wait_until_used(room, self.now()))
    }

    /// How long until nothing is used.
    #[inline]
    pub fn refill_wait(&self) -> Wait {
        let (meter, ids) = (&self.state.meter, &self.ledger.summary);
        match meter.wait_until_used(0, self.now()) {
            Wait::Never if meter.reclaims() && meter.used() <= ids.held => {
                Wait::until(ids.last_deadline_ms, self.now())
            }
            wait => wait,
        }
    }

    /// Ends the command's work. `None` means that there is nothing to write.
    #[inline]
    pub fn finish(&mut self) -> Result<Option<Lifetime>> {
        if !self.dirty {
            return Ok(None);
        }
        if self.ledger.summary.ids > 0 {
            self.tidy()?;
        }
        if self.ledger.summary.ids == 0 {
            self.ledger.summary = Summary::default();
        }
        self.shorten_lock();
        if self.state.meter.is_lasting() {
            return Ok(Some(if self.was_lasting { Lifetime::Users } else { Lifetime::Endless }));
        }
        let wait = self.refill_wait();
        let ends_ms = wait
            .ends_ms(self.now())
            .max(self.ledger.summary.forgotten_ms())
            .max(self.state.lock.map_or(0, |lock| lock.forgotten_ms))
            .max(self.state.residue.map_or(0, |residue| residue.ends_ms));
        Ok(Some(match wait {
            Wait::Never => Lifetime::Endless,
            _ if ends_ms <= self.now().ms() => Lifetime::Over,
            _ => Lifetime::UntilMs(ends_ms),
        }))
    }
}
