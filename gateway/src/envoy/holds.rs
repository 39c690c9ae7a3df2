//! What `weir.hold` and `weir.settle` do to a key.
//!
//! A caller may have chosen the id. Its second request with that id is refused, but Envoy sends a
//! settle for a refused request too, and that would end the first request's hold. So a repeated id
//! gets a mark, and from then on no settle gives any of its units back.

use super::plan::Item;
use super::verdicts::Verdict;
use crate::store::{Action, Hold, Mark, Store};
use std::time::Duration;
use weir_client::{Error, Reason, Result, hashed};

/// How long a key remembers an id after its hold has ended.
const ID_IS_KEPT: Duration = Duration::from_secs(300);

/// Gives the verdict, and whether this call now holds units.
pub async fn begin(item: &Item<'_>, store: &Store, for_headers: bool) -> Result<(Verdict, bool)> {
    let mut decision = match store.hold(item.hold(), for_headers).await {
        Ok(decision) if decision.reason != Reason::Replayed => {
            let is_held = decision.allowed;
            return Ok((Verdict { is_over: !is_held, decision }, is_held));
        }
        Ok(replay) => replay,
        // A repeat with another cost is an error, on which Envoy would let the request through.
        Err(Error::Command(_)) if store.knows_id(item.hold()).await? => {
            store.decide(Action::Peek, &[item.charge()], for_headers).await?
        }
        Err(error) => return Err(error),
    };
    decision.allowed = !item.limit.is_enforced;
    decision.reason = Reason::Replayed;
    decision.retry_after = None;
    Ok((Verdict { is_over: !decision.allowed, decision }, false))
}

/// For an item that has not begun a hold.
pub async fn mark_if_repeated(item: &Item<'_>, store: &Store) -> Result<()> {
    let hold = item.hold();
    if store.knows_id(hold).await? {
        store.set(Mark { key: &mark_key(hold), lasts: hold.lasts + ID_IS_KEPT }).await?;
    }
    Ok(())
}

pub async fn settle(item: &Item<'_>, store: &Store) -> Result<()> {
    let hold = Hold { units: item.hits, ..item.hold() };
    if !store.has(Mark { key: &mark_key(hold), lasts: hold.lasts + ID_IS_KEPT }).await? {
        return store.settle(hold).await;
    }
    // This may be the real cost, which a low estimate and a repeated id must not make free.
    if hold.units > 0 && !item.limit.is_concurrent {
        let _ = store.decide(Action::Force, &[item.charge()], false).await?;
    }
    Ok(())
}

fn mark_key(hold: Hold) -> String {
    format!("{}:#repeated:{}", hold.key, hashed(hold.id))
}
