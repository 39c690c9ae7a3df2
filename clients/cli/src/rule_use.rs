//! How much a key has used of each rule.
//!
//! `CL.INFO` has the rules that the key last stored, and a peek those that would judge a call now.
//! They differ if an override has changed, or a factor has ended, since the key's last grant.

use crate::controls::Control;
use crate::{limits, text};
use std::time::Duration;
use weir_client::{Decision, Error, LimitInfo, Reason, Rule, Weir};
use weir_core::limit::{Clause, Factor, MAX_COUNT, quota_rank};

pub struct RuleUse {
    pub text: String,
    pub limit: u64,
    /// `None` where a lock or a suspension hides it.
    pub used: Option<u64>,
    pub remaining: u64,
    pub reset_ms: Option<u64>,
}

pub fn factor(text: &str) -> Option<Factor> {
    Factor::parse(text.as_bytes())?.ok()
}

/// The key's stored rules without any factor in them, since a peek applies the key's factor itself.
pub fn limit_of_last_call(info: &LimitInfo) -> String {
    let stored = whole_text(&RuleUse::stored(info));
    let unscaled = || {
        let factor = factor(&info.field::<String>("scaled_by")?)?;
        Some(factor.taken_out_of(&limits::parse(&stored).ok()??).to_string())
    };
    unscaled().unwrap_or(stored)
}

/// The limit that has these rules.
pub fn whole_text(rules: &[RuleUse]) -> String {
    let texts: Vec<_> = rules.iter().map(|rule| &rule.text[..]).collect();
    if texts.is_empty() { "off".into() } else { texts.join(" and ") }
}

/// Whether the stored rules are those of an override that is over. Only a call knows the present ones.
pub fn has_override_ended(info: &LimitInfo) -> bool {
    info.field::<u64>("override_ended").is_some()
}

/// Whether the key has a lock that its calls heed. One whose limit has no `lockout` passes over it.
pub fn is_locked_out(info: &LimitInfo) -> bool {
    info.locked_for.is_some() && info.field::<u64>("lock_passed").is_none()
}

fn clause_of(text: &str) -> Option<Clause> {
    limits::parse(text).ok()??.clauses.pop()
}

pub fn ms(time: Duration) -> u64 {
    time.as_millis() as u64
}

impl RuleUse {
    pub fn stored(info: &LimitInfo) -> Vec<Self> {
        let option = if info.field::<u64>("on_trial").is_some() { " shadow" } else { "" };
        let rules = info.rules.iter().map(|rule| Self {
            text: format!("{}{option}", rule.text),
            limit: rule.limit.unwrap_or(0),
            used: Some(rule.used),
            remaining: rule.remaining.unwrap_or(0),
            reset_ms: rule.reset_after.map(ms),
        });
        rules.collect()
    }

    /// The rules that would judge a call now. It peeks only at a key whose stored ones may be stale.
    pub async fn in_force(weir: &Weir, key: &[u8], info: &LimitInfo) -> Result<Vec<Self>, Error> {
        if Control::override_of(info).is_none() && info.field::<String>("scaled_by").is_none() {
            return Ok(Self::stored(info));
        }
        let peek = weir.peek(key, &limit_of_last_call(info)).cost(0).detail().await?;
        Ok(Self::of_each(&peek, Some(info)))
    }

    /// The rules that judged `peek`. A peek shows no debt, and no use at all while the key is shut,
    /// so the figures come from `CL.INFO` where that has them.
    pub fn of_each(peek: &Decision, info: Option<&LimitInfo>) -> Vec<Self> {
        let stored = info.map(Self::stored).unwrap_or_default();
        let is_shut = matches!(peek.reason, Reason::Suspended | Reason::Locked);
        peek.rules().iter().map(|rule| Self::of(rule, &stored, is_shut)).collect()
    }

    fn of(judged: &Rule, stored: &[Self], is_shut: bool) -> Self {
        let text = judged.text.clone();
        let rule = clause_of(&text).map(|clause| clause.rule);
        let candidates = stored.iter().filter_map(|own| Some((own, clause_of(&own.text)?)));
        // A rule that differs only in its capacity goes on with the same count, unless it is a bucket.
        let closest = candidates
            .filter_map(|(own, clause)| {
                let is_same = rule? == clause.rule;
                let has_count = is_same || !rule?.is_gcra() && rule?.has_timing_of(&clause.rule);
                has_count.then_some((own, is_same, clause.shadow != judged.is_enforced()))
            })
            .max_by_key(|(_, is_same, has_same_role)| (*is_same, *has_same_role));
        let limit = judged.limit.unwrap_or(0);
        let remaining = judged.remaining.unwrap_or(0);
        let reset_ms = judged.reset_after.map(ms);
        match closest {
            Some((own, true, _)) => Self { text, ..*own },
            Some((own, ..)) if remaining == 0 => {
                let remaining = limit.saturating_sub(own.used.unwrap_or(limit));
                Self { text, limit, remaining, ..*own }
            }
            _ => {
                let used = (!is_shut).then(|| limit.saturating_sub(remaining));
                Self { text, limit, used, remaining, reset_ms }
            }
        }
    }

    /// A key's quota. A rule on trial counts as that only if no rule is enforced.
    pub fn quota_among(rules: Vec<Self>) -> Option<Self> {
        rules.into_iter().max_by_key(|own| {
            let clause = clause_of(&own.text)?;
            Some((!clause.shadow, quota_rank(clause.rule.period_ms(), own.limit)))
        })
    }

    pub fn is_unlimited(&self) -> bool {
        self.limit >= MAX_COUNT
    }

    /// Such as "15 of 100 used, resets in 9s".
    pub fn summary(&self) -> String {
        let used = self.used.map_or("?".into(), text::count);
        let of_limit = if self.is_unlimited() {
            String::new()
        } else {
            format!(" of {}", text::count(self.limit))
        };
        let reset = self
            .reset_ms
            .filter(|ms| *ms > 0)
            .map(|ms| format!(", resets in {}", text::duration(ms)));
        format!("{used}{of_limit} used{}", reset.unwrap_or_default())
    }
}
