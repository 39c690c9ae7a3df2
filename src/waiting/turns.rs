//! Tenants take turns. Where one waits, every waiter of its lane goes into the core's `Order`, and
//! stands behind all others of its priority until that gives it its turn. Turns are given one at a
//! time, and a waiter that its own key holds up lets the next have one too.
//!
//! A waiter of several keys is in the order of just one: the key with the most waiters, which is
//! the one that tenants share.

use super::key_line::{KeyLine, Lane, Turns};
use super::waiter::{Claim, Share, Waiter};
use super::{Line, Rank, Ticket};
use crate::store::KeyName;
use weir_core::command::take::Reserve;

impl Line {
    fn lane(&mut self, key: &KeyName, leave: Option<Reserve>) -> Option<&mut Lane> {
        self.keys.get_mut(key)?.lanes.get_mut(&leave)
    }

    fn turns(&mut self, key: &KeyName, leave: Option<Reserve>) -> Option<&mut Turns> {
        self.lane(key, leave)?.turns.as_deref_mut()
    }

    fn crowd_of(&self, key: &KeyName) -> usize {
        self.keys.get(key).map_or(0, |line| line.all.len())
    }

    fn has_turns(&self, key: &KeyName, leave: Option<Reserve>) -> bool {
        let lane = self.keys.get(key).and_then(|line: &KeyLine| line.lanes.get(&leave));
        lane.is_some_and(|lane| lane.turns.is_some())
    }

    /// After a waiter's first try: puts it into an order, if it or anybody beside it has a tenant.
    pub(super) fn queue_for_a_turn(&mut self, ticket: Ticket) {
        let Some(waiter) = self.waiters.get(&ticket) else { return };
        let leave = waiter.terms.leave;
        let has_tenant = waiter.terms.standing.tenant.is_some();
        let keys = waiter.keys().filter(|key| has_tenant || self.has_turns(key, leave));
        let shared = keys.max_by_key(|key| (self.crowd_of(key), self.has_turns(key, leave)));
        let Some(key) = shared.cloned() else { return };
        let Some(lane) = self.lane(&key, leave) else { return };
        let mut tickets = vec![ticket];
        if lane.turns.is_none() {
            lane.turns = Some(Box::default());
            tickets = lane.all.iter().copied().collect();
        }
        for ticket in tickets {
            let waiter = self.waiters.get_mut(&ticket).filter(|waiter| waiter.share.is_none());
            let Some(waiter) = waiter else { continue };
            let standing = waiter.terms.standing;
            let cost = waiter.cost_where_it_waits();
            waiter.share = Some(Share { key: key.clone(), cost });
            if let Some(turns) = self.turns(&key, leave) {
                turns.order.join(ticket, standing, cost);
            }
            self.move_to(ticket, Rank::WITHOUT_A_TURN);
        }
    }

    /// After a try, or when a waiter has just got its turn: notes whether it holds the others up.
    fn note_place_at_the_front(&mut self, ticket: Ticket) {
        let Some(waiter @ Waiter { share: Some(share), .. }) = self.waiters.get(&ticket) else {
            return;
        };
        let crowd = self.crowd_of(&share.key);
        let mut closed = waiter.needs.iter().filter(|need| need.claim == Claim::Closed);
        let holds_up = closed.any(|need| self.crowd_of(&need.key) >= crowd);
        let rank = waiter.rank;
        if let Some(turns) = self.turns(&share.key.clone(), waiter.terms.leave) {
            turns.at_the_front.remove(&rank);
            turns.at_the_front.extend((holds_up && rank.has_turn()).then_some(rank));
        }
    }

    /// After a waiter's try. If it no longer holds the others up, the next gets a turn.
    pub(super) fn renew_turn(&mut self, ticket: Ticket, now_ms: u64) {
        self.note_place_at_the_front(ticket);
        if let Some(Waiter { share: Some(share), terms, .. }) = self.waiters.get(&ticket) {
            self.give_turns(&share.key.clone(), terms.leave, now_ms);
        }
    }

    /// For a waiter who has left the line.
    pub(super) fn end_turn(&mut self, waiter: &Waiter, was_served: bool, now_ms: u64) {
        let Some(Share { key, cost }) = &waiter.share else { return };
        let Some(turns) = self.turns(key, waiter.terms.leave) else { return };
        turns.at_the_front.remove(&waiter.rank);
        if !waiter.rank.has_turn() {
            turns.order.leave(waiter.rank.ticket, waiter.terms.standing);
        } else if !was_served {
            turns.order.refund(waiter.terms.standing, *cost);
        }
        self.give_turns(key, waiter.terms.leave, now_ms);
    }

    fn give_turns(&mut self, key: &KeyName, leave: Option<Reserve>, now_ms: u64) {
        while let Some(turns) = self.turns(key, leave)
            && let Some(priority) = turns.order.next_priority()
            && turns.at_the_front.first().is_none_or(|front| front.priority > priority)
            && let Some(ticket) = turns.order.pop()
        {
            self.last_ticket = self.last_ticket.saturating_add(1);
            self.move_to(ticket, self.last_ticket);
            self.note_place_at_the_front(ticket);
            self.call_with_news(ticket, now_ms);
        }
        if let Some(lane) = self.lane(key, leave) {
            lane.turns.take_if(|turns| turns.order.is_empty() && turns.at_the_front.is_empty());
        }
    }

    /// Gives a waiter another place on all of its keys.
    fn move_to(&mut self, ticket: Ticket, turn: u64) {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        let old = waiter.rank;
        waiter.rank.turn = turn;
        for need in &waiter.needs {
            let line = self.keys.get_mut(&need.key);
            if let Some(lane) = line.and_then(|line| line.lanes.get_mut(&waiter.terms.leave)) {
                lane.set_claim(old, need.cost, Claim::Aside);
                lane.set_claim(waiter.rank, need.cost, need.claim);
            }
        }
    }
}
