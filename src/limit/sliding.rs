//! `sliding`: a log of instants, in bounded memory.

use super::duration::{MAX_MS, Spelled};
use super::rule::{Charge, MAX_COUNT, Rule, add_used};
use crate::time::{Time, Wait};
use crate::wire::{Reader, Writer};
use std::fmt;
use std::ops::RangeInclusive;

pub const SLOTS: RangeInclusive<u64> = 2..=4_096;
const DEFAULT_SLOTS: u64 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Instant {
    at_ms: u64,
    units: u64,
}

/// The log stays packed as it is stored. A take touches only its two ends, so its cost does not
/// grow with the instants between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Log {
    used: u64,
    /// Instants, with `newest`.
    len: u64,
    /// It has 0 units if the log is empty.
    newest: Instant,
    oldest_ms: u64,
    /// Each instant before `newest`, oldest first: its units, then the gap to the next one.
    packed: Vec<u8>,
}

impl Log {
    fn instants(&self) -> impl Iterator<Item = Instant> {
        let (mut input, mut next_ms) = (Reader(&self.packed), self.oldest_ms);
        let older = std::iter::from_fn(move || {
            let instant = Instant { at_ms: next_ms, units: input.varint()? };
            next_ms = next_ms.saturating_add(input.varint()?);
            Some(instant)
        });
        older.chain((self.len > 0).then_some(self.newest))
    }

    /// Adds an instant that is no older than any other.
    fn push(&mut self, instant: Instant) {
        let units = add_used(self.used, instant.units).saturating_sub(self.used);
        if units == 0 {
            return;
        }
        self.used = self.used.saturating_add(units);
        if self.len == 0 {
            self.oldest_ms = instant.at_ms;
        } else if instant.at_ms <= self.newest.at_ms {
            self.newest.units = self.newest.units.saturating_add(units);
            return;
        } else {
            let mut entry = Writer::default();
            entry.varint(self.newest.units).varint(instant.at_ms.saturating_sub(self.newest.at_ms));
            self.packed.extend_from_slice(&entry.0);
        }
        self.newest = Instant { units, ..instant };
        self.len = self.len.saturating_add(1);
    }

    fn drop_through(&mut self, last_ms: u64) {
        if self.newest.at_ms <= last_ms {
            *self = Self::default();
        }
        let mut input = Reader(&self.packed);
        while self.oldest_ms <= last_ms
            && let (Some(units), Some(gap_ms)) = (input.varint(), input.varint())
        {
            self.used = self.used.saturating_sub(units);
            self.len = self.len.saturating_sub(1);
            self.oldest_ms = self.oldest_ms.saturating_add(gap_ms);
        }
        let dropped = self.packed.len().saturating_sub(input.0.len());
        self.packed.drain(..dropped);
    }
}

impl FromIterator<Instant> for Log {
    fn from_iter<I: IntoIterator<Item = Instant>>(instants: I) -> Self {
        let mut log = Self::default();
        instants.into_iter().for_each(|instant| log.push(instant));
        log
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sliding {
    count: u64,
    period_ms: u64,
    pub slots: u64,
    log: Log,
}

impl Sliding {
    pub fn new(count: u64, period_ms: u64) -> Self {
        Self { count, period_ms, slots: DEFAULT_SLOTS, log: Log::default() }
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Option<Self> {
        let count = input.varint_in(0..=MAX_COUNT)?;
        let (period_ms, slots) = (input.varint_in(1..=MAX_MS)?, input.varint_in(SLOTS)?);
        let (used, len, oldest_ms) =
            (input.fixed()?, input.varint_in(0..=slots)?, input.instant()?);
        let newest = Instant { at_ms: input.instant()?, units: input.varint()? };
        let size = input.varint()?.try_into().ok()?;
        let stored = input.raw(size)?;
        // With room for the instant that a take adds.
        let mut packed = Vec::with_capacity(size.saturating_add(20));
        packed.extend_from_slice(stored);
        let log = Log { used, len, newest, oldest_ms, packed };
        Some(Self { count, period_ms, slots, log })
    }

    pub fn has_span_of(&self, other: &Self) -> bool {
        (self.period_ms, self.slots) == (other.period_ms, other.slots)
    }

    /// Merges the instants in each cell of a fixed grid into the cell's latest. The grid never
    /// moves, so however often a unit is merged it is late by less than one cell, and a period
    /// covers at most `slots / 2 + 1` cells, rounded up.
    #[cold]
    fn compact(&mut self) {
        let late_ms = self.period_ms.saturating_mul(2).checked_div(self.slots).unwrap_or(0);
        let cell = |instant: &Instant| instant.at_ms.checked_div(late_ms.saturating_add(1));
        let instants: Vec<Instant> = self.log.instants().collect();
        let merged = instants.chunk_by(|one, next| cell(one) == cell(next)).map(|members| {
            members.iter().fold(Instant::default(), |sum, next| Instant {
                at_ms: next.at_ms,
                units: sum.units.saturating_add(next.units),
            })
        });
        self.log = merged.collect();
    }
}

impl Rule for Sliding {
    fn capacity(&self) -> u64 {
        self.count
    }

    fn resize(&mut self, capacity: u64) {
        self.count = capacity;
    }

    fn used(&self) -> u64 {
        self.log.used
    }

    fn advance(&mut self, _from: Time, now: Time) {
        if let Some(last_ms) = now.ms().checked_sub(self.period_ms)
            && self.log.oldest_ms <= last_ms
        {
            self.log.drop_through(last_ms);
        }
    }

    fn wait_until_used(&self, units: u64, now: Time) -> Wait {
        let mut used = self.log.used;
        if used <= units {
            return Wait::NONE;
        }
        let leaves = |instant: &Instant| {
            used = used.saturating_sub(instant.units);
            used <= units
        };
        let last =
            if units < self.log.newest.units { None } else { self.log.instants().find(leaves) };
        Wait::until(last.unwrap_or(self.log.newest).at_ms.saturating_add(self.period_ms), now)
    }

    fn charge(&mut self, units: u64, now: Time) {
        self.log.push(Instant { at_ms: now.ms(), units });
        if self.log.len > self.slots {
            self.compact();
        }
    }

    fn refund(&mut self, units: u64, charge: Charge, now: Time) {
        if charge.at.ms().saturating_add(self.period_ms) <= now.ms() {
            return;
        }
        // Merging only moves units later, so the charge is in the first instant at or after it.
        let mut owed = Some(units);
        let refunded = self.log.instants().map(|instant| {
            let back = owed.take_if(|_| instant.at_ms >= charge.at.ms()).unwrap_or(0);
            Instant { units: instant.units.saturating_sub(back), ..instant }
        });
        self.log = refunded.collect();
    }

    fn encode(&self, out: &mut Writer) {
        let log = &self.log;
        // With room for whatever follows the rule.
        out.0.reserve(log.packed.len().saturating_add(100));
        out.varint(self.count).varint(self.period_ms).varint(self.slots);
        out.raw(&log.used.to_be_bytes()).varint(log.len).instant(log.oldest_ms);
        out.instant(log.newest.at_ms).varint(log.newest.units);
        out.varint(log.packed.len() as u64).raw(&log.packed);
    }
}

impl fmt::Display for Sliding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, " {}/{}", self.count, Spelled(self.period_ms))?;
        if self.slots != DEFAULT_SLOTS {
            write!(out, " slots={}", self.slots)?;
        }
        Ok(())
    }
}
