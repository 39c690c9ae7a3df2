//! Which limit a call is decided under: the call's own text or a policy, and then the key's overrides.

use super::{Key, Override, Replacement, wallet};
use crate::Result;
use crate::limit::Limit;
use crate::policy::{CallLimit, Plans, Source};
use std::sync::Arc;

/// If the call means a wallet, this makes the key one, which drops its other counts, its locks and
/// its overrides. That is an error if the key is in use for another purpose.
#[inline(always)]
pub fn limit_in_force(key: &mut Key, asked: &CallLimit) -> Result<(Arc<Limit>, Source)> {
    if asked.may_mean_wallet || !key.controls.overrides.is_empty() {
        return unusual_limit(key, asked);
    }
    Ok((asked.required()?.clone(), asked.source))
}

#[inline(never)]
fn unusual_limit(key: &mut Key, asked: &CallLimit) -> Result<(Arc<Limit>, Source)> {
    if let Some(written) = asked.written.as_ref().filter(|_| wallet::is_meant(asked, key)) {
        wallet::open(key, asked)?;
        return Ok((written.clone(), Source::Inline));
    }
    let is_stock = asked.limit.as_deref().is_some_and(Limit::is_stock);
    let overrides = if is_stock { &[] } else { &key.controls.overrides[..] };
    match overridden(asked.limit.as_deref(), overrides, &asked.plans)? {
        Some(limit) => Ok((limit, Source::Override)),
        None => Ok((asked.required()?.clone(), asked.source)),
    }
}

/// What `overrides` make of the limit `below` them all. `None` if none of them has anything to say.
pub fn overridden(
    below: Option<&Limit>,
    overrides: &[Override],
    plans: &Plans,
) -> Result<Option<Arc<Limit>>> {
    let mut limit: Option<Arc<Limit>> = None;
    // Two factors apply as one, so that a count is rounded only once.
    let factor = Override::factor_of(overrides).map(Replacement::Factor);
    let others = overrides.iter().map(|own| &own.replacement).filter(|own| own.factor().is_none());
    for replacement in others.chain(&factor) {
        limit = replace(limit.as_deref().or(below), replacement, plans)?.or(limit);
    }
    Ok(limit)
}

/// What `replacement` makes of the limit `below` it. `None` if it has nothing to say: its policy has
/// been deleted, or there is no limit to scale.
pub fn replace(
    below: Option<&Limit>,
    replacement: &Replacement,
    plans: &Plans,
) -> Result<Option<Arc<Limit>>> {
    let (own, merged) = match (replacement, below) {
        (Replacement::Factor(factor), _) => {
            return Ok(below.map(|below| factor.applied_to(below).into()));
        }
        (Replacement::Limit(own), None) => (own, None),
        (Replacement::Limit(own), Some(below)) => (own, own.in_place_of(below)?),
        (Replacement::Plan(name), _) => match (plans.get(name)?, below) {
            (None, _) => return Ok(None),
            (Some(plan), None) => (plan, None),
            (Some(plan), Some(below)) => (plan, plan.as_plan_in_place_of(below)?),
        },
    };
    Ok(Some(merged.map_or_else(|| own.clone(), Arc::new)))
}
