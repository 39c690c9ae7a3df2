//! Whether a caller who may wait should do so, after one try.

use super::{Cause, Shortage};
use crate::engine::{Decision, Limiter};
use crate::reason::Reason;
use crate::rules::PoolKind;
use crate::time::Wait;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Reply,
    /// With what the try found on each key: `None` where the cost fitted.
    Wait(Vec<Option<Shortage>>),
}

/// `left_ms` is how much longer the caller will wait.
pub fn next_step(keys: &[Limiter], decisions: &[Decision], left_ms: u64) -> Next {
    let is_hopeless = |(key, decision): (&Limiter, &Decision)| match decision.reason {
        // Stock can grow.
        _ if decision.reason == Reason::Never || decision.hides_never => {
            key.pool_kind() != Some(PoolKind::Stock)
        }
        Reason::Limited | Reason::Locked | Reason::Suspended | Reason::Busy | Reason::Missing => {
            key.waits_only_for_time() && matches!(decision.wait, Wait::Ms(ms) if ms > left_ms)
        }
        reason => reason.refuses(),
    };
    let shortage = |(key, decision): (&Limiter, &Decision)| {
        let cause = match decision.reason {
            Reason::Suspended => Cause::Suspension,
            _ if key.pool_kind().is_some() => Cause::OtherCallers,
            _ => Cause::Time,
        };
        decision.reason.refuses().then_some(Shortage { wait: decision.wait, cause })
    };
    let shortages: Vec<_> = keys.iter().zip(decisions).map(shortage).collect();
    let is_granted = shortages.iter().all(Option::is_none);
    if is_granted || left_ms == 0 || keys.iter().zip(decisions).any(is_hopeless) {
        return Next::Reply;
    }
    Next::Wait(shortages)
}
