//! A refusal's wait is first worked out from the key as it stands. An override or a credit may end
//! before that wait does, and then the answer is another.

use super::{Ask, Judgement, KeyRequest, Mode, Take, TakeOptions, Verdict};
use crate::command::PerKey;
use crate::key::{Key, Role};
use crate::policy::Source;
use crate::{Reason, Result, Wait};

/// A rule that is new to the key starts when it is first used, so its wait may grow on the way.
const MOST_PEEKS: usize = 4;

#[inline(always)]
pub fn correct_wait(refusal: &mut Judgement, key: &Key, ask: &Ask) {
    let (Verdict { reason, wait, .. }, now) = (refusal.verdict, key.now());
    if ask.source == Source::Override && wait >= key.controls.override_wait(now) {
        use Reason::{Limited, Locked, Never, Suspended};
        let shut = key.controls.override_wait(now).max(key.controls.suspension_wait(now));
        if let (Limited | Locked | Never | Suspended, Wait::Ms(shut_ms)) = (reason, shut) {
            refusal.verdict.wait = wait_after_override(key, ask, shut_ms);
            if refusal.verdict.wait != Wait::Never {
                refusal.is_over_capacity = false;
                refusal.verdict.reason = if reason == Never { Limited } else { reason };
            }
        }
    } else if refusal.is_adopted && key.counts.iter().any(|usage| usage.credit > 0) {
        // A cost that only credit makes room for can't wait past the window that has the credit.
        let mut with_credit = key.counts.in_role(Role::Enforced).filter(|usage| usage.credit > 0);
        if with_credit.any(|usage| !usage.has_capacity_after(wait, ask.least(), now)) {
            refusal.verdict.wait = Wait::Never;
        }
    }
}

/// The wait under the call's own limit, which decides again after `shut_ms`.
#[cold]
fn wait_after_override(key: &Key, ask: &Ask, shut_ms: u64) -> Wait {
    let mut wait_ms = shut_ms;
    for _ in 0..MOST_PEEKS {
        let Ok(peek) = peek_after(key, ask, wait_ms) else { break };
        match peek.verdict.wait {
            Wait::Ms(more_ms @ 1..) => wait_ms = wait_ms.saturating_add(more_ms),
            // Holds may yet come back, which the peek doesn't know of.
            Wait::Never if peek.is_over_capacity || key.ids.summary().open_holds() == 0 => {
                return Wait::Never;
            }
            _ => break,
        }
    }
    Wait::Ms(wait_ms)
}

#[inline(never)]
fn peek_after(key: &Key, ask: &Ask, ms: u64) -> Result<Judgement> {
    let request = KeyRequest { cost: ask.least(), ahead: None, ..ask.request.clone() };
    let (options, uptime_ms) =
        (TakeOptions::of(Mode::Peek), || (ask.uptime_ms)().saturating_add(ms));
    let key = &mut key.after(ms)?;
    let mut ask = Ask::new(key, &request, &options, &uptime_ms)?;
    super::judge::judge(key, &mut ask)
}

/// As [`correct_wait`], for a chain whose last key lacks the remainder. Any key's override may end.
#[cold]
pub fn correct_wait_of_chain(keys: &[Key], chain: &mut [(Ask, Judgement)]) {
    let Some((_, last)) = chain.last() else { return };
    let Verdict { reason: Reason::Limited | Reason::Never, wait, .. } = last.verdict else {
        return;
    };
    let next_end_after = |ms: u64| {
        let ends = keys.iter().map(|key| key.controls.override_wait(key.now()));
        ends.filter(|end| *end > Wait::Ms(ms)).min().unwrap_or(Wait::Never)
    };
    let Wait::Ms(mut wait_ms) = next_end_after(0) else { return };
    if wait < Wait::Ms(wait_ms) {
        return;
    }
    for _ in 0..MOST_PEEKS {
        let more = match peek_at_chain_after(keys, chain, wait_ms) {
            Ok(Wait::NONE) => break,
            Ok(Wait::Ms(more_ms)) => Wait::Ms(wait_ms.saturating_add(more_ms)),
            Ok(Wait::Never) | Err(_) => Wait::Never,
        };
        let Wait::Ms(next_ms) = more.min(next_end_after(wait_ms)) else { return };
        wait_ms = next_ms;
    }
    if let Some((_, last)) = chain.last_mut() {
        last.verdict = Verdict::refusal(Reason::Limited, Wait::Ms(wait_ms));
        last.is_over_capacity = false;
    }
}

/// The wait that the chain would be told after `ms`.
fn peek_at_chain_after(keys: &[Key], chain: &[(Ask, Judgement)], ms: u64) -> Result<Wait> {
    let mut keys = keys.iter().map(|key| key.after(ms)).collect::<Result<Vec<_>>>()?;
    let uptime_ms = chain.first().map_or(0, |(ask, _)| (ask.uptime_ms)()).saturating_add(ms);
    let peek = Take {
        keys: chain
            .iter()
            .map(|(ask, _)| KeyRequest { ahead: None, ..ask.request.clone() })
            .collect(),
        options: TakeOptions::of(Mode::Peek),
        block_ms: None,
        waiting_since: None,
        is_batch: true,
        uptime_ms: &|| uptime_ms,
    };
    let mut judged = PerKey::new();
    peek.judge_each(&mut keys, &mut judged)?;
    Ok(judged.iter().map(|(_, judgement)| judgement.verdict.wait).fold(Wait::NONE, Wait::max))
}
