//! The cost `rest`: a chain of keys, each of which pays what those before it can't.

use super::Mode;
use super::judge::{Ask, Judgement};
use super::rules::Verdict;
use crate::error::Result;
use crate::key::{Key, Role, Usage};
use crate::reason::Reason;
use crate::time::Wait;

/// For a key that another follows: lowers its cost to what it has, and judges that. So only a lock
/// can still refuse it.
#[cold]
pub fn judge_share(key: &mut Key, ask: &mut Ask, mode: Mode) -> Result<Verdict> {
    let (asked, offer) = (ask.cost, ask.rules(Role::Enforced).judge(key, ask.cost, Mode::Partial)?);
    if offer.reason == Reason::Busy {
        return Ok(offer);
    }
    ask.cost = offer.granted;
    let verdict = ask.rules(Role::Enforced).judge(key, ask.cost, mode)?;
    let is_partial = verdict.reason == Reason::Ok && ask.cost < asked;
    Ok(Verdict { reason: if is_partial { Reason::Partial } else { verdict.reason }, ..verdict })
}

/// If the last key of a chain lacks the remainder, gives it the chain's wait: time may refill any key.
#[cold]
pub fn correct_wait(keys: &mut [Key], chain: &mut [(Ask, Judgement)]) -> Result<()> {
    let (Some(last_key), Some((last, refusal))) = (keys.last_mut(), chain.last()) else {
        return Ok(());
    };
    if !matches!(refusal.verdict.reason, Reason::Limited | Reason::Never) {
        return Ok(());
    }
    let last_offer = last.rules(Role::Enforced).judge(last_key, last.cost, Mode::Partial)?.granted;
    let (lacking, whole) = (last.cost.saturating_sub(last_offer).max(1), last.whole_cost);

    // Either one key comes to have what is lacking, or all of them fill up.
    let (mut by_one, mut by_all, mut when_full, mut capacity) =
        (Wait::Never, Wait::NONE, 0u64, 0u64);
    for (key, (ask, _)) in keys.iter().zip(&*chain) {
        let (rules, has) =
            (ask.rules(Role::Enforced), if ask.may_fall_short { ask.cost } else { last_offer });
        let lowest = |units: fn(&Usage) -> u64| {
            key.counts.in_role(Role::Enforced).map(units).min().unwrap_or(0)
        };
        let full =
            Some(lowest(|usage| usage.count.capacity()).min(whole)).filter(|full| *full > has);
        let (most, wait) = match full.map(|full| (full, rules.wait_for_time(key, full))) {
            Some((full, wait @ Wait::Ms(1..))) => (full, wait),
            _ => (has, Wait::NONE),
        };
        (by_all, when_full) = (by_all.max(wait), when_full.saturating_add(most));
        capacity = capacity.saturating_add(lowest(Usage::shown_limit));
        if has + lacking <= most {
            by_one = by_one.min(rules.wait_for_time(key, has + lacking));
        }
    }
    let wait =
        if when_full >= whole { by_one.min(by_all).max(Wait::Ms(1)) } else { refusal.verdict.wait };
    let reason = if whole > capacity { Reason::Never } else { Reason::Limited };
    chain
        .last_mut()
        .into_iter()
        .for_each(|(_, last)| last.verdict = Verdict::refusal(reason, wait));
    Ok(())
}
