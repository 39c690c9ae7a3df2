//! Expiring holds and forgetting ids. No call reads more than a bounded number of them: what is
//! left over goes to the background, which calls [`Limiter::clean_slice`].

use super::limiter::Limiter;
use crate::error::Result;
use crate::ids::{Entry, Ids, Place};
use crate::rules::Charge;
use crate::state::{Queue, Record, Status, Usage};
use crate::time::{Time, Wait};

/// Holds that a call expires unasked, and ids that a write forgets. A write adds at most one id,
/// so a backlog shrinks under any traffic.
const SHARE: usize = 8;
/// Holds that a take expires to make room for itself, when they are too many to count.
const SHARE_IN_NEED: usize = 64;
/// Holds, and as many other ids, in one step of the background.
const SLICE: usize = 16;
/// A key with more ids than this misses the processor's caches, and takes long to free.
const MANY_IDS: u32 = 4_096;
/// The wait of a call that only the background clean-up stands in the way of.
pub(super) const BUSY_WAIT: Wait = Wait::Ms(20);

/// What a key that keeps its ids in a sorted set has left for the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub ids: u32,
    /// No hold expires and no id is forgotten before this.
    pub due_ms: u64,
}

impl Backlog {
    /// How long before its expiry a large key is deleted, so that the server doesn't get to it.
    pub const EARLY_DELETE_MS: u64 = 5;
    /// How long a large key's own TTL outlasts its state. The background drops the ids as soon as
    /// they are over, and must get there first even if the server pauses for a while.
    pub const GRACE_MS: u64 = 3_000;

    /// Whether the server would stall if it freed the key on its own thread.
    pub fn is_large(&self) -> bool {
        self.ids > MANY_IDS
    }
}

/// Counts `units` of expired holds out of `usage`. Returns whether it is a pool, which gets them back.
fn count_out(usage: &mut Usage, units: u64, now: Time) -> bool {
    usage.held = usage.held.saturating_sub(units);
    let is_pool = usage.count.pool_kind().is_some();
    if is_pool {
        usage.refund(units, Charge { units, at: now }, now);
    }
    is_pool
}

impl Limiter<'_> {
    /// Does what costs next to nothing: all of it for a few ids, and for many if every hold is over.
    pub(super) fn advance_ids(&mut self) -> Result<()> {
        let (summary, now_ms) = (*self.ids.summary(), self.now().ms());
        if self.ids.is_inline() {
            self.expire_first(usize::MAX)?;
            if summary.earliest_due_ms(Queue::Kept).is_some_and(|due_ms| due_ms <= now_ms) {
                self.ids.refresh().forget_due(now_ms, SHARE)?;
            }
        } else if summary.open_holds() > 0 && summary.last_deadline_ms <= now_ms {
            self.count_out_holds(|usage| usage.held);
            self.ids.refresh().mark_returned(now_ms, 0);
        }
        Ok(())
    }

    /// `units` says how many of each usage's held units have expired.
    fn count_out_holds(&mut self, units: impl Fn(&Usage) -> u64) {
        let (now, mut has_pool) = (self.now(), false);
        for usage in &mut self.state.refresh().usages {
            has_pool |= count_out(usage, units(usage), now);
        }
        if has_pool {
            self.state.edit();
        }
    }

    /// Moves a hold that is past its deadline to the ids that are only kept.
    pub(super) fn expire(&mut self, id: &[u8], hold: &Record) -> Option<Record> {
        if hold.ends_ms > self.ids.summary().returned_through_ms {
            self.count_out_holds(|usage| hold.held_in(usage));
        }
        let expired = Record { status: Status::Expired, ..*hold };
        let (now_ms, ids) = (self.now().ms(), self.ids.refresh());
        ids.remove(id, hold);
        (expired.forgotten_ms() > now_ms).then(|| {
            ids.insert(id, &expired);
            expired
        })
    }

    /// Expires up to `count` holds from the front of their queue, and says whether there were any.
    fn expire_first(&mut self, count: usize) -> Result<bool> {
        let now_ms = self.now().ms();
        let due = self.ids.refresh().due(Queue::Holds, now_ms, count)?;
        due.iter().for_each(|hold| _ = self.expire(&hold.id, &hold.record));
        Ok(!due.is_empty())
    }

    /// Up to `count` holds that still have their units, whether or not they are past their deadline.
    fn open_holds(&self, count: usize) -> Result<Vec<Place>> {
        let from = Place::after_ms(self.ids.summary().returned_through_ms);
        self.ids.places(Queue::Holds, &from, count)
    }

    /// Up to `count` holds that are past their deadline and still have their units.
    fn overdue_holds(&self, count: usize) -> Result<Vec<Place>> {
        let (summary, now_ms) = (self.ids.summary(), self.now().ms());
        if summary.open_holds() == 0 || summary.holds_due_ms > now_ms {
            return Ok(Vec::new());
        }
        let mut holds = self.open_holds(count)?;
        holds.retain(|hold| hold.due_ms <= now_ms);
        Ok(holds)
    }

    fn expire_overdue(&mut self, count: usize) -> Result<()> {
        for hold in self.ids.entries_at(Queue::Holds, self.overdue_holds(count)?)? {
            self.expire(&hold.id, &hold.record);
        }
        Ok(())
    }

    /// This key's part of the holds that one call may read.
    fn part_of(&self, holds: usize) -> usize {
        holds.checked_div(self.bounds.keys_in_call).unwrap_or(holds).max(SHARE)
    }

    /// A call's share of the holds that a pool is waiting to get back.
    #[inline]
    pub(super) fn expire_share(&mut self) -> Result<()> {
        if self.ids.summary().holds == 0 || self.state.pool().is_none() {
            return Ok(());
        }
        self.expire_overdue(SHARE)
    }

    /// Counts out every expired hold, if the expired or the live ones are few enough to read.
    /// Otherwise it changes nothing and returns false, so two calls that look see the same.
    pub(super) fn count_out_expired(&mut self) -> Result<bool> {
        let (summary, now_ms) = (*self.ids.summary(), self.now().ms());
        let most = self.part_of(if summary.ids > MANY_IDS { 200 } else { 1_000 });
        let units_of = |holds: &[Entry], usage: &Usage| {
            holds.iter().map(|hold| hold.record.held_in(usage)).fold(0, u64::saturating_add)
        };
        let overdue = self.overdue_holds(most.saturating_add(1))?;
        let open_holds = if overdue.is_empty() {
            return Ok(true);
        } else if overdue.len() <= most {
            let overdue = self.ids.entries_at(Queue::Holds, overdue)?;
            self.count_out_holds(|usage| units_of(&overdue, usage));
            summary.open_holds().saturating_sub(overdue.len() as u32)
        } else {
            let live =
                self.ids.places(Queue::Holds, &Place::after_ms(now_ms), most.saturating_add(1))?;
            if live.len() > most {
                return Ok(false);
            }
            let live = self.ids.entries_at(Queue::Holds, live)?;
            self.count_out_holds(|usage| usage.held.saturating_sub(units_of(&live, usage)));
            live.len() as u32
        };
        self.ids.refresh().mark_returned(now_ms, open_holds);
        Ok(true)
    }

    /// Gets expired holds back until the pool has at most `units` in use. Returns false if that
    /// stopped at the bound, with both too much in use and expired holds left.
    pub(super) fn reclaim_down_to(&mut self, units: u64) -> Result<bool> {
        let is_enough = |key: &Self| key.state.pool().is_none_or(|pool| pool.count.used() <= units);
        if is_enough(self) || self.count_out_expired()? {
            return Ok(true);
        }
        self.expire_overdue(self.part_of(SHARE_IN_NEED))?;
        Ok(is_enough(self))
    }

    /// How long until the pool has at most `units` in use: as a hint, until the next hold expires.
    /// `None` if that can't be told within the bound.
    pub(super) fn wait_for_pool(&mut self, units: u64) -> Result<Option<Wait>> {
        let used =
            |key: &Self| key.state.pool().map_or((0, 0), |pool| (pool.count.used(), pool.held));
        if used(self).0.saturating_sub(used(self).1) > units {
            return Ok(Some(Wait::Never));
        }
        Ok(match self.reclaim_down_to(units)? {
            false => None,
            true if used(self).0 <= units => Some(Wait::NONE),
            true => Some(self.next_expiry()?),
        })
    }

    /// How long until the next live hold expires.
    pub(super) fn next_expiry(&self) -> Result<Wait> {
        let next = self.ids.places(Queue::Holds, &Place::after_ms(self.now().ms()), 1)?;
        Ok(next.first().map_or(Wait::Never, |hold| Wait::until(hold.due_ms, self.now())))
    }

    /// Drops every id at once if the time of all is over, and says whether it did.
    fn forget_all(&mut self) -> bool {
        let summary = self.ids.summary();
        let is_over = summary.forgotten_ms() <= self.now().ms() && summary.open_holds() == 0;
        if is_over {
            *self.ids.edit() = Ids::default();
        }
        is_over
    }

    /// A write's share of the clean-up.
    pub(super) fn tidy_ids(&mut self) -> Result<()> {
        if !self.ids.is_inline() && !self.forget_all() {
            let now_ms = self.now().ms();
            self.expire_first(SHARE)?;
            self.ids.refresh().forget_due(now_ms, SHARE)?;
        }
        let bounds = self.bounds;
        self.ids.refresh().choose_form(bounds)
    }

    /// One step of the background clean-up. It edits the key only if there was something to do.
    pub fn clean_slice(&mut self) -> Result<()> {
        let now_ms = self.now().ms();
        if self.ids.is_inline() || self.forget_all() {
            return Ok(());
        }
        let has_expired = self.expire_first(SLICE)?;
        if self.ids.refresh().forget_due(now_ms, SLICE)? || has_expired {
            self.ids.edit();
        }
        Ok(())
    }

    /// `None` unless the ids are in a sorted set.
    #[inline]
    pub fn backlog(&self) -> Option<Backlog> {
        let summary = self.ids.summary();
        if summary.ids == 0 || self.ids.is_inline() {
            return None;
        }
        let due = [Queue::Holds, Queue::Kept].map(|queue| summary.earliest_due_ms(queue));
        Some(Backlog { ids: summary.ids, due_ms: due.into_iter().flatten().min()? })
    }
}
