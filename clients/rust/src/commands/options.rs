//! A take's options: how they become a command, and how its reply is read.

use crate::wire::call::{Call, Effect, millis};
use crate::wire::reply::Elements;
use crate::{Charge, Cost, Decision, Error, Reason, Result};
use redis::Value;
use std::time::Duration;

/// How long the server remembers an id unless it is told otherwise.
const DEFAULT_KEEP: Duration = Duration::from_secs(300);

/// What a call is for, which decides what an outage makes of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Take,
    Peek,
    Hold,
    /// The middleware's hold, which fails open as a take does.
    Request,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options<'a> {
    pub is_peek: bool,
    pub partial: bool,
    pub force: bool,
    pub amend: bool,
    pub detail: bool,
    pub max_wait: Option<Duration>,
    pub block: Option<Duration>,
    pub id: Option<&'a [u8]>,
    pub hold: Option<Duration>,
    pub keep: Option<Duration>,
    /// Whether the call takes stock in some slot, which the server of another slot can't tell.
    pub is_order: bool,
}

impl Options<'_> {
    pub fn call(&self, charges: &[Charge]) -> Call {
        let (on_one, on_several, effect) = match self.is_peek {
            true => ("CL.PEEK", "CL.MPEEK", Effect::Read),
            false => ("CL.TAKE", "CL.MTAKE", Effect::Once),
        };
        let mut call = match charges {
            [only] => Call::on_key(on_one, only.key, effect)
                .arg(only.limit)
                .option("COST", Some(only.cost).filter(|cost| *cost != Cost::Units(1))),
            _ => Call::on_keys(on_several, charges.iter().map(|charge| charge.key), effect)
                .arg(charges.iter().map(|charge| (charge.limit, charge.cost)).collect::<Vec<_>>()),
        };
        call.block = self.block.filter(|block| !block.is_zero());
        call.flag("PARTIAL", self.partial)
            .flag("FORCE", self.force)
            .option("MAXWAIT", self.max_wait.map(millis))
            .id(self.id)
            .option("HOLD", self.hold.map(millis))
            .option("KEEP", self.id.and(self.keep).map(millis))
            .option("KEEP", (self.is_order && self.keep.is_none()).then_some("order"))
            .flag("AMEND", self.amend)
    }

    /// Reads the reply to [`call`](Self::call).
    pub fn read(&self, reply: Value, charges: &[Charge]) -> Result<Decision> {
        if charges.len() == 1 {
            let mut decision = Decision::read(reply)?;
            decision.add_context(&charges[0], self, charges[0].cost.units().unwrap_or(0));
            return Ok(decision);
        }
        let mut reply = Elements::of(reply)?;
        let allowed = reply.allowed()?;
        let retry_after = reply.duration()?;
        let mut parts = reply.list(Decision::read)?;
        if parts.len() != charges.len() {
            return Err(Error::UnexpectedReply("it has no decision for each key".into()));
        }
        let mut unpaid = 0;
        for (part, charge) in parts.iter_mut().zip(charges) {
            unpaid = charge.cost.units().unwrap_or(unpaid);
            part.add_context(charge, self, unpaid);
            unpaid = unpaid.saturating_sub(part.remaining.unwrap_or(u64::MAX));
        }
        Ok(Decision { allowed, retry_after, ..Decision::of_all(parts) })
    }

    pub fn check(&self, keys: usize) -> Result<()> {
        match keys > 1 && (self.partial || self.max_wait.is_some()) {
            true => Err(Error::Invalid("`partial` and `book` are for a single key".into())),
            false => Ok(()),
        }
    }

    /// Slots are taken apart and released on a refusal, which would lose the hold that was there.
    pub fn amend_across_slots() -> Error {
        Error::Invalid("`amend` needs its keys in one slot; give them one hash tag".into())
    }

    /// Whether the server could forget the id while the call lasts, and so charge a resend again.
    pub fn may_be_forgotten_within(&self, time: Duration) -> bool {
        let known_for =
            self.hold.unwrap_or_default().saturating_add(self.keep.unwrap_or(DEFAULT_KEEP));
        self.id.is_some() && known_for < self.block.unwrap_or_default().saturating_add(time)
    }

    /// Whether an earlier refusal of the same call is still the answer to this one.
    pub fn are_plain(&self) -> bool {
        *self == Self { detail: self.detail, keep: self.keep, ..Self::default() }
    }

    pub fn purpose(&self) -> Purpose {
        match (self.is_peek, self.hold) {
            (true, _) => Purpose::Peek,
            (false, Some(_)) => Purpose::Hold,
            (false, None) => Purpose::Take,
        }
    }
}

impl Decision {
    /// Adds to a detailed decision what only the call knows. `cost` is what fell to this key.
    fn add_context(&mut self, charge: &Charge, options: &Options, cost: u64) {
        let Some(lists) = &mut self.lists else { return };
        lists.name = charge.name().map(str::to_owned);
        lists.needed = match self.remaining {
            _ if options.partial => cost.min(1),
            // An amend needs only the difference, of which the reply tells just that it didn't fit.
            Some(left) if options.amend && self.reason == Reason::Limited => left + 1,
            _ => cost,
        };
        if !options.amend && self.reason != Reason::Replayed {
            lists.charged = self.granted;
        }
    }
}
