//! One step of a bounded counter, and its reply.

use super::Number;
use crate::command::{Outcome, ReplyWriter, Value};
use crate::key::Snapshot;
use crate::{Expiry, Reason, Result, Time, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Debug)]
pub struct Step<N> {
    pub direction: Direction,
    /// Never negative.
    pub size: N,
    /// The ceiling of a step up, or the floor of a step down.
    pub bound: Option<N>,
    pub saturate: bool,
    /// Where a missing key starts. `None` refuses one.
    pub init: Option<N>,
    pub if_equal: Option<N>,
    /// For a key that has none.
    pub ttl_ms: Option<u64>,
}

/// One key's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    pub reason: Reason,
    /// Integers or, under BIG, their digits.
    pub(super) value: Value,
    pub(super) applied: Value,
    /// As far as the statistics can hold `applied`.
    units: u64,
    ttl_ms: i64,
    /// `None` unless the key must be written.
    expiry: Option<Expiry>,
}

impl<N: Number> Step<N> {
    /// The verdict on a step from `start`, and how far it goes.
    #[inline(always)]
    fn judge(&self, start: &N) -> (Reason, N) {
        if self.if_equal.as_ref().is_some_and(|expected| expected != start) {
            return (Reason::Mismatch, N::ZERO);
        }
        // A value that is past the bound has no room, and is not pulled back.
        let room = self.bound.clone().map(|bound| match self.direction {
            Direction::Up => (bound - start.clone()).max(N::ZERO),
            Direction::Down => (start.clone() - bound).max(N::ZERO),
        });
        match room.filter(|room| *room < self.size) {
            None => (Reason::Ok, self.size.clone()),
            Some(room) if self.saturate && room != N::ZERO => (Reason::Partial, room),
            Some(_) => (Reason::Limited, N::ZERO),
        }
    }

    /// Unless it `may_move`, the key gives its verdict and stays as it is.
    #[inline(always)]
    pub fn decide(&self, key: &impl Snapshot, now: Time, may_move: bool) -> Result<Counted> {
        let stored = N::stored(key.string()?)?;
        let existed = stored.is_some();
        let start = stored.or_else(|| self.init.clone());
        let (reason, size) =
            start.as_ref().map_or((Reason::Missing, N::ZERO), |value| self.judge(value));
        let moves = may_move && !reason.refuses();
        let start = start.unwrap_or(N::ZERO);
        let size = if moves { size } else { N::ZERO };
        let is_up = self.direction == Direction::Up;
        let end = if is_up { start + size.clone() } else { start - size.clone() };

        let mut expires_ms = key.expires_ms();
        let expiry = match (expires_ms, self.ttl_ms) {
            _ if !moves => None,
            (None, Some(ttl_ms)) => Some(Expiry::AtMs(*expires_ms.insert(now.ms() + ttl_ms))),
            _ => (!existed || size != N::ZERO).then_some(Expiry::Keep),
        };
        let ttl_ms = match expires_ms {
            Some(at_ms) => Wait::until(at_ms, now).as_reply(),
            None if existed || moves => -1,
            None => -2,
        };
        let value = end.to_value()?;
        let applied = size.to_value()?;
        let units = size.try_into().unwrap_or(u64::MAX);
        Ok(Counted { reason, value, applied, units, ttl_ms, expiry })
    }
}

impl Counted {
    /// If the key must be written, gives `write` its digits and its expiry.
    #[inline(always)]
    pub fn store<T>(&self, write: impl FnOnce(&[u8], Expiry) -> T) -> Option<T> {
        let expiry = self.expiry?;
        let mut buffer = itoa::Buffer::new();
        match &self.value {
            Value::Integer(number) => Some(write(buffer.format(*number).as_bytes(), expiry)),
            digits => Some(write(digits.to_string().as_bytes(), expiry)),
        }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut impl ReplyWriter) {
        out.list(5).flag(self.reason.refuses());
        match (&self.value, &self.applied) {
            (Value::Integer(value), Value::Integer(applied)) => {
                out.integer(*value).integer(*applied)
            }
            (value, applied) => out.value(value).value(applied),
        };
        out.integer(self.ttl_ms).bytes(self.reason.name());
    }

    pub fn outcome(&self) -> Outcome {
        match self.reason.refuses() {
            true => Outcome::Refused(self.reason),
            false => Outcome::Allowed(self.units),
        }
    }
}
