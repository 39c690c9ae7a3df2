//! Expiring holds and forgetting ids. No timer does this: each command does a bounded share, and
//! as much more as it needs to decide.

use super::open::Limiter;
use crate::error::Result;
use crate::ledger::{Entry, Queue, Record, Status, Summary};
use crate::time::Wait;

/// Holds that a command expires unasked. In a large key each takes some tens of microseconds.
const EXPIRE_SHARE: usize = 8;
/// Ids that a write forgets. A write adds at most one, so a backlog always shrinks.
const FORGET_SHARE: usize = 8;

impl Limiter<'_> {
    /// What the key remembers under `id` as of now.
    pub(super) fn recall(&mut self, id: &[u8]) -> Result<Option<Record>> {
        let now_ms = self.now().ms();
        Ok(match self.ledger.get(id)? {
            Some(hold) if hold.status == Status::Held && hold.ends_ms <= now_ms => {
                self.expire(id, hold)
            }
            Some(record) if record.forgotten_ms() <= now_ms => {
                self.ledger.remove(id, &record);
                None
            }
            record => record,
        })
    }

    /// Keeps `record` under an id that the ledger doesn't have, unless its time is already over.
    pub(super) fn remember(&mut self, id: &[u8], record: Record) -> Option<Record> {
        (record.forgotten_ms() > self.now().ms()).then(|| {
            self.ledger.insert(id, &record);
            record
        })
    }

    /// Remembers the id of a call that was granted. A caller that can be refused has waited for
    /// room; any other takes the place of the oldest id.
    pub(super) fn add_id(&mut self, id: &[u8], record: Record) -> Result<()> {
        if record.forgotten_ms() > self.now().ms() {
            self.forget_oldest()?;
            self.ledger.insert(id, &record);
            (self.dirty, self.has_new_id) = (true, true);
        }
        Ok(())
    }

    /// Gives back up to `units` of what `record` was charged, if that was under today's rule.
    pub(super) fn refund(&mut self, record: &mut Record, units: u64) {
        if units > 0 && self.is_current(record) {
            self.state.meter.refund(units, record.charge, self.state.clock);
            record.charge.units = record.charge.units.saturating_sub(units);
            self.dirty = true;
        }
    }

    pub(super) fn is_current(&self, record: &Record) -> bool {
        record.era == Some(self.ledger.summary.era)
    }

    fn expire(&mut self, id: &[u8], mut hold: Record) -> Option<Record> {
        self.ledger.remove(id, &hold);
        if self.state.meter.reclaims() {
            let units = hold.charge.units;
            self.refund(&mut hold, units);
            self.dirty = true;
        }
        self.remember(id, Record { status: Status::Expired, ..hold })
    }

    /// Expires holds in order for as long as `wanted` says.
    pub fn expire_while(&mut self, mut wanted: impl FnMut(&Self) -> bool) -> Result<()> {
        while wanted(self)
            && let Some(Entry { id, record }) =
                self.ledger.next_due(Queue::Holds, self.now().ms())?
        {
            self.expire(&id, record);
        }
        Ok(())
    }

    pub(super) fn expire_share(&mut self) -> Result<()> {
        let mut share = 0..EXPIRE_SHARE;
        self.expire_while(|_| share.next().is_some())
    }

    /// Expires holds until at most `units` are used, and returns how long that still takes: as a
    /// hint, the next hold's expiry. If the holds could never be enough, it leaves them alone.
    pub(super) fn reclaim_down_to(&mut self, units: u64) -> Result<Wait> {
        if self.state.meter.used().saturating_sub(self.ledger.summary.held) > units {
            return Ok(Wait::Never);
        }
        self.expire_while(|limiter| limiter.state.meter.used() > units)?;
        if self.state.meter.used() <= units {
            return Ok(Wait::NONE);
        }
        let next = self.ledger.next_due(Queue::Holds, u64::MAX)?;
        Ok(next.map_or(Wait::Never, |hold| Wait::until(hold.record.ends_ms, self.now())))
    }

    fn forget_next(&mut self, by_ms: u64) -> Result<bool> {
        let next = self.ledger.next_due(Queue::Kept, by_ms)?;
        Ok(next.map(|entry| self.ledger.remove(&entry.id, &entry.record)).is_some())
    }

    /// How long until the ledger can take a new id.
    pub(super) fn wait_for_room(&mut self) -> Result<Wait> {
        // A hold that has only expired would keep its place, so no walk over them makes room.
        let now_ms = self.now().ms();
        if self.ledger.is_full()
            && !self.forget_next(now_ms)?
            && let Some(Entry { id, record }) = self.ledger.next_due(Queue::Holds, now_ms)?
            && record.forgotten_ms() <= now_ms
        {
            self.expire(&id, record);
        }
        let mut wait = if self.ledger.is_full() { Wait::Never } else { return Ok(Wait::NONE) };
        for queue in [Queue::Holds, Queue::Kept] {
            if let Some(first) = self.ledger.next_due(queue, u64::MAX)? {
                wait = wait.min(Wait::until(first.record.forgotten_ms(), self.now()));
            }
        }
        Ok(wait)
    }

    /// Makes room in a full ledger at the cost of the id that would be forgotten first, or, if
    /// all are holds, of the hold that would expire first.
    fn forget_oldest(&mut self) -> Result<()> {
        if self.ledger.is_full()
            && !self.forget_next(u64::MAX)?
            && let Some(Entry { id, record }) = self.ledger.next_due(Queue::Holds, u64::MAX)?
            && let Some(expired) = self.expire(&id, record)
        {
            self.ledger.remove(&id, &expired);
        }
        Ok(())
    }

    /// A write's share of the clean-up.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let (ids, reclaims) = (&self.ledger.summary, self.state.meter.reclaims());
        if ids.forgotten_ms() <= self.now().ms() && (ids.held == 0 || !reclaims) {
            self.ledger.summary = Summary::default();
            return Ok(());
        }
        if !reclaims {
            self.expire_share()?;
        }
        for _ in 0..FORGET_SHARE {
            if !self.forget_next(self.now().ms())? {
                break;
            }
        }
        Ok(())
    }
}
