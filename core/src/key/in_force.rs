//! Which limit a call is decided under: the key's override, a policy, or the call's own text.

use super::{Key, wallet};
use crate::Result;
use crate::limit::Limit;
use crate::policy::{CallLimit, Source};
use std::sync::Arc;

/// If the call means a wallet, the key is one afterwards.
#[inline(always)]
pub fn limit_in_force(key: &mut Key, asked: &CallLimit) -> Result<(Arc<Limit>, Source)> {
    if asked.may_mean_wallet || key.controls.override_limit.is_some() {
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
    let Some(own) = key.controls.override_for(asked.limit.as_deref()) else {
        return Ok((asked.required()?.clone(), asked.source));
    };
    let merged = match &asked.limit {
        Some(replaced) => own.in_place_of(replaced)?,
        None => None,
    };
    Ok((merged.map_or_else(|| own.clone(), Arc::new), Source::Override))
}
