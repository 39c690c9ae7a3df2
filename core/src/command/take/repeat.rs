//! Takes whose id a key knows already, and what the keys of one call must agree on about an id.

use super::ask::Ask;
use super::verdict::{Judgement, Kind, Verdict};
use crate::key::{Keep, Key, Record, Status};
use crate::limit::PoolKind;
use crate::{NS_PER_MS, Quoted, Reason, Result, Wait, invalid};

/// The verdict on a take that `first` was granted under the same `id`. It changes nothing.
pub fn judge(key: &Key, ask: &Ask, id: &[u8], first: &Record) -> Result<Verdict> {
    let id = Quoted(id);
    let used_by = |command| invalid!("id {id} was used by {command}; give each call its own id");
    let refusal = |reason| Verdict::refusal(reason, Wait::Never);
    let has_slots = ask.limit.pool_kind() == Some(PoolKind::Concurrent);
    Ok(match first.status {
        Status::StockAdded | Status::StockRemoved => return Err(used_by("CL.STOCK ADD")),
        Status::CreditAdded | Status::CreditRemoved => return Err(used_by("CL.CREDIT")),
        _ if first.cost != ask.request.cost && !ask.options.amends() => {
            let was = first.cost;
            let cost = ask.request.cost;
            return Err(invalid!(
                "id {id} was used with cost {was}, not {cost}; give each take its own id"
            ));
        }
        Status::Expired => refusal(Reason::Expired),
        Status::Released => refusal(Reason::Released),
        // Its slot has gone to somebody else, or it is no longer a hold that could be amended.
        Status::Settled(_) if has_slots || ask.options.amends() => refusal(Reason::Settled),
        Status::Held | Status::Settled(_) => {
            let waited_ms = key.now().ns_since(first.charged_at) / NS_PER_MS;
            let wait = Wait::Ms(first.wait_ms.saturating_sub(waited_ms));
            Verdict { reason: Reason::Replayed, wait, granted: first.granted }
        }
    })
}

/// A call is a replay only if it is one on every key. If only some keys know its id, all refuse.
pub fn agree_on_replay(judged: &mut [(Ask, Judgement)]) {
    let is_replay = |judgement: &Judgement| {
        judgement.kind == Kind::Repeat || judgement.verdict.reason == Reason::Replayed
    };
    if judged.iter().all(|(_, judgement)| is_replay(judgement)) {
        return;
    }
    let is_conflict = judged.iter().any(|(_, judgement)| judgement.kind == Kind::Repeat);
    for (_, judgement) in judged {
        if is_conflict {
            judgement.verdict = Verdict::refusal(Reason::Conflict, Wait::Never);
        } else if is_replay(judgement) {
            // An amendment leaves this key as it is, and changes another.
            judgement.verdict.reason = Reason::Ok;
        }
    }
}

/// An id is of use only while all of its keys know it. So the keys of an order keep it as long as the
/// stock does, and a key that joins a hold as long as the hold's other keys.
pub fn agree_on_keep(judged: &mut [(Ask, Judgement)]) {
    let has_own_keep = |ask: &Ask, judgement: &Judgement| {
        judgement.kind == Kind::Amendment && ask.keep.is_chosen()
    };
    let of_holds = judged.iter().filter(|(ask, judgement)| has_own_keep(ask, judgement));
    let chosen = of_holds.map(|(ask, _)| ask.keep).max();
    let longest = chosen.or(judged.iter().map(|(ask, _)| ask.keep).max()).unwrap_or(Keep::DEFAULT);
    for (ask, judgement) in judged {
        if !has_own_keep(ask, judgement) {
            ask.keep = longest;
        }
    }
}
