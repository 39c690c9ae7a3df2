//! A take's options: how they become a command, and how its reply is read.

use crate::wire::block::Block;
use crate::wire::call::{Call, Effect, millis, words};
use crate::wire::{engine, reply};
use crate::{Charge, Cost, Decision, Error, Reason, Result};
use redis::Value;
use std::time::Duration;
use weir_core::command::arguments;
use weir_core::command::take::Reserve;
use weir_core::command::take::sharing::WAITING;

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
    pub priority: Option<u8>,
    pub tenant: Option<&'a [u8]>,
    pub weight: Option<u16>,
    pub leave: Option<Reserve>,
    pub id: Option<&'a [u8]>,
    /// Whether the caller gave the id, so that the call may repeat an earlier one.
    pub may_be_a_repeat: bool,
    pub hold: Option<Duration>,
    pub keep: Option<Duration>,
    /// Whether the call takes stock in some slot, which the server of another slot can't tell.
    pub is_order: bool,
}

impl Options<'_> {
    /// For a look at what a take with these options would be told.
    pub fn as_peek(&self) -> Options<'static> {
        Options { is_peek: true, detail: self.detail, leave: self.leave, ..Options::default() }
    }

    pub fn call(&self, charges: &[Charge]) -> Result<Call> {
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
        if self.block.is_some() || (self.priority, self.tenant, self.weight) != (None, None, None) {
            call.block = self.block_for(charges)?;
        }
        Ok(call
            .option("LEAVE", self.leave.map(|reserve| reserve.to_string()))
            .flag("PARTIAL", self.partial)
            .flag("FORCE", self.force)
            .option("MAXWAIT", self.max_wait.map(millis))
            .id(self.id)
            .option("HOLD", self.hold.map(millis))
            .option("KEEP", self.id.and(self.keep).map(millis))
            .option("KEEP", (self.is_order && self.keep.is_none()).then_some("order"))
            .flag("AMEND", self.amend)
            .arg("PACKED"))
    }

    /// The core checks the options, so that every store finds the same faults.
    fn block_for(&self, charges: &[Charge]) -> Result<Option<Box<Block>>> {
        let mut options = redis::Cmd::new();
        options.arg(self.block.map(|time| ("BLOCK", millis(time))));
        options.arg(self.priority.map(|priority| ("PRIORITY", priority)));
        options.arg(self.tenant.map(|name| ("TENANT", name)));
        options.arg(self.weight.map(|weight| ("WEIGHT", weight)));
        let words: Vec<_> = words(&options).collect();
        let given = arguments::Options::of(&words, &[WAITING]).map_err(engine::rejection)?;
        let mut block = Block::new(self.block.unwrap_or_default(), &given)?;
        block.leave = self.leave;
        block.costs = charges.iter().map(|charge| charge.cost.units().unwrap_or(0)).collect();
        block.can_grow = charges.iter().any(Charge::can_grow);
        Ok((!block.time.is_zero()).then(|| block.into()))
    }

    /// Reads the reply to [`call`](Self::call).
    pub fn read(&self, reply: &Value, charges: &[Charge]) -> Result<Decision> {
        let [only] = charges else { return self.read_each(reply, charges).map(Decision::of_all) };
        let mut decision =
            Decision::unpacked(reply::unpack(reply)?.next().ok_or_else(too_short)?, self.detail);
        decision.add_context(only, self, only.cost.units().unwrap_or(0));
        Ok(decision)
    }

    pub fn read_each(&self, reply: &Value, charges: &[Charge]) -> Result<Vec<Decision>> {
        let mut unpacker = reply::unpack(reply)?;
        let mut unpaid = 0;
        let parts = charges.iter().map(|charge| {
            let mut part = Decision::unpacked(unpacker.next().ok_or_else(too_short)?, self.detail);
            unpaid = charge.cost.units().unwrap_or(unpaid);
            part.add_context(charge, self, unpaid);
            unpaid = unpaid.saturating_sub(part.remaining.unwrap_or(u64::MAX));
            Ok(part)
        });
        parts.collect()
    }

    pub fn check(&self, keys: usize) -> Result<()> {
        match keys > 1 && (self.partial || self.max_wait.is_some()) {
            true => Err(Error::Invalid("`partial` and `book` are for a single key".into())),
            false => Ok(()),
        }
    }

    /// Slots are taken apart and released on a refusal, which would lose the hold that was there.
    pub fn amend_across_slots() -> Error {
        Error::Invalid("`amend` needs its keys in one slot; give them a common hash tag".into())
    }

    /// Whether the server could forget the id while the call lasts, and so charge a resend again.
    pub fn may_be_forgotten_within(&self, time: Duration) -> bool {
        let known_for =
            self.hold.unwrap_or_default().saturating_add(self.keep.unwrap_or(DEFAULT_KEEP));
        self.id.is_some() && known_for < self.block.unwrap_or_default().saturating_add(time)
    }

    /// Whether an earlier refusal of the same call is still the answer to this one.
    pub fn are_plain(&self) -> bool {
        *self == Self { detail: self.detail, keep: self.keep, leave: self.leave, ..Self::default() }
    }

    pub fn purpose(&self) -> Purpose {
        match (self.is_peek, self.hold) {
            (true, _) => Purpose::Peek,
            (false, Some(_)) => Purpose::Hold,
            (false, None) => Purpose::Take,
        }
    }
}

fn too_short() -> Error {
    Error::UnexpectedReply("it has no decision for each key".into())
}

impl Decision {
    /// Adds what only the call knows. `cost` is what fell to this key.
    fn add_context(&mut self, charge: &Charge, options: &Options, cost: u64) {
        self.is_rest = charge.cost == Cost::Rest;
        let Some(lists) = &mut self.lists else { return };
        if let Some(reserve) = options.leave {
            lists
                .rules
                .iter_mut()
                .for_each(|rule| rule.reserve = reserve.units_of(rule.limit.unwrap_or(0)));
        }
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
