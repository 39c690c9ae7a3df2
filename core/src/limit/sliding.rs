//! `sliding`: a log of instants, in bounded memory.

use super::{Charge, Meter, Spelled, add_used};
use crate::format::wire::{Reader, Sink};
use crate::{Exact, Time, Wait};
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    pub count: u64,
    pub period_ms: u64,
    pub slots: u64,
}

/// A millisecond in which something was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instant {
    pub at_ms: u64,
    pub units: u64,
}

/// The log stays packed as it is stored. A take touches only its two ends, so its cost does not
/// grow with the instants between them. The packing is part of both stored formats, and is frozen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub used: u64,
    /// Instants, with `newest`.
    pub len: u64,
    /// It has 0 units if the log is empty.
    pub newest: Instant,
    pub oldest_ms: u64,
    /// Each instant before `newest`, oldest first: its units, then the gap to the next one.
    pub packed: Vec<u8>,
}

/// The units of the next packed instant, and the gap after it. Inlining it halves the time of a walk.
#[inline(always)]
fn read_entry(input: &mut Reader) -> Option<(u64, u64)> {
    Some((input.varint()?, input.varint()?))
}

/// An instant of a log, as a search meets it.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub at_ms: u64,
    /// The units of all the older instants.
    pub units_before: u64,
    /// The packed log from this instant on. It is empty at the newest.
    rest: Reader<'a>,
}

impl Cursor<'_> {
    /// The cursor that is `instants` further on, if the log goes so far.
    fn skip(mut self, instants: u32) -> Option<Self> {
        for _ in 0..instants {
            let (units, gap_ms) = read_entry(&mut self.rest)?;
            self.units_before = self.units_before.wrapping_add(units);
            self.at_ms = self.at_ms.wrapping_add(gap_ms);
        }
        Some(self)
    }
}

impl Log {
    /// The last instant of which `is_so` holds. It must then hold of all older ones too, so that
    /// it need be asked of only a few.
    pub fn last_where(&self, is_so: impl Fn(&Cursor) -> bool) -> Option<Cursor<'_>> {
        const LONGEST_STRIDE: u32 = 64;
        let oldest = Cursor { at_ms: self.oldest_ms, units_before: 0, rest: Reader(&self.packed) };
        let mut found = Some(oldest).filter(|oldest| self.len > 0 && is_so(oldest))?;
        let mut stride = 1;
        loop {
            match found.skip(stride).filter(&is_so) {
                Some(next) => (found, stride) = (next, LONGEST_STRIDE.min(stride << 1)),
                None if stride > 1 => stride = 1,
                None => return Some(found),
            }
        }
    }

    pub fn units_at(&self, mut cursor: Cursor) -> u64 {
        cursor.rest.varint().unwrap_or(self.newest.units)
    }

    fn instants(&self) -> impl Iterator<Item = Instant> {
        let mut input = Reader(&self.packed);
        let mut next_ms = self.oldest_ms;
        let mut newest = (self.len > 0).then_some(self.newest);
        std::iter::from_fn(move || {
            let Some((units, gap_ms)) = read_entry(&mut input) else { return newest.take() };
            let instant = Instant { at_ms: next_ms, units };
            next_ms = next_ms.saturating_add(gap_ms);
            Some(instant)
        })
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
            self.packed.varint(self.newest.units).varint(instant.at_ms - self.newest.at_ms);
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
            && let Some((units, gap_ms)) = read_entry(&mut input)
        {
            self.used = self.used.minus(units);
            self.len = self.len.minus(1);
            self.oldest_ms = self.oldest_ms.saturating_add(gap_ms);
        }
        let dropped = self.packed.len().minus(input.0.len());
        self.packed.drain(..dropped);
    }

    /// Takes up to `units` out of the first instant at or after `from_ms`, which goes if that
    /// empties it. Only that instant and the one before it are packed anew.
    fn take_out(&mut self, units: u64, from_ms: u64) {
        let offset = |input: &Reader| self.packed.len().minus(input.0.len());
        let before = self.last_where(|instant| instant.at_ms < from_ms);
        let (mut input, at_ms) = match before.map(|before| before.skip(1)) {
            None => (Reader(&self.packed), self.oldest_ms),
            Some(Some(sought)) => (sought.rest, sought.at_ms),
            Some(None) => return,
        };
        let sought = read_entry(&mut input);
        let had = sought.map_or(self.newest.units, |(units, _)| units);
        let start = before.map_or(0, |before| offset(&before.rest));
        let end = offset(&input);
        let next_ms = sought.map(|(_, gap_ms)| at_ms.saturating_add(gap_ms));

        let mut part = Self::default();
        let is_oldest = before.is_none();
        if let Some(before) = before {
            part.push(Instant { at_ms: before.at_ms, units: self.units_at(before) });
        }
        part.push(Instant { at_ms, units: had.saturating_sub(units) });
        match next_ms {
            // The next instant is pushed only to pack the gap that leads to it.
            Some(at_ms) => part.push(Instant { at_ms, units: 1 }),
            None => self.newest = part.newest,
        }
        if is_oldest {
            self.oldest_ms = part.oldest_ms;
        }
        self.packed.splice(start..end, part.packed);
        self.used = self.used.minus(units.min(had));
        self.len = self.len.minus((had <= units).into());
    }
}

impl Sliding {
    pub const SLOTS: RangeInclusive<u64> = 2..=4_096;
    pub const DEFAULT_SLOTS: u64 = 128;

    /// How long until the instant at `at_ms` leaves the log.
    pub(super) fn wait_until_gone(&self, at_ms: u64, now: Time) -> Wait {
        Wait::until(at_ms.saturating_add(self.period_ms), now)
    }

    /// Merges the instants in each cell of a fixed grid into the cell's latest. The grid never
    /// moves, so however often a unit is merged it is late by less than one cell, and a period
    /// covers at most `slots / 2 + 1` cells, rounded up.
    #[cold]
    fn compacted(&self, log: &Log) -> Log {
        let cell_ms = 2 * self.period_ms / self.slots + 1;
        let mut merged = Log { packed: Vec::with_capacity(log.packed.len()), ..Log::default() };
        let mut cell = Instant::default();
        let mut cell_ends_ms = 0;
        for instant in log.instants() {
            if instant.at_ms >= cell_ends_ms {
                merged.push(std::mem::take(&mut cell));
                let next = instant.at_ms.saturating_add(1).checked_next_multiple_of(cell_ms);
                cell_ends_ms = next.unwrap_or(u64::MAX);
            }
            cell = Instant { units: cell.units.saturating_add(instant.units), ..instant };
        }
        merged.push(cell);
        merged
    }
}

impl Meter for Sliding {
    type Used = Log;

    fn name(&self) -> &'static str {
        "sliding"
    }

    fn figures(&self) -> String {
        let rate = format!("{}/{}", self.count, Spelled(self.period_ms));
        let slots = self.slots;
        if slots == Self::DEFAULT_SLOTS { rate } else { format!("{rate} slots={slots}") }
    }

    fn capacity_mut(&mut self) -> &mut u64 {
        &mut self.count
    }

    fn period_ms(&self) -> Option<u64> {
        Some(self.period_ms)
    }

    fn used(&self, log: &Log) -> u64 {
        log.used
    }

    fn advance(&self, log: &mut Log, _from: Time, now: Time) {
        if log.oldest_ms.saturating_add(self.period_ms) <= now.ms() {
            log.drop_through(now.ms() - self.period_ms);
        }
    }

    fn wait_until_used(&self, log: &Log, units: u64, now: Time) -> Wait {
        let Some(excess @ 1..) = log.used.checked_sub(units) else { return Wait::NONE };
        let last_to_go = match units < log.newest.units {
            true => None,
            false => log.last_where(|instant| instant.units_before < excess),
        };
        self.wait_until_gone(last_to_go.map_or(log.newest.at_ms, |last| last.at_ms), now)
    }

    fn charge(&self, log: &mut Log, units: u64, now: Time) {
        log.push(Instant { at_ms: now.ms(), units });
        if log.len > self.slots {
            *log = self.compacted(log);
            debug_assert!(log.len <= self.slots);
        }
    }

    fn refund(&self, log: &mut Log, units: u64, charge: Charge, now: Time) {
        // Merging only moves units later, so the charge is in the first instant at or after it.
        // That of an amended hold may go on in the next ones.
        let wanted = log.used.saturating_sub(units);
        let is_in_log = now.ms() < charge.at.ms().saturating_add(self.period_ms);
        for _ in 0..log.len {
            if !is_in_log || log.used <= wanted || log.newest.at_ms < charge.at.ms() {
                break;
            }
            log.take_out(log.used - wanted, charge.at.ms());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(instants: &[Instant]) -> Log {
        let mut log = Log::default();
        instants.iter().for_each(|instant| log.push(*instant));
        log
    }

    #[test]
    fn a_search_finds_the_instant_that_a_walk_does() {
        crate::simulation::testing::each_seed(300, |random| {
            let mut at_ms = 0;
            let instants: Vec<_> = (0..random.usize(0..400))
                .map(|_| {
                    at_ms += random.choice([1, 200, 70_000]).unwrap();
                    Instant { at_ms, units: random.choice([1, 130, 1 << 40]).unwrap() }
                })
                .collect();
            let (log, last_ms) = (log_of(&instants), random.u64(0..=at_ms + at_ms / 8));
            let found = log.last_where(|instant| instant.at_ms <= last_ms);
            let walked = &instants[..instants.partition_point(|instant| instant.at_ms <= last_ms)];
            assert_eq!(
                found.map(|it| (
                    Instant { at_ms: it.at_ms, units: log.units_at(it) },
                    it.units_before
                )),
                walked
                    .split_last()
                    .map(|(last, older)| (*last, older.iter().map(|it| it.units).sum()))
            );
        });
    }

    #[test]
    fn taking_units_out_leaves_the_log_that_never_had_them() {
        crate::simulation::testing::each_seed(2_000, |random| {
            let mut at_ms = 0;
            let mut next = || {
                at_ms += random.u64(1..200);
                Instant { at_ms, units: random.choice([1, 2, 130]).unwrap() }
            };
            let mut instants = [(); 4].map(|()| next())[..random.usize(1..5)].to_vec();
            let (units, from_ms) = (random.u64(1..4), random.u64(0..500));
            let mut log = log_of(&instants);
            log.take_out(units, from_ms);
            if let Some(sought) = instants.iter_mut().find(|instant| instant.at_ms >= from_ms) {
                sought.units = sought.units.saturating_sub(units);
            }
            assert_eq!(log, log_of(&instants));
        });
    }
}
