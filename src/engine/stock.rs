//! Putting stock into a key.

use super::limiter::Limiter;
use super::request::DEFAULT_KEEP_MS;
use crate::error::{Result, invalid};
use crate::reason::Reason;
use crate::rules::{Clause, Count, Limit, MAX_COUNT, MAX_USED, Pool, PoolKind, Rule};
use crate::state::{Record, Role, Status, Usage};
use crate::time::Wait;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub available: u64,
    pub held: u64,
    pub sold: u64,
}

impl Limiter<'_> {
    fn stock(&self) -> Option<&Usage> {
        self.state.pool().filter(|pool| pool.count.pool_kind() == Some(PoolKind::Stock))
    }

    /// All 0 for a key without stock.
    pub fn levels(&self) -> Levels {
        self.stock().map_or(Levels::default(), |stock| Levels {
            available: stock.available(),
            held: stock.held,
            sold: stock.count.used().saturating_sub(stock.held),
        })
    }

    /// An error unless the key has stock or could be given some.
    fn prepare_for_stock(&mut self) -> Result<()> {
        let rule = Rule::Pool(Pool::STOCK);
        let clause = Clause { rule, shadow: false, lockout: None, warmup_ms: None };
        self.adopt(&Limit { clauses: vec![clause], is_off_on_trial: false }, true)?;
        self.count_out_expired().map(drop)
    }

    pub fn set_stock(&mut self, unsold: u64, only_if_new: bool) -> Result<Reason> {
        self.prepare_for_stock()?;
        // A key that has nothing but controls is still new to stock.
        let has_controls = self.extras().is_some_and(|extras| extras.controls.ends_ms() > 0);
        let has_rules = !self.state.usages.is_empty() && !has_controls;
        if only_if_new && (has_rules || self.stock().is_some() || self.ids.summary().ids > 0) {
            return Ok(Reason::Exists);
        }
        if self.stock().is_none() {
            let state = self.state.edit();
            state.era = state.era.saturating_add(1);
            let stock = Usage::new(Count::Pool(Pool::STOCK, 0), Role::Enforced, 0);
            state.usages = [Usage { since_era: state.era, ..stock }].into_iter().collect();
            let extras = state.extras_mut();
            (extras.lock, extras.trial_lock, extras.earlier) = (None, None, None);
        }
        self.set_unsold(unsold).map(|()| Reason::Ok)
    }

    pub fn add_stock(&mut self, delta: i64, id: Option<&[u8]>) -> Result<Reason> {
        self.prepare_for_stock()?;
        let Some(capacity) = self.stock().map(Usage::capacity) else {
            return Ok(Reason::Missing);
        };
        let status = if delta < 0 { Status::StockRemoved } else { Status::StockAdded };
        let adjustment = Record::new(status, delta.unsigned_abs(), DEFAULT_KEEP_MS, self.now());
        if let Some(reason) = self.check_adjustment(id, &adjustment)? {
            return Ok(reason);
        }
        let Some(capacity) = capacity.checked_add_signed(delta) else {
            return Ok(Reason::Limited);
        };
        match if delta < 0 { self.wait_for_pool(capacity)? } else { Some(Wait::NONE) } {
            Some(Wait::NONE) => {}
            Some(_) => return Ok(Reason::Limited),
            None => return Ok(Reason::Busy),
        }
        self.set_unsold(capacity.saturating_sub(self.levels().sold))?;
        id.map_or(Ok(()), |id| self.add_id(id, &adjustment)).map(|()| Reason::Ok)
    }

    /// If more was sold than stocked, this raises the stock to match, so that later stock is whole.
    pub(super) fn write_off_shortfall(&mut self) {
        let sold = self.levels().sold;
        if self.stock().is_some_and(|stock| sold > stock.capacity()) {
            self.resize_stock(sold);
        }
    }

    fn set_unsold(&mut self, unsold: u64) -> Result<()> {
        let capacity = unsold.saturating_add(self.levels().sold);
        if unsold > MAX_COUNT || capacity > MAX_USED {
            return Err(invalid!(
                "a key has at most {MAX_COUNT} unsold units, and {MAX_USED} with those sold"
            ));
        }
        if self.stock().is_some_and(|stock| stock.capacity() != capacity) {
            self.resize_stock(capacity);
        }
        Ok(())
    }

    fn resize_stock(&mut self, capacity: u64) {
        if let Some(stock) = self.state.edit().usages.first_mut() {
            stock.count.resize(capacity);
        }
    }
}
