//! Whether a caller who may wait should do so, after one try.

use super::{Cause, Shortage};
use weir_core::Reason;
use weir_core::command::take::{Decision, Remedy};

/// What the try found on each key: `None` where the cost fitted. There is no list if the caller was
/// granted, or if nothing can come of the `left_ms` that it would still wait.
pub fn worth_waiting_for(decisions: &[Decision], left_ms: u64) -> Option<Vec<Option<Shortage>>> {
    let is_hopeless = |refusal: &Decision| refusal.is_hopeless_within(left_ms);
    let shortage = |decision: &Decision| {
        let cause = match (decision.reason, decision.remedy) {
            (Reason::Suspended, _) => Cause::Suspension,
            (_, Remedy::OtherCallers) => Cause::OtherCallers,
            _ => Cause::Time,
        };
        decision.reason.refuses().then_some(Shortage { wait: decision.wait, cause })
    };
    let refusals = || decisions.iter().filter(|decision| decision.reason.refuses());
    let is_worth_it = left_ms > 0 && refusals().next().is_some() && !refusals().any(is_hopeless);
    is_worth_it.then(|| decisions.iter().map(shortage).collect())
}
