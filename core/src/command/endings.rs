//! `CL.SETTLE`, `CL.RELEASE`, `CL.RENEW` and `CL.REFUND`, on the keys that have the id.

use super::syntax::{KEYS, NUMKEYS, Param, Syntax, text};
use super::{Action, Arguments, Command, PerKey, arguments, shares, stock};
use crate::key::{Key, Record, Status, billing, refunds};
use crate::limit::duration;
use crate::{Quoted, Reason, Result, ensure, invalid};

const ID: Param = text("id");
const ACTUALS: Param = text("actual").repeated();

pub const SETTLE: Command = Command {
    syntax: Syntax::new(c"cl.settle", -5, &[NUMKEYS, KEYS, ID, ACTUALS])
        .about("Fixes the real cost of a hold, on every key or none."),
    parse: |given, _| with_actuals(given, Ending::Settle),
};

pub const RELEASE: Command = Command {
    syntax: Syntax::new(c"cl.release", -4, &[NUMKEYS, KEYS, ID])
        .about("Gives a hold back on every key that still has it."),
    parse: |given, _| match given.rest {
        [id] => end(id, Ok(Ending::Release)),
        _ => Err(invalid!("one id must follow the keys; usage: {}", given.syntax)),
    },
};

pub const RENEW: Command = Command {
    syntax: Syntax::new(c"cl.renew", -5, &[NUMKEYS, KEYS, ID, text("duration")])
        .about("Moves a hold's deadline, on every key or none."),
    parse: |given, _| match given.rest {
        [id, text] => end(id, duration::argument("duration", text, 1).map(Ending::RenewMs)),
        _ => Err(invalid!("an id and a duration must follow the keys; usage: {}", given.syntax)),
    },
};

pub const REFUND: Command = Command {
    syntax: Syntax::new(c"cl.refund", -4, &[NUMKEYS, KEYS, ID, ACTUALS.optional()])
        .about("Lowers the real cost of a settled take, on every key or none."),
    parse: |given, _| match given.rest {
        [id] => end(id, Ok(Ending::Refund(PerKey::from_elem(0, given.keys.len())))),
        _ => with_actuals(given, Ending::Refund),
    },
};

#[derive(Clone, Debug)]
pub enum Ending {
    /// With the actual cost on each key, or one for them all.
    Settle(PerKey<u64>),
    Release,
    /// With the time from now to the new deadline.
    RenewMs(u64),
    /// With the lower actual costs, given in the same way.
    Refund(PerKey<u64>),
}

fn end(id: &[u8], ending: Result<Ending>) -> Result<Action<'_>> {
    Ok(Action::End(arguments::id(id)?, ending?))
}

fn with_actuals<'a>(given: &Arguments<'a>, kind: fn(PerKey<u64>) -> Ending) -> Result<Action<'a>> {
    let count = given.keys.len();
    let fits = given.rest.len() == count + 1 || given.rest.len() == 2;
    ensure!(fits, "an id and one actual cost for each of the {count} keys must follow the keys");
    let id = arguments::id(given.first())?;
    let mut actuals = PerKey::new();
    for text in given.rest.iter().skip(1) {
        let is_rest = arguments::is_rest(text);
        ensure!(!(is_rest && actuals.is_empty()), "{}", arguments::REST_IS_FIRST);
        actuals.push(if is_rest { shares::REST } else { arguments::units("actual", text)? });
    }
    Ok(Action::End(id, kind(actuals)))
}

/// A record that the command can act on, or what this key answers instead.
type Found = std::result::Result<Record, Reason>;

impl Ending {
    /// What the take really cost the key at `place`. A release is a cost of 0.
    fn actual(&self, place: usize) -> u64 {
        let (Self::Settle(actuals) | Self::Refund(actuals)) = self else { return 0 };
        actuals.get(place).copied().unwrap_or(0)
    }

    pub fn apply(&self, id: &[u8], keys: &mut [Key]) -> Result<Reason> {
        if let Self::Settle(actuals) | Self::Refund(actuals) = self
            && shares::are_needed(actuals, keys)
        {
            let is_settle = matches!(self, Self::Settle(_));
            let kind = if is_settle { Self::Settle } else { Self::Refund };
            return kind(shares::of_each_key(actuals, id, keys, is_settle)?).apply(id, keys);
        }
        let mut found = PerKey::<Found>::new();
        for (place, key) in keys.iter_mut().enumerate() {
            found.push(examine(key, id, self, place).map_err(|error| error.at_key(place))?);
        }
        let others = found.iter().filter_map(|record| record.as_ref().err().copied());
        let is_anywhere = found.iter().any(Found::is_ok);
        let instead = match self {
            Self::Release if is_anywhere => None,
            Self::Release if found.contains(&Err(Reason::Released)) => Some(Reason::Replayed),
            Self::Settle(_) | Self::Refund(_) if is_anywhere => {
                others.filter(|reason| reason.refuses()).min()
            }
            _ => others.min_by_key(|reason| (!reason.refuses(), *reason)),
        };
        if let Some(reason) = instead {
            return Ok(reason);
        }
        for (place, (key, record)) in keys.iter_mut().zip(&found).enumerate() {
            if let Ok(record) = record {
                carry_out(key, id, record, self, place);
            }
        }
        Ok(Reason::Ok)
    }
}

fn examine(key: &mut Key, id: &[u8], ending: &Ending, place: usize) -> Result<Found> {
    use {Ending::*, Status::*};
    key.holds().expire_share()?;
    let Some(record) = key.holds().recall(id)? else { return Ok(Err(Reason::Unknown)) };
    let id = Quoted(id);
    let is_stock = key.counts.stock().is_some();
    let cost = record.present_cost();
    let actual = ending.actual(place);
    Ok(match (record.status, ending) {
        (Held, Settle(_)) if is_stock && actual > cost => Err(invalid!(
            "id {id} holds {cost} of the stock and can't settle for {actual}; take the rest first"
        ))?,
        (Held, Refund(_)) => Err(Reason::Held),
        (Held, _) => Ok(record),
        (Expired, Settle(_)) if !is_stock => Ok(record),
        (Expired, _) => Err(Reason::Expired),
        (Settled(first), Settle(_)) => {
            ensure!(first == actual, "id {id} is settled already, for {first} and not {actual}");
            Err(Reason::Replayed)
        }
        (Settled(_), Refund(_)) => {
            ensure!(
                actual <= cost,
                "id {id} stands at {cost}, and a refund can't raise that to {actual}"
            );
            if actual < cost { Ok(record) } else { Err(Reason::Replayed) }
        }
        (Settled(_), Release | RenewMs(_)) => Err(Reason::Settled),
        (Released, _) => Err(Reason::Released),
        (StockAdded | StockRemoved | CreditAdded | CreditRemoved, _) => Err(Reason::Unknown),
    })
}

fn carry_out(key: &mut Key, id: &[u8], record: &Record, ending: &Ending, place: usize) {
    let now_ms = key.now().ms();
    let actual = ending.actual(place);
    // Format 1 left no charge in the record of a hold that had expired on a pool.
    let charged = if record.charged == 0 { record.first_part().granted } else { record.charged };
    let next = match ending {
        Ending::RenewMs(ms) => Record { ends_ms: now_ms + ms, ..*record },
        Ending::Settle(_) => {
            refunds::close_hold(key, record, actual);
            Record { status: Status::Settled(actual), ends_ms: now_ms, charged, ..*record }
        }
        Ending::Release => {
            refunds::close_hold(key, record, 0);
            Record { status: Status::Released, ends_ms: now_ms, ..*record }
        }
        Ending::Refund(_) => {
            refunds::refund(key, &Record { charged, ..*record }, record.present_cost(), actual);
            Record { refunded_to: Some(actual), ..*record }
        }
    };
    let next = Record { paid: billing::note_change(key, record, &next), ..next };
    key.ids.replace(id, record, &next, key.clock.now());
    stock::write_off_shortfall(&mut key.counts);
}
