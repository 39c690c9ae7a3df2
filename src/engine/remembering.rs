//! Finding an id, and making room for a new one in a key that has as many as it can.

use super::limiter::Limiter;
use crate::error::{Quoted, Result, invalid};
use crate::reason::Reason;
use crate::state::{Queue, Record, Status};
use crate::time::Wait;

impl Limiter<'_> {
    /// What the key remembers under `id` as of now.
    pub(super) fn recall(&mut self, id: &[u8]) -> Result<Option<Record>> {
        let now_ms = self.now().ms();
        Ok(match self.ids.get(id)? {
            Some(hold) if hold.status == Status::Held && hold.ends_ms <= now_ms => {
                self.expire(id, &hold)
            }
            Some(record) if record.forgotten_ms() <= now_ms => {
                self.ids.refresh().remove(id, &record);
                None
            }
            record => record,
        })
    }

    fn is_full(&self) -> bool {
        self.ids.summary().ids >= self.bounds.most_ids
    }

    /// How long until the key can take a new id.
    pub(super) fn wait_for_room(&mut self) -> Result<Wait> {
        let now_ms = self.now().ms();
        // An expired hold stays for KEEP, so expiring more of them would free no room.
        if self.is_full() && !self.ids.refresh().forget_due(now_ms, 1)? {
            let first = self.ids.refresh().due(Queue::Holds, now_ms, 1)?.pop();
            if let Some(hold) = first.filter(|hold| hold.record.forgotten_ms() <= now_ms) {
                self.expire(&hold.id, &hold.record);
            }
        }
        let mut wait = if self.is_full() { Wait::Never } else { return Ok(Wait::NONE) };
        for queue in [Queue::Holds, Queue::Kept] {
            for first in self.ids.refresh().due(queue, u64::MAX, 1)? {
                wait = wait.min(Wait::until(first.record.forgotten_ms(), self.now()));
            }
        }
        Ok(wait)
    }

    /// Remembers the id of a call that was granted. A caller that can be refused has waited for
    /// room. Any other takes the place of the id that would be forgotten first or, if all are
    /// holds, of the hold that would expire first.
    pub(super) fn add_id(&mut self, id: &[u8], record: &Record) -> Result<()> {
        if record.forgotten_ms() <= self.now().ms() {
            return Ok(());
        }
        for queue in [Queue::Kept, Queue::Holds] {
            if self.is_full()
                && let Some(mut oldest) = self.ids.refresh().due(queue, u64::MAX, 1)?.pop()
            {
                if queue == Queue::Holds {
                    let Some(expired) = self.expire(&oldest.id, &oldest.record) else { continue };
                    oldest.record = expired;
                }
                self.ids.edit().remove(&oldest.id, &oldest.record);
            }
        }
        if record.status == Status::Held {
            for usage in &mut self.state.edit().usages {
                usage.held = usage.held.saturating_add(record.held_in(usage));
            }
        }
        self.ids.edit().insert(id, record);
        self.has_new_id = true;
        Ok(())
    }

    /// The answer to a CL.CREDIT or CL.STOCK ADD that is a repeat, or has no room for its id.
    pub(super) fn check_adjustment(
        &mut self,
        id: Option<&[u8]>,
        new: &Record,
    ) -> Result<Option<Reason>> {
        let Some(id) = id else { return Ok(None) };
        match self.recall(id)? {
            Some(first) if (first.status, first.cost) == (new.status, new.cost) => {
                Ok(Some(Reason::Replayed))
            }
            Some(_) => Err(invalid!(
                "id {} was used for something else; give each call its own id",
                Quoted(id)
            )),
            None => Ok((!self.wait_for_room()?.is_none()).then_some(Reason::Busy)),
        }
    }
}
