//! The waiters of one key, by what each claims of it.

use super::{Claim, Ticket};
use std::collections::{BTreeMap, BTreeSet};

/// At each signal, the server offers a try to every client that is blocked on the key, which takes
/// under a microsecond each. A pause of 1 ms for so many keeps that under a tenth of a core.
const WAITERS_FOR_EACH_MS: usize = 100;

#[derive(Default)]
pub struct KeyLine {
    /// Every waiter that names the key.
    pub all: BTreeSet<Ticket>,
    pub closed_by: BTreeSet<Ticket>,
    /// The units that are kept for each waiter.
    pub kept_for: BTreeMap<Ticket, u64>,
    /// The cost of each waiter whose claim is `Kept` or `Open`.
    pub open_for: BTreeSet<(u64, Ticket)>,
    /// The waiters of several keys whose last try didn't find this one suspended. A suspension is
    /// news only to them, so that a run of suspensions doesn't call everybody each time.
    pub unaware_of_suspension: BTreeSet<Ticket>,
    signalled_ms: u64,
}

impl KeyLine {
    /// The first waiter that the key is short for.
    pub fn first(&self) -> Option<Ticket> {
        self.closed_by.first().copied()
    }

    /// Replaces the claim of a waiter. Says whether it now stands less in the way of those behind.
    pub fn set_claim(&mut self, ticket: Ticket, cost: u64, claim: Claim) -> bool {
        let was_first = self.closed_by.first() == Some(&ticket);
        let was_open = self.open_for.remove(&(cost, ticket));
        self.closed_by.remove(&ticket);
        self.kept_for.remove(&ticket);
        self.closed_by.extend((claim == Claim::Closed).then_some(ticket));
        self.kept_for.extend((claim == Claim::Kept).then_some((ticket, cost)));
        self.open_for.extend(matches!(claim, Claim::Kept | Claim::Open).then_some((cost, ticket)));
        was_first && claim != Claim::Closed || was_open && claim == Claim::Aside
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
