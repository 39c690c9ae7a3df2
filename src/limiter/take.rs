//! Charging every claim of a take, or none.

use super::claim::{Claim, Mode, Terms, Ticket, Verdict};
use crate::error::Result;
use crate::ledger::{Record, Status};
use crate::limit::Charge;
use crate::reason::Reason;
use crate::time::Wait;

pub const DEFAULT_KEEP_MS: u64 = 300_000;

/// One key's answer to a take or a peek.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub reason: Reason,
    /// The capacity and the units that remain; `None` for `off`.
    pub units: Option<(u64, u64)>,
    pub wait: Wait,
    pub reset: Wait,
    pub granted: u64,
}

/// Acts on the verdicts of judged claims. Returns whether the take is refused.
#[inline(always)]
pub fn conclude(claims: &mut [Claim], terms: &Terms) -> Result<bool> {
    let repeats = claims.iter().filter(|claim| claim.is_repeat).count();
    let is_conflict = repeats != 0 && repeats != claims.len();
    let limited = is_conflict || claims.iter().any(|claim| claim.verdict.reason.refuses());
    for claim in claims {
        if is_conflict {
            claim.verdict = Verdict::refusal(Reason::Conflict, Wait::Never);
        } else if limited || terms.mode == Mode::Peek {
            (claim.verdict.granted, claim.verdict.charge) = (0, None);
        } else if !claim.is_repeat {
            claim.charge();
            if let Some(ticket) = &terms.ticket {
                claim.record(ticket)?;
            }
        }
    }
    Ok(limited)
}

impl Claim<'_> {
    #[inline]
    fn charge(&mut self) {
        let (Some(units @ 1..), now) = (self.verdict.charge, self.limiter.now()) else {
            return;
        };
        // With the last unit gone, a lock that had ended early would seem to run on.
        self.limiter.shorten_lock();
        let lockout = self.limit.lockout.filter(|_| {
            self.lock_wait() == Wait::NONE && (1..=units).contains(&self.full_available())
        });
        self.limiter.state.meter.charge(units, now);
        self.limiter.state.last_grant = now;
        self.limiter.dirty = true;
        if let Some(lockout) = lockout {
            let refill = self.limiter.unit_wait();
            self.limiter.state.lock = Some(lockout.lock(self.limiter.state.lock, refill, now));
        }
    }

    /// A warm-up is the server's doing, so its smaller capacity locks nobody out.
    fn full_available(&self) -> u64 {
        let meter = &self.limiter.state.meter;
        meter.capacity().saturating_sub(meter.used())
    }

    fn record(&mut self, ticket: &Ticket) -> Result<()> {
        let (Verdict { granted, charge, wait, .. }, now) = (self.verdict, self.limiter.now());
        let record = Record {
            status: if ticket.hold_ms.is_some() { Status::Held } else { Status::Settled(granted) },
            era: charge.map(|_| self.limiter.ledger.summary.era),
            cost: self.cost,
            granted,
            charge: Charge { units: charge.unwrap_or(0), at: now },
            wait_ms: wait.as_reply().unsigned_abs(),
            keep_ms: ticket.keep_ms,
            ends_ms: now.ms().saturating_add(ticket.hold_ms.unwrap_or(0)),
        };
        self.limiter.add_id(ticket.id, record)
    }

    #[inline]
    pub fn standing(&self) -> Standing {
        let Verdict { reason, wait, granted, .. } = self.verdict;
        let (units, reset) = match self.lock_wait() {
            _ if self.limit.meter.is_off() => (None, Wait::NONE),
            _ if self.is_missing() => (Some((0, 0)), Wait::Never),
            locked => {
                let remaining = if locked == Wait::NONE { self.available() } else { 0 };
                let meter = &self.limiter.state.meter;
                let limit = if meter.is_stock() { meter.limit() } else { self.ramp.capacity() };
                (Some((limit, remaining)), self.limiter.refill_wait().max(locked))
            }
        };
        let (wait, reset) = (self.limiter.for_caller(wait), self.limiter.for_caller(reset));
        Standing { reason, units, wait, reset, granted }
    }
}
