//! The line of callers who wait for units. It knows no server, and is given the time.
//!
//! Each waiter has a [`Rank`]: by its priority, and then by its arrival. A key that is *short* for a
//! waiter is closed to every caller behind it. Only the first waiter that a key is short for ever
//! tries again: the rest try when it leaves. Since all keys go by the one order of ranks, no two
//! waiters can each be waiting for the other.
//!
//! `waiter.rs` says what a caller of several keys claims of each, and `turns.rs` how tenants change
//! the order within a priority.
//!
//! At its deadline every waiter has a last try, so that its refusal tells how the keys stand then.

mod attempt;
mod key_line;
#[cfg(test)]
mod simulation;
mod turns;
mod waiter;

pub use attempt::worth_waiting_for;
pub use waiter::{Cause, Shortage, Terms};

use crate::store::KeyName;
use ahash::AHashMap;
use key_line::KeyLine;
use std::collections::{BTreeMap, BTreeSet};
use waiter::{Claim, Need, Waiter};
use weir_core::command::take::Ahead;

pub type Ticket = u64;
/// Stands for a caller who has just come, and so is behind every waiter.
pub const NEWCOMER: Ticket = Ticket::MAX;

/// A waiter's place on all of its keys. The least is first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: u8,
    /// Its ticket or, among tenants, the last ticket that had been given out when its turn came.
    turn: u64,
    ticket: Ticket,
}

impl Rank {
    const WITHOUT_A_TURN: u64 = u64::MAX;

    fn on_arrival(ticket: Ticket, terms: Terms) -> Self {
        Self { priority: terms.standing.priority, turn: ticket, ticket }
    }

    fn has_turn(self) -> bool {
        self.turn != Self::WITHOUT_A_TURN
    }
}

/// Nothing tells the line of a native write such as DEL, so a first waiter looks this often.
const LOOK_AGAIN_MS: u64 = 900;
/// A waiter who is called and doesn't come, as while writes are paused, is called again after this.
/// Looks that are only a precaution fall on the same grid, so that they share a timer.
const CALL_AGAIN_MS: u64 = 100;
/// A waiter who doesn't come for its last try within this time is sent away.
const LAST_CALL_MS: u64 = 5;
/// Waiters are called until their keys add up to this, and then other clients get a turn.
const MOST_KEYS_AT_ONCE: usize = 200;

fn next_look_ms(now_ms: u64) -> u64 {
    (now_ms.saturating_add(LOOK_AGAIN_MS) / CALL_AGAIN_MS).saturating_mul(CALL_AGAIN_MS)
}

#[derive(Default)]
pub struct Line {
    last_ticket: Ticket,
    waiters: BTreeMap<Ticket, Waiter>,
    keys: AHashMap<KeyName, KeyLine>,
    wakes: BTreeSet<(u64, Ticket)>,
    last_calls: BTreeSet<(u64, Ticket)>,
    ids: BTreeSet<(u64, Ticket)>,
    /// Those whose turn it is to try. The server asks about every waiter of a key, so this is small.
    called: BTreeSet<Ticket>,
    /// The keys of all who were called since [`Line::call_due`] last began.
    keys_called: usize,
}

impl Line {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn deadline_ms(&self, ticket: Ticket) -> Option<u64> {
        self.waiters.get(&ticket).map(|waiter| waiter.deadline_ms)
    }

    fn keys_of(&self, ticket: Ticket) -> impl Iterator<Item = &KeyName> {
        self.waiters.get(&ticket).into_iter().flat_map(Waiter::keys)
    }

    /// Who stands between a caller and the units of `key`.
    pub fn ahead(&self, key: &KeyName, ticket: Ticket, terms: Terms, now_ms: u64) -> Option<Ahead> {
        let line = self.keys.get(key)?;
        let rank =
            self.waiters.get(&ticket).map_or(Rank::on_arrival(ticket, terms), |own| own.rank);
        if let Some(first) = line.first(terms.leave).filter(|first| *first < rank) {
            let first = self.waiters.get(&first.ticket)?;
            let until_ms = first.needs.iter().find(|need| need.key == *key)?.short?.until_ms;
            let wait_ms = until_ms.min(first.deadline_ms).saturating_sub(now_ms);
            return Some(Ahead { units: u64::MAX, largest_cost: 0, wait_ms });
        }
        let lanes = line.lanes_before(terms.leave);
        let open =
            lanes.clone().filter_map(|lane| lane.open_for.iter().rfind(|(_, own)| *own < rank));
        let (largest_cost, _) = *open.max()?;
        let kept = lanes.flat_map(|lane| lane.kept_for.range(..rank)).map(|(_, units)| *units);
        Some(Ahead {
            units: kept.fold(0, u64::saturating_add),
            largest_cost,
            wait_ms: LOOK_AGAIN_MS,
        })
    }

    /// Gives a ticket to a caller with these costs on its keys. [`Line::note_refusal`] must follow.
    pub fn join(
        &mut self,
        costs: Vec<(KeyName, u64)>,
        terms: Terms,
        id: Option<&[u8]>,
        deadline_ms: u64,
    ) -> Ticket {
        self.last_ticket = self.last_ticket.saturating_add(1);
        let ticket = self.last_ticket;
        for (key, _) in &costs {
            let line = self.keys.entry(key.clone()).or_default();
            line.all.insert(ticket);
            line.lanes.entry(terms.leave).or_default().all.insert(ticket);
        }
        let needs = costs.into_iter().map(|(key, cost)| Need::new(key, cost)).collect();
        let id = id.map(xxhash_rust::xxh3::xxh3_64);
        self.ids.extend(id.map(|id| (id, ticket)));
        let rank = Rank::on_arrival(ticket, terms);
        let waiter = Waiter { terms, rank, needs, id, deadline_ms, ..Waiter::default() };
        self.waiters.insert(ticket, waiter);
        ticket
    }

    /// Takes in what a waiter's try found on each of its keys: `None` where its cost fitted.
    pub fn note_refusal(&mut self, ticket: Ticket, found: &[Option<Shortage>], now_ms: u64) {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        debug_assert!(found.iter().any(Option::is_some));
        let is_first_try = waiter.tried_ms == 0;
        let Waiter { rank, terms: Terms { leave, .. }, .. } = *waiter;
        let shortages = found.iter().zip(waiter.keys()).map(|(shortage, key)| {
            let first = self.keys.get(key).and_then(|line| line.first(leave));
            let is_behind = first.is_some_and(|first| first < rank);
            shortage.map(|own| match own.cause {
                Cause::Time if is_behind => Shortage { cause: Cause::OtherCallers, ..own },
                _ => own,
            })
        });
        waiter.due_ms = waiter.renew_claims(&shortages.collect::<Vec<_>>(), now_ms);
        waiter.has_news = false;
        let mut look_ms = u64::MAX;
        let mut opened = Vec::new();
        for (need, shortage) in waiter.needs.iter().zip(found) {
            let Some(line) = self.keys.get_mut(&need.key) else { continue };
            if waiter.needs.len() > 1 && shortage.is_none_or(|own| own.cause != Cause::Suspension) {
                line.unaware_of_suspension.insert(ticket);
            }
            if line.lanes.entry(leave).or_default().set_claim(rank, need.cost, need.claim) {
                opened.push(need.key.clone());
            }
            if let Some(short) = need.short.filter(|_| line.first(leave) == Some(rank)) {
                waiter.due_ms = waiter.due_ms.min(short.until_ms);
                look_ms = next_look_ms(now_ms);
            }
        }
        let wake_ms = waiter.due_ms.min(look_ms);
        self.schedule(ticket, Some(wake_ms), false);
        if is_first_try {
            self.queue_for_a_turn(ticket);
        }
        self.renew_turn(ticket, now_ms);
        opened.iter().for_each(|key| self.call_first(key, now_ms));
    }

    /// Takes a waiter out, for whatever reason, and calls those who were behind it.
    pub fn leave(&mut self, ticket: Ticket, was_served: bool, now_ms: u64) {
        let Some(waiter) = self.waiters.remove(&ticket) else { return };
        self.called.remove(&ticket);
        waiter.wake_ms.map(|at_ms| self.wakes.remove(&(at_ms, ticket)));
        waiter.last_call_ms.map(|at_ms| self.last_calls.remove(&(at_ms, ticket)));
        // A retry of the same take may be in line too, and is a repeat if this one was granted.
        if let Some(id) = waiter.id {
            self.ids.remove(&(id, ticket));
            if let Some((_, retry)) = self.ids.range((id, 0)..=(id, Ticket::MAX)).next() {
                self.call_with_news(*retry, now_ms);
            }
        }
        let mut opened = Vec::new();
        for Need { key, cost, .. } in &waiter.needs {
            let Some(line) = self.keys.get_mut(key) else { continue };
            let lane = line.lanes.entry(waiter.terms.leave).or_default();
            opened.extend(lane.set_claim(waiter.rank, *cost, Claim::Aside).then_some(key));
            lane.all.remove(&ticket);
            if lane.all.is_empty() {
                line.lanes.remove(&waiter.terms.leave);
            }
            line.all.remove(&ticket);
            line.unaware_of_suspension.remove(&ticket);
            if line.all.is_empty() {
                self.keys.remove(key);
            }
        }
        self.end_turn(&waiter, was_served, now_ms);
        opened.into_iter().for_each(|key| self.call_first(key, now_ms));
    }

    /// Has the first waiter for `key` try again at once, since units may have come.
    pub fn call_first(&mut self, key: &KeyName, now_ms: u64) {
        for first in self.keys.get(key).map(KeyLine::firsts).unwrap_or_default() {
            self.call_with_news(first.ticket, now_ms);
        }
    }

    /// For a key that has been suspended: has its waiters give up what they claim of other keys.
    pub fn call_those_of_several_keys(&mut self, key: &KeyName, now_ms: u64) {
        let Some(line) = self.keys.get_mut(key) else { return };
        for ticket in std::mem::take(&mut line.unaware_of_suspension) {
            self.call_with_news(ticket, now_ms);
        }
    }

    /// Has every waiter try again, a few at a time. After a change of policy, one who is not first
    /// may be under a limit that lets it pass.
    pub fn call_everybody(&mut self, now_ms: u64) {
        let tickets: Vec<_> = self.waiters.keys().copied().collect();
        tickets.into_iter().for_each(|ticket| self.call_with_news(ticket, now_ms));
    }

    /// The server offers a try to one waiter after another without a pause, so only a few are called
    /// at once. The rest are due, and [`Line::call_due`] calls them.
    fn call_with_news(&mut self, ticket: Ticket, now_ms: u64) {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        let is_called = self.keys_called < MOST_KEYS_AT_ONCE || self.called.contains(&ticket);
        waiter.has_news = true;
        self.keys_called = self.keys_called.saturating_add(waiter.needs.len());
        self.schedule(ticket, Some(now_ms), is_called);
    }

    /// A waiter wakes at its deadline at the latest, and no more after its last call.
    fn schedule(&mut self, ticket: Ticket, wake_ms: Option<u64>, is_called: bool) {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        let wake_ms = wake_ms.unwrap_or(u64::MAX).min(waiter.deadline_ms);
        let wake_ms = waiter.last_call_ms.is_none().then_some(wake_ms);
        let old_ms = std::mem::replace(&mut waiter.wake_ms, wake_ms);
        old_ms.map(|old_ms| self.wakes.remove(&(old_ms, ticket)));
        self.wakes.extend(wake_ms.map(|wake_ms| (wake_ms, ticket)));
        _ = if is_called { self.called.insert(ticket) } else { self.called.remove(&ticket) };
    }

    /// The keys for which the waiter is first in line. A write to any other can't help it yet.
    pub fn keys_waited_for(&self, ticket: Ticket) -> Vec<KeyName> {
        let leave = self.waiters.get(&ticket).and_then(|waiter| waiter.terms.leave);
        let first_for = |key: &KeyName| Some(self.keys.get(key)?.first(leave)?.ticket);
        self.keys_of(ticket).filter(|key| first_for(key) == Some(ticket)).cloned().collect()
    }

    /// The waiter's keys, from the one with the fewest waiters, which is the cheapest to signal.
    pub fn keys_to_signal(&self, ticket: Ticket) -> Vec<KeyName> {
        let mut keys = Vec::from_iter(self.keys_of(ticket).cloned());
        keys.sort_by_cached_key(|key| self.keys.get(key).map_or(0, |line| line.all.len()));
        keys
    }

    /// Whether `key` may be signalled now. If not, the waiter is called again when it may.
    pub fn may_signal(&mut self, key: &KeyName, ticket: Ticket, now_ms: u64) -> bool {
        let later_ms = self.keys.get_mut(key).and_then(|line| line.pace_signal(now_ms));
        if later_ms.is_some() {
            self.schedule(ticket, later_ms, true);
        }
        later_ms.is_none()
    }

    /// Says whether a waiter who was called has any reason to try, given a hash of what the keys that
    /// it waits for hold. If not, it is called again later. So idle waiters cost next to nothing.
    pub fn has_reason_to_try(&mut self, ticket: Ticket, seen: u64, now_ms: u64) -> bool {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return false };
        let due_ms = waiter.due_ms.min(waiter.deadline_ms);
        waiter.has_news |= waiter.last_seen.replace(seen) != Some(seen) || due_ms <= now_ms;
        if waiter.has_news {
            return true;
        }
        self.schedule(ticket, Some(due_ms.min(next_look_ms(now_ms))), false);
        false
    }

    /// Spares a waiter a try that is known to fail, until there is news.
    pub fn postpone(&mut self, ticket: Ticket, now_ms: u64) {
        self.waiters.entry(ticket).and_modify(|waiter| waiter.has_news = false);
        self.schedule(ticket, Some(next_look_ms(now_ms)), false);
    }

    /// Whether it is the waiter's turn to try.
    pub fn is_called(&self, ticket: Ticket) -> bool {
        self.called.contains(&ticket)
    }

    /// Calls the first few waiters whose time to try has come, and returns them.
    pub fn call_due(&mut self, now_ms: u64) -> Vec<Ticket> {
        let mut due = Vec::new();
        self.keys_called = 0;
        while self.keys_called < MOST_KEYS_AT_ONCE
            && let Some(&(_, ticket)) = self.wakes.first().filter(|(at_ms, _)| *at_ms <= now_ms)
            && let Some(waiter) = self.waiters.get_mut(&ticket)
        {
            if waiter.deadline_ms <= now_ms {
                waiter.last_call_ms = Some(now_ms);
                self.last_calls.insert((now_ms, ticket));
            }
            self.keys_called = self.keys_called.saturating_add(waiter.needs.len());
            self.schedule(ticket, Some(now_ms.saturating_add(CALL_AGAIN_MS)), true);
            due.push(ticket);
        }
        due
    }

    /// The first few waiters who have not come for their last try.
    pub fn overdue(&self, now_ms: u64) -> Vec<Ticket> {
        let late = self.last_calls.range(..=(now_ms.saturating_sub(LAST_CALL_MS), Ticket::MAX));
        late.take(MOST_KEYS_AT_ONCE).map(|(_, ticket)| *ticket).collect()
    }

    /// When [`Line::call_due`] or [`Line::overdue`] next has anybody.
    pub fn next_event_ms(&self) -> Option<u64> {
        let overdue_ms = self.last_calls.first().map(|(ms, _)| ms.saturating_add(LAST_CALL_MS));
        self.wakes.first().map(|(at_ms, _)| *at_ms).into_iter().chain(overdue_ms).min()
    }
}
