//! Running figures about a key's ids, which spare most calls a walk over them.

use super::record::{Queue, Record};
use crate::wire::{Reader, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub ids: u32,
    pub holds: u32,
    /// Units charged to the holds of this era.
    pub held: u64,
    /// Counts the changes of rule that refunds can't cross.
    pub era: u64,
    /// The latest deadline of any hold.
    pub last_deadline_ms: u64,
    /// No member of the queue is due before this.
    pub(super) holds_due_ms: u64,
    pub(super) kept_due_ms: u64,
    /// Upper bounds over the holds, since there last were none.
    longest_keep_ms: u64,
    holds_forgotten_ms: u64,
    kept_forgotten_ms: u64,
}

impl Summary {
    /// The time by which every id is forgotten. It is exact unless holds with different KEEP
    /// times end out of order; then it may be late, never early.
    pub fn forgotten_ms(&self) -> u64 {
        let by_deadline_ms = self.last_deadline_ms.saturating_add(self.longest_keep_ms);
        self.holds_forgotten_ms.min(by_deadline_ms).max(self.kept_forgotten_ms)
    }

    /// `None` if the queue is empty.
    pub fn earliest_due_ms(&self, queue: Queue) -> Option<u64> {
        match queue {
            Queue::Holds => (self.holds > 0).then_some(self.holds_due_ms),
            Queue::Kept => (self.ids > self.holds).then_some(self.kept_due_ms),
        }
    }

    pub(super) fn count_in(&mut self, record: &Record) {
        let (queue, due_ms) = record.place();
        let earliest_ms = self.earliest_due_ms(queue).unwrap_or(due_ms).min(due_ms);
        self.ids = self.ids.saturating_add(1);
        if queue == Queue::Kept {
            self.kept_due_ms = earliest_ms;
            self.kept_forgotten_ms = self.kept_forgotten_ms.max(due_ms);
            return;
        }
        self.holds = self.holds.saturating_add(1);
        self.held = self.held.saturating_add(self.held_by(record));
        self.holds_due_ms = earliest_ms;
        self.last_deadline_ms = self.last_deadline_ms.max(due_ms);
        self.longest_keep_ms = self.longest_keep_ms.max(record.keep_ms);
        self.holds_forgotten_ms = self.holds_forgotten_ms.max(record.forgotten_ms());
    }

    /// Leaves `last_deadline_ms` to the ledger, which can look it up.
    pub(super) fn count_out(&mut self, record: &Record) {
        self.ids = self.ids.saturating_sub(1);
        if record.place().0 == Queue::Holds {
            self.holds = self.holds.saturating_sub(1);
            self.held = self.held.saturating_sub(self.held_by(record));
        }
        if self.holds == 0 {
            (self.last_deadline_ms, self.longest_keep_ms, self.holds_forgotten_ms) = (0, 0, 0);
        }
    }

    fn held_by(&self, record: &Record) -> u64 {
        if record.era == Some(self.era) { record.charge.units } else { 0 }
    }

    pub fn encode(&self, out: &mut Writer) {
        out.raw(&self.ids.to_be_bytes())
            .raw(&self.holds.to_be_bytes())
            .raw(&self.held.to_be_bytes());
        out.varint(self.era).instant(self.last_deadline_ms);
        out.instant(self.holds_due_ms).instant(self.kept_due_ms).varint(self.longest_keep_ms);
        out.instant(self.holds_forgotten_ms).instant(self.kept_forgotten_ms);
    }

    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            ids: u32::from_be_bytes(input.array()?),
            holds: u32::from_be_bytes(input.array()?),
            held: input.fixed()?,
            era: input.varint()?,
            last_deadline_ms: input.instant()?,
            holds_due_ms: input.instant()?,
            kept_due_ms: input.instant()?,
            longest_keep_ms: input.varint()?,
            holds_forgotten_ms: input.instant()?,
            kept_forgotten_ms: input.instant()?,
        })
    }
}
