//! The usual take: no option on the call or its rules, and a key that has nothing but their counts.
//!
//! It answers just as `take.rs` does, which the simulations check, for 4% fewer of the whole
//! server's instructions.

use super::decision::{Decision, Figures};
use super::limiter::Limiter;
use super::request::{KeyRequest, Mode, TakeOptions};
use super::verdict::shown_limit;
use crate::reason::Reason;
use crate::rules::{Clause, PoolKind};
use crate::state::{Role, Usage};
use crate::time::Wait;

#[inline]
pub fn are_options_usual(options: &TakeOptions) -> bool {
    options.mode == Mode::Refuse && options.id.is_none() && !options.wants_detail
}

/// The key's reason and wait, or `None` if this take is not a usual one.
#[inline(always)]
pub fn judge(key: &Limiter, request: &KeyRequest) -> Option<(Reason, Wait)> {
    let (clauses, usages) = (&request.asked.limit.as_ref()?.clauses, &key.state.usages[..]);
    let is_bare = key.extras().is_none() && key.ids.summary().ids == 0 && request.ahead.is_none();
    if !is_bare || clauses.len() != usages.len() || clauses.is_empty() || request.cost == 0 {
        return None;
    }
    let (mut reason, mut wait) = (Reason::Ok, Wait::NONE);
    for (clause, usage) in clauses.iter().zip(usages) {
        if !is_plainly_in_force(clause, usage) {
            return None;
        }
        if request.cost > usage.available() {
            let room = usage.capacity().checked_sub(request.cost);
            let own = room.map_or(Wait::Never, |room| usage.count.wait_until_used(room, key.now()));
            let can_ever_fit = request.cost <= shown_limit(usage);
            reason = reason.max(if can_ever_fit { Reason::Limited } else { Reason::Never });
            wait = wait.max(own);
        }
    }
    Some((reason, wait))
}

#[inline]
fn is_plainly_in_force(clause: &Clause, usage: &Usage) -> bool {
    matches!(clause, Clause { shadow: false, lockout: None, warmup_ms: None, .. })
        && matches!(usage, Usage { role: Role::Enforced, credit: 0, .. })
        && usage.count.is_under(&clause.rule)
        && usage.count.pool_kind() != Some(PoolKind::Concurrent)
}

/// Charges `granted` units, which is none if any key of the call refused, and gives the reply.
#[inline(always)]
pub fn conclude(key: &mut Limiter, (reason, wait): (Reason, Wait), granted: u64) -> Decision {
    if granted > 0 {
        let state = key.state.edit();
        state.usages.iter_mut().for_each(|usage| usage.count.charge(granted, state.clock));
        state.last_grant = state.clock;
    }
    let mut tightest = Figures::UNLIMITED;
    for usage in &key.state.usages {
        tightest = tightest.min(Figures::of(key, usage, usage.capacity(), Wait::NONE));
    }
    let (wait, reset) = (key.for_caller(wait), key.for_caller(tightest.reset.0));
    let units = Some((tightest.limit, tightest.remaining));
    Decision {
        reason,
        hides_never: false,
        units,
        wait,
        reset,
        granted,
        counted: granted,
        detail: None,
    }
}
