//! Changing the limit on a live key.

use super::open::Limiter;
use super::state::Residue;
use crate::error::{Result, invalid};
use crate::limit::Meter;
use crate::time::{Time, Wait};

/// Bounds how long a key outlives its present limit for the sake of an earlier one.
const LONGEST_RESIDUE: Wait = Wait::Ms(86_400_000);

impl Limiter<'_> {
    /// Puts the key under the rule `wanted`, which has nothing used. `off` and `stock` only check
    /// that they go with the key: the one leaves usage alone, and only `CL.STOCK` starts the other.
    #[inline]
    pub(super) fn adopt(&mut self, wanted: &Meter) -> Result<()> {
        let stored = &self.state.meter;
        let same_shape = stored.has_shape_of(wanted);
        if same_shape && (stored.capacity() == wanted.capacity() || wanted.is_stock()) {
            return Ok(());
        }
        self.change(wanted, same_shape)
    }

    #[inline(never)]
    fn change(&mut self, wanted: &Meter, same_shape: bool) -> Result<()> {
        if !same_shape {
            self.ensure_convertible(wanted)?;
        }
        if wanted.is_off() || wanted.is_stock() {
            return Ok(());
        }
        if wanted.is_strict() {
            self.state.residue = None;
        }
        if self.state.meter.used() == 0 && self.state.residue.is_none() {
            self.state.meter = wanted.clone();
        } else if same_shape && !matches!(wanted, Meter::Gcra(_)) {
            self.state.meter.resize(wanted.capacity());
            self.dirty = true;
        } else {
            let residue = self.residue();
            self.state.meter = self.carry_into(wanted);
            // Of two that end together, the newer has counted more.
            self.state.residue =
                self.state.residue.into_iter().chain(residue).max_by_key(|kept| kept.ends_ms);
            self.dirty = true;
        }
        if !same_shape {
            self.ledger.begin_era();
        }
        Ok(())
    }

    fn ensure_convertible(&mut self, wanted: &Meter) -> Result<()> {
        let stored = &self.state.meter;
        let (name, is_stock, is_strict) = (stored.name(), stored.is_stock(), stored.is_strict());
        if !is_stock && wanted.is_off() {
            return Ok(());
        }
        if is_stock || ((is_strict || wanted.is_strict()) && self.is_in_use()?) {
            let wanted = wanted.name();
            return Err(invalid!(
                "the key is in use as {name} and can't change to {wanted}; use another key, or DEL this one"
            ));
        }
        // Units that are about to be carried over must not include those of expired holds.
        self.expire_while(|limiter| limiter.state.meter.reclaims())
    }

    /// An error writes nothing, so a walk over expired holds that ended in one would be repeated by
    /// every call. This makes it only when the holds that it can see have charged nothing.
    fn is_in_use(&mut self) -> Result<bool> {
        const LOOKED_AT: usize = 32;
        let (meter, held) = (&self.state.meter, self.ledger.summary.held);
        if self.lock_wait() != Wait::NONE || meter.used() > if meter.reclaims() { held } else { 0 }
        {
            return Ok(true);
        }
        if meter.used() == 0 {
            return Ok(false);
        }
        let live = self.ledger.live_holds(self.now().ms(), LOOKED_AT)?;
        if live.iter().any(|hold| self.is_current(&hold.record) && hold.record.charge.units > 0) {
            return Ok(true);
        }
        self.expire_while(|_| true)?;
        Ok(self.state.meter.used() > 0)
    }

    fn carry_into(&mut self, wanted: &Meter) -> Meter {
        let (old, now) = (&self.state.meter, self.now());
        let with_used = |units: u64, dated: Time| {
            let mut meter = wanted.clone();
            if units > 0 {
                meter.charge(units, dated);
                meter.advance(dated, now);
            }
            meter
        };
        // As many units are missing from the new capacity as leave the same number available.
        let lacking = old.used().saturating_add(wanted.capacity()).saturating_sub(old.capacity());
        match (old, wanted) {
            (Meter::Gcra(old), Meter::Gcra(_)) => {
                let mut meter = with_used(lacking, now);
                if let Meter::Gcra(new) = &mut meter {
                    new.keep_fraction_of(old);
                }
                meter
            }
            // A bucket that alternates with a window would refill only between two calls. So it
            // has at least what an empty one would have gained since the last grant.
            (_, Meter::Gcra(_)) if self.state.residue.is_some() && lacking <= wanted.capacity() => {
                let meters = [(lacking, now), (wanted.capacity(), self.state.last_grant)];
                let [carried, refilled] = meters.map(|(units, dated)| with_used(units, dated));
                std::cmp::min_by_key(carried, refilled, |meter| meter.wait_until_used(0, now))
            }
            (_, Meter::Gcra(_)) => with_used(lacking, now),
            // Dated from now, a window would start anew with every refused call of the other limit.
            (Meter::Gcra(_), _) => with_used(lacking, self.state.last_grant),
            _ => {
                let carried = with_used(old.used(), self.state.last_grant);
                let restored = |residue: &Residue| with_used(residue.used, residue.dated);
                match self.state.residue.take_if(|kept| restored(kept).used() > carried.used()) {
                    // Its units keep their date, or each new grant would renew them for ever.
                    Some(residue) => {
                        self.state.last_grant = residue.dated;
                        restored(&residue)
                    }
                    None => carried,
                }
            }
        }
    }

    /// What the present limit leaves behind when another takes over.
    fn residue(&self) -> Option<Residue> {
        let (meter, now) = (&self.state.meter, self.now());
        let ends_ms = meter.wait_until_used(0, now).min(LONGEST_RESIDUE).ends_ms(now);
        (meter.used() > 0).then(|| Residue {
            used: meter.used(),
            dated: self.state.last_grant,
            ends_ms,
        })
    }
}
