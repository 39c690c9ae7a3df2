//! Each key's verdict on a take, from its id, its rules and its controls.
//!
//! Nothing is charged here. A key is put under the limit in force, and its expired holds give their
//! units back, but neither is stored unless the take is then granted.

use super::ask::Ask;
use super::request::{IdOptions, Mode, Take};
use super::rules::Rules;
use super::verdict::{Judgement, Kind, Verdict};
use super::{chain, repeat, trial};
use crate::command::PerKey;
use crate::key::{BUSY_WAIT, Key, Record, Role, Status, change};
use crate::policy::Source;
use crate::{Error, Reason, Result, Wait};

/// What each key of a call was asked, and what it answered.
pub type Judged<'a> = PerKey<(Ask<'a>, Judgement)>;

/// Fills in `judged`. A key in a chain is asked for what those before it have left unpaid.
#[inline(always)]
pub fn judge_each<'a>(take: &'a Take, keys: &mut [Key], judged: &mut Judged<'a>) -> Result<()> {
    let mut unpaid = 0;
    for (place, (request, key)) in take.keys.iter().zip(keys).enumerate() {
        let blame = |error: Error| if take.is_batch { error.at_key(place) } else { error };
        let mut ask = Ask::new(key, request, &take.options, take.uptime_ms).map_err(blame)?;
        if !request.is_rest {
            unpaid = request.cost;
        }
        ask.cost = unpaid;
        ask.may_fall_short = take.keys.get(place + 1).is_some_and(|next| next.is_rest);
        let judgement = judge(key, &mut ask).map_err(blame)?;
        unpaid -= ask.cost;
        judged.push((ask, judgement));
    }
    Ok(())
}

/// One key's verdict. It lowers `ask.cost` if the key is to pay less: in a chain, or for an amendment.
#[inline(always)]
pub fn judge(key: &mut Key, ask: &mut Ask) -> Result<Judgement> {
    let mode = ask.mode()?;
    key.holds().expire_share()?;
    let obstacle = put_under_limit(key, ask, mode)?;
    let is_adopted = obstacle.is_none();

    let mut kind = Kind::New;
    if let Some(options) = &ask.options.id
        && let Some(first) = key.holds().recall(options.id)?
    {
        if !options.amends || first.status != Status::Held {
            let repeated = repeat::judge(key, ask, options.id, &first)?;
            let verdict =
                obstacle.filter(|found| found.reason == Reason::Missing).unwrap_or(repeated);
            let kind = if options.amends { Kind::LateAmendment } else { Kind::Repeat };
            return Ok(Judgement::new(kind, verdict, is_adopted));
        }
        kind = Kind::Amendment;
        if let Some(verdict) = ask_for_the_difference(ask, options, &first).filter(|_| is_adopted) {
            return Ok(Judgement::new(kind, verdict, is_adopted));
        }
    }

    let mut judgement = match obstacle {
        Some(refusal) => Judgement::new(kind, refusal, false),
        None => judge_cost(key, ask, kind, mode)?,
    };
    judgement.is_over_capacity = judgement.verdict.reason == Reason::Never;
    heed_suspension(&mut judgement.verdict, key.controls.suspension_wait(key.now()), mode);
    if judgement.refuses() {
        judgement.outlasts_override = ask.source == Source::Override
            && judgement.verdict.wait >= key.controls.override_wait(key.now());
        if is_adopted && !judgement.outlasts_override {
            heed_end_of_credit(&mut judgement.verdict, key, ask);
        }
    } else if kind == Kind::New && ask.options.id.is_some() && ask.limit.is_enforced() {
        let wait = key.holds().wait_for_room()?;
        if !wait.is_none() {
            judgement.verdict = Verdict::refusal(Reason::Busy, wait);
        }
    }
    Ok(judgement)
}

/// Returns the refusal if the key can't be under the limit: it has no stock, or must be cleaned first.
#[inline(always)]
fn put_under_limit(key: &mut Key, ask: &Ask, mode: Mode) -> Result<Option<Verdict>> {
    let lacks_stock = ask.limit.is_stock() && key.counts.stock().is_none();
    let can_wait = mode != Mode::Force && ask.limit.is_enforced();
    let has_changed = change::adopt(key, &ask.limit, can_wait)?;
    Ok(if lacks_stock {
        Some(Verdict::refusal(Reason::Missing, Wait::Never))
    } else if has_changed {
        None
    } else {
        Some(Verdict::refusal(Reason::Busy, BUSY_WAIT))
    })
}

/// Makes `ask` one for what an amendment adds to `hold`. If that is nothing, this returns the verdict:
/// like the end of a hold, such an amendment goes on under a lock or a suspension.
fn ask_for_the_difference(ask: &mut Ask, options: &IdOptions, hold: &Record) -> Option<Verdict> {
    ask.cost = ask.cost.saturating_sub(hold.granted);
    if options.keep.is_none() {
        ask.keep = hold.keep;
    }
    let reason = if ask.request.cost == hold.granted { Reason::Replayed } else { Reason::Ok };
    (ask.cost == 0).then_some(Verdict::grant(reason, 0))
}

/// What the rules say: first the enforced ones, and to their grant, those on trial.
#[inline(always)]
fn judge_cost(key: &mut Key, ask: &mut Ask, kind: Kind, mode: Mode) -> Result<Judgement> {
    let verdict = if !ask.limit.is_enforced() {
        Verdict::grant(Reason::Ok, ask.cost)
    } else if ask.may_fall_short {
        chain::judge_share(key, ask, mode)?
    } else {
        Rules::enforced(ask).judge(key, ask.cost, mode)?
    };
    let mut judgement = Judgement::new(kind, verdict, true);
    if ask.limit.has_trial() && !judgement.refuses() {
        judgement.trial = Some(trial::judge(key, ask, mode, &mut judgement.verdict)?);
    }
    Ok(judgement)
}

fn heed_suspension(verdict: &mut Verdict, suspended: Wait, mode: Mode) {
    if suspended.is_none() {
        return;
    }
    if verdict.reason.refuses() {
        *verdict = Verdict::refusal(Reason::Suspended, suspended.max(verdict.wait));
    } else if mode == Mode::Force {
        verdict.reason = Reason::Forced;
    } else {
        *verdict = Verdict::refusal(Reason::Suspended, suspended);
    }
}

/// A cost that only credit or a roll-over makes room for can't wait past the window that has it.
fn heed_end_of_credit(refusal: &mut Verdict, key: &Key, ask: &Ask) {
    let mut with_more = key.counts.in_role(Role::Enforced).filter(|usage| usage.has_more_for_now());
    if with_more.any(|usage| !usage.has_capacity_after(refusal.wait, ask.least(), key.now())) {
        refusal.wait = Wait::Never;
    }
}
