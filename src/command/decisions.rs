//! The replies of the takes and peeks, and their part in the statistics.

use crate::engine::{Decision, Detail};
use crate::host::Reply;
use crate::reason::Reason;
use crate::stats::Outcome;
use crate::time::Wait;

#[inline]
pub fn outcome(decision: &Decision) -> Outcome {
    match decision.reason {
        Reason::Shadow => {
            Outcome::Shadowed { charged: decision.counted, granted: decision.granted }
        }
        reason if reason.refuses() => Outcome::Refused,
        _ => Outcome::Allowed(decision.counted),
    }
}

/// What each key of a call counts as. In a refused call, a limit that would have allowed it
/// decided nothing.
pub fn outcomes(decisions: &[Decision]) -> impl Iterator<Item = Option<Outcome>> {
    let is_refused = decisions.iter().any(|decision| decision.reason.refuses());
    let counts = move |outcome: &Outcome| !is_refused || !matches!(outcome, Outcome::Allowed(_));
    decisions.iter().map(move |decision| Some(outcome(decision)).filter(counts))
}

#[inline]
pub fn reply(out: Reply, decision: &Decision) {
    out.array(if decision.detail.is_some() { 9 } else { 7 }).flag(decision.reason.refuses());
    match decision.units {
        Some((limit, remaining)) => out.count(limit).count(remaining),
        None => out.integer(-1).integer(-1),
    };
    out.integer(decision.wait.as_reply()).integer(decision.reset.as_reply());
    out.count(decision.granted).bytes(decision.reason.name());
    if let Some(detail) = &decision.detail {
        reply_with_detail(out, detail);
    }
}

fn reply_with_detail(out: Reply, detail: &Detail) {
    out.bytes(detail.source.name()).array(detail.rules.len());
    for rule in &detail.rules {
        out.array(6).bytes(&rule.text).count(rule.limit);
        out.integer(rule.period_ms.map_or(-1, u64::cast_signed)).count(rule.remaining);
        out.integer(rule.next.as_reply()).integer(rule.reset.as_reply());
    }
}

/// The reply of CL.MTAKE or CL.MPEEK if `is_batch`, and otherwise that of the one key.
pub fn reply_to_call(out: Reply, decisions: &[Decision], is_batch: bool) {
    if is_batch {
        let refusals = decisions.iter().filter(|decision| decision.reason.refuses());
        let longest = refusals.map(|refusal| refusal.wait).max();
        out.array(3).flag(longest.is_some()).integer(longest.unwrap_or(Wait::NONE).as_reply());
        out.array(decisions.len());
    }
    decisions.iter().for_each(|decision| reply(out, decision));
}
