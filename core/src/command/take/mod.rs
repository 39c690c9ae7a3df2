//! `CL.TAKE`, `CL.PEEK`, `CL.MTAKE` and `CL.MPEEK`.
//!
//! All four take one route. `arguments.rs` reads the call, `judge.rs` gives each key's verdict,
//! `charge.rs` charges every key unless one refused, and `decision.rs` makes each key's reply.
//! Only `usual.rs` cuts this short, for takes that have none of the [`TakeOptions`] but DETAIL.

mod amend;
mod arguments;
mod chain;
mod charge;
mod decision;
mod judge;
mod lateness;
mod outlook;
mod rules;
mod trial;
mod usual;

pub use arguments::{Ahead, IdOptions, KeyRequest, Mode, Take, TakeOptions};
pub use arguments::{MPEEK, MTAKE, PEEK, TAKE};
pub(super) use decision::Figures;
pub use decision::{Decision, Detail, Remedy, RuleDetail};

use super::{PerKey, Reply};
use crate::key::{Keep, Key, Link, Snapshot, Transaction};
use crate::{Error, Reason, Result, Wait};
use judge::{Ask, Judgement};
use rules::Verdict;

type Judged<'a> = PerKey<(Ask<'a>, Judgement)>;

impl Take<'_> {
    #[inline(always)]
    pub(crate) fn decide(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        match self.waiting_since {
            None => self.decide_now(on),
            Some(since) => lateness::decide(self, since, on),
        }
    }

    #[inline(always)]
    fn decide_now(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        match (usual::decide(self, on), &self.keys[..]) {
            (Some(reply), _) => Ok(reply),
            (None, [request]) if !self.is_batch => self.decide_one(on, request),
            (None, _) => self.decide_batch(on),
        }
    }

    #[inline(never)]
    fn decide_one(&self, on: &mut Transaction<impl Snapshot>, asked: &KeyRequest) -> Result<Reply> {
        on.on_key(|key| {
            let mut ask = Ask::new(key, asked, &self.options, self.uptime_ms)?;
            let judgement = judge::judge(key, &mut ask)?;
            conclude(key, &ask, &judgement, judgement.verdict.reason.refuses()).map(Reply::Take)
        })
    }

    #[inline(never)]
    fn decide_batch(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        on.on_keys(|keys| {
            let mut judged = PerKey::new();
            self.judge_each(keys, &mut judged)?;
            let is_refused = judged.iter().any(|(_, judgement)| judgement.verdict.reason.refuses());
            let mut decisions = Box::<PerKey<_>>::default();
            for (place, (key, (ask, judgement))) in keys.iter_mut().zip(&judged).enumerate() {
                let decision = conclude(key, ask, judgement, is_refused);
                decisions.push(decision.map_err(|error| error.at_key(place))?);
            }
            Ok(Reply::Takes(decisions))
        })
    }

    #[inline(always)]
    fn judge_each<'a>(&'a self, keys: &mut [Key], judged: &mut Judged<'a>) -> Result<()> {
        // Where the present chain began, and what its keys so far have left unpaid.
        let (mut first, mut unpaid) = (0, 0);
        for (place, request) in self.keys.iter().enumerate() {
            let Some(key) = keys.get_mut(place) else { break };
            let blame = |error: Error| error.at_key(place);
            let mut ask = Ask::new(key, request, &self.options, self.uptime_ms).map_err(blame)?;
            if !request.is_rest {
                (first, unpaid) = (place, request.cost);
            }
            let is_followed = self.keys.get(place + 1).is_some_and(|next| next.is_rest);
            (ask.cost, ask.may_fall_short) = (unpaid, is_followed);
            let judgement = judge::judge(key, &mut ask).map_err(blame)?;
            unpaid -= ask.cost;
            judged.push((ask, judgement));
            if request.is_rest && !is_followed {
                let chain = judged.get_mut(first..).unwrap_or_default();
                let keys = keys.get_mut(first..=place).unwrap_or_default();
                chain::correct_wait(keys, chain)?;
                outlook::correct_wait_of_chain(keys, chain);
                for (own, (ask, _)) in (first..).zip(chain) {
                    ask.link = Link { first: first as u16, place: own as u16, last: place as u16 };
                }
            }
        }
        if self.options.id.is_some_and(|id| id.keep.is_none()) {
            share_the_longest_keep(judged);
        }
        // A call is a replay only if it is one on every key.
        let is_replay = |it: &Judgement| it.is_repeat || it.verdict.reason == Reason::Replayed;
        if self.options.id.is_some() && !judged.iter().all(|(_, it)| is_replay(it)) {
            let is_conflict = judged.iter().any(|(_, it)| it.is_repeat);
            for (_, it) in judged {
                if is_conflict {
                    it.verdict = Verdict::refusal(Reason::Conflict, Wait::Never);
                } else if is_replay(it) {
                    it.verdict.reason = Reason::Ok;
                }
            }
        }
        Ok(())
    }
}

/// An id is of use only while all of its keys know it. So the keys of an order keep it as long as the
/// stock does, and a key that joins a hold as long as the hold's other keys.
fn share_the_longest_keep(judged: &mut Judged) {
    let of_holds = judged.iter().filter(|(_, it)| it.is_amendment).map(|(ask, _)| ask.keep);
    let chosen = of_holds.filter(|keep| keep.is_chosen()).max();
    let longest = chosen.or(judged.iter().map(|(ask, _)| ask.keep).max()).unwrap_or(Keep::DEFAULT);
    for (ask, judgement) in judged {
        if !(judgement.is_amendment && ask.keep.is_chosen()) {
            ask.keep = longest;
        }
    }
}

/// The reply for a key that is asked for nothing, and is under the limit already.
pub(super) fn standing(
    key: &mut Key,
    request: &KeyRequest,
    options: &TakeOptions,
    reason: Reason,
) -> Result<Decision> {
    let ask = Ask::new(key, request, options, &|| u64::MAX)?;
    let judgement = Judgement {
        verdict: Verdict::grant(reason, 0),
        trial: None,
        is_adopted: true,
        is_repeat: false,
        is_amendment: false,
        is_over_capacity: false,
    };
    decision::decision(key, &ask, &judgement)
}

/// Charges the key, unless this or another key `is_refused`, and gives its reply.
#[inline(always)]
fn conclude(key: &mut Key, ask: &Ask, judgement: &Judgement, is_refused: bool) -> Result<Decision> {
    let (mut granted, mut counted) = (0, 0);
    if !is_refused && ask.options.mode != Mode::Peek {
        granted = if judgement.is_amendment { ask.request.cost } else { judgement.verdict.granted };
        if !judgement.is_repeat {
            counted = charge::charge(key, ask, judgement)?;
        }
    }
    Ok(Decision { granted, counted, ..decision::decision(key, ask, judgement)? })
}
