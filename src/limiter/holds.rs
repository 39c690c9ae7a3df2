//! Settling, releasing and renewing a hold on the keys that have it.

use super::open::Limiter;
use crate::error::{Error, Quoted, Result, invalid};
use crate::ledger::{Record, Status};
use crate::limit::Meter;
use crate::reason::Reason;

#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// With the actual cost on each key.
    Settle(&'a [u64]),
    Release,
    /// With the time from now to the new deadline.
    RenewMs(u64),
}

/// `in_key` says which key an error is about. After an error the limiters must be dropped.
pub fn end_holds(
    limiters: &mut [Limiter],
    id: &[u8],
    ending: Ending,
    in_key: impl Fn(usize, Error) -> Error,
) -> Result<Reason> {
    let actual = |index: usize| match ending {
        Ending::Settle(actuals) => actuals.get(index).copied(),
        _ => None,
    };
    let mut found = Vec::with_capacity(limiters.len());
    for (index, limiter) in limiters.iter_mut().enumerate() {
        found.push(limiter.examine(id, actual(index)).map_err(|error| in_key(index, error))?);
    }
    let others = found.iter().filter_map(|record| record.err());
    let is_anywhere = found.iter().any(Open::is_ok);
    let refusal = match ending {
        Ending::Release if is_anywhere => None,
        Ending::Release if others.clone().any(|reason| reason == Reason::Released) => {
            Some(Reason::Replayed)
        }
        Ending::Settle(_) if is_anywhere => others.filter(|reason| reason.refuses()).min(),
        _ => others.min_by_key(|reason| (!reason.refuses(), *reason)),
    };
    if let Some(reason) = refusal {
        return Ok(reason);
    }
    for (index, (limiter, record)) in limiters.iter_mut().zip(found).enumerate() {
        let Ok(record) = record else { continue };
        let now_ms = limiter.now().ms();
        limiter.ledger.remove(id, &record);
        let next = match (ending, actual(index)) {
            (Ending::RenewMs(ms), _) => Record { ends_ms: now_ms.saturating_add(ms), ..record },
            (_, actual) => Record { ends_ms: now_ms, ..limiter.close(record, actual) },
        };
        limiter.remember(id, next);
        limiter.write_off_shortfall();
        limiter.dirty = true;
    }
    Ok(Reason::Ok)
}

/// A record that the command can act on, or what this key answers instead.
type Open = std::result::Result<Record, Reason>;

impl Limiter<'_> {
    /// `actual` is given for a settle.
    fn examine(&mut self, id: &[u8], actual: Option<u64>) -> Result<Open> {
        let Some(record) = self.recall(id)? else {
            return Ok(Err(Reason::Unknown));
        };
        let (id, is_stock) = (Quoted(id), self.state.meter.is_stock());
        Ok(match (record.status, actual) {
            (Status::Held, Some(actual)) if is_stock && actual > record.granted => {
                let held = record.granted;
                return Err(invalid!(
                    "id {id} holds {held} of the stock and can't settle for {actual}; take the rest first"
                ));
            }
            (Status::Settled(first), Some(actual)) if first != actual => {
                return Err(invalid!("id {id} is settled already, for {first} and not {actual}"));
            }
            (Status::Held, _) => Ok(record),
            (Status::Expired, Some(_)) if !is_stock => Ok(record),
            (Status::Expired, _) => Err(Reason::Expired),
            (Status::Settled(_), Some(_)) => Err(Reason::Replayed),
            (Status::Settled(_), None) => Err(Reason::Settled),
            (Status::Released, _) => Err(Reason::Released),
            (Status::Added | Status::Removed, _) => Err(Reason::Unknown),
        })
    }

    /// Makes the charge match `actual`, or takes it back if there is none.
    fn close(&mut self, mut record: Record, actual: Option<u64>) -> Record {
        let meter = &mut self.state.meter;
        let owed = if matches!(meter, Meter::Concurrent(_)) { 0 } else { actual.unwrap_or(0) };
        let extra = owed.saturating_sub(record.charge.units);
        if extra > 0 && record.era.is_some() && !meter.is_strict() && !meter.is_off() {
            meter.charge(extra, self.state.clock);
            self.state.last_grant = self.state.clock;
        }
        let surplus = record.charge.units.saturating_sub(owed);
        self.refund(&mut record, surplus);
        Record { status: actual.map_or(Status::Released, Status::Settled), ..record }
    }
}
