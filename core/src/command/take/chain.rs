//! The cost `rest`: a chain of keys, each of which pays what those before it can't.

use super::ask::Ask;
use super::request::{KeyRequest, Mode};
use super::rules::Rules;
use super::verdict::{Judgement, Verdict};
use crate::key::{Key, Link, Role, Usage};
use crate::{Reason, Result, Wait};
use std::ops::Range;

/// The places of each chain among the keys of a call. A key that stands alone is no chain.
pub fn places(requests: &[KeyRequest]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    let runs = requests.chunk_by(|_, next| next.is_rest).map(move |run| {
        end += run.len();
        end - run.len()..end
    });
    runs.filter(|run| run.len() > 1)
}

/// Tells each key of the `chain` at `places` where it stands, for the record of the take's id.
pub fn link(places: Range<usize>, chain: &mut [(Ask, Judgement)]) {
    let first = places.start as u16;
    let last = places.end as u16 - 1;
    for (place, (ask, _)) in (first..).zip(chain) {
        ask.link = Link { first, place, last };
    }
}

/// For a key that another follows: lowers its cost to what it has, and judges that. So only a lock
/// can still refuse it.
#[cold]
pub fn judge_share(key: &mut Key, ask: &mut Ask, mode: Mode) -> Result<Verdict> {
    let asked = ask.cost;
    let offer = Rules::enforced(ask).judge(key, asked, Mode::Partial)?;
    if offer.reason == Reason::Busy {
        return Ok(offer);
    }
    ask.cost = offer.granted;
    let verdict = Rules::enforced(ask).judge(key, ask.cost, mode)?;
    let is_partial = verdict.reason == Reason::Ok && ask.cost < asked;
    Ok(Verdict { reason: if is_partial { Reason::Partial } else { verdict.reason }, ..verdict })
}

/// If the last key of a chain lacks the remainder, gives it the chain's wait: time may refill any key.
/// It may also change the reason. It charges nothing, but a pool may get back its expired holds.
#[cold]
pub fn correct_wait(keys: &mut [Key], chain: &mut [(Ask, Judgement)]) -> Result<()> {
    let Some((last_key, (last, refusal))) = keys.last_mut().zip(chain.last()) else {
        return Ok(());
    };
    let Verdict { reason: Reason::Limited | Reason::Never, wait, .. } = refusal.verdict else {
        return Ok(());
    };
    let last_offer = Rules::enforced(last).judge(last_key, last.cost, Mode::Partial)?.granted;
    let lacking = last.cost.saturating_sub(last_offer).max(1);
    let whole = last.request.cost;

    // Either one key comes to have what is lacking, or all of them fill up.
    let mut by_one = Wait::Never;
    let mut by_all = Wait::NONE;
    let (mut when_full, mut capacity) = (0u64, 0u64);
    for (key, (ask, _)) in keys.iter().zip(&*chain) {
        let rules = Rules::enforced(ask);
        let usages = key.counts.in_role(Role::Enforced);
        let has = if ask.may_fall_short { ask.cost } else { last_offer };
        let full = usages.clone().map(|usage| usage.count.capacity()).min().unwrap_or(0).min(whole);
        let (most, wait) = match rules.wait_for_time(key, full) {
            wait @ Wait::Ms(1..) if full > has => (full, wait),
            _ => (has, Wait::NONE),
        };
        by_all = by_all.max(wait);
        when_full = when_full.saturating_add(most);
        capacity = capacity.saturating_add(usages.map(Usage::shown_limit).min().unwrap_or(0));
        if has + lacking <= most {
            by_one = by_one.min(rules.wait_for_time(key, has + lacking));
        }
    }
    let wait = if when_full >= whole { by_one.min(by_all).max(Wait::Ms(1)) } else { wait };
    let reason = if whole > capacity { Reason::Never } else { Reason::Limited };
    if let Some((_, last)) = chain.last_mut() {
        last.verdict = Verdict::refusal(reason, wait);
    }
    Ok(())
}
