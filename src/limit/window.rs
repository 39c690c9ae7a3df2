//! A count per window, for the rules that differ only in when a window ends.

use super::rule::{Charge, MAX_COUNT, Rule, add_used};
use crate::time::{Time, Wait};
use crate::wire::{Reader, Writer};
use std::fmt;

pub trait Schedule: fmt::Display + Sized {
    /// The Unix millisecond at which a window that opens `now` ends. It is later than `now`.
    fn window_ends_ms(&self, now: Time) -> u64;
    fn encode(&self, out: &mut Writer);
    fn decode(input: &mut Reader) -> Option<Self>;
}

/// A window is open while `used` is above 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<S> {
    pub schedule: S,
    count: u64,
    used: u64,
    opened_ms: u64,
    ends_ms: u64,
}

impl<S: Schedule> Window<S> {
    pub fn new(count: u64, schedule: S) -> Self {
        Self { schedule, count, used: 0, opened_ms: 0, ends_ms: 0 }
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            count: input.varint_in(0..=MAX_COUNT)?,
            schedule: S::decode(input)?,
            used: input.fixed()?,
            opened_ms: input.instant()?,
            ends_ms: input.instant()?,
        })
    }
}

impl<S: Schedule> Rule for Window<S> {
    fn capacity(&self) -> u64 {
        self.count
    }

    fn resize(&mut self, capacity: u64) {
        self.count = capacity;
    }

    fn used(&self) -> u64 {
        self.used
    }

    fn advance(&mut self, _from: Time, now: Time) {
        if now.ms() >= self.ends_ms {
            self.used = 0;
        }
    }

    fn wait_until_used(&self, units: u64, now: Time) -> Wait {
        if self.used <= units { Wait::NONE } else { Wait::until(self.ends_ms, now) }
    }

    fn charge(&mut self, units: u64, now: Time) {
        if self.used == 0 {
            (self.opened_ms, self.ends_ms) = (now.ms(), self.schedule.window_ends_ms(now));
        }
        self.used = add_used(self.used, units);
    }

    fn refund(&mut self, units: u64, charge: Charge, _now: Time) {
        if charge.at.ms() >= self.opened_ms {
            self.used = self.used.saturating_sub(units);
        }
    }

    fn encode(&self, out: &mut Writer) {
        self.schedule.encode(out.varint(self.count));
        out.raw(&self.used.to_be_bytes()).instant(self.opened_ms).instant(self.ends_ms);
    }
}

impl<S: Schedule> fmt::Display for Window<S> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, " {}/{}", self.count, self.schedule)
    }
}
