//! Putting stock into a key.

use super::open::Limiter;
use super::take::DEFAULT_KEEP_MS;
use crate::error::{Quoted, Result, invalid};
use crate::ledger::{Record, Status};
use crate::limit::{Charge, MAX_COUNT, MAX_USED, Meter, Pool};
use crate::reason::Reason;
use crate::time::Wait;

const STOCK: Meter = Meter::Stock(Pool::EMPTY);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub available: u64,
    pub held: u64,
    pub sold: u64,
}

impl Limiter<'_> {
    /// All 0 for a key without stock.
    pub fn levels(&self) -> Levels {
        let (meter, held) = (&self.state.meter, self.ledger.summary.held);
        if !meter.is_stock() {
            return Levels::default();
        }
        let available = meter.capacity().saturating_sub(meter.used());
        Levels { available, held, sold: meter.used().saturating_sub(held) }
    }

    pub fn set_stock(&mut self, unsold: u64, only_if_new: bool) -> Result<Reason> {
        self.adopt(&STOCK)?;
        if only_if_new && self.is_stored {
            return Ok(Reason::Exists);
        }
        if !self.state.meter.is_stock() {
            (self.state.meter, self.state.lock, self.state.residue) = (STOCK, None, None);
            self.ledger.begin_era();
            self.dirty = true;
        }
        self.set_unsold(unsold).map(|()| Reason::Ok)
    }

    pub fn add_stock(&mut self, delta: i64, id: Option<&[u8]>) -> Result<Reason> {
        self.adopt(&STOCK)?;
        if !self.state.meter.is_stock() {
            return Ok(Reason::Missing);
        }
        let (status, units) =
            (if delta < 0 { Status::Removed } else { Status::Added }, delta.unsigned_abs());
        if let Some(id) = id {
            match self.recall(id)? {
                Some(first) if (first.status, first.cost) == (status, units) => {
                    return Ok(Reason::Replayed);
                }
                Some(_) => {
                    return Err(invalid!(
                        "id {} was used for something else; give each call its own id",
                        Quoted(id)
                    ));
                }
                None if self.wait_for_room()? != Wait::NONE => return Ok(Reason::Busy),
                None => {}
            }
        }
        let Some(capacity) = self.state.meter.capacity().checked_add_signed(delta) else {
            return Ok(Reason::Limited);
        };
        if delta < 0 && self.reclaim_down_to(capacity)? != Wait::NONE {
            return Ok(Reason::Limited);
        }
        self.set_unsold(capacity.saturating_sub(self.levels().sold))?;
        if let Some(id) = id {
            let (charge, ends_ms) = (Charge { units: 0, at: self.now() }, self.now().ms());
            let keep_ms = DEFAULT_KEEP_MS;
            self.add_id(
                id,
                Record {
                    status,
                    era: None,
                    cost: units,
                    granted: 0,
                    charge,
                    wait_ms: 0,
                    keep_ms,
                    ends_ms,
                },
            )?;
        }
        Ok(Reason::Ok)
    }

    /// A hold that is sold can no longer pay off a shortfall, and later stock doesn't have to.
    pub(super) fn write_off_shortfall(&mut self) {
        let sold = self.levels().sold;
        if sold > self.state.meter.capacity() {
            self.state.meter.resize(sold);
        }
    }

    fn set_unsold(&mut self, unsold: u64) -> Result<()> {
        let capacity = unsold.saturating_add(self.levels().sold);
        if unsold > MAX_COUNT || capacity > MAX_USED {
            return Err(invalid!(
                "a key has at most {MAX_COUNT} unsold units, and {MAX_USED} with those sold"
            ));
        }
        self.dirty |= capacity != self.state.meter.capacity();
        self.state.meter.resize(capacity);
        Ok(())
    }
}
