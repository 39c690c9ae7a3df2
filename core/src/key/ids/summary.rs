//! Running figures about a key's ids, which spare most calls a walk over them.

use crate::Exact;
use crate::key::Queue;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub ids: u32,
    /// Members of the queue of holds.
    pub holds: u32,
    /// Members of the queue of lasting ids.
    pub lasting: u32,
    /// Every hold with a deadline up to here has given its units back, even if it is still in the
    /// queue of holds. That is how a million expired holds are counted out in one step.
    pub returned_through_ms: u64,
    /// How many of `holds` those are.
    pub returned: u32,
    /// The latest deadline of any hold.
    pub last_deadline_ms: u64,
    /// No member of the queue is due before this.
    pub holds_due_ms: u64,
    pub kept_due_ms: u64,
    pub lasting_due_ms: u64,
    /// Upper bounds over the holds, since there last were none.
    pub longest_keep_ms: u64,
    pub holds_forgotten_ms: u64,
    pub kept_forgotten_ms: u64,
}

impl Summary {
    pub fn is_sound(&self) -> bool {
        self.returned <= self.holds && self.holds.saturating_add(self.lasting) <= self.ids
    }

    /// Holds that still have their units.
    pub fn open_holds(&self) -> u32 {
        self.holds.minus(self.returned)
    }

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
            Queue::Kept => (self.ids > self.holds + self.lasting).then_some(self.kept_due_ms),
            Queue::Lasting => (self.lasting > 0).then_some(self.lasting_due_ms),
        }
    }

    /// Counts an id that is due in `queue` at `due_ms`, and forgotten at `forgotten_ms`.
    pub fn count_in(&mut self, queue: Queue, due_ms: u64, forgotten_ms: u64) {
        let earliest_ms = self.earliest_due_ms(queue).unwrap_or(due_ms).min(due_ms);
        self.ids = self.ids.saturating_add(1);
        if queue != Queue::Holds {
            if queue == Queue::Kept {
                self.kept_due_ms = earliest_ms;
            } else {
                self.lasting = self.lasting.saturating_add(1);
                self.lasting_due_ms = earliest_ms;
            }
            self.kept_forgotten_ms = self.kept_forgotten_ms.max(due_ms);
            return;
        }
        self.holds = self.holds.saturating_add(1);
        self.holds_due_ms = earliest_ms;
        self.last_deadline_ms = self.last_deadline_ms.max(due_ms);
        self.longest_keep_ms = self.longest_keep_ms.max(forgotten_ms.saturating_sub(due_ms));
        self.holds_forgotten_ms = self.holds_forgotten_ms.max(forgotten_ms);
    }

    /// `last_ms` looks up the latest deadline that is left.
    pub fn count_out(&mut self, (queue, due_ms): (Queue, u64), last_ms: impl Fn() -> Option<u64>) {
        let was_last_hold = queue == Queue::Holds && due_ms == self.last_deadline_ms;
        self.ids = self.ids.minus(1);
        self.lasting = self.lasting.minus((queue == Queue::Lasting).into());
        if queue == Queue::Holds {
            self.holds = self.holds.minus(1);
            self.returned = self.returned.minus((due_ms <= self.returned_through_ms).into());
        }
        if self.holds == 0 {
            self.last_deadline_ms = 0;
            self.longest_keep_ms = 0;
            self.holds_forgotten_ms = 0;
            self.returned = 0;
            self.returned_through_ms = 0;
        } else if was_last_hold && due_ms > self.holds_due_ms {
            self.last_deadline_ms = last_ms().unwrap_or(due_ms);
        }
    }
}
