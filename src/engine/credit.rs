//! CL.CREDIT: extra capacity for one rule of a key.

use super::limiter::Limiter;
use super::request::CallLimit;
use crate::error::{Result, invalid};
use crate::reason::Reason;
use crate::rules::{Limit, MAX_COUNT, PoolKind, Rule};
use crate::state::{Record, Role, Status, Usage};

/// The rule that got credit, as it stands afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credited {
    pub reason: Reason,
    pub limit: u64,
    pub remaining: u64,
}

impl Limiter<'_> {
    pub fn credit(
        &mut self,
        asked: &CallLimit,
        delta: i64,
        id: Option<&[u8]>,
        keep_ms: u64,
    ) -> Result<Credited> {
        let Some(own) = self.override_limit(asked) else {
            let limit = asked.limit.as_ref().ok_or_else(|| asked.no_policy())?;
            return self.credit_under(limit, delta, id, keep_ms);
        };
        // Credit for a `total` is paid for and never ends, so it must outlast any other override.
        let is_total = |limit: &Limit| limit.pool_kind() == Some(PoolKind::Total);
        match asked.limit.as_ref().filter(|limit| is_total(limit) && !is_total(&own)) {
            None => self.credit_under(&own, delta, id, keep_ms),
            Some(total) => {
                let credited = self.credit_under(total, delta, id, keep_ms)?;
                self.adopt(&own, false).map(|_| credited)
            }
        }
    }

    fn credit_under(
        &mut self,
        limit: &Limit,
        delta: i64,
        id: Option<&[u8]>,
        keep_ms: u64,
    ) -> Result<Credited> {
        let place = creditable_rule(limit)?;
        if !self.adopt(limit, true)? {
            return Ok(Credited { reason: Reason::Busy, limit: 0, remaining: 0 });
        }
        let is_exact = self.count_out_expired()?;
        let status = if delta < 0 { Status::CreditRemoved } else { Status::CreditAdded };
        let adjustment = Record::new(status, delta.unsigned_abs(), keep_ms, self.now());
        let reason = match self.check_adjustment(id, &adjustment)? {
            Some(reason) => reason,
            None => match self.add_credit(place, delta)? {
                true => {
                    id.map_or(Ok(()), |id| self.add_id(id, &adjustment))?;
                    Reason::Ok
                }
                false if is_exact => Reason::Limited,
                false => Reason::Busy,
            },
        };
        let usage = self.state.usages.get(place);
        let (limit, remaining) = usage.map_or((0, 0), |own| (own.capacity(), own.available()));
        Ok(Credited { reason, limit, remaining })
    }

    /// Returns false, with nothing changed, if less credit is unspent than `delta` takes back.
    fn add_credit(&mut self, place: usize, delta: i64) -> Result<bool> {
        let (now, usage) = (self.now(), self.state.usages.get(place));
        let (credit, unspent) = usage.map_or((0, 0), |own| (own.credit, unspent_credit(own)));
        if delta < 0 && delta.unsigned_abs() > unspent {
            return Ok(false);
        }
        if unspent.saturating_add_signed(delta) > MAX_COUNT || credit > 100 * MAX_COUNT {
            return Err(invalid!("a rule has at most {MAX_COUNT} units of unspent credit"));
        }
        let Some(rule) = usage.map(|own| own.count.rule()).filter(|_| delta != 0) else {
            return Ok(true);
        };
        // Credit stays when only the capacity changes, so each usage of that timing has it.
        let usages = self.state.edit().usages.iter_mut();
        for usage in usages.filter(|usage| usage.count.rule().has_timing_of(&rule)) {
            usage.credit = usage.credit.saturating_add_signed(delta);
            // It ends with its window, so there has to be one.
            usage.count.charge(0, now);
            usage.close_empty_window();
        }
        Ok(true)
    }
}

/// A rule's own count is spent first.
pub(super) fn unspent_credit(usage: &Usage) -> u64 {
    usage.credit.min(usage.available())
}

/// The place of the longest `fixed` or `calendar` rule that decides, or of a `total`.
fn creditable_rule(limit: &Limit) -> Result<usize> {
    let role = if limit.is_enforced() { Role::Enforced } else { Role::Trial };
    let creditable = limit.clauses.iter().enumerate().filter(|(_, clause)| {
        super::change::role_of(clause) == role
            && match clause.rule {
                Rule::Fixed(_) | Rule::Calendar(_) => true,
                Rule::Pool(pool) => pool.kind == PoolKind::Total,
                Rule::Gcra(_) | Rule::Sliding(_) => false,
            }
    });
    let longest =
        creditable.max_by_key(|(_, clause)| (clause.rule.period_ms(), clause.rule.name()));
    longest.map(|(place, _)| place).ok_or_else(|| {
        let instead = if limit.is_stock() { "CL.STOCK ADD" } else { "CL.OVERRIDE" };
        invalid!(
            "credit is for a fixed, calendar or total rule, and '{limit}' has none; use {instead}"
        )
    })
}
