//! One key's part in a take, and its limit's verdict on that.

use super::open::Limiter;
use crate::error::{Quoted, Result, invalid};
use crate::ledger::{Record, Status};
use crate::limit::{Limit, Meter, Ramp};
use crate::reason::Reason;
use crate::time::{NS_PER_MS, Wait};

/// What to do with a cost that doesn't fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Refuse,
    /// Judge as for `Refuse`, for a caller who takes nothing.
    Peek,
    Partial,
    Force,
    MaxWaitMs(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket<'a> {
    pub id: &'a [u8],
    pub hold_ms: Option<u64>,
    pub keep_ms: u64,
}

/// What holds for every key of a take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms<'a> {
    pub mode: Mode,
    pub ticket: Option<Ticket<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: Reason,
    /// On the key's clock.
    pub wait: Wait,
    pub granted: u64,
    /// What the meter is to be charged. `None` leaves the take unmetered, now and when it settles.
    pub charge: Option<u64>,
}

impl Verdict {
    pub(super) const fn refusal(reason: Reason, wait: Wait) -> Self {
        Self { reason, wait, granted: 0, charge: None }
    }

    const fn grant(reason: Reason, units: u64) -> Self {
        Self { reason, wait: Wait::NONE, granted: units, charge: Some(units) }
    }
}

pub struct Claim<'a> {
    pub limiter: Limiter<'a>,
    pub limit: &'a Limit,
    pub cost: u64,
    pub verdict: Verdict,
    /// Whether the key knows the id.
    pub(super) is_repeat: bool,
    pub(super) ramp: Ramp,
}

impl<'a> Claim<'a> {
    /// It is refused until it is judged.
    #[inline]
    pub fn new(limiter: Limiter<'a>, limit: &'a Limit, cost: u64) -> Self {
        let verdict = Verdict::refusal(Reason::Missing, Wait::Never);
        Self { limiter, limit, cost, verdict, is_repeat: false, ramp: Ramp::NONE }
    }

    /// Reaches the verdict and charges nothing.
    #[inline]
    pub fn judge(&mut self, terms: &Terms, uptime_ms: u64) -> Result<()> {
        let limit = self.limit;
        ensure_compatible(&limit.meter, terms)?;
        self.limiter.adopt(&limit.meter)?;
        self.ramp = Ramp::new(self.limiter.state.meter.capacity(), limit.warmup_ms, uptime_ms);
        if let Some(ticket) = terms.ticket
            && let Some(record) = self.limiter.recall(ticket.id)?
        {
            self.is_repeat = true;
            self.verdict = self.repeat(ticket.id, &record)?;
            return Ok(());
        }
        let mut verdict = self.decide(terms.mode)?;
        if limit.shadow && !matches!(verdict.reason, Reason::Ok | Reason::Forced) {
            verdict =
                Verdict { charge: verdict.charge, ..Verdict::grant(Reason::Shadow, self.cost) };
        }
        if terms.ticket.is_some()
            && !verdict.reason.refuses()
            && !limit.shadow
            && !limit.meter.is_off()
        {
            let wait = self.limiter.wait_for_room()?;
            if wait != Wait::NONE {
                verdict = Verdict::refusal(Reason::Busy, wait);
            }
        }
        self.verdict = verdict;
        Ok(())
    }

    /// Whether this is a take of stock from a key that has none.
    pub(super) fn is_missing(&self) -> bool {
        self.limit.meter.is_stock() && !self.limiter.state.meter.is_stock()
    }

    pub(super) fn lock_wait(&self) -> Wait {
        if self.limit.lockout.is_some() { self.limiter.lock_wait() } else { Wait::NONE }
    }

    fn repeat(&self, id: &[u8], record: &Record) -> Result<Verdict> {
        let id = Quoted(id);
        Ok(match record.status {
            Status::Added | Status::Removed => {
                return Err(invalid!(
                    "id {id} was used by CL.STOCK ADD; give each call its own id"
                ));
            }
            _ if record.cost != self.cost => {
                let (first, now) = (record.cost, self.cost);
                return Err(invalid!(
                    "id {id} was used with cost {first}, not {now}; give each take its own id"
                ));
            }
            _ if self.is_missing() => Verdict::refusal(Reason::Missing, Wait::Never),
            Status::Expired => Verdict::refusal(Reason::Expired, Wait::Never),
            Status::Released => Verdict::refusal(Reason::Released, Wait::Never),
            Status::Held | Status::Settled(_) => {
                let waited_ms = self.limiter.now().ns_since(record.charge.at) / NS_PER_MS;
                let wait = Wait::Ms(record.wait_ms.saturating_sub(waited_ms));
                Verdict { reason: Reason::Replayed, wait, granted: record.granted, charge: None }
            }
        })
    }

    #[inline]
    fn decide(&mut self, mode: Mode) -> Result<Verdict> {
        let cost = self.cost;
        if self.limit.meter.is_off() {
            return Ok(Verdict { charge: None, ..Verdict::grant(Reason::Ok, cost) });
        }
        if self.is_missing() {
            return Ok(Verdict::refusal(Reason::Missing, Wait::Never));
        }
        let locked = self.lock_wait();
        if locked == Wait::NONE && cost <= self.available() {
            return Ok(Verdict::grant(Reason::Ok, cost));
        }
        // The least that would satisfy the caller.
        let least = if mode == Mode::Partial { cost.min(1) } else { cost };
        let wait = self.wait_for(least)?.max(locked);
        let refusal = if locked == Wait::NONE { Reason::Limited } else { Reason::Locked };
        Ok(match (mode, wait) {
            (Mode::Partial, Wait::NONE) => {
                let room = self.ramp.capacity().saturating_sub(cost);
                self.limiter.expire_while(|key| {
                    key.state.meter.reclaims() && key.state.meter.used() > room
                })?;
                let units = self.available().min(cost);
                Verdict::grant(if units < cost { Reason::Partial } else { Reason::Ok }, units)
            }
            (_, Wait::NONE) => Verdict::grant(Reason::Ok, cost),
            (Mode::Force, _) => Verdict::grant(Reason::Forced, cost),
            _ if least > self.limiter.state.meter.limit() => {
                Verdict::refusal(Reason::Never, Wait::Never)
            }
            (Mode::MaxWaitMs(most_ms), Wait::Ms(turn_ms)) => {
                // A booking is charged at once, which holds its place only if the bucket can't
                // fill up before its turn. So the cost must be within the warm-up's capacity.
                let opens =
                    locked.max(self.ramp.wait(&*self.limit.meter, cost, self.limiter.now()));
                if opens == Wait::NONE && self.limiter.for_caller(wait) <= Wait::Ms(most_ms) {
                    return Ok(Verdict { wait, ..Verdict::grant(Reason::Booked, cost) });
                }
                Verdict::refusal(
                    refusal,
                    opens.max(Wait::Ms(turn_ms.saturating_sub(most_ms).max(1))),
                )
            }
            _ => Verdict::refusal(refusal, wait),
        })
    }

    #[inline]
    pub(super) fn available(&self) -> u64 {
        self.ramp.capacity().saturating_sub(self.limiter.state.meter.used())
    }

    fn wait_for(&mut self, units: u64) -> Result<Wait> {
        let meter = &self.limiter.state.meter;
        match meter.capacity().checked_sub(units) {
            _ if units == 0 => Ok(Wait::NONE),
            Some(room) if meter.reclaims() => self.limiter.reclaim_down_to(room),
            _ => Ok(self.ramp.wait(&**meter, units, self.limiter.now())),
        }
    }
}

#[inline]
fn ensure_compatible(rule: &Meter, terms: &Terms) -> Result<()> {
    let is_held = || terms.ticket.is_some_and(|ticket| ticket.hold_ms.is_some());
    match (terms.mode, rule) {
        (Mode::Peek, _) | (_, Meter::Gcra(_)) => Ok(()),
        (Mode::MaxWaitMs(_), _) => Err(invalid!("MAXWAIT is for gcra, not for {}", rule.name())),
        (Mode::Force, _) if rule.is_strict() => {
            Err(invalid!("FORCE is not for {}, which can't go into debt", rule.name()))
        }
        (_, Meter::Concurrent(_)) if !is_held() => {
            Err(invalid!("a take from a concurrent limit needs ID and HOLD"))
        }
        _ => Ok(()),
    }
}
