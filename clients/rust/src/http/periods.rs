//! A caller whose requests come with several limits has a key for each period, beside its own.
//!
//! Its bans and overrides are on its own key, so every request asks that one too. A plan or a limit
//! there decides alone. A factor has nothing to scale there, so it is carried over to the other keys.

use crate::{Charge, Result, Source, Weir};
use arc_swap::ArcSwap;
use std::collections::HashSet;
use weir_core::limit::{self, Named, Spelled};

/// With more, all are forgotten, and each is found again by its next request.
const MOST_SCALED_CALLERS: usize = 1_024;

/// The callers whose own key had a factor, or was `off`, at their last request. Only their requests
/// take a further call, to look up their limit.
#[derive(Default)]
pub struct ScaledCallers(ArcSwap<HashSet<Vec<u8>>>);

impl ScaledCallers {
    /// What such a caller's override makes of the charge's limit. `None` for any other caller.
    pub async fn limit_of(&self, charge: &Charge<'_>, weir: &Weir) -> Result<Option<String>> {
        if !self.0.load().contains(charge.key) {
            return Ok(None);
        }
        let peek = weir.peek(charge.key, charge.limit).cost(0).detail().await?;
        let rules: Vec<_> = peek.rules().iter().map(|rule| &rule.text[..]).collect();
        let limit = if rules.is_empty() { "off".into() } else { rules.join(" and ") };
        Ok(Some(limit).filter(|_| peek.source == Some(Source::Override)))
    }

    pub fn note(&self, caller: &[u8], is_scaled: bool) {
        if self.0.load().contains(caller) == is_scaled {
            return;
        }
        self.0.rcu(|known| {
            let has_room = known.len() < MOST_SCALED_CALLERS;
            let mut callers = if has_room { HashSet::clone(known) } else { HashSet::new() };
            _ = if is_scaled { callers.insert(caller.into()) } else { callers.remove(caller) };
            callers
        });
    }
}

/// Where a limit of rates with an `@name` counts, if the caller has others too: `@export 5/h` apart
/// from `@read 1000/m`, but `@free 60/m` together with `@pro 600/m`. It is in the slot of the
/// caller's key, and starts as that does, for the sake of ACL patterns.
pub fn key_for_period(charge: &Charge) -> Option<Vec<u8>> {
    charge.name()?;
    let Named { limit: Some(limit), .. } = limit::parse(charge.limit.as_bytes()).ok()? else {
        return None;
    };
    let rules = limit.clauses.iter().map(|clause| clause.rule);
    let longest_ms = rules.clone().filter_map(|rule| rule.period_ms()).max()?;
    let key =
        str::from_utf8(charge.key).ok().filter(|_| rules.clone().all(|rule| rule.is_rate()))?;
    let period = Spelled(longest_ms);
    let (prefix, _) = key.split_once(':')?;
    let has_hash_tag = key.contains(['{', '}']);
    let tagged = if has_hash_tag { key.to_owned() } else { format!("{prefix}:{{{key}}}") };
    Some(format!("{tagged}:#{period}").into())
}
