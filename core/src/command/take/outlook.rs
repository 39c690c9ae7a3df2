//! A refusal's wait is first worked out from the key as it stands. An override may end before that
//! wait does, and the call's own limit then decides again. So this peeks at copies of the keys as
//! they will be. The keys themselves are only read.

use super::ask::Ask;
use super::chain;
use super::judge::{Judged, judge, judge_each};
use super::request::{KeyRequest, Mode, Take, TakeOptions};
use super::verdict::{Judgement, Verdict};
use crate::key::Key;
use crate::{Reason, Result, Standing, Wait};

/// A rule that is new to the key starts when it is first used, so its wait may grow on the way.
const MOST_PEEKS: usize = 4;

/// For a `refusal` that outlasts its override.
#[cold]
pub fn correct_wait(refusal: &mut Judgement, key: &Key, ask: &Ask) {
    use Reason::{Limited, Locked, Never, Suspended};
    let reason = refusal.verdict.reason;
    let shut = key.controls.override_wait(key.now()).max(key.controls.suspension_wait(key.now()));
    let (Limited | Locked | Never | Suspended, Wait::Ms(shut_ms)) = (reason, shut) else { return };
    refusal.verdict.wait = wait_after_override(key, ask, shut_ms);
    if refusal.verdict.wait != Wait::Never {
        refusal.is_over_capacity = false;
        refusal.verdict.reason = if reason == Never { Limited } else { reason };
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

fn peek_options(ask: &Ask) -> TakeOptions<'static> {
    TakeOptions { leave: ask.options.leave, ..TakeOptions::of(Mode::Peek) }
}

/// What a peek would be told after `ms`.
#[inline(never)]
fn peek_after(key: &Key, ask: &Ask, ms: u64) -> Result<Judgement> {
    let request = KeyRequest { cost: ask.least(), ahead: None, ..ask.request.clone() };
    let options = peek_options(ask);
    let uptime_ms = || (ask.uptime_ms)().saturating_add(ms);
    let key = &mut key.after(ms)?;
    let mut ask = Ask::new(key, &request, &options, &uptime_ms)?;
    judge(key, &mut ask)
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
    let Some((first, _)) = chain.first() else { return Ok(Wait::NONE) };
    let uptime_ms = (first.uptime_ms)().saturating_add(ms);
    let peek = Take {
        keys: chain
            .iter()
            .map(|(ask, _)| KeyRequest { ahead: None, ..ask.request.clone() })
            .collect(),
        options: peek_options(first),
        block_ms: None,
        standing: Standing::USUAL,
        waiting_since: None,
        is_batch: true,
        uptime_ms: &|| uptime_ms,
    };
    let mut judged = Judged::new();
    judge_each(&peek, &mut keys, &mut judged)?;
    chain::correct_wait(&mut keys, &mut judged)?;
    Ok(judged.iter().map(|(_, judgement)| judgement.verdict.wait).fold(Wait::NONE, Wait::max))
}
