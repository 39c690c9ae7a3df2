//! CL.SETTLE, CL.RELEASE, CL.RENEW and CL.REFUND, on the keys that have the id.

use super::limiter::Limiter;
use crate::error::{Quoted, Result, invalid};
use crate::reason::Reason;
use crate::rules::PoolKind;
use crate::state::{Record, Status};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// With the actual cost on each key.
    Settle(&'a [u64]),
    Release,
    /// With the time from now to the new deadline.
    RenewMs(u64),
    /// With the lower actual cost on each key.
    Refund(&'a [u64]),
}

/// What an [`Ending`] means for one key.
#[derive(Clone, Copy)]
enum Step {
    Settle(u64),
    Release,
    RenewMs(u64),
    Refund(u64),
}

/// A record that the command can act on, or what this key answers instead.
type Found = std::result::Result<Record, Reason>;

pub fn end_holds(limiters: &mut [Limiter], id: &[u8], ending: Ending) -> Result<Reason> {
    let step = |index: usize| match ending {
        Ending::Settle(actuals) => Step::Settle(actuals.get(index).copied().unwrap_or(0)),
        Ending::Refund(actuals) => Step::Refund(actuals.get(index).copied().unwrap_or(0)),
        Ending::Release => Step::Release,
        Ending::RenewMs(ms) => Step::RenewMs(ms),
    };
    let mut found = SmallVec::<[Found; 2]>::new();
    for (index, limiter) in limiters.iter_mut().enumerate() {
        found.push(limiter.examine(id, step(index)).map_err(|error| error.at_key(index))?);
    }
    let others = found.iter().filter_map(|record| record.as_ref().err().copied());
    let is_anywhere = found.iter().any(Found::is_ok);
    let instead = match ending {
        Ending::Release if is_anywhere => None,
        Ending::Release if others.clone().any(|reason| reason == Reason::Released) => {
            Some(Reason::Replayed)
        }
        Ending::Settle(_) | Ending::Refund(_) if is_anywhere => {
            others.filter(|reason| reason.refuses()).min()
        }
        _ => others.min_by_key(|reason| (!reason.refuses(), *reason)),
    };
    if let Some(reason) = instead {
        return Ok(reason);
    }
    for (index, (limiter, record)) in limiters.iter_mut().zip(&found).enumerate() {
        if let Ok(record) = record {
            limiter.apply(id, record, step(index));
        }
    }
    Ok(Reason::Ok)
}

impl Limiter<'_> {
    fn examine(&mut self, id: &[u8], step: Step) -> Result<Found> {
        self.expire_share()?;
        let Some(record) = self.recall(id)? else {
            return Ok(Err(Reason::Unknown));
        };
        let (id, is_stock) = (Quoted(id), self.pool_kind() == Some(PoolKind::Stock));
        Ok(match (record.status, step) {
            (Status::Held, Step::Settle(actual)) if is_stock && actual > record.granted => {
                let held = record.granted;
                return Err(invalid!(
                    "id {id} holds {held} of the stock and can't settle for {actual}; take the rest first"
                ));
            }
            (Status::Held, Step::Refund(_)) => Err(Reason::Held),
            (Status::Held, _) => Ok(record),
            (Status::Expired, Step::Settle(_)) if !is_stock => Ok(record),
            (Status::Expired, _) => Err(Reason::Expired),
            (Status::Settled(first), Step::Settle(actual)) if first != actual => {
                return Err(invalid!("id {id} is settled already, for {first} and not {actual}"));
            }
            (Status::Settled(_), Step::Settle(_)) => Err(Reason::Replayed),
            (Status::Settled(first), Step::Refund(actual)) => {
                let cost = record.refunded_to.unwrap_or(first);
                if actual > cost {
                    return Err(invalid!(
                        "id {id} stands at {cost}, and a refund can't raise that to {actual}"
                    ));
                }
                if actual == cost { Err(Reason::Replayed) } else { Ok(record) }
            }
            (Status::Settled(_), Step::Release | Step::RenewMs(_)) => Err(Reason::Settled),
            (Status::Released, _) => Err(Reason::Released),
            (Status::StockAdded | Status::StockRemoved, _)
            | (Status::CreditAdded | Status::CreditRemoved, _) => Err(Reason::Unknown),
        })
    }

    fn apply(&mut self, id: &[u8], record: &Record, step: Step) {
        let now_ms = self.now().ms();
        // Format 1 left no charge in the record of a hold that had expired on a pool.
        let charged = if record.charged == 0 { record.granted } else { record.charged };
        let next = match (step, record.status) {
            (Step::RenewMs(ms), _) => Record { ends_ms: now_ms.saturating_add(ms), ..*record },
            (Step::Settle(actual), _) => {
                self.close_hold(record, Some(actual));
                Record { status: Status::Settled(actual), ends_ms: now_ms, charged, ..*record }
            }
            (Step::Release, _) => {
                self.close_hold(record, None);
                Record { status: Status::Released, ends_ms: now_ms, ..*record }
            }
            (Step::Refund(actual), status) => {
                let first = if let Status::Settled(first) = status { first } else { actual };
                self.refund(
                    &Record { charged, ..*record },
                    record.refunded_to.unwrap_or(first),
                    actual,
                );
                Record { refunded_to: Some(actual), ..*record }
            }
        };
        let ids = self.ids.edit();
        ids.remove(id, record);
        if next.forgotten_ms() > now_ms {
            ids.insert(id, &next);
        }
        self.write_off_shortfall();
    }
}
