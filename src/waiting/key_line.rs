//! The waiters of one key, by what each claims of it.

use super::{Claim, Rank, Ticket};
use std::collections::{BTreeMap, BTreeSet};
use weir_core::Order;
use weir_core::command::take::Reserve;

/// At each signal, the server offers a try to every client that is blocked on the key, which takes
/// under a microsecond each. A pause of 1 ms for so many keeps that under a tenth of a core.
const WAITERS_FOR_EACH_MS: usize = 100;

#[derive(Default)]
pub struct KeyLine {
    /// Every waiter that names the key.
    pub all: BTreeSet<Ticket>,
    /// By the waiters' LEAVE. Those without one hold up everybody behind them, and the others only
    /// those with the same.
    pub lanes: BTreeMap<Option<Reserve>, Lane>,
    /// The waiters of several keys whose last try didn't find this one suspended. A suspension is
    /// news only to them, so that a run of suspensions doesn't call everybody each time.
    pub unaware_of_suspension: BTreeSet<Ticket>,
    signalled_ms: u64,
}

#[derive(Default)]
pub struct Lane {
    pub all: BTreeSet<Ticket>,
    pub closed_by: BTreeSet<Rank>,
    /// The units that are kept for each waiter.
    pub kept_for: BTreeMap<Rank, u64>,
    /// The cost of each waiter whose claim is `Kept` or `Open`.
    pub open_for: BTreeSet<(u64, Rank)>,
    /// Only while tenants wait here. See `turns.rs`.
    pub turns: Option<Box<Turns>>,
}

#[derive(Default)]
pub struct Turns {
    /// The waiters whose turn is yet to come.
    pub order: Order,
    /// Those who have theirs, and are holding the others up.
    pub at_the_front: BTreeSet<Rank>,
}

impl KeyLine {
    /// The lanes whose waiters can stand in the way of a caller with this LEAVE.
    pub fn lanes_before(&self, leave: Option<Reserve>) -> impl Iterator<Item = &Lane> + Clone {
        let own = leave.and_then(|_| self.lanes.get(&leave));
        self.lanes.get(&None).into_iter().chain(own)
    }

    /// The first waiter that the key is short for, of those that a caller with this LEAVE heeds.
    pub fn first(&self, leave: Option<Reserve>) -> Option<Rank> {
        self.lanes_before(leave).filter_map(|lane| lane.closed_by.first()).min().copied()
    }

    /// The waiters who may be served next: for each lane, its first if nobody is ahead of that.
    pub fn firsts(&self) -> BTreeSet<Rank> {
        self.lanes.keys().filter_map(|leave| self.first(*leave)).collect()
    }

    /// Notes a signal, unless it is too early for one. Then it returns when the next may come.
    pub fn pace_signal(&mut self, now_ms: u64) -> Option<u64> {
        let pause_ms = (self.all.len() / WAITERS_FOR_EACH_MS) as u64;
        let next_ms = self.signalled_ms.saturating_add(pause_ms);
        // Within one millisecond, the server makes one pass for any number of signals.
        if self.signalled_ms < now_ms && now_ms < next_ms {
            return Some(next_ms);
        }
        self.signalled_ms = now_ms;
        None
    }
}

impl Lane {
    /// Replaces the claim of a waiter. Says whether it now stands less in the way of those behind.
    pub fn set_claim(&mut self, rank: Rank, cost: u64, claim: Claim) -> bool {
        let was_first = self.closed_by.first() == Some(&rank);
        let was_open = self.open_for.remove(&(cost, rank));
        self.closed_by.remove(&rank);
        self.kept_for.remove(&rank);
        self.closed_by.extend((claim == Claim::Closed).then_some(rank));
        self.kept_for.extend((claim == Claim::Kept).then_some((rank, cost)));
        self.open_for.extend(matches!(claim, Claim::Kept | Claim::Open).then_some((cost, rank)));
        was_first && claim != Claim::Closed || was_open && claim == Claim::Aside
    }
}
