//! A key's ids together with the counts that their holds are in: finding an id, remembering a new
//! one, and expiring holds. No call reads more than a bounded number of them. What is left over
//! goes to the background, which calls [`Holds::clean_slice`].
//!
//! To *count out* an expired hold is to stop counting its units as held: a pool gets them back, and
//! a timed rule stays charged. To *expire* it also changes its record.

use super::{Bounds, Counts, Entry, Ids, Keep, Place, Queue, Record, Status, Usage};
use crate::{Exact, Result, Time, Wait};

/// Holds that a call expires unasked, and ids that a write forgets. A write adds at most one id,
/// so a backlog shrinks under any traffic.
const SHARE: usize = 8;
/// Holds that a take expires to make room for itself, when they are too many to count.
const SHARE_IN_NEED: usize = 64;
/// Holds, and as many other ids, in one step of the background.
const SLICE: usize = 16;
/// The wait of a call that only the background clean-up stands in the way of.
pub const BUSY_WAIT: Wait = Wait::Ms(20);

pub struct Holds<'k, 'a> {
    pub(super) ids: &'k mut Ids<'a>,
    pub(super) counts: &'k mut Counts,
    pub(super) now: Time,
}

impl Holds<'_, '_> {
    /// Does what costs next to nothing: all of it for a few ids, and for many if every hold is over.
    pub(super) fn advance(&mut self) -> Result<()> {
        let summary = *self.ids.summary();
        let now_ms = self.now.ms();
        if self.ids.is_inline() {
            self.expire_first(usize::MAX)?;
            let is_due = |queue| summary.earliest_due_ms(queue).is_some_and(|ms| ms <= now_ms);
            if is_due(Queue::Kept) || is_due(Queue::Lasting) {
                self.ids.forget_due(now_ms, SHARE)?;
            }
        } else if summary.open_holds() > 0 && summary.last_deadline_ms <= now_ms {
            self.counts.count_out_expired(|usage| usage.held, self.now);
            self.counts
                .change_expiring(self.now, |credits| credits.return_holds_but([].iter(), self.now));
            self.ids.mark_returned(now_ms, 0);
        }
        Ok(())
    }

    /// What the key remembers under `id` as of now.
    pub fn recall(&mut self, id: &[u8]) -> Result<Option<Record>> {
        let Some(record) = self.ids.get(id)? else { return Ok(None) };
        Ok(match record.place() {
            (_, due_ms) if due_ms > self.now.ms() => Some(record),
            (Queue::Holds, _) => self.expire(id, &record),
            (Queue::Kept | Queue::Lasting, _) => {
                self.ids.remove(id, &record);
                None
            }
        })
    }

    /// How long until the key can take a new id.
    pub fn wait_for_room(&mut self) -> Result<Wait> {
        let now_ms = self.now.ms();
        // An expired hold stays for KEEP, so expiring more of them would free no room.
        if self.ids.is_full() && !self.ids.forget_due(now_ms, 1)? {
            let first = self.ids.due(Queue::Holds, now_ms, 1)?.pop();
            if let Some(hold) = first.filter(|hold| hold.record.forgotten_ms() <= now_ms) {
                self.expire(&hold.id, &hold.record);
            }
        }
        if !self.ids.is_full() {
            return Ok(Wait::NONE);
        }
        let mut firsts = self.oldest_lasting()?;
        if let Some(spare) = firsts.iter().find(|entry| entry.record.may_give_way_ms() <= now_ms) {
            self.ids.remove(&spare.id, &spare.record);
            return Ok(Wait::NONE);
        }
        for queue in [Queue::Holds, Queue::Kept] {
            firsts.extend(self.ids.due(queue, u64::MAX, 1)?);
        }
        let waits =
            firsts.iter().map(|entry| Wait::until(entry.record.may_give_way_ms(), self.now));
        Ok(waits.fold(Wait::Never, Wait::min))
    }

    /// The oldest id that has [`Keep::ORDER`], and the oldest of a credit or a stock addition that is
    /// kept for longer than any of those.
    fn oldest_lasting(&self) -> Result<Vec<Entry>> {
        let after_orders = Place::after_ms(self.now.ms() + Keep::ORDER.lasting_ms());
        let mut places = self.ids.places(Queue::Lasting, &Place::default(), 1)?;
        places.extend(self.ids.places(Queue::Lasting, &after_orders, 1)?);
        self.ids.entries_at(Queue::Lasting, places)
    }

    /// Remembers the id of a call that was granted. A caller that can be refused has waited for
    /// room. Any other takes the place of the id that would be forgotten first or, if all are
    /// holds, of the hold that would expire first.
    pub fn add_id(&mut self, id: &[u8], record: &Record) -> Result<()> {
        if record.forgotten_ms() <= self.now.ms() {
            return Ok(());
        }
        for queue in [Queue::Kept, Queue::Lasting, Queue::Holds] {
            if self.ids.is_full()
                && let Some(oldest) = self.ids.due(queue, u64::MAX, 1)?.pop()
                && let Some(kept) = match queue {
                    Queue::Holds => self.expire(&oldest.id, &oldest.record),
                    Queue::Kept | Queue::Lasting => Some(oldest.record),
                }
            {
                self.ids.remove(&oldest.id, &kept);
            }
        }
        if record.status == Status::Held {
            self.counts.count_in(record);
        }
        self.ids.add(id, record);
        Ok(())
    }

    /// Moves a hold that is past its deadline to the ids that are only kept.
    fn expire(&mut self, id: &[u8], hold: &Record) -> Option<Record> {
        if hold.ends_ms > self.ids.summary().returned_through_ms {
            self.counts.count_out_expired(|usage| hold.held_in(usage), self.now);
            self.counts
                .change_expiring(self.now, |credits| credits.return_hold(&hold.paid, self.now));
        }
        let expired = Record { status: Status::Expired, ..*hold };
        self.ids.remove(id, hold);
        (expired.forgotten_ms() > self.now.ms()).then(|| {
            self.ids.insert(id, &expired);
            expired
        })
    }

    /// Expires up to `count` holds from the front of their queue, and says whether there were any.
    fn expire_first(&mut self, count: usize) -> Result<bool> {
        let due = self.ids.due(Queue::Holds, self.now.ms(), count)?;
        due.iter().for_each(|hold| _ = self.expire(&hold.id, &hold.record));
        Ok(!due.is_empty())
    }

    fn expire_overdue(&mut self, count: usize) -> Result<()> {
        for hold in self.ids.entries_at(Queue::Holds, self.ids.overdue_holds(count, self.now)?)? {
            self.expire(&hold.id, &hold.record);
        }
        Ok(())
    }

    /// This key's part of the holds that one call may read.
    fn part_of(&self, holds: usize) -> usize {
        let Bounds { keys_with_backlog, has_share, .. } = self.ids.bounds;
        (holds / keys_with_backlog as usize).max(if has_share { SHARE } else { 0 })
    }

    /// A call's share of the holds that a pool is waiting to get back.
    pub fn expire_share(&mut self) -> Result<()> {
        if self.ids.summary().holds == 0 || self.counts.pool().is_none() {
            return Ok(());
        }
        self.expire_overdue(self.part_of(SHARE))
    }

    /// Counts out every expired hold, if the expired or the live ones are few enough to read.
    /// Otherwise it changes nothing and returns false, so two calls that look see the same.
    pub fn count_out_expired(&mut self) -> Result<bool> {
        let most = self.part_of(if self.ids.is_large() { 200 } else { 1_000 });
        let now = self.now;
        let units_of = |holds: &[Entry], usage: &Usage| {
            holds.iter().map(|hold| hold.record.held_in(usage)).fold(0, u64::saturating_add)
        };
        let overdue = self.ids.overdue_holds(most + 1, now)?;
        let open_holds = if overdue.is_empty() {
            return Ok(true);
        } else if overdue.len() <= most {
            let overdue = self.ids.entries_at(Queue::Holds, overdue)?;
            self.counts.count_out_expired(|usage| units_of(&overdue, usage), now);
            self.counts.change_expiring(now, |credits| {
                overdue.iter().for_each(|hold| credits.return_hold(&hold.record.paid, now));
            });
            self.ids.summary().open_holds().minus(overdue.len() as u32)
        } else {
            let live = self.ids.places(Queue::Holds, &Place::after_ms(now.ms()), most + 1)?;
            if live.len() > most {
                return Ok(false);
            }
            let live = self.ids.entries_at(Queue::Holds, live)?;
            self.counts.count_out_expired(|usage| usage.held.minus(units_of(&live, usage)), now);
            let paid = live.iter().map(|hold| &hold.record.paid);
            self.counts.change_expiring(now, |credits| credits.return_holds_but(paid, now));
            live.len() as u32
        };
        self.ids.mark_returned(now.ms(), open_holds);
        Ok(true)
    }

    fn used_of_pool(&self) -> u64 {
        self.counts.pool().map_or(0, |pool| pool.count.used())
    }

    /// Gets expired holds back until the pool has at most `units` in use. Returns false if that
    /// stopped at the bound, with both too much in use and expired holds left.
    pub fn reclaim_down_to(&mut self, units: u64) -> Result<bool> {
        if self.used_of_pool() <= units || self.count_out_expired()? {
            return Ok(true);
        }
        self.expire_overdue(self.part_of(SHARE_IN_NEED))?;
        Ok(self.used_of_pool() <= units)
    }

    /// How long until the pool has at most `units` in use: as a hint, until the next hold expires.
    /// `None` if that can't be told within the bound.
    pub fn wait_for_pool(&mut self, units: u64) -> Result<Option<Wait>> {
        if self.counts.pool().is_some_and(|pool| pool.used_for_good() > units) {
            return Ok(Some(Wait::Never));
        }
        Ok(match self.reclaim_down_to(units)? {
            false => None,
            true if self.used_of_pool() <= units => Some(Wait::NONE),
            true => Some(self.ids.next_expiry(self.now)?),
        })
    }

    /// Drops every id at once if the time of all is over, and says whether it did.
    fn forget_all(&mut self) -> bool {
        let summary = self.ids.summary();
        let is_over = summary.forgotten_ms() <= self.now.ms() && summary.open_holds() == 0;
        if is_over {
            self.ids.clear();
        }
        is_over
    }

    /// A write's share of the clean-up.
    pub(super) fn tidy(&mut self) -> Result<()> {
        if !self.ids.is_inline() && !self.forget_all() && self.ids.bounds.has_share {
            self.expire_first(SHARE)?;
            self.ids.forget_due(self.now.ms(), SHARE)?;
        }
        self.ids.choose_form()
    }

    /// One step of the background clean-up, which is worth a write if there was something to do.
    pub fn clean_slice(&mut self) -> Result<()> {
        if !self.ids.is_inline() && !self.forget_all() {
            let has_expired = self.expire_first(SLICE)?;
            if self.ids.forget_due(self.now.ms(), SLICE)? || has_expired {
                // The whole purpose here is to store what time has done.
                self.ids.is_changed = true;
            }
        }
        Ok(())
    }
}
