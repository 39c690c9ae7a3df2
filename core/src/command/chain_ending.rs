//! How a settle or a refund shares the real cost of a chain among its keys.
//!
//! A take's shares come from estimates: its own, and those of the holds that were open then. If they
//! stood, a customer with two calls at once could pay overage with most of the quota unused. So a
//! settle gives each allowance as much of the real cost as it has room for by then.

use super::PerKey;
use crate::Result;
use crate::key::{Key, Place, Record, Role, Status, Usage};
use crate::limit::PoolKind;

/// The open holds that one call reads, on all its keys together.
const MOST_HOLDS_READ: usize = 64;

pub struct ChainEnding {
    /// Of the whole chain.
    pub cost: u64,
    pub is_settle: bool,
    pub keys_in_call: usize,
}

/// What a key has paid for an id, and how much more it could.
struct Standing {
    paid: u64,
    spare: u64,
}

impl ChainEnding {
    /// Adds each key's share to `shares`. The keys pay in their order, and the last gets whatever is
    /// left. A key that is no allowance pays more than it held only for what no other key holds.
    pub fn share_out(
        &self,
        keys: &[Key],
        records: &[Record],
        shares: &mut PerKey<u64>,
    ) -> Result<()> {
        let Some((last, earlier)) = keys.split_last() else { return Ok(()) };
        let chain = keys.iter().zip(records);
        let standings: Vec<_> = chain.map(|(key, record)| self.standing(key, record)).collect();
        let mut unpaid = self.cost;
        let mut extra =
            standings.iter().fold(self.cost, |extra, key| extra.saturating_sub(key.paid));
        for ((key, record), Standing { paid, spare }) in earlier.iter().zip(records).zip(standings)
        {
            let more = extra.min(spare);
            let room = if !self.is_settle || !is_allowance(key, record) {
                paid.saturating_add(more)
            } else if never_refuses(last) {
                self.room_among_real_costs(key, record)?
            } else {
                paid.saturating_add(spare)
            };
            let share = unpaid.min(room);
            extra = (extra - more).saturating_add(paid.saturating_sub(room));
            unpaid -= share;
            shares.push(share);
        }
        shares.push(unpaid);
        Ok(())
    }

    fn standing(&self, key: &Key, record: &Record) -> Standing {
        let available = key.counts.in_role(Role::Enforced).map(Usage::available).min();
        let available = available.filter(|_| record.era.is_some()).unwrap_or(u64::MAX);
        let is_stock = key.counts.stock().is_some();
        let (paid, spare) = match record.status {
            // A pool has taken an expired hold back, and others may have used its units.
            Status::Expired if key.counts.pool().is_some_and(|pool| record.is_in(pool)) => {
                (record.granted.min(available), available.saturating_sub(record.granted))
            }
            Status::Held | Status::Expired if !is_stock => (record.granted, available),
            _ => (unchanged_cost(record, self.is_settle), 0),
        };
        Standing { paid, spare }
    }

    /// What an allowance has for this take if the estimates of open holds give way to it. Those then
    /// find less room when they settle, so this is only for a last key that can always pay for them.
    fn room_among_real_costs(&self, key: &Key, record: &Record) -> Result<u64> {
        let mut room = u64::MAX;
        for usage in key.counts.in_role(Role::Enforced) {
            let is_still_charged = record.status == Status::Held || usage.count.window().is_some();
            let own = if is_still_charged { record.granted } else { 0 };
            let mut others = usage.count.used().saturating_sub(own);
            if others.saturating_add(self.cost) > usage.capacity() {
                others = others.saturating_sub(self.other_estimates(key, usage, record)?);
            }
            room = room.min(usage.capacity().saturating_sub(others));
        }
        Ok(room)
    }

    /// The units of `usage` that other holds can still move down their chains. Holds that are too
    /// many to read are taken to be such, which errs in the customer's favour.
    fn other_estimates(&self, key: &Key, usage: &Usage, own: &Record) -> Result<u64> {
        let held_here = if own.status == Status::Held { own.held_in(usage) } else { 0 };
        let cannot_be_spent = key.counts.expiring().held_of_expired;
        let mut estimates = usage.held.saturating_sub(held_here).saturating_sub(cannot_be_spent);
        if estimates > 0 {
            let count = MOST_HOLDS_READ.div_ceil(self.keys_in_call);
            for hold in key.ids.live_holds(&Place::default(), count, key.now())? {
                let link = hold.record.link;
                let can_move = link.place < link.last && has_charge_of(usage, &hold.record);
                if !can_move {
                    estimates = estimates.saturating_sub(hold.record.held_in(usage));
                }
            }
        }
        Ok(estimates)
    }
}

/// Whether the take is yet to settle, and the key has gained nothing from time since: what it has to
/// spare, it would have had for the take, but for other callers. A refill or a new window is for
/// later calls.
fn is_allowance(key: &Key, record: &Record) -> bool {
    // A window in which the take has nothing may have been left empty, and so have closed early.
    let is_within_window = |usage: &Usage| {
        let window = usage.count.rule().window_at(record.charged_at);
        record.granted == 0 && window.is_some_and(|(ends_ms, _)| ends_ms > key.now().ms())
    };
    let has_gained_nothing = |usage: &Usage| {
        has_charge_of(usage, record) || record.is_in(usage) && is_within_window(usage)
    };
    matches!(record.status, Status::Held | Status::Expired)
        && key.counts.is_enforced()
        && key.counts.in_role(Role::Enforced).all(has_gained_nothing)
}

/// Whether `usage` is a total, a wallet or a window that has counted on since the take.
fn has_charge_of(usage: &Usage, record: &Record) -> bool {
    let has_gone_on = match usage.count.window() {
        Some(window) => window.is_open() && window.opened_ms <= record.charged_at.ms(),
        None => matches!(usage.count.pool_kind(), Some(PoolKind::Total | PoolKind::Wallet)),
    };
    has_gone_on && record.is_in(usage)
}

fn never_refuses(key: &Key) -> bool {
    key.counts.is_enforced()
        && key.counts.in_role(Role::Enforced).all(|usage| usage.count.rule().is_unlimited())
}

/// The cost at which a settle or a refund would be a repeat, or would change nothing.
pub fn unchanged_cost(record: &Record, is_settle: bool) -> u64 {
    match record.status {
        Status::Settled(first) if is_settle => first,
        _ => record.present_cost(),
    }
}
